"""The wheels and environments that are costly to make. Each is made once for all the processes of
a run, in a folder that they share, and tests must not change it.
"""

import os
import shlex
import shutil
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from emulator.node import amd_node
from support import PYTHON_TAG, ROOT, Env, daliforge, run, uv

from daliforge.builder.sources import project_files
from daliforge.project.choose import choose, running_python
from daliforge.project.config import load_project
from daliforge.project.lock import Lock
from daliforge.project.variants import dali_release
from daliforge.source.fetch import DaliWheel, fetch_dali
from daliforge.source.tree import pristine_tree
from daliforge.support.files import ensure_folder, is_complete, key_of, locked, replacing
from daliforge.support.paths import cache_root
from daliforge.toolchain import conda
from daliforge.toolchain.cuda import pinned_toolkit
from daliforge.toolchain.libraries import provide_libraries
from daliforge.toolchain.resolve import resolve

# daliforge-ops is compiled for the oldest GPU, which accepts least, and has PTX for later ones.
# The doctor's tests need a variant that runs on an A100 whose driver is too old for that PTX.
ARCHITECTURES = {
    "cuda11-dali1.34.0": [35],
    "cuda12-dali1.53.0": [50],
    "cuda12-dali2.4.0": [70, 80],
    "cuda13-dali2.4.0": [75],
}
TARGETS = tuple(ARCHITECTURES)
BY_CLANG = "cuda12-dali2.4.0"  # nvcc 12 compiles the other release.
PIN = '\n[[tool.daliforge.pins]]\nplatform = "{}"\ndali = "{}"\n{}\n'
# Most of a small file's time goes on its headers, so the sources are compiled as one file.
UNITY = (
    "[tool.daliforge.cmake-defines]\nCMAKE_UNITY_BUILD = true\nCMAKE_UNITY_BUILD_BATCH_SIZE = 0\n"
)
# -O3 takes more than twice as long as -O1, so only the build for CUDA 13 gets it.
QUICKLY = UNITY + 'CMAKE_CXX_FLAGS_RELEASE = "-O1 -DNDEBUG"\n'
# For a build whose subject is its device compiler. The host's code then runs only on small images.
UNOPTIMIZED = QUICKLY.replace("-O1", "-O0")
ALL_KERNELS = "cpp/operators/common/all.cu"
EXAMPLE = ROOT / "examples" / "masked-crop"
# PyPI's PyTorch comes with 4 GB of CUDA libraries, so the build for the CPU is conda-forge's.
PYTORCH = (f"python {running_python()}.*", "pytorch[version='>=2.3', build='cpu_generic*']")
# The PPU's nvcc names NVIDIA, takes clang's host flags and defines __HGGCCC__. So does this one.
PPU_NVCC = """\
#!/bin/sh
echo "$*" >> {calls}
case "$STALL:$*" in /*kernel.cu*)
  for word; do [ "$previous" = -o ] && head -c 100 /bin/sh > "$word"; previous=$word; done
  touch "$STALL"
  exec sleep 60
esac
exec {nvcc} -ccbin {clang} -D__HGGCCC__ "$@"
"""


def fetch_dali_wheel(platform, version):
    project = load_project(ROOT)
    release = dali_release(project, platform, version)
    return fetch_dali(release, Lock(project.lock_path, frozen=True), running_python()).path


def dali_links():
    return tuple(fetch_dali_wheel(*target.split("-dali")).parent for target in TARGETS)


def host_compiler():
    """The pinned g++, with the options that the kit's sources need."""
    toolchain = resolve(*choose(load_project(ROOT), only=[TARGETS[-1]]))
    (cuda,) = toolchain.root.glob("targets/*/include")
    includes = (f"-I{ROOT}/cpp/include", f"-I{ROOT}/cpp/operators", f"-isystem{cuda}")
    return toolchain.host.path, "-std=c++17", "--param=ggc-min-heapsize=1048576", *includes


