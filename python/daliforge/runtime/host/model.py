"""What is known of a machine's GPUs and driver."""

import os
from typing import Any, NamedTuple

from ..contract.documents import encode
from ..contract.gpu_apis import AMD_RUNTIME, Arch, library_stem
from ..contract.versions import major_of

DOCTOR_FORMAT = 1
TROUBLE_KEYS = ("kind", "cause", "cure")
"""How JSON documents spell the fields of a host's `Problem`."""
PYTORCH, LOADED = "PyTorch", "this process"
"""The origins of a `Runtime` that rule out every other."""
# The GPUs in AMD's desktop and laptop processors.
BUILT_IN = (
    *("gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036", "gfx1037"),
    *("gfx1103", "gfx1150", "gfx1151", "gfx1152", "gfx1153"),
)


class Gpu(NamedTuple):
    name: str
    arch: Arch | None = None
    """90 for compute capability 9.0, or a name such as `gfx942`. None if it is not known."""
    uuid: str | None = None

    def __str__(self) -> str:
        arch = f"sm_{self.arch}" if isinstance(self.arch, int) else self.arch
        return f"{self.name} ({arch})" if arch and arch != self.name else self.name


class Runtime(NamedTuple):
    """A HIP runtime library."""

    soname: str
    origin: str
    """Whose it is, or where it was found."""
    release: str | None = None
    """That of the SDK that it belongs to."""
    file: str | None = None
    hip: int | None = None
    """The major version in that SDK's HIP headers."""

    @property
    def is_amds(self) -> bool:
        return library_stem(self.soname) == AMD_RUNTIME

    @property
    def major(self) -> int | None:
        """As in a platform's name. Other vendors number their releases in their own way."""
        return major_of(self.release) if self.is_amds else self.hip

    def __str__(self) -> str:
        release = self.release and f"{'ROCm' if self.is_amds else 'release'} {self.release}"
        details = ", ".join(filter(None, [release, self.file]))
        return f"{self.soname} ({details})" if details else self.soname

    def is_same_file(self, other: "Runtime | None") -> bool:
        """The dynamic linker tells files apart by their inodes."""
        try:
            return os.path.samefile(self.file or "", (other and other.file) or "")  # noqa: PTH121
        except OSError:
            return False


class Problem(NamedTuple):
    """Something that keeps a variant from being chosen, or from running, on a machine."""

    kind: str
    """A stable name for programs, such as `driver-mismatch`. `doctor --json` prints it."""
    cause: str
    fix: str = ""
    """What to do, unless installing something fixes it."""


class Host(NamedTuple):
    vendor: str | None = None
    driver: str | None = None
    cuda: str | None = None
    """The newest CUDA release that an NVIDIA driver runs; elsewhere, that of the vendor's SDK."""
    gpus: tuple[Gpu, ...] = ()
    """The visible GPUs."""
    toolkit: str | None = None
    """The version of the installed CUDA toolkit or ROCm."""
    cpu_only: bool = False
    """There is a sign of GPUs or of their software, but none is visible."""
    trouble: Problem | None = None
    """Why the driver cannot be used, or why too little is known of it."""
    notes: tuple[str, ...] = ()
    source: str | None = None
    """The library, tool or file that these facts came from."""
    runtimes: tuple[Runtime, ...] = ()
    """The HIP runtimes that are loaded, or else those that the system has."""
    searched: tuple[str, ...] = ()
    """Where those were looked for. Empty if they were not."""

    @property
    def built_in(self) -> tuple[Gpu, ...]:
        """The processor's own GPUs, if there is a card beside them. They may be left idle."""
        found = tuple(gpu for gpu in self.gpus if gpu.arch in BUILT_IN)
        return found if len(found) < len(self.gpus) else ()

    def noting(self, *notes: str) -> "Host":
        return self._replace(notes=(*self.notes, *notes))

    def as_json(self) -> dict[str, Any]:
        return {
            **self._asdict(),
            "gpus": [{"name": gpu.name, "arch": gpu.arch} for gpu in self.gpus],
            "trouble": self.trouble and dict(zip(TROUBLE_KEYS, self.trouble, strict=True)),
            "notes": list(self.notes),
            "runtimes": encode(self.runtimes),
            "searched": list(self.searched),
        }


def driver_mismatch(library: str | None = None, module: str | None = None) -> Problem:
    def aside(version: str | None) -> str:
        return f" ({version})" if version else ""

    return Problem(
        "driver-mismatch",
        f"Driver/library version mismatch: NVIDIA's libraries{aside(library)} do not match "
        f"the loaded kernel module{aside(module)}, as happens after a driver upgrade.",
        "Reboot, or reload the nvidia kernel modules. In a container, take the image's own "
        "libcuda or cuda-compat off the library path.",
    )


NO_DRIVER = Problem(
    "no-driver",
    "No NVIDIA driver is running: it is not installed or not loaded, or there is no NVIDIA GPU.",
    "Install or load the driver; start a container with --gpus all.",
)
