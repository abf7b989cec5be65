"""An operator project that compiles in a second, against a DALI wheel of three files.

Its module returns a sum with one term from each kind of input, so a test can see from the built
code which changes reached the compiler.
"""

import atexit
import functools
import hashlib
import json
import os
import shutil
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import tomlkit
from support import daliforge, run

from daliforge.support.paths import cache_root

DALI = "2.9.0"
FILES = {
    "tiny_ops/__init__.py": "",
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.26)
project(tiny LANGUAGES CXX)
find_package(Daliforge CONFIG REQUIRED)
daliforge_add_module(src/module.cc src/launch.cc)
target_compile_definitions(_native PRIVATE FROM_DEFINE=0${TERM})
""",
    "src/header.h": "#define FROM_HEADER 0\n",
    "src/launch.cc": "int Launch(int *) { return 0; }\n",
    "src/kernel.cu": """\
#ifndef FROM_DEVICE_FLAG
#define FROM_DEVICE_FLAG 0
#endif
namespace { __global__ void Fill(int *out) { *out = 1; } }
int Launch(int *out) { if (out) Fill<<<1, 1>>>(out); return FROM_DEVICE_FLAG; }
""",
    "src/module.cc": """\
#include "dali/term.h"
#include "header.h"
#ifndef FROM_FLAG
#define FROM_FLAG 0
#endif
int Launch(int *out);
extern "C" __attribute__((visibility("default"))) int value() {
  return /* source */ 0 + FROM_HEADER + FROM_DALI + FROM_FLAG + FROM_DEFINE + Launch(0);
}
""",
}


def dali_wheel(folder, term=0, padding=0, pythons=(), release=("cuda13", DALI)):
    """A wheel with DALI's layout, whose one header defines FROM_DALI as `term`."""
    folder.mkdir(parents=True, exist_ok=True)
    name, version = f"nvidia_dali_{release[0]}0", release[1]
    path = folder / f"{name}-{version}-py3-none-manylinux_2_28_{os.uname().machine}.whl"
    info, cuda = f"{name}-{version}.dist-info", release[0].removeprefix("cuda")
    members = {
        "nvidia/dali/__init__.py": f"__cuda_version__ = {cuda}088\n__git_sha__ = 'abc123'\n",
        "nvidia/dali/include/dali/term.h": f"#define FROM_DALI {term}\n" + "\n" * padding,
        "nvidia/dali/libdali.so": Path(os.path.realpath(shutil.which("true"))).read_bytes(),
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false\n",
    }
    members |= {f"nvidia/dali/backend_impl.cpython-3{one[2:]}-linux.so": "" for one in pythons}
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in members.items():
            archive.writestr(zipfile.ZipInfo(name), contents)
    return path


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def private_cache(folder):
    """An empty cache that borrows the provisioned compilers."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("toolchains", "conda"):
        (cache_root() / name).mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(cache_root() / name)
    return folder


@functools.cache
def common_cache():
    """This process's own. Each new cache would take seconds to detect the compilers again."""
    folder = Path(tempfile.mkdtemp(prefix="daliforge-tiny-"))
    atexit.register(shutil.rmtree, folder)
    return private_cache(folder)


@dataclass
class Tiny:
    root: Path
    cache: Path
    settings: dict

    @classmethod
    def create(cls, folder, cache=None):
        wheel = dali_wheel(folder / "dali")
        pin = {"platform": "cuda13", "dali": DALI, "file": str(wheel)}
        pin["sha256"] = {os.uname().machine: sha256(wheel)}
        platforms = {"cuda13": {"dali": [DALI], "arch": [90]}}
        settings = {"package": "tiny_ops", "platforms": platforms, "pins": [pin]}
        tiny = cls(folder / "project", cache or common_cache(), settings)
        for name, text in FILES.items():
            tiny.write(name, text)
        tiny.configure()
        return tiny

    @property
    def pin(self):
        return self.settings["pins"][0]

    @property
    def env(self):
        return {"DALIFORGE_CACHE": str(self.cache)}

    @property
    def out(self):
        return self.root / "wheelhouse"

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def edit(self, name, old, new):
        """Change a file and keep its time, as `cp -p` and restored CI caches do."""
        path = self.root / name
        before, text = path.stat(), path.read_text()
        assert old in text
        path.write_text(text.replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def without_cached_dali(self):
        for name in ("dali", "trees"):
            shutil.rmtree(self.cache / name, ignore_errors=True)
        return self

    def with_kernel(self):
        """nvcc doubles a build's time, so it is there only where it matters."""
        self.edit("CMakeLists.txt", "src/launch.cc", "src/kernel.cu")
        return self

    def configure(self, build_system=None, **settings):
        self.settings |= {name.replace("_", "-"): value for name, value in settings.items()}
        project = {"name": "tiny-ops", "version": "1.0"}
        document = {"project": project, "tool": {"daliforge": self.settings}}
        document |= {"build-system": build_system} if build_system else {}
        self.write("pyproject.toml", tomlkit.dumps(document))

    def run(self, *arguments, env=None, status=0):
        done = daliforge(*arguments, cwd=self.root, env=self.env | (env or {}), status=status)
        assert "Traceback" not in done.stderr
        return done

    def build(self, *arguments, **options):
        """The results of `build --json`, by variant, without the shim's."""
        return json.loads(self.run("build", "--json", *arguments, **options).stdout)[:-1]

    def value(self, result=None):
        """Build if no result is given, and call the built code."""
        wheel = (result or self.build()[0])["wheel"]
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(self.root.parent / "unpacked")
            name = next(name for name in archive.namelist() if "_native" in name)
        library = self.root.parent / "unpacked" / name
        call = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).value())"
        return int(run(sys.executable, "-S", "-c", call, library).stdout)


def manifest_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return json.loads(archive.read(next(n for n in archive.namelist() if "manifest" in n)))
