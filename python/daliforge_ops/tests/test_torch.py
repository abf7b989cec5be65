"""PyTorch's tensors through the array functions: any strides, the caller's stream, few launches."""

import gc

import numpy as np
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


def recipe(images, labels):
    crops = ops.resized_crop(images, size=12, seed=1)
    edited = ops.apply(ops.center_crop(crops, size=10), [[("Rotate", 9.0)], [("Invert", None)]])
    mixed, targets = ops.mix(ops.resize(edited, 8), labels, num_classes=3, seed=2)
    jittered = ops.augment(mixed, color_jitter=(0.4, (0.5, 2), 0), hflip=0.5, seed=3)
    return ops.augment(jittered, **cases.IMAGENET, dtype=torch.float16) * 2, targets


class Recipe(torch.nn.Module):
    def forward(self, images, labels):
        return recipe(images, labels)


def random_batch(device):
    where = "cuda" if device == "gpu" else "cpu"
    return torch.randint(256, (2, 20, 24, 3), dtype=torch.uint8, device=where), torch.randint(
        3, (2,)
    )


needs_custom_ops = pytest.mark.skipif(
    not hasattr(torch.library, "opcheck"), reason="needs PyTorch 2.4"
)


@needs_custom_ops
def test_compiled_and_exported_calls_give_the_eager_result(device):
    backend = "inductor" if device == "gpu" else "aot_eager"
    compiled = torch.compile(recipe, fullgraph=True, backend=backend)
    exported = torch.export.export(Recipe(), random_batch(device)).module()
    for converted in (compiled, exported, compiled, exported):
        batch = random_batch(device)
        torch.testing.assert_close(converted(*batch), recipe(*batch), rtol=0, atol=0)


@needs_custom_ops
def test_opcheck(device):
    (images, labels), ours = random_batch(device), torch.ops.daliforge_ops
    with np.load(cases.STORED_JPEGS) as stored:
        files = [torch.tensor(stored[name]) for name in ("420", "gray")]
    steps = torch.tensor([[*b"Invert", *bytes(10)]] * 2, dtype=torch.uint8)
    for operator, arguments, keywords in [
        (ours.augment, (images,), {"hflip": 0.5, "std": [0.2], "seed": 1}),
        (ours.resize, (images, 9), {}),
        (ours.apply, (images, steps), {}),
        (ours.mix, (images,), {"labels__each": labels, "num_classes": 3, "seed": 1}),
        (ours.decode__list, (files,), {"device": images.device}),
    ]:
        assert set(torch.library.opcheck(operator, arguments, keywords).values()) == {"SUCCESS"}


@pytest.mark.gpu
def test_a_replayed_graph_gives_the_eager_result():
    (images, _), graph = random_batch("gpu"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = recipe(images, [2, 0])
    for _ in range(3):
        for seed in range(1000):
            ops.augment(images, **OPTIONS | {"seed": seed})
        images.copy_(random_batch("gpu")[0])
        graph.replay()
        torch.testing.assert_close(replayed, recipe(images, [2, 0]), rtol=0, atol=0)
