"""Calls the operators that a project declares with the C++ kit.

The generated wrappers in `<package>._operators` come here. Importing this loads nothing.
"""

from __future__ import annotations

TYPE_CHECKING = False  # `typing` takes longer to import than all of this package.
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

__all__ = ["constants", "in_pipeline", "on_arrays"]


def on_arrays(name: str, values: Mapping[str, Any], **options: Any) -> Any:
    """Run an operator. `values` has its inputs and arguments; `arrays.call` lists the options."""
    from .arrays import call

    return call(name, values, **options)


def in_pipeline(name: str, values: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    """Add an operator to the current DALI pipeline. `options` has `seed`, `key` and DALI's own."""
    from .pipeline import add

    return add(name, values, options)


def constants(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    """Constant arguments in the form that `daliforge::WithState` takes."""
    from .arguments import constant, given_arguments
    from .declared import operator

    return {field.name: constant(field, v) for field, v in given_arguments(operator(name), values)}
