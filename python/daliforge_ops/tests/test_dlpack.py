"""DLPack's conventions for the variant's GPU, which differ between CUDA and ROCm."""

import pytest

import daliforge_ops as ops
from daliforge_ops._runtime.loader import in_use
from daliforge_ops.tests.cases import assert_same, pictures

pytestmark = pytest.mark.gpu
# The device type, and the number of the default stream. PyTorch refuses the other API's number.
CONVENTIONS = {"cuda": (2, 1), "rocm": (10, 0)}


class Lender:
    """Another library's array."""

    def __init__(self, array, kind):
        self.array, self.kind, self.streams = ops.DeviceArray.from_numpy(array), kind, []

    def __dlpack_device__(self):
        return self.kind, 0

    def __dlpack__(self, *, stream):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream)


def test_an_array_is_borrowed_for_the_default_stream():
    kind, default_stream = CONVENTIONS[in_use().manifest.api]
    images = pictures(2, 9, 11)
    lender = Lender(images, kind)
    found = ops.resize(lender, 5)
    assert set(lender.streams) == {default_stream}
    assert found.__dlpack_device__() == (kind, 0)
    assert_same(found.numpy(), ops.resize(images, 5))


def test_an_array_of_the_other_api_is_refused():
    (kind,) = [kind for api, (kind, _) in CONVENTIONS.items() if api != in_use().manifest.api]
    with pytest.raises(ValueError, match=f"not on DLPack's device {kind}"):
        ops.resize(Lender(pictures(1, 4, 4), kind), 2)
