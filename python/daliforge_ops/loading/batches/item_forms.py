"""Transforms an item's image with its masks and boxes, and gives the item the form to collate."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..datasets import fields
from ..datasets.samples import NO_LABEL, stack_labels
from ..errors import UnsupportedError
from ..record.functions import pil_to_tensor

_MASK_MODES = ("1", "L", "P", "I", "I;16")


def _replaced(item: Any, changes: Mapping[Any, Any]) -> Any:
    if None in changes:
        return changes[None]
    if isinstance(item, Mapping):
        return {**item, **changes}
    values = [changes.get(number, value) for number, value in enumerate(item)]
    return type(item)(*values) if hasattr(item, "_fields") else type(item)(values)


def transformed(item: Any, key: Any, image: Image.Image, transform: Any) -> Any:
    others = {name: _as_mask(value) for name, value in fields.fields_of(item, key).items()}
    item = _replaced(item, {**others, key: image})
    if transform is None:
        return item
    if not any(
        fields.follows_image(one) or isinstance(one, Image.Image) for one in others.values()
    ):
        return _replaced(item, {key: transform(image)})
    module = type(transform).__module__
    if module.startswith("torchvision.transforms.") and ".v2." not in module:
        fix = "It would leave the masks and boxes behind. Use torchvision.transforms.v2."
        raise UnsupportedError("transform", type(transform).__name__, fix)
    return transform(item) if isinstance(item, Mapping) else transform(*item)


def _as_mask(value: Any) -> Any:
    if not (isinstance(value, Image.Image) and value.mode in _MASK_MODES):
        return value
    from torchvision.tv_tensors import Mask

    return Mask(np.array(value))


def _as_tensor(image: Any) -> Any:
    if not isinstance(image, Image.Image):
        return image
    if (recorded := pil_to_tensor(None, image)) is not NotImplemented:
        return recorded
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def with_tensor(item: Any) -> Any:
    key = fields.image_key(item)
    image = item if key is None else item[key]
    return _replaced(item, {key: _as_tensor(image)}) if isinstance(image, Image.Image) else item


def as_batched(item: Any, key: Any) -> Any:
    """An image and its label, in which a list is one row, or else all the item's fields."""
    image = _as_tensor(item if key is None else item[key])
    others = {name: _as_row(_as_tensor(one)) for name, one in fields.fields_of(item, key).items()}
    if len(others) > 1:
        return _replaced(item, {**others, key: image})
    return image, next(iter(others.values()), NO_LABEL)


def _as_row(label: Any) -> Any:
    if isinstance(label, (list, tuple)) and not fields.follows_image(label):
        with contextlib.suppress(UnsupportedError):
            return torch.from_numpy(stack_labels([label])[0])
    return label
