"""JAX's arrays, and CuPy's managed memory."""

import numpy as np
import pytest

import kit_ops


def test_a_jax_array_gives_a_jax_array(device, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x = jax.device_put(np.float32([1, 2, 5]), jax.devices(device)[0])
    (found,) = kit_ops.stretch([x], dtype=jax.numpy.bfloat16)
    assert isinstance(found, jax.Array) and found.devices() == x.devices()
    assert (found.dtype, found.tolist()) == (jax.numpy.bfloat16, [0, 0.25, 1])
    assert kit_ops.polynomial(found, factors=[4, 1]).tolist() == [1, 2, 5]


@pytest.mark.gpu
def test_managed_memory_is_on_the_gpu():
    cupy = pytest.importorskip("cupy")
    x = cupy.ndarray(3, "f", cupy.cuda.malloc_managed(12))
    x[:] = cupy.arange(3)
    assert kit_ops.polynomial(x, factors=[2, 1]).tolist() == [1, 3, 5]
