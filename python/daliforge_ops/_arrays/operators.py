"""The operators as functions on arrays.

`images` is uint8: an NHWC array (NFHWC for clips), or a list of HWC (FHWC) arrays of any sizes,
which gives a list. Arrays are NumPy's or any DLPack tensors, with any strides, and are not copied.
The result is on their device: PyTorch's or CuPy's for theirs, else NumPy's or a `DeviceArray`.

GPU work is queued on `stream` (a handle, or PyTorch's or CuPy's object), by default the current
stream of the images' library. CPU work is done on the calling thread, without the GIL.

`seed` and `key` (an integer for each sample; by default 0, 1, 2, ...) give the draws that they
give in `daliforge_ops.fn`. Without a seed, each call draws anew.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from .. import _options
from .._draws import checked
from .._options import AugmentOptions, MixOptions, Plain, Size, as_float, as_int
from .._runtime import native
from .batch import Batch

if TYPE_CHECKING:
    from typing_extensions import Unpack

Step = tuple[str, float | None]


def apply(
    images: Any,
    steps: Iterable[Iterable[Step]],
    *,
    interpolation: str = "bilinear",
    fill: int | Sequence[int] = (128, 128, 128),
    stream: Any = None,
) -> Any:
    """Do to each image its own list of steps, such as [("Rotate", 17.0), ("Equalize", None)].

    Names and arguments are those of timm's operations, and also "Grayscale" and "Hue"
    (torchvision's factor). The result is uint8, and equals Pillow's.
    """
    batch = Batch(images, stream)
    chains = [[_plain_step(step) for step in chain] for chain in steps]
    output, blocks = batch.prepare(_same_shape)
    native().apply(_options.steps(interpolation, fill), blocks, chains, batch.gpu)
    return output


def resize(
    images: Any,
    size: Size,
    interpolation: str = "bicubic",
    *,
    seed: int | None = None,
    key: Iterable[int] | None = None,
    stream: Any = None,
) -> Any:
    """Resize to `size`, a side or (height, width), as Pillow does: "bilinear" or "bicubic".

    Only the interpolation "random" uses `seed` and `key`.
    """
    return _resized(_options.resize(size, interpolation), Batch(images, stream), seed, key)


def resized_crop(
    images: Any,
    *,
    size: Size,
    scale: Sequence[float] = (0.08, 1.0),
    ratio: Sequence[float] = (3 / 4, 4 / 3),
    interpolation: str = "bicubic",
    seed: int | None = None,
    key: Iterable[int] | None = None,
    stream: Any = None,
) -> Any:
    """The training crop; see `daliforge_ops.fn.resized_crop`."""
    options = _options.resized_crop(size, scale, ratio, interpolation)
    return _resized(options, Batch(images, stream), seed, key)


def center_crop(
    images: Any,
    *,
    size: Size,
    crop_pct: float = 0.875,
    crop_mode: str = "center",
    interpolation: str = "bicubic",
    stream: Any = None,
) -> Any:
    """The evaluation crop; see `daliforge_ops.fn.center_crop`."""
    options = _options.center_crop(size, crop_pct, crop_mode, interpolation)
    return _resized(options, Batch(images, stream), 0, None)


def augment(
    images: Any,
    *,
    seed: int | None = None,
    key: Iterable[int] | None = None,
    stream: Any = None,
    **options: Unpack[AugmentOptions],
) -> Any:
    """Flip, apply a policy, jitter, normalise and erase; see `daliforge_ops.fn.augment`."""
    plain = _options.augment(**options)
    batch = Batch(images, stream)
    frame_shape = _planar_shape if plain["output_layout"] == "CHW" else _same_shape
    output, blocks = batch.prepare(frame_shape, plain["output_type"])
    native().augment(plain, blocks, _seed(seed), _keys(key, batch), batch.gpu)
    return output


def mix(
    images: Any,
    labels: Iterable[int],
    *,
    num_classes: int,
    seed: int | None = None,
    key: Iterable[int] | None = None,
    stream: Any = None,
    **options: Unpack[MixOptions],
) -> tuple[Any, Any]:
    """Mixup and cutmix, giving (images, soft labels); see `daliforge_ops.fn.mix`.

    The labels are read on the host, so labels on the GPU make the call wait for them.
    """
    plain = checked("mix", _options.mix(num_classes=num_classes, **options))
    batch = Batch(images, stream)
    output, blocks = batch.prepare(_same_shape)
    targets, address = batch.place.empty((batch.count, plain["num_classes"]), "float32")
    classes = _integers("labels", labels)
    native().mix(plain, blocks, _seed(seed), _keys(key, batch), classes, address, batch.gpu)
    return output, targets


def _resized(options: Plain, batch: Batch, seed: int | None, key: Iterable[int] | None) -> Any:
    height, width = checked("resize", options)["size"]
    output, blocks = batch.prepare(lambda *_: (height, width, 3))
    native().resize(options, blocks, _seed(seed), _keys(key, batch), batch.gpu)
    return output


def _same_shape(height: int, width: int) -> tuple[int, int, int]:
    return height, width, 3


def _planar_shape(height: int, width: int) -> tuple[int, int, int]:
    return 3, height, width


def _plain_step(step: object) -> Step:
    if not (isinstance(step, tuple | list) and len(step) == 2 and isinstance(step[0], str)):
        raise TypeError(f"steps must hold a list of (name, argument) for each image, not {step!r}")
    name, value = step
    return name, None if value is None else as_float(f"{name}'s argument", value)


def _seed(seed: int | None) -> int:
    given = _options.given_seed(seed)
    return int.from_bytes(os.urandom(7), "little") if given is None else given


def _keys(key: Iterable[int] | None, batch: Batch) -> Sequence[int]:
    return range(batch.count) if key is None else _integers("key", key)


def _integers(name: str, values: Any) -> list[int]:
    listed = values.reshape(-1).tolist() if getattr(values, "ndim", 0) else values
    if not isinstance(listed, Iterable):
        raise TypeError(f"{name} must hold an integer for each image, not {type(values).__name__}")
    return [as_int(name, value, 64) for value in listed]
