"""A test that takes `device` runs on the CPU and on the GPU. `dali` marks those that need DALI."""

import numpy as np
import pytest

import demo_ops

SHAPES = [(1, 1, 3), (37, 53, 3), (224, 224, 3)]
IMAGES = [np.random.default_rng(0).integers(0, 256, shape, np.uint8) for shape in SHAPES]


def expected(image, amount):
    return np.clip(image.astype(int) + amount, 0, 255).astype(np.uint8)


def run_pipeline(images, amount, device):
    from nvidia import dali

    device_id = 0 if device == "gpu" else None
    pipeline = dali.Pipeline(batch_size=len(images), num_threads=1, device_id=device_id)
    with pipeline:
        batch = dali.fn.external_source(lambda: images, layout="HWC", device=device)
        pipeline.set_outputs(demo_ops.fn.brighten(batch, amount=amount))
    pipeline.build()
    (output,) = pipeline.run()
    return [np.array(image) for image in (output.as_cpu() if device == "gpu" else output)]


@pytest.mark.parametrize("amount", [-40, 40])
def test_arrays_saturate(device, amount):
    for image in IMAGES:
        result = demo_ops.brighten(image, amount, device=device)
        np.testing.assert_array_equal(result, expected(image, amount))


@pytest.mark.dali
@pytest.mark.parametrize("amount", [-40, 40])
def test_pipeline_takes_mixed_sizes(device, amount):
    for image, result in zip(IMAGES, run_pipeline(IMAGES, amount, device), strict=True):
        np.testing.assert_array_equal(result, expected(image, amount))


@pytest.mark.dali
def test_pipeline_names_a_wrong_type():
    with pytest.raises((RuntimeError, ValueError), match="images must be uint8, not float32"):
        run_pipeline([IMAGES[0].astype(np.float32)], 1, "cpu")
