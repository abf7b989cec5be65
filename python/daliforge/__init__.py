"""A build-and-packaging toolkit for NVIDIA DALI operators."""

__version__ = "0.3.0"
