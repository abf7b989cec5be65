"""What is known of a machine's GPUs and driver."""

from typing import Any, NamedTuple

from ..contract.gpu_apis import Arch

DOCTOR_FORMAT = 1
TROUBLE_KEYS = ("kind", "cause", "cure")
"""How JSON documents spell the fields of a host's `Problem`."""


class Gpu(NamedTuple):
    name: str
    arch: Arch | None = None
    """90 for compute capability 9.0, or a name such as `gfx942`. None if it is not known."""
    uuid: str | None = None

    def __str__(self) -> str:
        arch = f"sm_{self.arch}" if isinstance(self.arch, int) else self.arch
        return f"{self.name} ({arch})" if arch and arch != self.name else self.name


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

    def noting(self, *notes: str) -> "Host":
        return self._replace(notes=(*self.notes, *notes))

    def as_json(self) -> dict[str, Any]:
        return {
            **self._asdict(),
            "gpus": [{"name": gpu.name, "arch": gpu.arch} for gpu in self.gpus],
            "trouble": self.trouble and dict(zip(TROUBLE_KEYS, self.trouble, strict=True)),
            "notes": list(self.notes),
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
