"""An operator as a node of a DALI pipeline. Mistakes are refused as the graph is defined."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from typing import Any

from .. import load
from . import arguments
from .declared import PACKAGE, Field, Operator, module, operator

DALI_OPTIONS = ("device", "name", "preserve", "bytes_per_sample_hint")


def add(name: str, values: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    load()
    from nvidia import dali

    node_type, declared = dali.data_node.DataNode, operator(name)
    known = (*DALI_OPTIONS, "seed", "key") if declared.random else DALI_OPTIONS
    if unknown := [option for option in options if option not in known]:
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    passed = {option: value for option, value in options.items() if value is not None}
    if arguments.given_seed(passed.get("seed")) is None:
        passed.pop("seed", None)
    else:
        passed["seed"] = int(passed["seed"])

    inputs: list[tuple[Field, Any]] = [(one, values.get(one.name)) for one in declared.inputs]
    while inputs[-1][1] is None and not inputs[-1][0].required:
        inputs.pop()
    for field, node in inputs:
        if not isinstance(node, node_type):
            raise TypeError(
                f"{field.name} must be a DALI DataNode, not {type(node).__name__}: "
                f"for arrays, use the functions of {PACKAGE} itself"
            )
    passed["device"] = _device(declared, inputs, passed.get("device"))

    constants, nodes = {}, {"key": passed["key"]} if "key" in passed else {}
    for field, value in arguments.given_arguments(declared, values):
        if field.per_sample and isinstance(value, node_type):
            nodes[field.name] = value
        elif arguments.varies(field, value):
            raise TypeError(f"{field.name} must be one value for all samples, or a DALI DataNode")
        else:
            constants[field.name] = arguments.constant(field, value)
            passed |= _for_dali(dali, field, constants[field.name])
    for argument, node in nodes.items():
        if not isinstance(node, node_type) or node.device != "cpu":
            raise TypeError(f"{argument} must be a DALI DataNode on the CPU")
    module().check(name, constants)

    to_gpu = passed["device"] == "gpu"
    placed = [node.gpu() if to_gpu and not field.on_host else node for field, node in inputs]
    results = _function(dali, declared)(*placed, **{**passed, **nodes})
    return tuple(results) if len(declared.outputs) > 1 else results


def _for_dali(dali: Any, field: Field, plain: Any) -> dict[str, Any]:
    if field.type == "dtype":
        if plain not in arguments.DALI_TYPES:
            raise ValueError(f"DALI has no {plain}: use float16 or float32 in a pipeline")
        return {field.name: getattr(dali.types, arguments.DALI_TYPES[plain])}
    several = field.type == "str" or field.is_list or field.extent > 1
    passed = {field.name: plain if several else plain[0]}
    if field.type == "float64" and plain:  # DALI would round them to float32.
        passed[f"{field.name}_float64"] = " ".join(struct.pack(">d", one).hex() for one in plain)
    return passed


def _device(declared: Operator, inputs: list[tuple[Field, Any]], wanted: str | None) -> str:
    """By default, an operator runs on the GPU if any input is there."""
    gpu_device = "mixed" if all(field.on_host for field in declared.inputs) else "gpu"
    gpu_device = gpu_device if module().runs_on_gpu(declared.name) else ""
    on_gpu = [field for field, node in inputs if node.device == "gpu"]
    for field in on_gpu:
        if field.on_host or wanted == "cpu" or not gpu_device:
            raise ValueError(f"{field.name} must be on the CPU, and it is on the GPU")
    if wanted == "cpu" or (wanted is None and not on_gpu):
        return "cpu"
    if not gpu_device or wanted not in (None, "gpu", gpu_device):
        devices = " or ".join(repr(one) for one in ("cpu", gpu_device) if one)
        raise ValueError(f"device must be {devices}, not {wanted!r}")
    return gpu_device


def _function(dali: Any, declared: Operator) -> Any:
    """DALI names it in snake case, by rules of its own."""
    functions = vars(getattr(dali.fn, PACKAGE))
    letters = declared.name.replace("_", "").lower()
    return next(one for name, one in functions.items() if name.replace("_", "") == letters)
