"""The random generators that samplers and transforms draw from."""

from __future__ import annotations

import contextlib
import json
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import get_worker_info


class Generator(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    from_json: Callable[[Any], Any]

    def text(self) -> str:
        return json.dumps(self.get(), default=lambda array: array.tolist(), separators=(",", ":"))

    def parsed(self, text: str) -> Any:
        return self.from_json(json.loads(text))


def of_pytorch(generator: torch.Generator) -> Generator:
    def as_state(numbers: list[int]) -> torch.Tensor:
        return torch.tensor(numbers, dtype=torch.uint8, device="cpu")

    return Generator(generator.get_state, generator.set_state, as_state)


GLOBAL = {
    "torch": of_pytorch(torch.default_generator),
    "numpy": Generator(lambda: np.random.get_state(False), np.random.set_state, dict),
    "random": Generator(random.getstate, random.setstate, lambda s: (s[0], tuple(s[1]), s[2])),
}


@contextlib.contextmanager
def in_states(states: dict[str, Any]) -> Iterator[None]:
    """Those of the global generators, which then go on as before. `states` gets the new ones."""
    before = {name: GLOBAL[name].get() for name in states}
    try:
        for name, state in states.items():
            GLOBAL[name].set(state)
        yield
    finally:
        for name, state in before.items():
            states[name] = GLOBAL[name].get()
            GLOBAL[name].set(state)


def mixed(numbers: Sequence[int]) -> int:
    return int(np.random.default_rng(numbers).integers(1 << 63))


@contextlib.contextmanager
def seeded(numbers: Sequence[int] | None) -> Iterator[None]:
    """Seeds all global generators. In the training process they go on as before afterwards."""
    restores = numbers is not None and get_worker_info() is None
    with in_states({name: one.get() for name, one in GLOBAL.items()} if restores else {}):
        if numbers is not None:
            seed = mixed(numbers)
            torch.default_generator.manual_seed(seed)
            np.random.seed(divmod(seed, 1 << 32))
            random.seed(seed << 64 | 1)  # With NumPy's words, it would draw NumPy's numbers.
        yield


class Draws:
    """Lets a sampler draw an epoch's order again.

    A sampler draws when it is started (phase 0) or asked for its first index (phase 1). `moved`
    gets the earlier state of each generator that this moves, under the name "generator@phase".
    """

    def __init__(
        self, own: Mapping[str, Generator], saved: Mapping[str, str], seed: int | None
    ) -> None:
        """With `seed`, the sampler has PyTorch's global generator to itself."""
        self._all, self._saved, self._phase = {**GLOBAL, **own}, saved, 0
        self._fixed: dict[str, Any] = {}
        self._seeded = seed is not None
        if seed is not None:
            self._fixed["torch"] = torch.Generator().manual_seed(seed).get_state()
        self.moved: dict[str, str] = {}

    def __call__(self, action: Callable[[], Any]) -> Any:
        if self._phase > 1:
            with in_states(self._fixed):
                return action()
        names = {f"{name}@{self._phase}": name for name in self._all}
        names = {key: name for key, name in names.items() if name != "torch" or not self._seeded}
        self._phase += 1
        for key in names.keys() & self._saved.keys():
            name = names[key]
            state = self._all[name].parsed(self._saved[key])
            self._fixed.update({name: state}) if name in GLOBAL else self._all[name].set(state)
        with in_states(self._fixed):
            before = {key: self._all[name].text() for key, name in names.items()}
            result = action()
            self.moved |= {
                k: text for k, text in before.items() if self._all[names[k]].text() != text
            }
        return result
