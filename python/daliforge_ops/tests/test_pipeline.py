"""The operators in DALI's pipeline, against the array functions on the CPU."""

import numpy as np
import pytest

import daliforge_ops
from daliforge_ops import fn, ops
from daliforge_ops.tests import cases
from daliforge_ops.tests.cases import assert_same, mixed_sizes, pictures

pytestmark = pytest.mark.dali


@pytest.fixture
def dali():
    import nvidia.dali

    return nvidia.dali


def settings(device, batch_size, threads=2):
    device_id = 0 if device == "gpu" else None
    return {"batch_size": batch_size, "num_threads": threads, "device_id": device_id}


def samples_of(output):
    on_host = output.as_cpu() if hasattr(output, "as_cpu") else output
    return [np.array(sample) for sample in on_host]


@pytest.fixture
def feed(dali):
    """A node that gives these samples in every iteration."""
    return lambda samples, **options: dali.fn.external_source(lambda: list(samples), **options)


@pytest.fixture
def start(dali, device, feed):
    """Build a pipeline whose outputs are `graph(images)`."""

    def start(graph, images, layout="HWC", threads=2, on=device, **options):
        @dali.pipeline_def(**settings(on, len(images), threads), **options)
        def pipeline():
            return graph(feed(images, layout=layout, device=on))

        built = pipeline()
        built.build()
        return built

    return start


@pytest.mark.parametrize(
    ("dtype", "name", "layout"),
    [("FLOAT", "float32", "HWC"), ("FLOAT16", "float16", "CHW"), ("UINT8", "uint8", "CHW")],
)
def test_augment_goes_on_counting_samples(dali, start, dtype, name, layout):
    images, options = mixed_sizes(21), {**cases.EVERYTHING, "layout": layout, "seed": 2**40}
    pipeline = start(lambda x: fn.augment(x, **options, dtype=getattr(dali.types, dtype)), images)
    for first in (0, 21):
        (output,) = pipeline.run()
        keys = range(first, first + 21)
        assert output.layout() == layout
        assert_same(
            samples_of(output), daliforge_ops.augment(images, **options, dtype=name, key=keys)
        )


def test_dalis_own_operators_can_follow_augment(dali, start):
    def graph(images):
        after = (fn.augment(images), ops.Augment()(images), images)
        return tuple(dali.fn.crop_mirror_normalize(one, mean=124.0, std=58.0) for one in after)

    *found, expected = map(samples_of, start(graph, pictures(2, 5, 7)).run())
    assert_same(found, [expected] * 2)


def test_crops(start):
    images = mixed_sizes(14)
    calls = {
        "resized_crop": {"size": (20, 31), "interpolation": "random", "seed": 0},
        "center_crop": {"size": 28, "crop_pct": 0.8},
        "resize": {"size": 9, "interpolation": "bilinear"},
    }
    pipeline = start(lambda x: tuple(getattr(fn, f)(x, **o) for f, o in calls.items()), images)
    for output, (name, options) in zip(pipeline.run(), calls.items(), strict=True):
        assert_same(samples_of(output), getattr(daliforge_ops, name)(images, **options))


@pytest.mark.parametrize("label_type", [np.int32, np.int64])
@pytest.mark.parametrize("moved", [False, True], ids=["labels-on-cpu", "labels-with-images"])
def test_erasing_follows_mixing(start, feed, device, label_type, moved):
    images, labels = pictures(7, 20, 22), np.arange(7, dtype=label_type)[:, None]
    mixing = {"num_classes": 9, "cutmix_alpha": 1.0, "mode": "elem", "seed": 1}
    erasing = {"erase_prob": 1.0, **cases.IMAGENET, "seed": 2}

    def graph(x):
        x, targets = fn.mix(x, feed(labels, device=device if moved else "cpu"), **mixing)
        return fn.augment(x, **erasing), targets

    found, found_targets = map(samples_of, start(graph, images).run())
    mixed, targets = daliforge_ops.mix(images, labels, **mixing)
    assert_same(np.stack(found), daliforge_ops.augment(mixed, **erasing))
    assert_same(np.stack(found_targets), targets)


def test_keys_and_probabilities_can_be_nodes(start, feed):
    images, keys = pictures(4, 12, 12), np.array([2**50, 3, 3, -1])

    def graph(x):
        off = feed(np.zeros(4, np.float32))
        mixed, _ = fn.mix(x, feed(np.zeros(4, np.int32)), num_classes=2, prob=off)
        return fn.augment(mixed, **cases.EVERYTHING, seed=3, key=feed(keys))

    pipeline = start(graph, images)
    for _ in range(2):
        expected = daliforge_ops.augment(images, **cases.EVERYTHING, seed=3, key=keys)
        assert_same(np.stack(samples_of(pipeline.run()[0])), expected)


def test_clips(start, feed):
    clips = [pictures(frames, 16, 19) for frames in (3, 1, 4)]
    graph = lambda x: fn.augment(fn.resized_crop(x, size=12, seed=4), **cases.EVERYTHING, seed=5)  # noqa: E731
    (output,) = start(graph, clips, layout="FHWC").run()
    crops = daliforge_ops.resized_crop(clips, size=12, seed=4)
    assert output.layout() == "FHWC"
    assert_same(samples_of(output), daliforge_ops.augment(crops, **cases.EVERYTHING, seed=5))


