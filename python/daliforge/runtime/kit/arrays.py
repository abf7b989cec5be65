"""An operator as a function on arrays. <daliforge/detail/array_call.h> does the work.

An input is one sample, a list of samples of any sizes, or an array that has one more dimension
than a sample and so is a batch. Each result has the form of the first input, but a batch whose
results differ in shape gives a list.
"""

from __future__ import annotations

from typing import Any

from .arguments import given_seed
from .declared import module, operator
from .device_array import DeviceArray
from .places import place_of


def call(
    name: str,
    values: dict[str, Any],
    seed: int | None,
    key: Any,
    stacked: bool,
    device: object,
    stream: object,
    dispatches: bool = False,
) -> Any:
    """With `dispatches`, it gives None for tensors that PyTorch's dispatcher has to see."""
    declared = operator(name)
    field, lead = declared.lead(values)
    if hasattr(lead, "getpixel"):  # Pillow's.
        from . import images

        return images.call(name, values, seed, key, stacked, device, stream)
    place, through_gpu = place_of(field, lead, device, stream, dispatches)
    if through_gpu and module().runs_on_gpu(name):
        movable = [one.name for one in declared.inputs if not one.on_host]
        upload = lambda array: DeviceArray.from_numpy(array, place.device)  # noqa: E731
        values = values | {one: _for_each(upload, values.get(one)) for one in movable}
    if seed is not None and not (type(seed) is int and 0 <= seed < 1 << 63):
        seed = given_seed(seed)
    result = module().run(name, values, place, seed, key, bool(stacked))
    finish = DeviceArray.numpy if through_gpu else place.finish
    return _for_each(finish, result) if finish else result


def _for_each(function: Any, arrays: Any) -> Any:
    if isinstance(arrays, list | tuple):
        return type(arrays)(_for_each(function, one) for one in arrays)
    return None if arrays is None else function(arrays)
