"""Runs the operators' tests where the built wheels are installed.

Those in in_env/ compare with live Pillow, timm and PyTorch. The shim's own need only NumPy.
"""

import shlex
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT, run

from daliforge.builder.kit.wrappers import FOLDER, render
from daliforge.project.choose import choose
from daliforge.project.config import load_project
from daliforge.toolchain.hip import pinned_rocm
from daliforge.toolchain.resolve import resolve

IN_ENV = ROOT / "tests/ops/operators"
TARGETS = ("cuda11-dali1.34.0", "cuda12-dali1.53.0", "cuda12-dali2.4.0", "cuda13-dali2.4.0")


def pytest_in(env, *arguments, variables=()):
    options = ["-q", "--tb=short", "-c", IN_ENV / "pytest.ini", f"--confcutdir={IN_ENV}"]
    variables = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": IN_ENV, **dict(variables)}
    return env.run("-m", "pytest", *options, *arguments, env=variables)


@pytest.mark.parametrize("target", TARGETS)
def test_every_variant_passes_the_shims_operator_tests(ops_env, target):
    """One of them pins the bytes that a seed gives, so all variants draw alike."""
    selected = "test_arrays or test_pipeline or test_decode"
    done = ops_env(target).run("-m", "daliforge_ops", "test", "--", "-q", "-k", selected)
    assert "xfailed" not in done.stdout


def test_without_avx2_the_bytes_are_the_same(ops_env):
    env, baseline = ops_env(TARGETS[-1]), {"DALIFORGE_OPS_ISA": "baseline"}
    ask = "from daliforge_ops._runtime import native; print(native().USES_AVX2)"
    has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text().split()
    assert env.run("-c", ask).stdout.strip() == str(has_avx2)
    assert env.run("-c", ask, env=baseline).stdout.strip() == "False"
    env.run("-m", "daliforge_ops", "test", "--", "-q", "-k", "test_arrays", env=baseline)


@pytest.mark.usefixtures("keep_bytecode")
def test_the_shims_pytorch_tests_pass_where_it_is_installed(torch_env):
    done = torch_env.run("-m", "daliforge_ops", "test", "--", "-q", "-k", "test_torch")
    assert " passed" in done.stdout
    assert "need PyTorch" not in done.stdout


@pytest.mark.slow
def test_the_kernels_compile_without_a_warning():
    """clang warns of device code too, which nvcc hides from the host's compiler."""
    rocm = pinned_rocm(6)
    flags = "-x hip --offload-arch=gfx90a --cuda-device-only -std=c++17 -fsyntax-only"
    flags += ' -Wall -Wextra -Werror -DDALIFORGE_HIP=1 -DDALIFORGE_PACKAGE="daliforge_ops"'
    includes = [
        f"-I{ROOT / 'cpp/include'}",
        f"-I{ROOT / 'cpp/operators'}",
        f"-isystem{rocm.root}/include",
    ]
    sources = sorted(ROOT.glob("cpp/operators/*/*.cu"))
    assert len(sources) >= 3
    run(rocm.clang, *flags.split(), f"--rocm-path={rocm.root}", *rocm.flags, *includes, *sources)


def test_the_committed_wrappers_follow_from_the_declarations(wheelhouse):
    """If not, run `daliforge wrappers`."""
    with zipfile.ZipFile(next(wheelhouse.glob("daliforge_ops-*.whl"))) as shim:
        for name in render([]):
            path = f"daliforge_ops/{FOLDER}/{name}"
            assert (ROOT / "python" / path).read_bytes() == shim.read(path)


def test_the_package_can_be_imported_from_this_checkout():
    script = (
        "import daliforge_ops as d; d.fn.augment, d.ops.Mix, d.resize; print(d.HostError.__name__)"
    )
    assert run(sys.executable, "-c", script, cwd=ROOT / "python").stdout == "HostError\n"


def test_the_module_has_what_mypy_is_told_that_it_has(ops_env):
    script = """
from daliforge_ops import _native_extras, _runtime
from daliforge_ops._runtime.kit.declared import KitModule
public = lambda names: {name for name in names if not name.startswith("_")}
told = [(*vars(one), *one.__annotations__) for one in (KitModule, _native_extras.OwnFunctions)]
assert public(sum(told, ())) == public(dir(_runtime.native()))
"""
    ops_env(TARGETS[-1]).run("-c", script)