def test_the_pipelines_seed_fixes_the_result_whatever_the_threads(start):
    def twice(x):
        return fn.augment(x, **cases.EVERYTHING), fn.augment(x, **cases.EVERYTHING)

    def result(seed, threads):
        outputs = start(twice, pictures(16, 12, 14), threads=threads, seed=seed).run()
        return np.stack([samples_of(output) for output in outputs])

    first = result(1, threads=1)
    assert_same(result(1, threads=4), first)
    assert (result(2, threads=1) != first).any()
    assert (first[0] != first[1]).any()


def test_the_class_style(dali, device):
    images, labels = pictures(4, 30, 40), np.arange(4)

    class Training(dali.Pipeline):
        def __init__(self):
            super().__init__(**settings(device, 4))
            self.source = dali.ops.ExternalSource(lambda: (images, labels), num_outputs=2)
            self.crop = ops.ResizedCrop(device=device, size=16, seed=1)
            self.mix = ops.Mix(device=device, num_classes=4, seed=2)
            self.augment = ops.Augment(device=device, hflip=0.5, seed=3)

        def define_graph(self):
            x, y = self.source()
            return self.augment(self.mix(self.crop(x), y)[0])

    pipeline = Training()
    pipeline.build()
    crops = daliforge_ops.resized_crop(images, size=16, seed=1)
    mixed, _ = daliforge_ops.mix(crops, labels, num_classes=4, seed=2)
    expected = daliforge_ops.augment(mixed, hflip=0.5, seed=3)
    assert_same(np.stack(samples_of(pipeline.run()[0])), expected)


def test_a_checkpoint_resumes_the_draws(dali, device):
    if not hasattr(dali.Pipeline, "checkpoint"):
        pytest.xfail("this DALI has no checkpoints")

    @dali.pipeline_def(**settings(device, 4), enable_checkpointing=True)
    def pipeline():
        image = dali.types.Constant(cases.picture(20, 24), device=device, layout="HWC")
        label = dali.types.Constant(np.array([1], np.int32), device="cpu")
        mixed, _ = fn.mix(fn.resized_crop(image, size=12), label, num_classes=2)
        return fn.augment(mixed, **cases.EVERYTHING)

    first = pipeline(seed=1)
    first.build()
    earlier = [np.stack(samples_of(first.run()[0])) for _ in range(3)]
    second = pipeline(seed=2, checkpoint=first.checkpoint())
    second.build()
    for _ in range(2):
        expected = np.stack(samples_of(first.run()[0]))
        assert_same(np.stack(samples_of(second.run()[0])), expected)
        assert (expected != earlier[0]).any()


@pytest.mark.parametrize(
    ("sample", "layout", "message"),
    [
        (np.zeros((4, 4, 3), np.float32), "HWC", "must be uint8, not float"),
        (np.zeros((3, 4, 3), np.uint8), "CHW", "layout HWC or FHWC, not CHW"),
        (np.zeros((4, 4, 2), np.uint8), "HWC", r"3 channels \(RGB\).*not 2"),
        (np.zeros((4, 4), np.uint8), "HW", r"3 dimensions \(HWC\) or a clip 4 \(FHWC\), not 2"),
        (np.zeros((1, 16385, 3), np.uint8), "HWC", "between 1 and 16384, not 1x16385"),
    ],
)
def test_a_wrong_input_is_named(start, sample, layout, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        start(fn.augment, [sample], layout=layout).run()


def test_a_wrong_label_is_named(start, feed):
    pipeline = start(lambda x: fn.mix(x, feed(np.array([5])), num_classes=5), pictures(1, 4, 4))
    with pytest.raises((RuntimeError, ValueError), match="label 5 is out of range"):
        pipeline.run()


def test_a_wrong_option_is_refused_as_the_graph_is_defined(dali):
    with dali.Pipeline(**settings("cpu", 1)):
        images = dali.fn.external_source(name="images")
        with pytest.raises(ValueError, match="policy 'augmix' is not supported"):
            fn.augment(images, policy="augmix-m5")
        with pytest.raises(ValueError, match="dtype int32 is not supported"):
            fn.augment(images, dtype=dali.types.INT32)
        with pytest.raises(TypeError, match="'hflp'"):
            fn.augment(images, hflp=0.5)
        with pytest.raises(TypeError, match="key must be a DALI DataNode"):
            fn.augment(images, key=3)
        with pytest.raises(TypeError, match="hflip must be a number, not DataNode"):
            fn.augment(images, hflip=images)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_loaders_windows_and_nearest_warps_equal_the_cpus(start, channels):
    from daliforge_ops._runtime.kit import in_pipeline

    warps = "any 3 Rotate -135 135 nearest ShearX -1 1 nearest TranslateYRel -0.5 0.5 nearest"

    def graph(images):
        window = {"size": (40, 52), "crop": "keep", "window": "padded"}
        images = in_pipeline("Resize", {"images": images, **window}, {"seed": 1})
        program = f"chance 0.5 hflip {warps} {warps}"
        return in_pipeline("Augment", {"images": images, "program": program}, {"seed": 2})

    images = [np.ascontiguousarray(one[..., :channels]) for one in mixed_sizes(21)]
    found = samples_of(start(graph, images).run()[0])
    expected = samples_of(start(graph, images, on="cpu").run()[0])
    assert_same(np.stack(found), np.stack(expected))
    assert np.stack(found).shape == (21, 40, 52, channels)
