"""The host's DALI itself. A vendor's or a slimmed build can fail where our operators are sound.

The two sample files are encoded from `picture` and `frame`.
"""

from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.dali

JPEG = Path(__file__).parent / "data" / "host_picture.jpg"
VIDEO = Path(__file__).parent / "data" / "host_video.mp4"


def picture():
    """Smooth, and different in every channel and direction."""
    y, x = np.mgrid[:96, :128]
    waves = 128 + 100 * np.sin(x / 11) * np.cos(y / 13)
    return np.stack([2 * x, 255 - 2 * y, waves], axis=-1).astype(np.uint8)


def frame(number):
    """Grey, so that no colour standard matters: the left half brightens, the right darkens."""
    image = np.full((192, 256, 3), 30 + 12 * number, np.uint8)
    image[:, 128:] = 220 - 12 * number
    return image


def first_sample(graph, device):
    """Run `graph`, which takes DALI's `fn`, for one batch."""
    from nvidia import dali

    pipeline = dali.Pipeline(batch_size=2, num_threads=1, device_id=0 if device == "gpu" else None)
    with pipeline:
        pipeline.set_outputs(graph(dali.fn))
    pipeline.build()
    (output,) = pipeline.run()
    return np.array((output.as_cpu() if device == "gpu" else output)[0])


def pictures(fn, device):
    return fn.external_source(lambda: [picture()] * 2, layout="HWC", device=device)


def test_jpeg_decode(device):
    def graph(fn):
        files = fn.external_source(lambda: [np.fromfile(JPEG, np.uint8)] * 2)
        return fn.decoders.image(files, device="mixed" if device == "gpu" else "cpu")

    decoded = first_sample(graph, device)
    np.testing.assert_allclose(decoded.astype(int), picture(), atol=8)
    assert np.abs(decoded.astype(int) - picture()).mean() < 1.5


def test_resize(device):
    def graph(fn):
        return fn.resize(pictures(fn, device), resize_x=64, resize_y=48, antialias=False)

    # Halving with a linear filter averages blocks of 2 by 2.
    blocks = picture().reshape(48, 2, 64, 2, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(first_sample(graph, device), blocks, atol=1)


def test_normalise(device):
    mean, std = [124.0, 116.0, 104.0], [58.0, 57.0, 56.0]

    def graph(fn):
        return fn.crop_mirror_normalize(pictures(fn, device), mean=mean, std=std, mirror=1)

    expected = ((picture()[:, ::-1] - mean) / std).transpose(2, 0, 1)
    np.testing.assert_allclose(first_sample(graph, device), expected, atol=1e-5)


@pytest.mark.gpu
@pytest.mark.video
def test_video_reader():
    """In a container, this needs `video` among NVIDIA_DRIVER_CAPABILITIES."""

    def graph(fn):
        return fn.readers.video(device="gpu", filenames=[str(VIDEO)], sequence_length=6)

    frames = first_sample(graph, "gpu").astype(int)
    np.testing.assert_allclose(frames, [frame(number) for number in range(6)], atol=5)
