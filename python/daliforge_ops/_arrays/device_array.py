"""Pickles of a DeviceArray that earlier versions wrote name this module."""

from .._runtime.kit.device_array import DeviceArray

__all__ = ["DeviceArray"]
