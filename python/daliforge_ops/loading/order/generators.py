"""The random generators that samplers and transforms draw from."""

from __future__ import annotations

import contextlib
import json
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch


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


def _seed_all(numbers: Sequence[int]) -> None:
    seed = mixed(numbers)
    torch.default_generator.manual_seed(seed)
    np.random.seed(divmod(seed, 1 << 32))
    random.seed(seed << 64 | 1)  # With NumPy's words, it would draw NumPy's numbers.


def _states() -> dict[str, Any]:
    return {name: one.get() for name, one in GLOBAL.items()}


@contextlib.contextmanager
def seeded(numbers: Sequence[int] | None) -> Iterator[None]:
    """Seeds all global generators, if there are numbers. Afterwards they go on as before."""
    with in_states({} if numbers is None else _states()):
        if numbers is not None:
            _seed_all(numbers)
        yield


def states_from(numbers: Sequence[int]) -> dict[str, Any]:
    with seeded(numbers):
        return _states()


class Draws:
    """Lets a sampler draw an epoch's order again.

    A sampler draws when it is started (phase 0) or asked for its first index (phase 1). `moved`
    gets the earlier state of each generator that this moves, under the name "generator@phase".
    """

    def __init__(
        self, own: Mapping[str, Generator], saved: Mapping[str, str], fixed: dict[str, Any]
    ) -> None:
        """The sampler has the global generators in `fixed` to itself, from those states on."""
        self._all, self._saved, self._phase = {**GLOBAL, **own}, saved, 0
        self._fixed, self._seeded = fixed, set(fixed)
        self.moved: dict[str, str] = {}

    def __call__(self, action: Callable[[], Any]) -> Any:
        if self._phase > 1:
            with in_states(self._fixed):
                return action()
        names = {f"{name}@{self._phase}": name for name in self._all if name not in self._seeded}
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
