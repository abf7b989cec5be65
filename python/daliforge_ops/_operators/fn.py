# Written by daliforge from the operators' C++ declarations. `daliforge wrappers` writes it again.
# fmt: off
# ruff: noqa
"""The operators, for use in a DALI pipeline."""

from __future__ import annotations

from .._runtime import kit as _kit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, TypedDict

    from nvidia.dali.data_node import DataNode
    from typing_extensions import Unpack

    class DaliOptions(TypedDict, total=False):
        device: str
        name: str
        preserve: bool
        bytes_per_sample_hint: int

__all__ = ['augment', 'decode', 'mix', 'resize']


def augment(
    images: DataNode,
    *,
    hflip: float = 0.0,
    vflip: float = 0.0,
    policy: str = '',
    interpolation: str = 'bilinear',
    fill: int | Sequence[int] = (128, 128, 128),
    color_jitter: Sequence[float] | None = None,
    brightness: float | Sequence[float] | None = None,
    contrast: float | Sequence[float] | None = None,
    saturation: float | Sequence[float] | None = None,
    hue: float | Sequence[float] | None = None,
    color_jitter_prob: float = 1.0,
    grayscale_prob: float = 0.0,
    blur_prob: float = 0.0,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    erase_prob: float = 0.0,
    erase_mode: str = 'pixel',
    erase_count: int = 1,
    dtype: object | None = None,
    layout: str = '',
    erase_scale: float | Sequence[float] | None = None,
    erase_ratio: float | Sequence[float] | None = None,
    seed: int | None = None,
    key: DataNode | None = None,
    **options: Unpack[DaliOptions],
) -> DataNode:
    """Flip, apply a policy, jitter, gray, blur, normalise and erase, in that order.

    Args:
        images: RGB or gray images (HWC) or clips (FHWC). (uint8)
        hflip: The probability of a horizontal flip.
        vflip: The probability of a vertical flip.
        policy: timm's string: 'rand' with any of the keys m, n, p, mstd, mmax, inc and t, or
            'original', 'originalr', 'v0', 'v0r' or '3a' with mstd.
        interpolation: 'bilinear', 'bicubic' or 'random', for the policy's geometric operations.
        fill: The colour, in levels, of what they uncover.
        color_jitter: One amount for brightness, contrast and saturation; or one for each, and a
            fourth for hue. Each of those may be a (low, high) range, as in torchvision.
        brightness: The range of the jitter's brightness factor, in place of its amount.
        contrast: The same for contrast.
        saturation: The same for saturation.
        hue: The range of its shift of hue, in turns.
        color_jitter_prob: The probability of the jitter.
        grayscale_prob: The probability of turning gray.
        blur_prob: The probability of Pillow's Gaussian blur, with a radius from 0.1 to 2.
        mean: On the 0-1 scale; by default 0. A float is (level / 255 - mean) / std.
        std: On the 0-1 scale; by default 1.
        erase_prob: The probability of timm's random erasing.
        erase_mode: 'const' (zero), 'rand' (a colour for each box) or 'pixel' (noise).
        erase_count: An erased image gets up to this many boxes.
        dtype: uint8, float16 or float32. By default it is float32 with a mean or a std, and
            otherwise uint8.
        layout: 'CHW' or 'HWC'. By default floats are CHW and uint8 is HWC. Clips keep their F
            in front.
        erase_scale: The range of the erased share of the area; by default timm's.
        erase_ratio: The range of a box's height over its width; by default timm's.
        seed: By default, it follows from the pipeline's seed.
        key: A CPU node with an integer for each sample.

    Returns:
        augmented: Images or clips of the same size.
    """
    _result: DataNode = _kit.in_pipeline('Augment', {
        'images': images,
        'hflip': hflip,
        'vflip': vflip,
        'policy': policy,
        'interpolation': interpolation,
        'fill': fill,
        'color_jitter': color_jitter,
        'brightness': brightness,
        'contrast': contrast,
        'saturation': saturation,
        'hue': hue,
        'color_jitter_prob': color_jitter_prob,
        'grayscale_prob': grayscale_prob,
        'blur_prob': blur_prob,
        'mean': mean,
        'std': std,
        'erase_prob': erase_prob,
        'erase_mode': erase_mode,
        'erase_count': erase_count,
        'dtype': dtype,
        'layout': layout,
        'erase_scale': erase_scale,
        'erase_ratio': erase_ratio,
    }, {**options, 'seed': seed, 'key': key})
    return _result


