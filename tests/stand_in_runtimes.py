"""Stand-ins for HIP runtimes, compiled and laid out as in PyTorch's wheels and in the SDKs."""

import functools
import json
import os
import shutil
import sysconfig
from pathlib import Path

from stand_in_hosts import write
from stand_in_nodes import wheel
from support import run

from daliforge.runtime.contract.manifest import Architectures, LinkedDali, Manifest

HIP_6, HIP_7, GALAXY = "libamdhip64.so.6", "libamdhip64.so.7", "libgalaxyhip.so.5"
UNVERSIONED = "libamdhip64.so"
TORCH_INIT = """
import ctypes, os
if os.path.exists(f"{__path__[0]}/_rocm_init.py"):
    from . import _rocm_init
library = ctypes.CDLL(f"{__path__[0]}/lib/libc10_hip.so", ctypes.RTLD_GLOBAL)
"""
ROCM_INIT = f"""
import ctypes, pathlib
ctypes.CDLL(pathlib.Path(__file__).parents[1] / "_rocm_sdk_core/lib/{HIP_7}", ctypes.RTLD_GLOBAL)
"""


def copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(source, target))


class Runtimes:
    """Each library is compiled once, into `folder`, and copied to where a test wants it."""

    def __init__(self, folder):
        self.folder = folder
        self._compiled = functools.cache(self._compile)

    def _compile(self, *options):
        out = self.folder / f"{len(os.listdir(self.folder))}.so"  # noqa: PTH208
        source, headers = Path(__file__).with_suffix(".c"), sysconfig.get_path("include")
        run("cc", "-shared", "-fPIC", f"-I{headers}", source, *options, "-o", out)
        return out

    def runtime(self, soname):
        return self._compiled("-DRUNTIME", f"-Wl,-soname,{soname}")

    def sdk(self, folder, soname, release=None, release_file=".info/version"):
        """As /opt/rocm has it: a file with the whole version, and two links."""
        file = copy(self.runtime(soname), folder / "lib" / f"{soname}.1.70101")
        for name in (soname, UNVERSIONED):
            file.with_name(name).symlink_to(file.name)
        if release:
            write(folder / release_file, f"{release}-38\n")
        return folder

    def torch(self, site, needed, folders=None, *, hip, rocm=None, tag="RPATH"):
        """A PyTorch that asks for the runtime as `needed`, and looks in `folders` for it."""
        dtags = {"RPATH": "disable", "RUNPATH": "enable"}[tag]
        search = [f"-Wl,--{dtags}-new-dtags,-rpath,{folders}"] if folders else []
        copy(self._compiled(self.runtime(needed), *search), site / "torch/lib/libc10_hip.so")
        write(site / "torch/__init__.py", TORCH_INIT)
        facts = {"cuda": None, "hip": hip, **({"rocm": rocm} if rocm else {})}
        lines = (f"{name}: 'Optional[str]' = {value!r}\n" for name, value in facts.items())
        write(site / "torch/version.py", "".join(["__version__ = '2.9.0'\n", *lines]))

    def bundling_torch(self, site, soname, tag="RPATH"):
        """Up to ROCm 7.2: the file's name has no version, but its soname has."""
        self.torch(site, UNVERSIONED, "$ORIGIN", hip=f"{soname[-1]}.2.41133-dd7f", tag=tag)
        return copy(self.runtime(soname), site / "torch/lib" / UNVERSIONED)

    def sdk_wheel_torch(self, site, rocm="7.14.0", *, preloads=False):
        """From ROCm 7.14. AMD's own builds also load the runtime by its path."""
        self.torch(site, HIP_7, "$ORIGIN/../../_rocm_sdk_core/lib", hip="7.15.26333", rocm=rocm)
        if preloads:
            write(site / "torch/_rocm_init.py", ROCM_INIT)
        return copy(self.runtime(HIP_7), site / "_rocm_sdk_core/lib" / HIP_7)

    def native_wheel(self, folder, matrix, variant, requires=()):
        """A wheel of the declared `variant`, whose module needs the runtime as a real one does."""
        shared = set(Manifest._fields) & set(variant._fields) - {"dali", "module"}
        processor = os.uname().machine
        manifest = Manifest(
            **{key: getattr(variant, key) for key in shared},
            name=matrix.name,
            package=matrix.package,
            shim_version=matrix.version,
            variant=variant.id,
            processor=processor,
            daliforge=matrix.version,
            dali=LinkedDali(*variant.dali),
            architectures=Architectures(variant.code(processor).cubins, ()),
            module="_native.so",
        )
        module = self._compiled("-DMODULE", self.runtime(variant.soname))
        files = {"manifest.json": json.dumps(manifest.as_json()), "_native.so": module.read_bytes()}
        files = {f"{variant.module}/{name}": content for name, content in files.items()}
        needs = [f"{matrix.name}=={matrix.version}", *requires]
        return wheel(folder, variant.distribution, variant.version, files, needs)