def test_the_operators_are_in_dynamic_mode(ops_env):
    script = """
import daliforge_ops, numpy as np
daliforge_ops.load()
import nvidia.dali.experimental.dynamic as ndd
images = np.arange(8 * 36, dtype=np.uint8).reshape(8, 3, 4, 3)
batch = ndd.as_batch(list(images), layout="HWC")
def flipped(rng):
    plain = {"output_type": "uint8", "output_layout": "HWC"}
    found = ndd.daliforge_ops.augment(batch, hflip=0.5, **plain, rng=rng)
    found = [np.asarray(one) for one in found.tensors]
    assert all((a == b).all() or (a == b[:, ::-1]).all() for a, b in zip(found, images))
    return [(a != b).any() for a, b in zip(found, images)]
first, second = ndd.random.RNG(seed=1), ndd.random.RNG(seed=1)
draws = [flipped(first), flipped(first)]
assert draws == [flipped(second), flipped(second)]
assert draws[0] != draws[1] and len(set(draws[0])) == 2
small = ndd.daliforge_ops.resize(images[0], size=[2, 2])
assert (np.asarray(small) == daliforge_ops.resize(images[:1], 2)[0]).all()
"""
    ops_env(TARGETS[-1]).run("-W", "error::RuntimeWarning", "-c", script)


def test_importing_loads_nothing_and_arrays_need_no_dali(ops_env):
    script = """
import sys, daliforge_ops
from daliforge_ops import fn, ops, apply
loaded = lambda *names: [name for name in sys.modules if name.startswith(names)]
assert not loaded("numpy", "nvidia", "daliforge_ops_"), loaded("numpy", "nvidia", "daliforge_ops_")
import numpy
assert apply(numpy.zeros((1, 2, 2, 3), "uint8"), [[("Invert", None)]]).min() == 255
assert not loaded("nvidia.dali")
"""
    ops_env(TARGETS[-1]).run("-c", script)


def test_the_cpu_path_is_clean_under_asan_and_ubsan(ops_env, make_env, tmp_path):
    env = ops_env(TARGETS[-1])
    (variant,) = choose(load_project(ROOT), only=[TARGETS[-1]])
    toolchain = resolve(variant)
    compiler = toolchain.host.path
    pybind11 = shlex.split(make_env("pybind11").run("-m", "pybind11", "--includes").stdout)
    (cuda_headers,) = toolchain.root.glob("targets/*/include")

    # One translation unit compiles quickest. The GPU's functions stay unresolved, and uncalled.
    sources = [path for path in sorted(ROOT.glob("cpp/operators/*/*.cc")) if path.stem != "plugin"]
    unit, module = tmp_path / "all.cc", tmp_path / "_native.so"
    sources += [ROOT / "cpp/kit/core.cc", ROOT / "cpp/operators/module.cc"]
    unit.write_text("".join(f'#include "{path}"\n' for path in sources))
    flags = "-std=c++17 -O0 -g1 -shared -fPIC -fvisibility=hidden -ffp-contract=off -Wno-psabi"
    flags += " -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    flags += ' -Wall -Wextra -Werror -DDALIFORGE_PACKAGE="daliforge_ops"'
    includes = [flag.replace("-I", "-isystem", 1) for flag in (*pybind11, f"-I{cuda_headers}")]
    includes += [f"-I{ROOT / 'cpp/include'}", f"-I{ROOT / 'cpp/operators'}"]
    run(compiler, *flags.split(), "-Wl,-z,lazy", *includes, unit, "-o", module)

    libraries = [
        run(compiler, f"-print-file-name={name}.so").stdout.strip()
        for name in ("libasan", "libstdc++", "libubsan")
    ]
    variables = {
        "SANITIZED_MODULE": module,
        "LD_PRELOAD": ":".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python's own would drown ours
    }
    (arrays,) = env.root.glob("lib/*/site-packages/daliforge_ops/tests/test_arrays.py")
    tests = [arrays, IN_ENV / "test_extremes.py", IN_ENV / "test_refusals.py"]
    options = ["-p", "sanitized", "--capture=no", "-m", "not gpu"]
    assert "sanitized module" in pytest_in(env, *options, *tests, variables=variables).stdout