def rocm_major(wheels):
    (native,) = wheels.glob("*_rocm*.whl")
    return int(native.name.partition("-")[0].rpartition("_rocm")[2])


def borrowing_cache(folder, *patterns):
    """A cache with links to entries of the real one. What else it gets goes when `folder` does."""
    for pattern in patterns or ("toolchains/*", "conda/repodata", "dali/*", "trees/*"):
        for entry in cache_root().glob(pattern):
            if is_complete(entry) or pattern.startswith("conda"):
                link = folder / entry.relative_to(cache_root())
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(entry)
    return folder


def share_libraries(env, wheel):
    """uv and the toolkit each unpack DALI. Hard links between the two copies save 2 GB in all."""
    for ours in pristine_tree(DaliWheel(wheel, wheel.parent.name)).glob("lib/*.so"):
        (theirs,) = env.root.glob(f"lib/*/site-packages/nvidia/dali/{ours.name}")
        with suppress(OSError), replacing(ours) as draft:  # They may be on different disks.
            draft.hardlink_to(theirs)


def copy_project(source, target):
    for name in project_files(source, source):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source / name, target / name)
    return target


@contextmanager
def lasting_folder(name):
    """A path with nothing at it, which the compiler cache knows from earlier runs."""
    with locked(folder := cache_root() / "test-data" / name):
        shutil.rmtree(folder, ignore_errors=True)
        yield folder


@contextmanager
def lasting_copy(source, name, settings=""):
    """A copy with further settings."""
    with lasting_folder(name) as folder:
        with (copy_project(source, folder) / "pyproject.toml").open("a") as file:
            file.write(settings)
        yield folder


def join_device_sources(project, joined):
    """As `UNITY` does for C++. CMake cannot for HIP, nor for sources with their own options."""
    parts = [one.rename(one.with_suffix(".cuh")) for one in sorted(project.glob("cpp/**/*.cu"))]
    (project / joined).write_text("".join(f'#include "{one}"\n' for one in parts))


def copy_kit_examples(project):
    for source in ROOT.glob("examples/*/cpp/*.cu"):
        shutil.copy(source, project / "cpp")
    for tests in ROOT.glob("examples/*/*_ops/tests/test_*.py"):
        text = tests.read_text().replace(tests.parents[1].name, "kit_ops")
        (project / "kit_ops/tests" / tests.name).write_text(text)


