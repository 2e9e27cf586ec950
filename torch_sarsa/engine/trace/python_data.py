"""The Python values that other people's code can reach. A step that changes one cannot be recorded."""

import inspect
import pickle
import random
from collections import deque
from collections.abc import Iterator, Sized
from contextlib import suppress
from functools import partial
from itertools import count
from types import SimpleNamespace
from typing import Any

import numpy as np

from torch_sarsa.engine.state import State, is_ours

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
DATA = (int, float, str, list, dict, set, tuple, deque, count, np.ndarray, *GENERATORS)
MOST_OBJECTS = 10_000


def python_data(roots: list[Any]) -> dict[str, bytes]:
    """Return the contents of each value that these functions, classes and states can reach, by its name.

    A namespace stands for the attributes of an object.
    """
    found = {"the state of random or np.random": pickle.dumps([random.getstate(), np.random.get_state()])}
    pending, seen = [("", root) for root in roots], set[int]()
    for name, value in pending:
        if isinstance(value, DATA):
            with suppress(Exception):  # What cannot be pickled is watched by its length and its parts.
                found[name] = found.get(name, b"") + (
                    repr(value).encode() if type(value) is count else pickle.dumps(value)
                )
                continue
            found[name] = found.get(name, b"") + bytes(len(value) if isinstance(value, Sized) else 0)
        if id(value) not in seen and len(seen) < MOST_OBJECTS:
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
    elif isinstance(value, list | tuple | deque | dict):
        yield from ((name, x) for x in (value.values() if isinstance(value, dict) else value))
    elif not is_ours(type(value)):
        yield from ((f"{name}.{key}", x) for key, x in getattr(value, "__dict__", {}).items())