def decode(
    files: DataNode,
    *,
    prepared: bool = False,
    crop: int | Sequence[int] | DataNode | None = None,
    max_pixels: int = 178956970,
    flag_damaged: bool = False,
    **options: Unpack[DaliOptions],
) -> tuple[DataNode, DataNode]:
    """Decode JPEG files to the pixels that Pillow gives.

    Args:
        files: JPEG files, or what Prepare made of them. (uint8, 1-D)
        prepared: Whether the files are Prepare's.
        crop: The top, left, height and width of the result.
        max_pixels: A larger image is refused.
        flag_damaged: Only flag a damaged file, and do not raise.

    Returns:
        images: RGB images (HWC). (uint8, 3-D)
        damaged: 1 for a file that is cut short or corrupt, else 0. (uint8, 0-D)
    """
    _result: tuple[DataNode, DataNode] = _kit.in_pipeline('Decode', {
        'files': files,
        'prepared': prepared,
        'crop': crop,
        'max_pixels': max_pixels,
        'flag_damaged': flag_damaged,
    }, options)
    return _result


def mix(
    images: DataNode,
    device_labels: DataNode | None = None,
    *,
    labels: int | DataNode | None = None,
    num_classes: int,
    mixup_alpha: float = 1.0,
    cutmix_alpha: float = 0.0,
    cutmix_minmax: float | Sequence[float] | None = None,
    prob: float | DataNode = 1.0,
    switch_prob: float = 0.5,
    mode: str = 'batch',
    label_smoothing: float = 0.1,
    seed: int | None = None,
    key: DataNode | None = None,
    **options: Unpack[DaliOptions],
) -> tuple[DataNode, DataNode]:
    """Mixup and cutmix of the first sample with the last, the second with the last but one, ...

    Args:
        images: RGB or gray images (HWC) or clips (FHWC), all of one size. (uint8)
        device_labels: Labels on the images' device.
        labels: Labels on the CPU, in place of the input.
        num_classes: The length of a soft label.
        mixup_alpha: Lambda is drawn from Beta(alpha, alpha); 0 turns mixup off.
        cutmix_alpha: The same for cutmix.
        cutmix_minmax: The range of each side's share that is cut, in place of cutmix_alpha.
        prob: The probability of mixing, or a float32 one for each sample.
        switch_prob: The probability of cutmix when both are on.
        mode: One draw for the 'batch' (by its first sample), each 'pair', or each 'elem'.
        label_smoothing: The share of a label that is spread over all classes.
        seed: By default, it follows from the pipeline's seed.
        key: A CPU node with an integer for each sample.

    Returns:
        mixed: Images or clips of the same size. (uint8)
        targets: Soft labels. (float32, 1-D)
    """
    _result: tuple[DataNode, DataNode] = _kit.in_pipeline('Mix', {
        'images': images,
        'device_labels': device_labels,
        'labels': labels,
        'num_classes': num_classes,
        'mixup_alpha': mixup_alpha,
        'cutmix_alpha': cutmix_alpha,
        'cutmix_minmax': cutmix_minmax,
        'prob': prob,
        'switch_prob': switch_prob,
        'mode': mode,
        'label_smoothing': label_smoothing,
    }, {**options, 'seed': seed, 'key': key})
    return _result


def prepare(
    files: DataNode,
    *,
    max_pixels: int = 178956970,
    **options: Unpack[DaliOptions],
) -> tuple[DataNode, DataNode, DataNode]:
    """The host's share of decoding JPEG files.

    Args:
        files: Encoded images of any kind. (uint8, 1-D)
        max_pixels: A larger image is refused.

    Returns:
        prepared: All that Decode needs of the file. (uint8, 1-D)
        sizes: The height and the width. (int32, 1-D)
        taken: False for a file that is left to another decoder. (bool, 0-D)
    """
    _result: tuple[DataNode, DataNode, DataNode] = _kit.in_pipeline('Prepare', {
        'files': files,
        'max_pixels': max_pixels,
    }, options)
    return _result


def resize(
    images: DataNode,
    *,
    size: int | Sequence[int],
    interpolation: str = 'bicubic',
    seed: int | None = None,
    key: DataNode | None = None,
    **options: Unpack[DaliOptions],
) -> DataNode:
    """Resize whole images as Pillow does. Only the interpolation 'random' uses a seed.

    Args:
        images: RGB or gray images (HWC) or clips (FHWC). (uint8)
        size: The output's side, or its (height, width).
        interpolation: 'bilinear', 'bicubic' or 'random'; all are antialiased.
        seed: By default, it follows from the pipeline's seed.
        key: A CPU node with an integer for each sample.

    Returns:
        resized: Images or clips of the given size. (uint8)
    """
    _result: DataNode = _kit.in_pipeline('Resize', {
        'images': images,
        'size': size,
        'interpolation': interpolation,
    }, {**options, 'seed': seed, 'key': key})
    return _result
