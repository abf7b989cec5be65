"""The operators as PyTorch's own: compiled, exported, traced, differentiated and captured."""

import gc
import subprocess
import sys
import time
import weakref

import pytest

import kit_ops

torch = pytest.importorskip("torch")
OPS = torch.ops.kit_ops


@pytest.fixture
def where(device):
    torch.manual_seed(0)
    return "cuda" if device == "gpu" else "cpu"


def inputs(where):
    """For the functions below: an image, its mask, boxes, scores and a region."""
    corners = torch.rand(20, 2, device=where)
    return (
        torch.rand(2, 9, 8, 3, device=where),
        torch.randint(2, (2, 9, 8), dtype=torch.uint8, device=where),
        torch.cat([corners, corners + 0.4], 1),
        torch.rand(20, device=where),
        torch.randint(1, 4, (4,)),
    )


def of_fixed_sizes(images, masks, boxes, scores, region):
    crops = kit_ops.masked_crop(images, masks, [(1, 2, 5, 4), (0, 0, 5, 4)], fill=2)
    noisy = kit_ops.add_noise(crops * 2, sigma=[1, 2], stacked=True, seed=3)
    halves = kit_ops.stretch([noisy[0], boxes], dtype="bfloat16")
    return noisy + 1, *halves, kit_ops.polynomial(scores, factors=(1, 2, 3))


def of_varying_sizes(images, masks, boxes, scores, region):
    return boxes[kit_ops.nms(boxes, scores, iou=0.3)], kit_ops.masked_crop(
        images[0], masks[0], region
    )


def exported(function, example):
    module = type(
        "Module", (torch.nn.Module,), {"forward": lambda _, a, b, c, d, e: function(a, b, c, d, e)}
    )
    return torch.export.export(module(), example).module()


def compiled(function, example):
    backend = "inductor" if example[0].is_cuda else "aot_eager"
    return torch.compile(function, fullgraph=True, backend=backend)


@pytest.mark.filterwarnings(
    "ignore:.*torch.jit.trace.* is deprecated", "ignore::torch.jit.TracerWarning"
)
@pytest.mark.parametrize("function", [of_fixed_sizes, of_varying_sizes])
@pytest.mark.parametrize("convert", [compiled, exported, torch.jit.trace])
def test_a_converted_function_gives_the_eager_result(where, convert, function):
    converted = convert(function, inputs(where))
    for _ in range(2):
        given = inputs(where)
        torch.testing.assert_close(converted(*given), function(*given), rtol=0, atol=0)
        for seed in range(500):
            kit_ops.add_noise(given[3], seed=seed)


def test_opcheck(where):
    images, masks, boxes, scores, region = inputs(where)
    file = torch.tensor([1, 0, 2, 0, 2, 9], dtype=torch.uint8)
    for operator, arguments, keywords in [
        (OPS.masked_crop, (images, masks, [1, 2, 5, 4]), {}),
        (OPS.masked_crop, (images[0], masks[0]), {"roi__each": region}),
        (OPS.nms, (boxes, scores, 0.3), {}),
        (OPS.nms__list, ([boxes, boxes[:3]], [scores, scores[:3]]), {}),
        (OPS.decode_mask, (file,), {"device": torch.device(where)}),
        (OPS.add_noise, (images, 0.5), {"seed": 1}),
        (OPS.histogram__list, ([masks, masks[0]],), {}),
        (OPS.stretch, (images.transpose(1, 2), torch.float16), {}),
    ]:
        assert set(torch.library.opcheck(operator, arguments, keywords).values()) == {"SUCCESS"}


def test_a_gradient_can_be_attached(where):
    x = torch.rand(5, dtype=torch.float64, device=where, requires_grad=True)
    with pytest.raises(RuntimeError, match="register_autograd"):
        kit_ops.stretch(x).sum().backward()

    def save(ctx, inputs, output):
        ctx.slope = inputs[1][0]

    def backward(ctx, gradient):
        return gradient * ctx.slope, *[None] * (len(ctx.needs_input_grad) - 1)

    torch.library.register_autograd("kit_ops::polynomial", backward, setup_context=save)
    assert torch.autograd.gradcheck(lambda x: kit_ops.polynomial(x, factors=[3, 1]), x)


def test_without_a_seed_the_draws_follow_pytorchs(where):
    def twice(x):
        return kit_ops.add_noise(x), kit_ops.add_noise(x)

    def seeded(function, seed):
        torch.manual_seed(seed)
        return torch.stack(function(torch.zeros(4, device=where)))

    first = seeded(twice, 1)
    assert not torch.equal(*first) and not torch.equal(first, seeded(twice, 2))
    assert torch.equal(first, seeded(twice, 1))
    assert torch.equal(first, seeded(torch.compile(twice, fullgraph=True, backend="aot_eager"), 1))


def test_bfloat16_is_rounded_as_pytorch_rounds(where):
    every = torch.arange(-(1 << 15), 1 << 15, device=where).short().view(torch.bfloat16)
    found = kit_ops.polynomial(every[~every.isinf()], factors=[1.3, 0])
    expected = (every[~every.isinf()].double() * 1.3).float().bfloat16()
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("imports", ["kit_ops, torch", "torch, kit_ops"])
def test_importing_registers_the_operators_and_loads_no_binary(imports):
    code = f"import {imports}; torch.ops.kit_ops.nms; print(open('/proc/self/maps').read())"
    mapped = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True).stdout
    assert "libtorch" in mapped and "kit_ops" not in mapped


@pytest.mark.gpu
def test_a_replayed_graph_gives_the_eager_result():
    static, graph = inputs("cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = of_fixed_sizes(*static)
    for _ in range(3):
        for seed in range(1000):
            kit_ops.add_noise([static[3]] * 2, sigma=seed, seed=seed)
        for old, new in zip(static, inputs("cuda"), strict=True):
            old.copy_(new)
        graph.replay()
        torch.testing.assert_close(replayed, of_fixed_sizes(*static), rtol=0, atol=0)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_what_a_graph_cannot_replay_is_refused():
    _, _, boxes, scores, _ = inputs("cuda")
    file = torch.tensor([1, 0, 1, 0, 1, 9], dtype=torch.uint8)
    for call, reason in [
        (lambda: kit_ops.add_noise(scores), "give a seed"),
        (lambda: kit_ops.nms(boxes, scores), "depends on the data"),
        (lambda: kit_ops.decode_mask(file, device="cuda"), "read on the host"),
    ]:
        with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(ValueError, match=reason):
            call()


@pytest.mark.gpu
def test_a_lent_input_is_kept_until_the_work_is_done_and_no_longer():
    class Lender:
        def __init__(self, tensor):
            self.__dlpack_device__, self.__dlpack__ = tensor.__dlpack_device__, tensor.__dlpack__

    stream, expected = torch.cuda.Stream(), torch.rand(1 << 20, device="cuda")
    kit_ops.polynomial(Lender(expected))
    lender = Lender(expected.clone())
    torch.cuda.synchronize()
    alive, before = weakref.ref(lender), torch.cuda.memory_allocated()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(2_000_000_000)
    found = kit_ops.polynomial(lender, stream=stream)
    del lender
    gc.collect()
    assert alive() is None and torch.cuda.memory_allocated() == before
    assert torch.equal(torch.from_dlpack(found), expected)
    for _ in range(1000):
        if torch.cuda.memory_allocated() < before:
            return
        time.sleep(0.01)
    pytest.fail("The input was never released.")
