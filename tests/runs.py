"""Run mypy, and pytest in each environment that some tests need, two at a time.

An argument is `--quick`, the name of a run, a path in tests/, or else goes to every pytest.
"""

import ctypes
import os
import shutil
import struct
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from builds import BY_CLANG, PYTORCH, TARGETS, Builds, rocm_major
from emulator.node import amd_node
from support import ROOT

from daliforge.runtime.scratch import ScratchFolder

OPS = ROOT / "tests" / "ops"
SHIMS = ("--pyargs", "daliforge_ops.tests")
ARRAYS = ("--pyargs", "daliforge_ops.tests.test_arrays")
EMULATED = ("gfx942", "gfx950")
KIT_FOR_ROCM7 = partial(Builds.kit_wheels, platform="rocm7")


def in_env(env, *tests, package="daliforge_ops", **variables):
    """Every DALI that is used here has checkpoints, so no test may give up as `xfail`."""
    plugins = f"-p {package}._runtime.testing.plugin -p no:cacheprovider"
    settings = ("-c", OPS / "pytest.ini", "-o", f"addopts=-rs --strict-markers {plugins}")
    # This PyTorch has no CUDA. ci/test-gpu uses the GPU.
    variables.setdefault("CUDA_VISIBLE_DEVICES", "")
    return [env.python, "-m", "pytest", "-q", "--runxfail", *settings, *tests], variables


def toolkit(builds, *paths):
    options = ("--numprocesses=2", "--dist=loadgroup", "--no-loadscope-reorder", "--durations=10")
    command = [sys.executable, "-m", "pytest", *options, *paths]
    return command, {"DALIFORGE_TEST_FOLDER": builds.folder}


def ops(builds, *paths):
    return in_env(builds.torch_env(), *(paths or (OPS, *SHIMS)))


def older_dali_without_timm(target, builds):
    loaders = [OPS / f"loaders/test_{name}.py" for name in ("epochs", "lookahead", "files")]
    return in_env(builds.ops_env(target, "pillow", conda_packages=PYTORCH), *loaders, *SHIMS)


def oldest_libraries(builds):
    """Deferring leans on the insides of both. This Pillow also resizes in another order."""
    oldest = (PYTORCH[0], "pytorch[version='2.3.*', build='cpu_generic*']", "torchvision")
    env = builds.ops_env(TARGETS[-1], "pillow==11.0.0", "hypothesis", conda_packages=oldest)
    return in_env(env, OPS / "loaders/test_chains.py")


def sanitizers(builds):
    tests = [OPS / f"operators/test_{name}.py" for name in ("extremes", "refusals")]
    options = ("-p", "sanitized", "--capture=no", "-m", "not gpu")
    env = builds.ops_env(TARGETS[-1], "hypothesis", "pillow")
    formats = OPS / "decoder/test_formats.py"
    return in_env(env, *options, *tests, formats, *ARRAYS, **builds.sanitized_module())


def kit(platform, builds):
    wheels = builds.kit_wheels(platform)
    env = (
        builds.env_of(wheels, "jax", with_pytorch=True)
        if platform == "cuda13"
        else builds.env_of(wheels)
    )
    return in_env(env, "--pyargs", "kit_ops", package="kit_ops")


def emulated(wheels_of, arch, builds):
    """A wheel's own tests, with its machine code in the emulator. No device test may be skipped."""
    wheels = wheels_of(builds)
    package = next(wheels.glob("*-any.whl")).name.partition("-")[0]
    # These two need a GPU build of PyTorch, JAX or CuPy.
    options = [f"--ignore-glob=/*/test_{name}.py" for name in ("loader", "other_libraries")]
    options += ["--require-gpu", "--capture=sys"]  # pytest would swallow why the emulator stops.
    options += ["-m", "gpu"] * (arch == "gfx950")  # The run for gfx942 has the other tests.
    node = amd_node(arch, rocm_major(wheels))
    env = builds.amd_env(wheels, arch)
    return in_env(env, *options, "--pyargs", f"{package}.tests", package=package, **node)


