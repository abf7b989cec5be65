"""Runs the operators' tests where the built wheels are installed.

Those in in_env/ compare with live Pillow, timm and PyTorch. The shim's own need only NumPy.
"""

import shlex
from pathlib import Path

import pytest
from inner import checks_in
from support import ROOT, run

from daliforge.project.choose import choose
from daliforge.project.config import load_project
from daliforge.toolchain.resolve import resolve

IN_ENV = Path(__file__).parent / "in_env"
TARGETS = ("cuda11-dali1.34.0", "cuda12-dali1.53.0", "cuda12-dali2.4.0", "cuda13-dali2.4.0")


def pytest_in(env, *arguments, variables=()):
    options = ["-q", "--tb=short", "-c", IN_ENV / "pytest.ini", f"--confcutdir={IN_ENV}"]
    variables = {"PYTHONDONTWRITEBYTECODE": "1", "PYTHONPATH": IN_ENV, **dict(variables)}
    return env.run("-m", "pytest", *options, *arguments, env=variables)


@pytest.mark.parametrize("target", TARGETS)
def test_every_variant_passes_the_shims_operator_tests(ops_env, target):
    """One of them pins the bytes that a seed gives, so all variants draw alike."""
    selected = "test_arrays or test_pipeline"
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
@pytest.mark.parametrize("check", checks_in(*sorted(IN_ENV.glob("check_*.py"))))
def test_against_pillow_timm_and_pytorch(check, inner, request, torch_env):
    inner.verify(request.node, torch_env, IN_ENV)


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
    compiler = resolve(variant).host.path
    pybind11 = shlex.split(make_env("pybind11").run("-m", "pybind11", "--includes").stdout)
    (dali_headers,) = env.root.glob("lib/*/site-packages/nvidia/dali/include")

    # One translation unit compiles quickest. The GPU's functions stay unresolved, and uncalled.
    sources = [
        path for path in sorted(ROOT.glob("cpp/kernels/*/*.cc")) if path.parent.name != "gpu"
    ]
    unit, module = tmp_path / "all.cc", tmp_path / "_native.so"
    sources.append(ROOT / "cpp" / "bindings" / "module.cc")
    unit.write_text("".join(f'#include "{path}"\n' for path in sources))
    flags = "-std=c++17 -O0 -g1 -shared -fPIC -fvisibility=hidden -ffp-contract=off -Wno-psabi"
    flags += " -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
    includes = [*pybind11, f"-I{ROOT / 'cpp'}", f"-I{dali_headers}"]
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
    tests = [arrays, IN_ENV / "check_extremes.py", IN_ENV / "check_refusals.py"]
    options = ["-p", "sanitized", "--capture=no", "-m", "not gpu"]
    assert "sanitized module" in pytest_in(env, *options, *tests, variables=variables).stdout
