"""Replaces the loader functions of a module that has just been imported."""

from __future__ import annotations

import importlib
import os
import sys
from types import ModuleType
from typing import Any, NoReturn

from .command import VARIABLE


def _backend() -> str:
    return os.environ.get(VARIABLE, "pytorch")


def swap_timm(data: ModuleType) -> None:
    """timm is half imported at this point, so the replacements import their own code on use."""
    backend = _backend()
    if backend == "pytorch":
        return

    def create_loader(*arguments: Any, **keywords: Any) -> Any:
        ours = importlib.import_module("daliforge_ops.timm")
        return ours.create_loader(*arguments, **{"backend": backend, **keywords})

    def create_dataset(*arguments: Any, **keywords: Any) -> Any:
        return importlib.import_module("daliforge_ops.timm").create_dataset(*arguments, **keywords)

    def refusal(flag: str) -> Any:
        def refuse(*_: Any, **__: Any) -> NoReturn:
            ours = importlib.import_module("daliforge_ops.timm")
            raise ours.UnsupportedError(flag, True, "Use --data-backends pytorch for it.")

        return refuse

    vars(data).update(
        create_loader=create_loader,
        create_dataset=create_dataset,
        create_naflex_loader=refusal("naflex_loader"),
        AugMixDataset=refusal("aug_splits"),
    )
    vars(data.loader).update(create_loader=create_loader)


def swap_convnets(dataloaders: ModuleType) -> None:
    backend = _backend()
    # The launcher took the flag, but these scripts have it too, and have not parsed theirs yet.
    sys.argv += ["--data-backend", backend]
    if backend == "pytorch":
        return
    from .. import convnets

    def get_dali_val_loader() -> convnets.LoaderFactory:
        return convnets.get_dali_val_loader(dali_cpu=backend == "dali-cpu")

    vars(dataloaders).update(
        get_dali_train_loader=convnets.get_dali_train_loader,
        get_dali_val_loader=get_dali_val_loader,
    )
    if backend not in dataloaders.DATA_BACKEND_CHOICES:
        dataloaders.DATA_BACKEND_CHOICES.append(backend)
