"""`doctor`: host, driver, toolkit, DALI and variant side by side, with faults and their fix."""

from typing import Any, NamedTuple

from ..contract.documents import encode
from ..contract.gpu_apis import GpuCode, arch_names
from ..contract.matrix import Matrix, Variant
from ..host import Host, detect
from ..host.known import vendor_title
from ..host.model import DOCTOR_FORMAT, Problem
from .environment import Dali, Environment, inspect_environment
from .faults import InstallState, diagnose
from .fit import idle_gpus
from .fixes import Fix, fix
from .hip import runtime_for, usable_runtimes
from .in_use import live_state


class Report(NamedTuple):
    state: InstallState
    faults: list[Problem]
    fix: Fix

    def as_json(self) -> dict[str, Any]:
        """`select --host` reads this back."""
        matrix, environment, host, native, _ = self.state
        keys = ("python", "processor", "glibc", "torch", "torch_runtime")
        return {
            "format": DOCTOR_FORMAT,
            "ok": not self.faults,
            "shim": {"name": matrix.name, "version": matrix.version},
            "host": host.as_json(),
            "environment": {key: encode(getattr(environment, key)) for key in keys},
            "dali": _dali_json(environment.dali) if environment.dali else None,
            "variant": native.variant.id if native else None,
            "installed": [one.variant.requirement for one in environment.natives],
            "faults": [{"kind": fault.kind, "cause": fault.cause} for fault in self.faults],
            "advice": list(self.fix.advice),
            "command": self.fix.command,
        }

    def rows(self) -> list[tuple[str, str]]:
        matrix, environment, host, native, _ = self.state
        system = f"{environment.processor}, glibc {environment.glibc or 'absent'}"
        variant = "none"
        if native:
            code = native.variant.code(native.manifest.processor)
            variant = f"{native.variant.id} ({native.variant.requirement}), {_code(code)}"
        others = [one.variant.id for one in environment.natives if one is not native]
        torch = f", PyTorch for {environment.torch}" if environment.torch else ""
        return [
            *host_rows(host, matrix),
            ("toolkit", host.toolkit or "none"),
            *runtime_rows(host, environment, native.variant if native else None),
            ("python", f"{environment.python}, {system}{torch}"),
            ("DALI", _dali_text(environment.dali) if environment.dali else "none"),
            ("shim", f"{matrix.name} {matrix.version}"),
            ("variant", variant),
            *([("unused", ", ".join(others))] if others else []),
            *(("note", note) for note in self._notes()),
        ]

    def _notes(self) -> list[str]:
        _, _, host, native, _ = self.state
        notes = list(host.notes)
        if native:
            notes += idle_gpus(native.variant.code(native.manifest.processor), host)
        if host.trouble and host.trouble not in self.faults:
            notes.append(host.trouble.cause)
        if host.vendor is None or host.cpu_only:
            notes.append("No GPU is visible, so the operators can run only on the CPU.")
        return notes


def examine(matrix: Matrix) -> Report:
    state = live_state(matrix, inspect_environment(matrix), detect(matrix.vendors))
    faults = diagnose(state, thorough=True)
    return Report(state, faults, fix(state, faults))


def host_rows(host: Host, matrix: Matrix) -> list[tuple[str, str]]:
    if host.vendor is None:
        return [("host", "no GPU"), ("driver", "none")]
    names = [str(gpu) for gpu in host.gpus]
    gpus = ", ".join(f"{names.count(name)} x {name}" for name in dict.fromkeys(names))
    runs = "runs up to CUDA" if host.vendor == "nvidia" else "CUDA"
    driver = [host.driver or "unknown", host.cuda and f"{runs} {host.cuda}"]
    return [
        ("host", ": ".join(filter(None, [vendor_title(host.vendor, matrix.vendors), gpus]))),
        ("driver", f"{', '.join(filter(None, driver))} (from {host.source})"),
    ]


def runtime_rows(
    host: Host, environment: Environment, variant: Variant | None
) -> list[tuple[str, str]]:
    """The HIP runtime that `variant` gets, or else those that could be used."""
    own = variant and runtime_for(variant, host, environment)
    runtimes = [own] if own else usable_runtimes(host, environment)
    return [("runtime", f"{one}, from {one.origin}") for one in runtimes]


def _code(code: GpuCode) -> str:
    ptx = f"; PTX for {arch_names(code.ptx)}" if code.ptx else ""
    return f"code for {arch_names(code.cubins) or 'no GPU'}{ptx}"


def _dali_text(dali: Dali) -> str:
    cuda = f", CUDA {dali.cuda}" if dali.cuda else ""
    slim = f", slimmed to {_code(dali.slim)}" if dali.slim else ""
    return f"{dali.distribution} {dali.version}{cuda}{slim}"


def _dali_json(dali: Dali) -> dict[str, Any]:
    return {
        **dali._asdict(),
        "folder": str(dali.folder),
        "owners": [f"{owner.name}=={owner.version}" for owner in dali.owners],
        "slim": {"cubins": dali.slim.cubins, "ptx": dali.slim.ptx} if dali.slim else None,
    }
