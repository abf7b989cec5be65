"""The package `daliforge_ops` and its sources. tests/ops/ has what the operators compute."""

import sys
import zipfile
from pathlib import Path

import pytest
from builds import TARGETS
from support import ROOT, run

from daliforge.builder.kit.wrappers import FOLDER, render
from daliforge.toolchain.rocm import pinned_rocm


def test_avx2_is_used_unless_the_baseline_is_asked_for(ops_env):
    env, baseline = ops_env(TARGETS[-1]), {"DALIFORGE_OPS_ISA": "baseline"}
    ask = "from daliforge_ops._runtime import native; print(native().USES_AVX2)"
    has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text().split()
    assert env.run("-c", ask).stdout.strip() == str(has_avx2)
    assert env.run("-c", ask, env=baseline).stdout.strip() == "False"


@pytest.mark.slow
def test_the_kernels_compile_without_a_warning():
    """clang warns of device code too, which nvcc hides from the host's compiler."""
    rocm = pinned_rocm(7)
    flags = "-x hip --offload-arch=gfx90a --cuda-device-only -std=c++17 -fsyntax-only"
    flags += ' -Wall -Wextra -Werror -DDALIFORGE_HIP=1 -DDALIFORGE_PACKAGE="daliforge_ops"'
    includes = [
        f"-I{ROOT / 'cpp/include'}",
        f"-I{ROOT / 'cpp/operators'}",
        f"-isystem{rocm.root}/include",
    ]
    sources = sorted(ROOT.glob("cpp/operators/*/*.cu"))
    assert len(sources) >= 3
    run(rocm.clang, *flags.split(), *rocm.flags, *includes, *sources)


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
