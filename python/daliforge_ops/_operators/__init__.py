# Written by daliforge from the operators' C++ declarations. `daliforge wrappers` writes it again.
# fmt: off
# ruff: noqa
"""The operators as functions on arrays."""

from __future__ import annotations

from .._runtime import kit as _kit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence
    from typing import Any, TypedDict

    class ApplyArguments(TypedDict, total=False):
        interpolation: str | None
        fill: int | Sequence[int] | None

    class AugmentArguments(TypedDict, total=False):
        hflip: float | None
        vflip: float | None
        policy: str | None
        interpolation: str | None
        fill: int | Sequence[int] | None
        color_jitter: Sequence[float] | None
        brightness: float | Sequence[float] | None
        contrast: float | Sequence[float] | None
        saturation: float | Sequence[float] | None
        hue: float | Sequence[float] | None
        color_jitter_prob: float | None
        grayscale_prob: float | None
        blur_prob: float | None
        mean: float | Sequence[float] | None
        std: float | Sequence[float] | None
        erase_prob: float | None
        erase_mode: str | None
        erase_count: int | None
        dtype: object | None
        layout: str | None
        erase_scale: float | Sequence[float] | None
        erase_ratio: float | Sequence[float] | None

    class DecodeArguments(TypedDict, total=False):
        prepared: bool | None
        max_pixels: int | None
        flag_damaged: bool | None

    class MixArguments(TypedDict, total=False):
        mixup_alpha: float | None
        cutmix_alpha: float | None
        cutmix_minmax: float | Sequence[float] | None
        switch_prob: float | None
        mode: str | None
        label_smoothing: float | None

    class PrepareArguments(TypedDict, total=False):
        max_pixels: int | None

    class ResizeArguments(TypedDict, total=False):
        interpolation: str | None

__all__ = ['apply', 'augment', 'decode', 'mix', 'resize']


