"""Decides whether a DataLoader's data set and transform can be translated."""

from __future__ import annotations

from typing import Any

from ..datasets.fields import image_columns
from ..datasets.objects import keeps_files, members_of, modes_of
from ..errors import UnsupportedError
from ..recipe.stages import Recipe
from ..recipe.torchvision import recipe_of


def gives_files(dataset: Any) -> bool | None:
    """None if only a fetch would tell. Asking for an item may change what a data set gives."""
    answers = {keeps_files(member) for member in members_of(dataset)}
    return False if False in answers else None if None in answers else True


def transforms_of(dataset: Any, transform: Any) -> list[Any]:
    if transform is not None:
        return [transform]
    return [getattr(member, "transform", None) for member in members_of(dataset)]


def recipe_for(dataset: Any, transform: Any) -> Recipe:
    """Raises `UnsupportedError` for what has no translation."""
    first = []
    if "L" in _modes_of(dataset):
        from torchvision.transforms import Grayscale

        first = [Grayscale()]
    recipe, *others = (recipe_of([*first, one]) for one in transforms_of(dataset, transform))
    if any(other != recipe for other in others):
        raise UnsupportedError("dataset", type(dataset).__name__, "Its parts' transforms differ.")
    return recipe


def _modes_of(dataset: Any) -> set[str]:
    theirs = {
        member.features[column].mode or "RGB"
        for member in members_of(dataset)
        for column in image_columns(member)[:1]
    }
    if theirs - {"RGB", "L"} or len(theirs) > 1:
        raise UnsupportedError("mode", min(theirs), "It decodes all images to RGB, or all to L.")
    return theirs | modes_of(dataset)
