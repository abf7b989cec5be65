"""Any chain of Pillow's and PyTorch's operations gives the batches of PyTorch's loader."""

import copy
import pickle
import random

import numpy as np
import pytest
import torch
from beside_pytorch import Photos, assert_deferred, compare
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from torchvision import tv_tensors
from torchvision.transforms import functional as v1
from torchvision.transforms.v2 import functional as v2

RANDOM = random.Random(0)


class Step:
    """Python source, so that a failure prints the chain."""

    def __init__(self, source, *values):
        self.source = source.format(*map(repr, values))
        self.code = compile(self.source, "<step>", "eval")

    def __call__(self, x):
        return eval(self.code, globals(), {"x": x})

    def __repr__(self):
        return self.source


def dealt(choices):
    """Each comes once before any comes again."""
    while True:
        yield from RANDOM.sample(choices, len(choices))


def steps(choices):
    decks = [(source, [*map(dealt, values)]) for source, *values in choices]
    return (Step(source, *map(next, values)) for source, values in dealt(decks))


def between(low, high, *special):
    """Numbers of the type of `low`, of which a third are the ends or special."""
    draw, edges = RANDOM.randint if type(low) is int else RANDOM.uniform, [low, high, *special]
    return 9 * edges + [draw(low, high) for _ in 18 * edges]


def changed(x, change):
    change(x)
    return x


def filled(x, level):
    return (level, 255 - level, 7) if x.mode == "RGB" else level


def written(x, where, value):
    x[where] = value
    return x


def each_channel(x):
    for number, channel in enumerate(x):
        channel.sub_(number).mul_(2)
    return x


USED_BY_STEPS = (
    Image,
    copy,
    pickle,
    np,
    ImageDraw,
    ImageEnhance,
    ImageFilter,
    ImageOps,
    tv_tensors,
    v1,
    v2,
)
SIDE, SHIFT, LEVEL = between(1, 90), between(-30, 50, 0), between(0, 255)
FACTOR, SMALL = between(-1.0, 3.0, 0.0, 1e-300, 0.5, 1.0), between(0, 40, 1)
ANGLE, SKEW = between(-400.0, 400.0, 0.0, 1e-9, 90.0, -180.0, 270.0), FACTOR + [0] * len(FACTOR)
MATRIX = [tuple(map(RANDOM.choice, (FACTOR, SKEW, SHIFT, SKEW, FACTOR, SHIFT))) for _ in range(99)]
WARP_FILTER, BOTH = [0, 2, 3], [False, True]
ENHANCER = ["Color", "Contrast", "Brightness", "Sharpness"]
PADDING = ["constant", "edge", "reflect", "symmetric"]
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]