def apply(
    images: Any,
    steps: Any,
    *,
    interpolation: str = 'bilinear',
    fill: int | Sequence[int] = (128, 128, 128),
    stacked: bool = False,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """Do to each image its own list of steps.

    Args:
        images: RGB or gray images (HWC) or clips (FHWC). (uint8)
        steps: For each step: its name, a zero byte, whether it has a value, and a float64.
            (uint8, 1-D)
        interpolation: 'bilinear' or 'bicubic'.
        fill: The colour, in levels, of what is uncovered.
        stacked: Whether an array is a batch, or a list gives stacked results.
        device: 'cpu' or 'gpu'; by default, where the inputs are.
        stream: By default, the current stream of the inputs' library.

    Returns:
        edited: Images or clips of the same size. (uint8)
    """
    _result: Any = _kit.on_arrays('Apply', {
        'images': images,
        'steps': steps,
        'interpolation': interpolation,
        'fill': fill,
    }, stacked=stacked, device=device, stream=stream)
    return _result


def augment(
    images: Any,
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
    key: Iterable[int] | None = None,
    stacked: bool = False,
    device: Any = None,
    stream: Any = None,
) -> Any:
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
        seed: Without a seed, each call draws anew.
        key: An integer for each sample; by default 0, 1, 2, ...
        stacked: Whether an array is a batch, or a list gives stacked results.
        device: 'cpu' or 'gpu'; by default, where the inputs are.
        stream: By default, the current stream of the inputs' library.

    Returns:
        augmented: Images or clips of the same size.
    """
    _result: Any = _kit.on_arrays('Augment', {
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
    }, seed=seed, key=key, stacked=stacked, device=device, stream=stream)
    return _result


def decode(
    files: Any,
    *,
    prepared: bool = False,
    crop: int | Sequence[int] | Any | None = None,
    max_pixels: int = 178956970,
    flag_damaged: bool = False,
    stacked: bool = False,
    device: Any = None,
    stream: Any = None,
) -> tuple[Any, Any]:
    """Decode JPEG files to the pixels that Pillow gives.

    Args:
        files: JPEG files, or what Prepare made of them. (uint8, 1-D)
        prepared: Whether the files are Prepare's.
        crop: The top, left, height and width of the result.
        max_pixels: A larger image is refused.
        flag_damaged: Only flag a damaged file, and do not raise.
        stacked: Whether an array is a batch, or a list gives stacked results.
        device: 'cpu' or 'gpu'; by default, where the inputs are.
        stream: By default, the current stream of the inputs' library.

    Returns:
        images: RGB images (HWC). (uint8, 3-D)
        damaged: 1 for a file that is cut short or corrupt, else 0. (uint8, 0-D)
    """
    _result: tuple[Any, Any] = _kit.on_arrays('Decode', {
        'files': files,
        'prepared': prepared,
        'crop': crop,
        'max_pixels': max_pixels,
        'flag_damaged': flag_damaged,
    }, stacked=stacked, device=device, stream=stream)
    return _result


def mix(
    images: Any,
    device_labels: Any | None = None,
    *,
    labels: int | Any | None = None,
    num_classes: int,
    mixup_alpha: float = 1.0,
    cutmix_alpha: float = 0.0,
    cutmix_minmax: float | Sequence[float] | None = None,
    prob: float | Any = 1.0,
    switch_prob: float = 0.5,
    mode: str = 'batch',
    label_smoothing: float = 0.1,
    seed: int | None = None,
    key: Iterable[int] | None = None,
    stacked: bool = False,
    device: Any = None,
    stream: Any = None,
) -> tuple[Any, Any]:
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
        seed: Without a seed, each call draws anew.
        key: An integer for each sample; by default 0, 1, 2, ...
        stacked: Whether an array is a batch, or a list gives stacked results.
        device: 'cpu' or 'gpu'; by default, where the inputs are.
        stream: By default, the current stream of the inputs' library.

    Returns:
        mixed: Images or clips of the same size. (uint8)
        targets: Soft labels. (float32, 1-D)
    """
    _result: tuple[Any, Any] = _kit.on_arrays('Mix', {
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
    }, seed=seed, key=key, stacked=stacked, device=device, stream=stream)
    return _result


def prepare(
    files: Any,
    *,
    max_pixels: int = 178956970,
    stacked: bool = False,
    device: Any = None,
    stream: Any = None,
) -> tuple[Any, Any, Any]:
    """The host's share of decoding JPEG files.

    Args:
        files: Encoded images of any kind. (uint8, 1-D)
        max_pixels: A larger image is refused.
        stacked: Whether an array is a batch, or a list gives stacked results.
        device: 'cpu' or 'gpu'; by default, where the inputs are.
        stream: By default, the current stream of the inputs' library.

    Returns:
        prepared: All that Decode needs of the file. (uint8, 1-D)
        sizes: The height and the width. (int32, 1-D)
        taken: False for a file that is left to another decoder. (bool, 0-D)
    """
    _result: tuple[Any, Any, Any] = _kit.on_arrays('Prepare', {
        'files': files,
        'max_pixels': max_pixels,
    }, stacked=stacked, device=device, stream=stream)
    return _result


def resize(
    images: Any,
    size: int | Sequence[int],
    *,
    interpolation: str = 'bicubic',
    seed: int | None = None,
    key: Iterable[int] | None = None,
    stacked: bool = False,
    device: Any = None,
    stream: Any = None,
) -> Any:
    """Resize whole images as Pillow does. Only the interpolation 'random' uses a seed.

    Args:
        images: RGB or gray images (HWC) or clips (FHWC). (uint8)
        size: The output's side, or its (height, width).
        interpolation: 'bilinear', 'bicubic' or 'random'; all are antialiased.
        seed: Without a seed, each call draws anew.
        key: An integer for each sample; by default 0, 1, 2, ...
        stacked: Whether an array is a batch, or a list gives stacked results.
        device: 'cpu' or 'gpu'; by default, where the inputs are.
        stream: By default, the current stream of the inputs' library.

    Returns:
        resized: Images or clips of the given size. (uint8)
    """
    _result: Any = _kit.on_arrays('Resize', {
        'images': images,
        'size': size,
        'interpolation': interpolation,
    }, seed=seed, key=key, stacked=stacked, device=device, stream=stream)
    return _result
