"""Calls the operators that a project declares with the C++ kit.

The generated wrappers in `<package>._operators` come here. Importing this loads neither the binary
nor PyTorch, but the operators are in `torch.ops` as soon as something has imported that.
"""

from __future__ import annotations

from . import after_import

TYPE_CHECKING = False  # `typing` takes longer to import than all of this package.
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

__all__ = ["constants", "in_pipeline", "on_arrays"]


class _Entry:
    """Where calls on arrays go. Importing the module for each would cost a tenth of a call."""

    @staticmethod
    def call(*arguments: Any) -> Any:
        from .arrays import call

        _Entry.call = staticmethod(call)  # type: ignore[method-assign]
        return call(*arguments)


def on_arrays(
    name: str,
    values: dict[str, Any],
    seed: int | None = None,
    key: Any = None,
    stacked: bool = False,
    device: object = None,
    stream: object = None,
) -> Any:
    """Run an operator. `values` has its inputs and its arguments."""
    return _Entry.call(name, values, seed, key, stacked, device, stream)


def in_pipeline(name: str, values: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    """Add an operator to the current DALI pipeline. `options` has `seed`, `key` and DALI's own."""
    from .pipeline import add

    return add(name, values, options)


def constants(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Constant arguments in the form that `daliforge::WithState` takes."""
    from .arguments import constant, given_arguments
    from .declared import operator

    return {field.name: constant(field, v) for field, v in given_arguments(operator(name), values)}


def _join_pytorch(torch: Any) -> None:
    if callable(getattr(getattr(torch, "library", None), "custom_op", None)):  # From 2.4 on.
        try:
            from . import torch_calls, torch_ops

            torch_ops.register_all()
        except Exception as error:  # It must not fail the import of PyTorch.
            import warnings

            warnings.warn(f"{__name__} cannot add to torch.ops: {error}", RuntimeWarning, 2)
            return
        _Entry.call = staticmethod(torch_calls.call)  # type: ignore[method-assign]


after_import.call("torch", _join_pytorch)
