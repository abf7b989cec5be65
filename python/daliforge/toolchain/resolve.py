"""Find or provision a variant's compilers."""

from collections.abc import Callable
from typing import TextIO

from daliforge.project.variants import Variant
from daliforge.project.vendors import Compiler
from daliforge.toolchain import clang, hip, nvcc
from daliforge.toolchain.base import Toolchain

PROVIDERS: dict[Compiler, Callable[[Variant, TextIO | None], Toolchain]] = {
    "nvcc": nvcc.provide,
    "clang": clang.provide,
    "hip": hip.provide,
}


def resolve(variant: Variant, log: TextIO | None = None) -> Toolchain:
    """Find or provision the toolchain."""
    return PROVIDERS[variant.compiler](variant, log)
