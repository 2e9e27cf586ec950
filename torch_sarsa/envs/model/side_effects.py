"""Notices a step function that draws from another generator than `rng`, or that changes its state in place."""

import pickle
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from inspect import getclosurevars
from reprlib import Repr
from typing import Any

import numpy as np

from torch_sarsa.errors import InputError

HASHABLE = (
    "A state must be hashable, such as a number, a string, a tuple or a frozen dataclass. "
    "Make a new one at each step, and leave the old one as it is."
)
_BRIEF = Repr()
_BRIEF.maxother = _BRIEF.maxstring = 80
_BRIEF.maxtuple = 12
shown = _BRIEF.repr


class OtherGenerators:
    """Watches the generators that functions can reach. A draw from one would pass for a certain outcome."""

    def __init__(self, *functions: Any) -> None:
        self._readers: dict[str, Callable[[], object]] = {
            "Python's random module": random.getstate,
            "np.random": lambda: pickle.dumps(np.random.get_state(legacy=False)),
        }
        if torch := sys.modules.get("torch"):
            self._readers["torch's generator"] = lambda: torch.get_rng_state().numpy().tobytes()
        for function in functions:
            for name, value in _variables(function).items():
                if type(value) in (np.random.Generator, np.random.RandomState, random.Random):
                    self._readers[f"its own generator, {name}"] = partial(pickle.dumps, value)
        self._before = {name: read() for name, read in self._readers.items()}

    def check_unused(self) -> None:
        for name, read in self._readers.items():
            if read() != self._before[name]:
                raise InputError(
                    f"Your function draws from {name}, whose draws cannot be gone through. "
                    "Draw from its argument rng instead, as in rng.random() < 0.2 or rng.choice(options)."
                )


def _variables(function: Any) -> dict[str, Any]:
    """Return the variables of its module, of the functions around it, and of the object whose method it is."""
    found = {
        **getattr(function, "__globals__", {}),
        **getattr(getattr(function, "__self__", function), "__dict__", {}),
    }
    with suppress(TypeError, ValueError):
        found |= getclosurevars(function).nonlocals
    return found


def snapshot(state: Any) -> object:
    """Return what is no longer equal once `state` has been changed in place."""
    if isinstance(state, tuple | frozenset):
        return [part if isinstance(part, int | str) else snapshot(part) for part in state]
    if hash(state) == object.__hash__(state):
        # It is equal only to itself, so its hash and repr may show nothing of its contents.
        return repr(object.__getstate__(state))
    return hash(state), repr(state)


def check_unchanged(state: Any, before: object) -> None:
    if snapshot(state) != before:
        raise InputError(f"step changed its state in place, into {shown(state)}. {HASHABLE}")
