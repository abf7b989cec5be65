"""PyTorch's tensors through the array functions: any strides, the caller's stream, few launches."""

import gc

import pytest

import daliforge_ops as ops
from daliforge_ops.tests import cases
from daliforge_ops.tests.cases import assert_same, pictures

torch = pytest.importorskip(
    "torch", reason="these tests need PyTorch: install daliforge-ops[torch]"
)

OPTIONS = {**cases.EVERYTHING, "dtype": torch.float16, "seed": 1}


class OnlyDlpack:
    """A tensor of some other library."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def keep_the_stream_busy():
    torch.cuda._sleep(400_000_000)


def test_strided_tensors_give_tensors(device):
    planar = torch.from_numpy(pictures(24, 45, 70)).permute(0, 3, 1, 2).contiguous()
    planar = planar.to("cuda" if device == "gpu" else "cpu")
    dense = planar.permute(0, 2, 3, 1).contiguous()
    for view in (
        planar.permute(0, 2, 3, 1),
        dense[::2, 3:, 5:-2],
        dense[:, ::2, ::3],
        dense.transpose(1, 2),
    ):
        for call in (
            lambda x: ops.augment(x, **OPTIONS),
            lambda x: ops.resized_crop(x, size=(17, 50), seed=2),
            lambda x: ops.mix(x, torch.zeros(len(x), dtype=int), num_classes=3, seed=3)[0],
        ):
            found = call(view)
            assert found.device == view.device
            assert_same(found.cpu().numpy(), call(view.cpu().contiguous().numpy()))


def test_any_dlpack_tensor_is_taken(device):
    images = pictures(8, 20, 30)
    tensor = torch.from_numpy(images).to("cuda" if device == "gpu" else "cpu")
    found = torch.from_dlpack(ops.augment(OnlyDlpack(tensor), **OPTIONS))
    gc.collect()
    assert_same(found.cpu().numpy(), ops.augment(images, **OPTIONS))
    with pytest.raises(TypeError, match="must be uint8, not bfloat16"):
        ops.resize(tensor.bfloat16(), 4)


@pytest.mark.gpu
@pytest.mark.parametrize("way", ["current", "given", "foreign"])
def test_work_is_queued_on_the_callers_stream(way):
    images = pictures(512, 32, 32)
    source, late = (
        torch.from_numpy(images).cuda(),
        torch.zeros(images.shape, dtype=torch.uint8).cuda(),
    )
    side = torch.cuda.Stream()
    calls = {
        "current": lambda: ops.augment(late, **OPTIONS),
        "given": lambda: ops.augment(late, **OPTIONS, stream=side),
        "foreign": lambda: ops.augment(OnlyDlpack(late), **OPTIONS, stream=side.cuda_stream),
    }
    with torch.cuda.stream(side if way == "current" else None):
        calls[way]()  # loading a kernel may wait for the GPU
        torch.cuda.synchronize()
        keep_the_stream_busy()
        late.copy_(source)
        found = calls[way]()
        assert not side.query(), "the call waited for the GPU"
    with torch.cuda.stream(None if way == "foreign" else side):
        assert_same(torch.from_dlpack(found).cpu().numpy(), ops.augment(images, **OPTIONS))


@pytest.mark.gpu
def test_working_memory_is_below_twice_the_batch():
    images = torch.from_numpy(pictures(64, 224, 224)).cuda()
    for call in (
        lambda: ops.augment(images, **OPTIONS | {"policy": "rand-n8-p1", "blur_prob": 1}),
        lambda: ops.resize(images, (224, 200)),
    ):
        torch.cuda.reset_peak_memory_stats()
        result = call()
        assert (
            torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 1.2 * images.nbytes
        )
        del result


@pytest.mark.gpu
@pytest.mark.parametrize("count", [4, 1024])
def test_launches_do_not_grow_with_the_batch(count):
    images = torch.from_numpy(pictures(count, 16, 16)).cuda()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        ops.augment(images, hflip=0.5, policy="rand-n2-p1", erase_prob=0.5, seed=1)
        torch.cuda.synchronize()
    assert 1 <= sum("RunPasses" in event.name for event in profile.events()) <= 3
