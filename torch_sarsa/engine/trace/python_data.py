"""The Python values that other people's code can reach. A step that changes one cannot be recorded."""

import inspect
import pickle
import random
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from torch_sarsa.engine.state import State, is_ours

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
DATA = (int, float, str, list, dict, set, tuple, np.ndarray, *GENERATORS)


def python_data(roots: list[Any]) -> dict[str, bytes]:
    """Return the contents of each value that these functions, classes and states can reach, by its name.

    A namespace stands for the attributes of an object.
    """
    found = {"the state of random or np.random": pickle.dumps([random.getstate(), np.random.get_state()])}
    pending, seen = [("", root) for root in roots], set()
    for name, value in pending:
        if isinstance(value, DATA):
            with suppress(Exception):  # What cannot be pickled cannot be watched.
                found[name] = found.get(name, b"") + pickle.dumps(value)
        elif id(value) not in seen:
            seen.add(id(value))
            pending += _reached_from(name, value)
    return found


def _reached_from(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, partial):
        yield name, value.func
    elif isinstance(value, State):
        yield from ((f"self.{key}", x) for _, owner, key, x in value.walk() if not is_ours(owner))
    elif inspect.isclass(value):
        for base in (base for base in value.__mro__ if not is_ours(base)):
            yield from ((key, x) for key, x in vars(base).items() if not key.startswith("__"))
    elif inspect.isfunction(value) and not is_ours(value):
        codes = [value.__code__]
        for code in codes:
            yield from ((key, value.__globals__[key]) for key in code.co_names if key in value.__globals__)
            codes += filter(inspect.iscode, code.co_consts)
        with suppress(ValueError):
            yield from inspect.getclosurevars(value).nonlocals.items()
    elif inspect.isroutine(value):
        yield name, getattr(value, "__self__", None)
    elif type(value) is SimpleNamespace:
        yield from ((f"self.{key}", x) for key, x in vars(value).items())