ON_IMAGES = (
    ("x.crop(({0}, {1}, {0} + {2}, {1} + {3}))", SHIFT, SHIFT, SIDE, SIDE),
    ("x.crop((x.width // 3, x.height // 4, x.width, x.height - x.height // 5))",),
    ("x.resize(({}, {}), {})", SIDE, SIDE, [0, 2, 3, 4, None]),
    ("x.transpose({})", range(7)),
    ("x.convert({})", ["L", "RGB"]),
    ("x.copy()",),
    ("x.rotate({}, {}, {}, fillcolor=filled(x, {}))", ANGLE, WARP_FILTER, BOTH, LEVEL),
    ("x.transform(({}, {}), 0, {}, {})", SIDE, SIDE, MATRIX, WARP_FILTER),
    ("getattr(ImageEnhance, {})(x).enhance({})", ENHANCER, FACTOR),
    ("x.filter(ImageFilter.GaussianBlur({}))", between(0.0, 12.0, 1e-9)),
    ("x.filter(ImageFilter.SMOOTH)",),
    ("x.point(lambda level: level * {} + 3)", between(0.0, 1.5)),
    ("ImageOps.solarize(x, {})", LEVEL),
    ("ImageOps.posterize(x, {})", range(1, 9)),
    ("ImageOps.equalize(x)",),
    ("ImageOps.autocontrast(x)",),
    ("ImageOps.expand(x, ({}, {}, {}, {}), filled(x, {}))", SMALL, SMALL, SMALL, SMALL, LEVEL),
    ("v1.pad(x, [{}, {}], 9, {})", SMALL, SMALL, PADDING),
    ("v1.adjust_hue(x, {})", between(-0.5, 0.5, 0.0)),
    ("v1.adjust_gamma(x, {})", between(0.2, 3.0)),
    ("v2.rgb_to_grayscale(x, {})", [1, 3]),
)  # fmt: skip
BY_PILLOW = (
    ("x.resize(({}, {}), Image.LANCZOS)", SIDE, SIDE),
    ("x.resize((9, 7), box=(0.5, 0, x.width, x.height))",),
    ("Image.fromarray(np.array(x)[::-1])",),
    ("x.filter(ImageFilter.MedianFilter(3))",),
    ("ImageOps.autocontrast(x, 5)",),
    ("Image.blend(x, ImageOps.mirror(x), 0.3)",),
    ("changed(x, lambda x: x.paste(x.crop((0, 0, 5, 5)), (2, 3)))",),
    ("changed(x, lambda x: x.thumbnail(({}, {})))", SIDE, SIDE),
    ("changed(x, lambda x: ImageDraw.Draw(x).line((0, 0, 20, 9), filled(x, 4)))",),
    ("changed(x.copy(), lambda x: x.load().__setitem__((0, 0), filled(x, 9)))",),
    ("(x, changed(x.copy(), lambda x: x.putpixel((0, 0), filled(x, 1))))[0]",),
    ("pickle.loads(pickle.dumps(x))",),
    ("copy.deepcopy(x)",),
)
TO_TENSOR = (("v1.to_tensor(x)",), ("v1.pil_to_tensor(x)",), ("v2.to_image(x)",))
ON_TENSORS = (
    ("v2.to_dtype(x, {}, scale=True)", FLOATS),
    ("v1.normalize(x.float(), [0.4, 0.5, 0.6][: len(x)], [0.2] * len(x), {})", BOTH),
    ("v2.normalize(x.float(), [0.5], [0.25], {})", BOTH),
    ("x * {} + 1", range(-3, 4)),
    ("x.float().mul_(0.5).clamp_(0.1, 90)",),
    ("x - torch.arange(len(x)).view(-1, 1, 1)",),
    ("x.flip({})", [0, 1, -1, (1, 2)]),
    ("x[:, x.shape[1] // 3 :, x.shape[2] // 2 :]",),
    ("x[:, ::2]",),
    ("x.transpose(1, 2)",),
    ("x.contiguous()",),
    ("x.clone()",),
    ("x.unsqueeze(0).squeeze_(0)",),
    ("x + x.flip(-1)",),
    ("x[:1].expand(3, -1, -1).clone()",),
    ("torch.cat([x, x], {})", [1, 2]),
    ("torch.nn.functional.pad(x, (1, {}), value=2)", SMALL),
    ("written(x, np.s_[:, {} : 30, 2 : {}], 3)", SMALL, SMALL),
    ("written(x, np.s_[..., :4, :5], torch.randint(9, x[..., :4, :5].shape).to(x.dtype))",),
    ("written(x, 0, x[-1].clone())",),
    ("each_channel(x)",),
    ("(x, x.clone().zero_())[0]",),
    ("(x[:, :9], x.add_(1))[0]",),
    ("x + torch.ones_like(x)",),
    ("torch.rot90(x, 1, (1, 2))",),
    ("torch.inference_mode()(lambda x: x[None][0])(x).clone()",),
)
BY_PYTORCH = (
    ("x.float() - x.float().mean()",),
    ("torch.from_numpy(x.float().numpy())",),
    ("torch.tensor(x.tolist())",),
    ("x[torch.randperm(len(x))]",),
    ("x.float().clamp(0, 99).add(x.flip(-1).clamp(0, 99)).to(torch.uint8)",),
    ("torch.zeros(x.shape).copy_(x)",),
    ("changed(x, lambda x: setattr(x, 'data', x.data * 2))",),
    ("torch.tensor([[[x[0, 0, 0], x[-1, -1, -1]]]])",),
    ("torch.add(x, x, out=x.clone())",),
    ("(x[:, :9], x.sum(), x.add_(1))[0]",),
    ("copy.deepcopy(x)",),
)


def chains(on_images, on_tensors, collations):
    first, middle, last = map(steps, (on_images, TO_TENSOR, on_tensors))
    for _ in range(100):
        collation = RANDOM.choice(collations)
        before = [next(first) for _ in range(RANDOM.randint(0, 6))]
        after = [next(last) for _ in range(0 if collation == "pillow" else RANDOM.randint(0, 5))]
        yield before, next(middle), after, collation, RANDOM.choice(BOTH)


def run(on_images, to_tensor, on_tensors, collation, inference):
    def work(x):
        views = [x, x.transpose(0)]  # They share a file, and each other's first operations.
        for step in on_images:
            views = [step(views[0]), views[0]]
        if collation == "pillow":
            return views
        x = to_tensor(views[0].resize((23, 18)) if collation == "stacked" else views[0])
        for step in on_tensors:
            x = step(x)
        return x, v1.pil_to_tensor(views[1].crop((0, 0, 8, 6)))

    with torch.inference_mode(inference):
        return compare(Photos(work), collate_fn=None if collation == "stacked" else list)


@pytest.mark.parametrize("chain", [*chains(ON_IMAGES, ON_TENSORS, ["list", "stacked"])])
def test_deferrable_chains_are_deferred(chain):
    assert_deferred(run(*chain))


@pytest.mark.parametrize(
    "chain",
    [*chains(ON_IMAGES + BY_PILLOW, ON_TENSORS + BY_PYTORCH, ["list", "stacked", "pillow"])],
)
def test_any_other_chain_gives_the_same_batches(chain):
    run(*chain)
