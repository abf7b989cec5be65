from collections.abc import Sequence
from typing import Any

from nvidia.dali.data_node import DataNode
from typing_extensions import Unpack

from ._operators.fn import DaliOptions
from ._options import AugmentOptions, MixOptions, Size

__all__ = ["Augment", "CenterCrop", "Mix", "Resize", "ResizedCrop"]

class _Random(DaliOptions, total=False):
    seed: int | None
    key: DataNode | None

class _Augment(AugmentOptions, _Random): ...
class _Mix(MixOptions, _Random): ...

class _ImageOperator:
    def __call__(self, images: DataNode, **options: Any) -> DataNode: ...

class Augment(_ImageOperator):
    def __init__(self, **options: Unpack[_Augment]) -> None: ...

class ResizedCrop(_ImageOperator):
    def __init__(
        self,
        *,
        size: Size,
        scale: Sequence[float] = ...,
        ratio: Sequence[float] = ...,
        interpolation: str = ...,
        **options: Unpack[_Random],
    ) -> None: ...

class CenterCrop(_ImageOperator):
    def __init__(
        self,
        *,
        size: Size,
        crop_pct: float = ...,
        crop_mode: str = ...,
        interpolation: str = ...,
        **options: Unpack[DaliOptions],
    ) -> None: ...

class Resize(_ImageOperator):
    def __init__(
        self, *, size: Size, interpolation: str = ..., **options: Unpack[_Random]
    ) -> None: ...

class Mix:
    def __init__(self, *, num_classes: int, **options: Unpack[_Mix]) -> None: ...
    def __call__(
        self, images: DataNode, labels: DataNode, **options: Any
    ) -> tuple[DataNode, DataNode]: ...
