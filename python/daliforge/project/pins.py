"""A pin: what is known about one DALI wheel before it is downloaded."""

from typing import Literal

from pydantic import Field

from daliforge.project.values import (
    Arch,
    DaliVersion,
    Glibc,
    Name,
    Processor,
    PythonVersion,
    Sha256,
)
from daliforge.support.toml import Table


class Pin(Table):
    """One DALI release on one platform. Vendors ship pins; a project overrides them by key."""

    platform: Name = Field(description="The platform, such as `cuda12` or `ppu-cuda12`.")
    dali: DaliVersion = Field(description="The DALI version.")
    sha256: dict[Processor, Sha256] = Field(
        default={},
        description="The wheel's hash for each processor. Without it, the first build records "
        "the hash in `daliforge.lock`.",
    )
    file: str | None = Field(
        default=None,
        description="A local wheel to use instead of a download, relative to the project.",
    )
    cxx11_abi: Literal[0, 1] | None = Field(
        default=None, description="`_GLIBCXX_USE_CXX11_ABI`. Always checked against the wheel."
    )
    cxx_standard: Literal[17, 20, 23] | None = Field(
        default=None, description="The C++ standard. Default: 20 from DALI 2, else 17."
    )
    python: tuple[PythonVersion, ...] | None = Field(
        default=None,
        description="The Pythons that the wheel supports. Default: all of the project's.",
    )
    glibc: Glibc = Field(default="2.28", description="The oldest glibc that the wheel runs on.")
    arch: dict[Processor, tuple[Arch, ...]] = Field(
        default={},
        description="The wheel's GPU architectures for each processor. Default: the vendor's.",
    )

    def over(self, base: "Pin | None") -> "Pin":
        """This pin, with `base` filling the keys that it leaves out."""
        if base is None:
            return self
        return base.model_copy(update={name: getattr(self, name) for name in self.model_fields_set})
