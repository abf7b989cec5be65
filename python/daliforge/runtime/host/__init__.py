"""Recognise a machine's GPUs and driver: this one's, or another's from pasted text."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..contract.matrix import Vendor
from .model import Gpu, Host, Problem

__all__ = ["Gpu", "Host", "Problem", "detect"]


def detect(vendors: Mapping[str, Vendor], root: Path = Path("/")) -> Host:
    """This machine, whose `/proc`, `/sys` and `/dev` are under `root`.

    Drivers are asked in child processes with a time limit, so this one gets no CUDA state.
    """
    from .probe import probe  # Loading seldom needs it, and must be quick.

    return probe(vendors, root)