# The longest come first, so that both cores have work until the end.
RUNS = {
    "toolkit": toolkit,
    "mypy": lambda _: ([sys.executable, "-m", "mypy"], {}),
    "ops": ops,
    **{target: partial(older_dali_without_timm, target) for target in TARGETS[:2]},
    **{arch: partial(emulated, Builds.rocm_wheels, arch) for arch in EMULATED},
    "ppu": lambda builds: in_env(
        builds.env_of(builds.ppu_wheels(), "nvidia-dali-cuda120==1.53.0"), *SHIMS
    ),
    "sanitizers": sanitizers,
    **{f"kit-{one}": partial(kit, one) for one in ("cuda11", "cuda12", "cuda13")},
    **{f"kit-{arch}": partial(emulated, KIT_FOR_ROCM7, arch) for arch in EMULATED},
    "example-rocm6": partial(emulated, Builds.rocm6_example_wheels, "gfx90a"),
    "example": lambda builds: in_env(
        builds.env_of(builds.example_wheels()), "--pyargs", "masked_ops", package="masked_ops"
    ),
    "oldest-libraries": oldest_libraries,
    "clang": lambda builds: in_env(builds.ops_env(BY_CLANG), *SHIMS),
    "without-avx2": lambda builds: in_env(
        builds.ops_env(TARGETS[-1]), *ARRAYS, DALIFORGE_OPS_ISA="baseline"
    ),
}
# These run only when they are named.
MORE_RUNS = {
    f"{platform}-gfx90a": partial(
        emulated, partial(Builds.rocm_wheels, platform=platform, arch="gfx90a"), "gfx90a"
    )
    for platform in ("rocm6", "rocm7")
}


def select(arguments):
    """The paths for each chosen run, by its name, and the options for all of them."""
    chosen, options = {}, []
    for before, word in zip(["", *arguments], arguments, strict=False):
        path = Path(word.partition("::")[0]).resolve()
        if before in ("-k", "-m", "--deselect", "--ignore"):
            options.append(word)
        elif word in RUNS | MORE_RUNS:
            chosen.setdefault(word, [])
        elif word == "--quick":
            chosen.setdefault("toolkit", [])
            options += ["-m", "not slow", "--quiet"]
        elif path.is_relative_to(OPS.parent) and path != OPS.parent:
            chosen.setdefault("ops" if path.is_relative_to(OPS) else "toolkit", []).append(word)
        elif path != OPS.parent:
            options.append(word)
    names = [name for name in RUNS if name in (*chosen, "mypy") or not chosen]
    names += [name for name in MORE_RUNS if name in chosen]
    return {name: chosen.get(name, []) for name in names}, options


def execute(name, paths, options, builds, output):
    """The exit status and the seconds. What the run prints goes to the file `output`."""
    started = time.monotonic()
    try:
        command, variables = (RUNS | MORE_RUNS)[name](builds, *paths)
        env = {**os.environ, **variables}
        command += [] if name == "mypy" else options
        status = subprocess.call(command, env=env, stdout=output, stderr=output, timeout=3600)
    except Exception:
        traceback.print_exc(file=output)
        status = 1
    return status, time.monotonic() - started


def lengthen_time_slices(milliseconds=30):
    """Programs that take turns on a core every 4 ms evict each other's caches, and so take a third
    longer. All our children inherit this, which Linux heeds from 6.12 on.
    """
    sched_setattr = {"x86_64": 314, "aarch64": 274}[os.uname().machine]
    attributes = struct.pack("IIQiI3Q", 48, 0, 0, os.nice(0), 0, milliseconds * 10**6, 0, 0)
    ctypes.CDLL(None).syscall(sched_setattr, 0, attributes, 0)


def main(arguments, folder):
    """The first run prints as it goes, and each of the others when those before it have ended."""
    chosen, options = select(arguments)
    first, *others = chosen
    outputs = {first: sys.stdout} | {name: tempfile.TemporaryFile("w+") for name in others}  # noqa: SIM115
    with ThreadPoolExecutor(2) as pool:
        start = partial(pool.submit, execute, options=options, builds=Builds(folder))
        runs = {name: start(name, paths, output=outputs[name]) for name, paths in chosen.items()}
        try:
            for name, run in runs.items():
                print(f"\n#### {name}", flush=True)
                run.result()
                if name != first:
                    outputs[name].seek(0)
                    shutil.copyfileobj(outputs[name], sys.stdout)
        finally:
            pool.shutdown(cancel_futures=True)

    words = {0: "passed", pytest.ExitCode.NO_TESTS_COLLECTED: "no tests"}
    results = {name: words.get(run.result()[0], "FAILED") for name, run in runs.items()}
    print("\n#### Summary")
    for name, result in results.items():
        print(f"{name:20}{result:10}{runs[name].result()[1]:5.0f} s")
    # Options such as -k may leave some of the runs without tests, but not all of them.
    has_tests = "passed" in (results[name] for name in results if name != "mypy")
    allowed = {"passed", "no tests"} if options and has_tests else {"passed"}
    return int(not allowed >= set(results.values()))


if __name__ == "__main__":
    lengthen_time_slices()
    if kept := os.environ.get("DALIFORGE_TEST_FOLDER"):
        sys.exit(main(sys.argv[1:], Path(kept).resolve()))
    with ScratchFolder("daliforge-tests-") as scratch:
        sys.exit(main(sys.argv[1:], scratch.path))
