"""Any chain of Pillow's and PyTorch's operations gives the batches of PyTorch's loader."""

import copy
import pickle

import numpy as np
import torch
from beside_pytorch import Photos, assert_deferred, compare
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from torchvision import tv_tensors
from torchvision.transforms import functional as v1
from torchvision.transforms.v2 import functional as v2


class Step:
    """Python source, so that a failure prints the chain."""

    def __init__(self, source, *values):
        self.source = source.format(*map(repr, values))

    def __call__(self, x):
        return eval(self.source, globals(), {"x": x})

    def __repr__(self):
        return self.source


def steps(*choices):
    return st.one_of(*(st.builds(Step, st.just(text), *values) for text, *values in choices))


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
SIDE, SHIFT, LEVEL = st.integers(1, 90), st.integers(-30, 50), st.integers(0, 255)
FACTOR, SMALL = st.floats(-1, 3), st.integers(0, 40)
ANGLE, SKEW = st.floats(-400, 400), FACTOR | st.just(0)
MATRIX = st.tuples(FACTOR, SKEW, SHIFT, SKEW, FACTOR, SHIFT)
WARP_FILTER = st.sampled_from([0, 2, 3])
ENHANCER = st.sampled_from(["Color", "Contrast", "Brightness", "Sharpness"])
PADDING = st.sampled_from(["constant", "edge", "reflect", "symmetric"])
FLOATS = st.sampled_from([torch.float32, torch.float64, torch.float16, torch.bfloat16])

ON_IMAGES = steps(
    ("x.crop(({0}, {1}, {0} + {2}, {1} + {3}))", SHIFT, SHIFT, SIDE, SIDE),
    ("x.crop((x.width // 3, x.height // 4, x.width, x.height - x.height // 5))",),
    ("x.resize(({}, {}), {})", SIDE, SIDE, st.sampled_from([0, 2, 3, 4, None])),
    ("x.transpose({})", st.integers(0, 6)),
    ("x.convert({})", st.sampled_from(["L", "RGB"])),
    ("x.copy()",),
    ("x.rotate({}, {}, {}, fillcolor=filled(x, {}))", ANGLE, WARP_FILTER, st.booleans(), LEVEL),
    ("x.transform(({}, {}), 0, {}, {})", SIDE, SIDE, MATRIX, WARP_FILTER),
    ("getattr(ImageEnhance, {})(x).enhance({})", ENHANCER, FACTOR),
    ("x.filter(ImageFilter.GaussianBlur({}))", st.floats(0, 12)),
    ("x.filter(ImageFilter.SMOOTH)",),
    ("x.point(lambda level: level * {} + 3)", st.floats(0, 1.5)),
    ("ImageOps.solarize(x, {})", LEVEL),
    ("ImageOps.posterize(x, {})", st.integers(1, 8)),
    ("ImageOps.equalize(x)",),
    ("ImageOps.autocontrast(x)",),
    ("ImageOps.expand(x, ({}, {}, {}, {}), filled(x, {}))", SMALL, SMALL, SMALL, SMALL, LEVEL),
    ("v1.pad(x, [{}, {}], 9, {})", SMALL, SMALL, PADDING),
    ("v1.adjust_hue(x, {})", st.floats(-0.5, 0.5)),
    ("v1.adjust_gamma(x, {})", st.floats(0.2, 3)),
    ("v2.rgb_to_grayscale(x, {})", st.sampled_from([1, 3])),
)  # fmt: skip
BY_PILLOW = steps(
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
TO_TENSOR = steps(("v1.to_tensor(x)",), ("v1.pil_to_tensor(x)",), ("v2.to_image(x)",))
ON_TENSORS = steps(
    ("v2.to_dtype(x, {}, scale=True)", FLOATS),
    ("v1.normalize(x.float(), [0.4, 0.5, 0.6][: len(x)], [0.2] * len(x), {})", st.booleans()),
    ("v2.normalize(x.float(), [0.5], [0.25], {})", st.booleans()),
    ("x * {} + 1", st.integers(-3, 3)),
    ("x.float().mul_(0.5).clamp_(0.1, 90)",),
    ("x - torch.arange(len(x)).view(-1, 1, 1)",),
    ("x.flip({})", st.sampled_from([0, 1, -1, (1, 2)])),
    ("x[:, x.shape[1] // 3 :, x.shape[2] // 2 :]",),
    ("x[:, ::2]",),
    ("x.transpose(1, 2)",),
    ("x.contiguous()",),
    ("x.clone()",),
    ("x.unsqueeze(0).squeeze_(0)",),
    ("x + x.flip(-1)",),
    ("x[:1].expand(3, -1, -1).clone()",),
    ("torch.cat([x, x], {})", st.sampled_from([1, 2])),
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
BY_PYTORCH = steps(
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
COLLATIONS = st.sampled_from(["list", "stacked", "pillow"])
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=250)


def run(on_images, to_tensor, on_tensors, collation, inference=False):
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


@SEEDED
@given(
    st.lists(ON_IMAGES, max_size=6),
    TO_TENSOR,
    st.lists(ON_TENSORS, max_size=4),
    st.booleans(),
    st.booleans(),
)
def test_deferrable_chains_are_deferred(on_images, to_tensor, on_tensors, stacked, inference):
    assert_deferred(
        run(on_images, to_tensor, on_tensors, "stacked" if stacked else "list", inference)
    )


@SEEDED
@given(
    st.lists(ON_IMAGES | BY_PILLOW, max_size=5),
    TO_TENSOR,
    st.lists(ON_TENSORS | BY_PYTORCH, max_size=4),
    COLLATIONS,
    st.booleans(),
)
def test_any_other_chain_gives_the_same_batches(
    on_images, to_tensor, on_tensors, collation, inference
):
    run(on_images, to_tensor, on_tensors, collation, inference)
