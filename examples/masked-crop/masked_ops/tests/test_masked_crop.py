"""A test that takes `device` runs on the CPU and on the GPU. `dali` marks those that need DALI."""

import numpy as np
import pytest

import masked_ops

RNG = np.random.default_rng(0)
IMAGES = [RNG.integers(0, 256, shape, np.uint8) for shape in [(1, 1, 1), (9, 7, 3), (500, 640, 3)]]
MASKS = [RNG.integers(0, 2, image.shape[:2], np.uint8) for image in IMAGES]
ROIS = np.int32([[0, 0, 1, 1], [4, 2, 0, 5], [5, 6, 481, 601]])


def check(crops, images, fill):
    for crop, image, mask, (top, left, height, width) in zip(
        crops, images, MASKS, ROIS, strict=True
    ):
        expected = np.where(mask[..., None], image, image.dtype.type(fill))
        expected = expected[top : top + height, left : left + width]
        np.testing.assert_array_equal(crop, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_arrays_of_mixed_sizes(device, dtype):
    images = [image.astype(dtype) for image in IMAGES]
    check(masked_ops.masked_crop(images, MASKS, ROIS, fill=7, device=device), images, 7)


def test_one_image_and_a_batch_in_one_array(device):
    one = masked_ops.masked_crop(IMAGES[1], MASKS[1], (1, 2, 3, 4), device=device)
    np.testing.assert_array_equal(one, (IMAGES[1] * MASKS[1][..., None])[1:4, 2:6])
    images, masks = np.stack([IMAGES[1]] * 2), np.stack([MASKS[1]] * 2)
    batch = masked_ops.masked_crop(images, masks, (1, 2, 3, 4), device=device)
    np.testing.assert_array_equal(batch, np.stack([one] * 2), strict=True)


@pytest.mark.parametrize("roi", [(0, 0, 10, 1), (0, -1, 1, 1), (2**31 - 1, 0, 2, 1)])
def test_a_region_outside_the_image_is_refused(roi):
    with pytest.raises(ValueError, match="roi"):
        masked_ops.masked_crop(IMAGES[1], MASKS[1], roi)


@pytest.mark.dali
def test_a_pipeline(device):
    from nvidia import dali

    pipeline = dali.Pipeline(len(IMAGES), 2, 0 if device == "gpu" else None)
    with pipeline:
        images = dali.fn.external_source(lambda: IMAGES, layout="HWC", device=device)
        masks = dali.fn.external_source(lambda: MASKS, device=device)
        rois = dali.fn.external_source(lambda: ROIS)
        pipeline.set_outputs(masked_ops.fn.masked_crop(images, masks, roi=rois))
    pipeline.build()
    (crops,) = pipeline.run()
    assert crops.layout() == "HWC"
    check([np.array(crop) for crop in (crops.as_cpu() if device == "gpu" else crops)], IMAGES, 0)
