"""Replaces the loader functions of a module that has just been imported."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NoReturn

from .command import SKIP_VARIABLE, VARIABLE

# The scripts' flag for each argument that a loader may refuse, where it is not the same word.
_FLAGS = {
    "re_split": "--resplit",
    "num_aug_splits": "--aug-splits",
    "num_aug_repeats": "--aug-repeats",
    "auto_augment": "--aa",
    "interpolation": "--interpolation or --train-interpolation",
    "input_size": "--input-size or --in-chans",
    "input_size_choices": "--train-img-sizes",
    "batch_size_choices": "--train-batch-sizes",
    "img_dtype": "--model-dtype",
    "collate_fn.mode": "--mixup-mode",
    "split": "--train-split, --val-split or --split",
    "num_samples": "--train-num-samples, --val-num-samples or --num-samples",
    "repeats": "--epoch-repeats",
}
_SAME_WORD = {"train_crop_mode", "crop_mode", "crop_border_pixels", "tf_preprocessing", "dataset"}
_SAME_WORD |= {"worker_seeding", "input_img_mode", "target_key", "device", "mean", "std"}
_SAME_WORD |= {"naflex_loader", "aug_splits", "augmentation"}


@contextlib.contextmanager
def _in_the_scripts_terms() -> Iterator[None]:
    """A refusal names a function's argument, but the user has only typed flags."""
    from ..loading.errors import UnsupportedError

    try:
        yield
    except UnsupportedError as error:
        same = "--" + error.name.replace("_", "-") if error.name in _SAME_WORD else None
        message, flag = str(error), _FLAGS.get(error.name, same)
        if flag:
            message += f" The script's flag for it is {flag}."
        if "--data-backends pytorch" not in message:
            message += " To keep the script's own loader, give --data-backends pytorch."
        error.args = (message,)
        raise


def _backend() -> str:
    return os.environ.get(VARIABLE, "pytorch")


def swap_timm(data: ModuleType) -> None:
    """timm is half imported at this point, so the replacements import their own code on use."""
    backend = _backend()
    if backend == "pytorch":
        return

    @_in_the_scripts_terms()
    def create_loader(*arguments: Any, **keywords: Any) -> Any:
        ours = importlib.import_module("daliforge_ops.timm")
        chosen = {"backend": backend, "skip_corrupt": os.environ.get(SKIP_VARIABLE) == "1"}
        return ours.create_loader(*arguments, **{**chosen, **keywords})

    @_in_the_scripts_terms()
    def create_dataset(*arguments: Any, **keywords: Any) -> Any:
        return importlib.import_module("daliforge_ops.timm").create_dataset(*arguments, **keywords)

    def refusal(flag: str) -> Any:
        @_in_the_scripts_terms()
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

    def get_dali_train_loader(dali_cpu: bool = False) -> convnets.LoaderFactory:
        return _in_the_scripts_terms()(convnets.get_dali_train_loader(dali_cpu))

    def get_dali_val_loader() -> convnets.LoaderFactory:
        return _in_the_scripts_terms()(convnets.get_dali_val_loader(backend == "dali-cpu"))

    vars(dataloaders).update(
        get_dali_train_loader=get_dali_train_loader,
        get_dali_val_loader=get_dali_val_loader,
    )
    if backend not in dataloaders.DATA_BACKEND_CHOICES:
        dataloaders.DATA_BACKEND_CHOICES.append(backend)
