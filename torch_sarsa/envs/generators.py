"""Keeps an environment's draws from Python's, NumPy's and torch's global generators apart from the user's."""

import random
from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import mtrand


class Global(NamedTuple):
    """How to read and replace one global generator, make a state for it, and compare two states."""

    get: Callable[[], Any]
    set: Callable[[Any], object]
    seeded: Callable[[int], Any]
    comparable: Callable[[Any], object]


def _set_numpy(whole: tuple[Any, Any]) -> None:
    mtrand.set_bit_generator(whole[0])
    if whole[1]:
        np.random.set_state(whole[1])


_FUNCTIONS = [name for name in random.__all__ if hasattr(random.Random, name)]
_current_functions = itemgetter(*_FUNCTIONS)

PYTHON = Global(random.getstate, random.setstate, lambda seed: random.Random(str(seed)).getstate(), tuple)
# Far quicker than copying the state, but it misses a function that was imported from `random` by name.
PYTHON_FUNCTIONS = Global(
    lambda: _current_functions(vars(random)),
    lambda functions: vars(random).update(zip(_FUNCTIONS, functions, strict=True)),
    lambda seed: attrgetter(*_FUNCTIONS)(random.Random(seed)),
    lambda functions: functions[_FUNCTIONS.index("getstate")](),
)
TORCH = Global(
    torch.get_rng_state,
    torch.set_rng_state,
    lambda seed: torch.Generator().manual_seed(seed).get_state(),
    lambda state: state.numpy().tobytes(),
)
NUMPY = Global(
    lambda: (mtrand.get_bit_generator(), np.random.get_state(legacy=False)),
    _set_numpy,
    lambda seed: (np.random.MT19937(seed), None),
    lambda whole: whole[0].state["state"]["key"].tobytes() + b"%d" % whole[0].state["state"]["pos"],
)
# Far quicker, but it drops the normal number that NumPy keeps in reserve, so the user's own state needs NUMPY.
NUMPY_BITS = NUMPY._replace(get=lambda: (mtrand.get_bit_generator(), None))
WHOLE = (PYTHON, NUMPY, TORCH)
FOR_EACH_STEP = (PYTHON, PYTHON_FUNCTIONS, NUMPY_BITS, TORCH)


class Generators:
    """States of its own, which take the place of the global generators' inside each `with` block."""

    def __init__(self, seed: int, kinds: Sequence[Global] = WHOLE) -> None:
        self._seed, self._states = seed, [(kind, kind.seeded(seed)) for kind in kinds]

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()

    def drawn(self) -> dict[Global, object]:
        """Return the generators that have been used, each with its state in a form that can be compared."""
        now = {kind: kind.comparable(state) for kind, state in self._states}
        return {
            kind: state for kind, state in now.items() if state != kind.comparable(kind.seeded(self._seed))
        }

    def drop_unused(self) -> bool:
        """Swap only the generators that have been used, and say whether there are any."""
        drawn = self.drawn()
        self._states = [(kind, state) for kind, state in self._states if kind in drawn]
        return bool(drawn)

    def _swap(self) -> None:
        for place, (kind, state) in enumerate(self._states):
            self._states[place] = kind, kind.get()
            kind.set(state)
