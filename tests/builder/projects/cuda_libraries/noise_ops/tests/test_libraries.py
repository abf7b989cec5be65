import noise_ops
import numpy as np
import pytest
from nvidia import dali

IMAGE = np.arange(200 * 300).reshape(200, 300).astype(np.uint8)


def run(name, device):
    noise_ops.load()
    pipeline = dali.Pipeline(batch_size=1, num_threads=1, device_id=0 if device == "gpu" else None)
    with pipeline:
        images = dali.fn.external_source(lambda: [IMAGE], device=device)
        pipeline.set_outputs(getattr(dali.fn.noise_ops, name)(images))
    pipeline.build()
    (output,) = pipeline.run()
    return np.array((output.as_cpu() if device == "gpu" else output)[0])


def test_curand_gives_uniform_noise(device):
    noise = run("noise", device)
    assert noise.shape == IMAGE.shape
    counts, _ = np.histogram(noise, 10, (0, 1))
    np.testing.assert_allclose(counts, IMAGE.size / 10, rtol=0.05)


@pytest.mark.gpu
def test_npp_transposes():
    np.testing.assert_array_equal(run("transpose", "gpu"), IMAGE.T)