@dataclass(frozen=True)
class Builds:
    folder: Path

    def _wheels(self, name, build):
        return ensure_folder(self.folder / name, lambda new: build(new / "wheels")) / "wheels"

    def env(self, *requirements, conda_packages=()):
        def fill(folder):
            base = conda_packages and conda.environment("pytorch", specs=conda_packages).prefix
            env = Env.create(folder / "env", links, base=base)
            env.install(*requirements)
            if base:  # conda's own would start a Python that lacks this environment's packages.
                torchrun = env.python.with_name("torchrun")
                torchrun.write_text(
                    '#!/bin/sh\nexec "${0%/*}/python" -m torch.distributed.run "$@"\n'
                )
                torchrun.chmod(0o755)

        links, name = dali_links(), f"env-{key_of(requirements, conda_packages)}"
        return Env(ensure_folder(self.folder / name, fill) / "env", links)

    def wheelhouse(self):
        """The shim of daliforge-ops, and a native wheel for each of `TARGETS`."""
        if given := os.environ.get("DALIFORGE_TEST_WHEELHOUSE"):
            return Path(given).resolve()

        def build(out):
            pins = "".join(
                PIN.format(*target.split("-dali"), f"arch.x86_64 = {arch}")
                for target, arch in ARCHITECTURES.items()
            )
            for target in TARGETS:  # The last is built as users build it, and its shim remains.
                settings = pins + {BY_CLANG: UNOPTIMIZED, TARGETS[-1]: ""}.get(target, QUICKLY)
                with lasting_copy(ROOT, "operators", settings) as project:
                    if target != TARGETS[-1]:
                        join_device_sources(project, ALL_KERNELS)
                    if target == BY_CLANG:
                        file, table = project / "pyproject.toml", "\ncuda12 = { "
                        text = file.read_text().replace(table, f'{table}compiler = "clang", ')
                        file.write_text(text)
                    daliforge("build", "--only", target, "--out", out, cwd=project)

        return self._wheels("wheelhouse", build)

    def ops_env(self, target, *others, conda_packages=()):
        platform, version = target.split("-dali")
        (native,) = self.wheelhouse().glob(f"*_{platform}-*+dali.{version}-{PYTHON_TAG}-*.whl")
        (shim,) = self.wheelhouse().glob("daliforge_ops-*.whl")
        env = self.env(f"{shim}[test]", native, *others, conda_packages=conda_packages)
        wheel = fetch_dali_wheel(platform, version)
        ensure_folder(self.folder / f"linked-{target}", lambda _: share_libraries(env, wheel))
        return env

    def torch_env(self):
        listed = ("-r", ROOT / "tests/ops/requirements.txt")
        return self.ops_env(TARGETS[-1], *listed, conda_packages=(*PYTORCH, "torchvision"))

    def toolkit(self):
        """An environment with the toolkit's own wheel, which was built through an sdist."""

        def build(out):
            uv("build", "-q", "--out-dir", out, copy_project(ROOT, out.with_name("checkout")))
            shutil.rmtree(out.with_name("checkout"))

        return self.env(*self._wheels("toolkit", build).glob("*.whl"))

    def ppu_sdk(self):
        """With STALL set to a path, its nvcc half-writes kernel.cu.o, makes that file and waits."""

        def fill(sdk):
            spec = "clang-19[version='==19.1.7', build='default_*']"  # nvcc 12 takes no later one.
            clang = conda.environment("clang-19", specs=[spec]).prefix / "bin" / "clang++-19"
            paths = {"nvcc": pinned_toolkit(12).nvcc, "clang": clang, "calls": sdk / "calls"}
            (nvcc := sdk / "CUDA_SDK/bin/nvcc").parent.mkdir(parents=True)
            nvcc.write_text(PPU_NVCC.format(**{k: shlex.quote(str(v)) for k, v in paths.items()}))
            nvcc.chmod(0o755)

        return ensure_folder(self.folder / "PPU_SDK", fill)

    def ppu_wheels(self):
        """daliforge-ops from the stand-in SDK. A pinned hash lets NVIDIA's DALI be the vendor's."""

        def build(out):
            sha256 = fetch_dali_wheel("cuda12", "1.53.0").parent.name
            pin = PIN.format("ppu-cuda12", "1.53.0", f'sha256.x86_64 = "{sha256}"')
            with lasting_copy(ROOT, "ppu-operators", pin + UNOPTIMIZED) as project:
                options = ("--only=ppu-cuda12-dali1.53.0", "--out", out)
                daliforge("build", *options, cwd=project, env={"PPU_SDK": self.ppu_sdk()})

        return self._wheels("ppu", build)

    def rocm_wheels(self, platform="rocm7", arch="gfx942,gfx950"):
        """The installed toolkit builds these in an empty folder, from its own sources."""
        options = ("-m", "daliforge", "build", "--only", platform, "--arch", arch, "--out")

        def build(out):
            (installed,) = self.toolkit().root.glob("lib/*/site-packages/daliforge")
            with lasting_folder("rocm-toolkit") as site:
                shutil.copytree(installed, site / "daliforge")
                with (site / "daliforge/_project/pyproject.toml").open("a") as file:
                    file.write(QUICKLY)
                join_device_sources(site / "daliforge/_project", ALL_KERNELS)
                self.toolkit().run(*options, out, cwd=out.parent, env={"PYTHONPATH": site})

        return self._wheels(f"{platform}-{arch}", build)

    def example_wheels(self):
        options = ("build", "--only=cuda13", "--compiler=clang", "--arch=90", "--out")
        return self._wheels("example", lambda out: daliforge(*options, out, cwd=EXAMPLE))

    def rocm6_example_wheels(self):
        options = ("build", "--only=rocm6", "--arch=gfx90a", "--out")
        return self._wheels("example-rocm6", lambda out: daliforge(*options, out, cwd=EXAMPLE))

    def kit_wheels(self, platform):
        """One project has an operator for each of the kit's features, and the examples' too."""

        def build(out):
            with lasting_copy(ROOT / "tests/kit/every_feature", f"kit-{platform}") as project:
                copy_kit_examples(project)
                if platform != "cuda13":
                    join_device_sources(project, "cpp/all.cu")
                daliforge("build", "--only", platform, "--out", out, cwd=project)

        return self._wheels(f"kit-{platform}", build)

    def env_of(self, wheels, *others, with_pytorch=False):
        base = (*PYTORCH, "torchvision") if with_pytorch else ()
        return self.env(
            *sorted(wheels.glob("*.whl")), "numpy", "pytest", *others, conda_packages=base
        )

    def amd_env(self, wheels, arch="gfx942"):
        """The shim, and the variant that its `install` chooses on a node with this GPU."""
        (shim,) = wheels.glob("*-any.whl")

        def fill(folder):
            env = Env.create(folder / "env")
            env.install(shim, "numpy", "pytest")
            node = amd_node(arch, rocm_major(wheels))
            env.run("-m", shim.name.partition("-")[0], "install", "--index-url", wheels, env=node)

        return Env(ensure_folder(self.folder / f"env-amd-{key_of(wheels)}", fill) / "env")

    def demo_wheelhouse(self):
        """The shim and the cuda13 wheel of `daliforge new demo-ops`, in that project."""

        def build(folder):
            daliforge("new", "demo-ops", cwd=folder)
            daliforge("build", "--only=cuda13", cwd=folder / "demo-ops")

        return ensure_folder(self.folder / "demo", build) / "demo-ops" / "wheelhouse"

    def sanitized_module(self):
        """The CPU code of daliforge-ops under ASan and UBSan, and the variables that it needs."""
        compiler = host_compiler()

        def fill(folder):
            # One translation unit compiles quickest. The GPU's functions stay unresolved.
            sources = sorted(
                one for one in ROOT.glob("cpp/operators/*/*.cc") if one.stem != "plugin"
            )
            sources += [ROOT / "cpp/kit/core.cc", ROOT / "cpp/operators/module.cc"]
            (folder / "all.cc").write_text("".join(f'#include "{one}"\n' for one in sources))
            flags = "-O0 -g1 -shared -fPIC -fvisibility=hidden -ffp-contract=off -Wno-psabi"
            flags += " -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
            flags += ' -Wall -Wextra -Werror -DDALIFORGE_PACKAGE="daliforge_ops" -Wl,-z,lazy'
            found = shlex.split(self.env("pybind11").run("-m", "pybind11", "--includes").stdout)
            includes = [flag.replace("-I", "-isystem", 1) for flag in found]
            project = load_project(ROOT)
            prefix = provide_libraries(
                project.settings.libraries, Lock(project.lock_path, True), "x86_64"
            )
            links = [f"-isystem{prefix}/include", f"-Wl,-rpath,{prefix}/lib"]
            links += [prefix / f"lib/lib{name}.so" for name in ("webpdecoder", "z-ng")]
            run(*compiler, *flags.split(), *includes, "all.cc", *links, "-o_native.so", cwd=folder)

        names = (f"-print-file-name={name}.so" for name in ("libasan", "libstdc++", "libubsan"))
        return {
            "SANITIZED_MODULE": ensure_folder(self.folder / "sanitized", fill) / "_native.so",
            "LD_PRELOAD": ":".join(run(compiler[0], name).stdout.strip() for name in names),
            "ASAN_OPTIONS": "detect_leaks=0",  # Python's own would drown ours.
        }
