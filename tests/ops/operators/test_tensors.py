"""The array functions make no copies, release the GIL, and read other libraries' arrays."""

import contextlib
import threading
import time
import tracemalloc

import numpy as np
import pytest
import torch

import daliforge_ops as ops
from daliforge_ops.tests.cases import pictures


def test_the_input_is_not_copied():
    view = np.zeros((4, 1000, 1000, 3), np.uint8)[:, ::2, ::-1]
    view.flags.writeable = False
    tracemalloc.start()
    ops.resize(view, 8)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < view[0].nbytes


def test_the_gil_is_released():
    image, chain = pictures(1, 600, 600), [("GaussianBlur", 100)]
    worker = threading.Thread(target=ops.apply, args=(image, [chain]))
    turns = 0
    worker.start()
    while worker.is_alive():
        time.sleep(0.0005)
        turns += 1
    assert turns > 10


def test_a_dali_tensor_on_the_cpu_is_read():
    from nvidia.dali.tensors import TensorListCPU

    images = np.arange(120, dtype=np.uint8).reshape(2, 4, 5, 3)
    batch = TensorListCPU(images)
    assert np.array_equal(ops.apply(batch.as_tensor(), [[("Invert", None)]] * 2), 255 - images)


@pytest.mark.parametrize("shape", [(3, 1, 1), (1, 3, 1, 1), (1, 1, 3)])
@pytest.mark.parametrize("array", [np.array, torch.tensor])
def test_a_mean_shaped_for_broadcasting_is_one_for_each_channel(array, shape):
    white = np.full((1, 1, 1, 3), 255, np.uint8)
    mean, std = array([0.25, 0.5, 0.75]).reshape(shape), array([[0.5]])
    assert ops.augment(white, mean=mean, std=std).ravel().tolist() == pytest.approx([1.5, 1, 0.5])
    with pytest.raises(TypeError, match="hflip must be a number"):
        ops.augment(white, hflip=mean)


def test_a_tensor_is_borrowed_while_its_own_gpu_is_current(monkeypatch):
    """PyTorch lends no other. A tensor on a second GPU is played by a subclass."""
    current = [0]

    class LentError(Exception):
        pass

    class OnSecondGpu(torch.Tensor):
        is_cuda = True

        def get_device(self):
            return 1

        def __dlpack_device__(self):
            return 2, 1

        def __dlpack__(self, stream):
            raise LentError(f"with GPU {current[-1]} current")

    @contextlib.contextmanager
    def made_current(number):
        current.append(number)
        yield

    monkeypatch.setattr(torch.cuda, "device", made_current)
    for name in ("_cuda_getCurrentRawStream", "_cuda_getDevice"):
        monkeypatch.setattr(torch._C, name, lambda *_: 0, raising=False)
    with pytest.raises(LentError, match="with GPU 1 current"):
        ops.resize(torch.zeros(1, 4, 4, 3, dtype=torch.uint8).as_subclass(OnSecondGpu), 2, stream=7)
