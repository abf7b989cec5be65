"""The operators, for use in a DALI pipeline.

Each takes uint8 RGB images (HWC) or video clips (FHWC, one draw for all frames) of any sizes, and
runs on its input's device. Each also takes DALI's own `device`, `name`, `preserve` and
`bytes_per_sample_hint`.

A sample's draws depend only on the operator, its `seed` and the sample's `key`:

- `seed` comes from the pipeline's seed unless it is given.
- `key` is a CPU node with an int32 or int64 for each sample. Without it, samples are numbered
  from 0 as they arrive, and DALI's checkpoints keep the count.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _options
from ._draws import checked
from ._options import Jitter, Plain, Size
from ._runtime import load

if TYPE_CHECKING:
    from nvidia.dali.data_node import DataNode

__all__ = ["augment", "center_crop", "mix", "resize", "resized_crop"]

_DALI_OPTIONS = ("device", "name", "preserve", "bytes_per_sample_hint")


def augment(
    images: DataNode,
    *,
    hflip: float = 0.0,
    vflip: float = 0.0,
    policy: str | None = None,
    interpolation: str = "bilinear",
    fill: int | Sequence[int] = (128, 128, 128),
    color_jitter: Jitter = None,
    color_jitter_prob: float = 1.0,
    grayscale_prob: float = 0.0,
    blur_prob: float = 0.0,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    erase_prob: float = 0.0,
    erase_mode: str = "pixel",
    erase_count: int = 1,
    dtype: object = "float32",
    layout: str = "CHW",
    seed: int | None = None,
    key: DataNode | None = None,
    **dali: Any,
) -> DataNode:
    """Flip, apply a policy, jitter, gray, blur, normalise and erase, in that order.

    Args:
        hflip, vflip: The probability of each flip.
        policy: timm's string: "rand" with any of the keys m, n, p, mstd, mmax, inc and t, or
            "original", "originalr", "v0", "v0r" or "3a" with mstd.
        interpolation: "bilinear", "bicubic" or "random", for the policy's geometric operations.
        fill: The colour, in levels, of what they leave uncovered.
        color_jitter: One amount for brightness, contrast and saturation; or one for each, and a
            fourth for hue. Each of those may be a (low, high) range, as in torchvision.
        color_jitter_prob, grayscale_prob: The probability of each.
        blur_prob: The probability of Pillow's Gaussian blur, with a radius from 0.1 to 2.
        mean, std: On the 0-1 scale. A float output is (level / 255 - mean) / std.
        erase_prob: The probability of timm's random erasing.
        erase_mode: "const" (zero), "rand" (a colour for each box) or "pixel" (noise).
        erase_count: An erased image gets from one to this many boxes.
        dtype: DALI's FLOAT, FLOAT16 or UINT8, or "float32", "float16" or "uint8".
        layout: "CHW" or "HWC". Clips keep their F in front.
    """
    options = _options.augment(
        hflip=hflip,
        vflip=vflip,
        policy=policy,
        interpolation=interpolation,
        fill=fill,
        color_jitter=color_jitter,
        color_jitter_prob=color_jitter_prob,
        grayscale_prob=grayscale_prob,
        blur_prob=blur_prob,
        mean=mean,
        std=std,
        erase_prob=erase_prob,
        erase_mode=erase_mode,
        erase_count=erase_count,
        dtype=dtype,
        layout=layout,
    )
    return _add("augment", options, [images], seed, {"key": key}, dali)


def resized_crop(
    images: DataNode,
    *,
    size: Size,
    scale: Sequence[float] = (0.08, 1.0),
    ratio: Sequence[float] = (3 / 4, 4 / 3),
    interpolation: str = "bicubic",
    seed: int | None = None,
    key: DataNode | None = None,
    **dali: Any,
) -> DataNode:
    """The training crop: a random part of each image, resized as Pillow does.

    Args:
        size: The output's side, or its (height, width).
        scale: The range of the part's share of the area.
        ratio: The range of its width over its height.
        interpolation: "bilinear", "bicubic" or "random"; all are antialiased.
    """
    options = _options.resized_crop(size, scale, ratio, interpolation)
    return _add("resize", options, [images], seed, {"key": key}, dali)


def center_crop(
    images: DataNode,
    *,
    size: Size,
    crop_pct: float = 0.875,
    crop_mode: str = "center",
    interpolation: str = "bicubic",
    **dali: Any,
) -> DataNode:
    """The evaluation crop: resize each image to cover `size / crop_pct`, and keep its middle.

    Args:
        size: The output's side, or its (height, width).
        crop_pct: The share of the resized side that is kept. Above 1, black fills the rest.
        crop_mode: "center" keeps the aspect ratio; "squash" does not.
        interpolation: "bilinear" or "bicubic"; both are antialiased.
    """
    options = _options.center_crop(size, crop_pct, crop_mode, interpolation)
    return _add("resize", options, [images], 0, {}, dali)


def resize(
    images: DataNode,
    *,
    size: Size,
    interpolation: str = "bicubic",
    seed: int | None = None,
    key: DataNode | None = None,
    **dali: Any,
) -> DataNode:
    """Resize whole images as Pillow does, as after a decoder that has cropped them.

    Args:
        size: The output's side, or its (height, width).
        interpolation: "bilinear", "bicubic" or "random"; all are antialiased.
    """
    return _add("resize", _options.resize(size, interpolation), [images], seed, {"key": key}, dali)


def mix(
    images: DataNode,
    labels: DataNode,
    *,
    num_classes: int,
    mixup_alpha: float = 1.0,
    cutmix_alpha: float = 0.0,
    cutmix_minmax: Sequence[float] | None = None,
    prob: float | DataNode = 1.0,
    switch_prob: float = 0.5,
    mode: str = "batch",
    label_smoothing: float = 0.1,
    seed: int | None = None,
    key: DataNode | None = None,
    **dali: Any,
) -> tuple[DataNode, DataNode]:
    """Mixup and cutmix of the first sample with the last, the second with the last but one, ...

    Returns uint8 HWC images and float32 soft labels, both on the images' device. To erase after
    mixing, as timm does, pass the images on to `augment`.

    Args:
        images: All of one size.
        labels: An int32 or int64 class for each sample. One that is out of range is an error on
            the CPU; on the GPU, where it cannot be checked, it gives soft labels of NaN.
        num_classes: The length of a soft label.
        mixup_alpha, cutmix_alpha: Lambda is drawn from Beta(alpha, alpha); 0 turns the kind off.
        cutmix_minmax: The range of each side's share that is cut, instead of `cutmix_alpha`.
        prob: The probability of mixing, or a CPU node with a float32 one for each sample.
        switch_prob: The probability of cutmix when both kinds are on.
        mode: One draw for the "batch" (by its first sample), each "pair", or each "elem".
        label_smoothing: The share of a label that is spread over all classes.
    """
    constant = not isinstance(prob, _dali().data_node.DataNode)
    options = _options.mix(
        num_classes=num_classes,
        mixup_alpha=mixup_alpha,
        cutmix_alpha=cutmix_alpha,
        cutmix_minmax=cutmix_minmax,
        prob=prob if constant else 1.0,
        switch_prob=switch_prob,
        mode=mode,
        label_smoothing=label_smoothing,
    )
    inputs, nodes = [images], {"key": key, "sample_prob": None if constant else prob}
    if getattr(labels, "device", None) != "gpu":
        nodes["labels"] = labels
    elif getattr(images, "device", None) == "gpu":
        inputs.append(labels)
    else:
        raise ValueError("labels are on the GPU and images are not: leave the labels on the CPU")
    mixed, targets = _add("mix", options, inputs, seed, nodes, dali)
    return mixed, targets


def _dali() -> Any:
    """DALI, with the plugin loaded."""
    load()
    import nvidia.dali

    return nvidia.dali


def _add(
    operator: str,
    options: Plain,
    inputs: list[DataNode],
    seed: int | None,
    nodes: dict[str, DataNode | None],
    dali: dict[str, Any],
) -> Any:
    """Add the plugin's operator to the current pipeline."""
    if unknown := [name for name in dali if name not in _DALI_OPTIONS]:
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    node_type = _dali().data_node.DataNode
    if not isinstance(inputs[0], node_type):
        raise TypeError(
            f"images must be a DALI DataNode, not {type(inputs[0]).__name__}: "
            "for arrays, use the functions of daliforge_ops itself"
        )
    given = {name: node for name, node in nodes.items() if node is not None}
    for name, node in given.items():
        if not isinstance(node, node_type) or node.device != "cpu":
            raise TypeError(f"{name.removeprefix('sample_')} must be a DALI DataNode on the CPU")
    if (seed := _options.given_seed(seed)) is not None:
        given["seed"] = seed
    if dali.get("device") == "gpu":
        inputs = [node.gpu() for node in inputs]
    native = getattr(_dali().fn.daliforge_ops, operator)
    return native(*inputs, **checked(operator, options), **given, **dali)
