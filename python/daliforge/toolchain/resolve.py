"""From a variant to its compilers."""

import importlib
from typing import TextIO

from daliforge.project.variants import Variant
from daliforge.toolchain.base import Toolchain


def resolve(variant: Variant, log: TextIO | None = None) -> Toolchain:
    """Find or provision the toolchain. Each kind of compiler is the module of its name."""
    module = importlib.import_module(f"daliforge.toolchain.{variant.compiler}")
    toolchain: Toolchain = module.provide(variant, log)
    return toolchain
