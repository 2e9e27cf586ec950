"""The Python values that other people's code can reach. A step that changes one cannot be recorded."""

import inspect
import pickle
import random
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import count, islice
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from torch_sarsa.engine.state import State, is_ours

GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, torch.Generator)
DATA = (int, float, str, list, dict, set, tuple, deque, count, np.ndarray, torch.Tensor, *GENERATORS)
MOST_OBJECTS = 10_000
# Later entries of a collection are watched only as part of it.
MOST_ENTRIES = 100
TRUSTED = {"torch", "torch_sarsa", *sys.stdlib_module_names}
LIBRARIES = tuple(map(sysconfig.get_path, ("purelib", "platlib")))


def python_data(roots: list[Any]) -> dict[str, bytes]:
    """Return the contents of each value that these functions, classes and states can reach, by its name."""
    found = {"the state of random or np.random": pickle.dumps([random.getstate(), np.random.get_state()])}
    for name, value in reached(roots):
        if isinstance(value, DATA):
            found[name] = found.get(name, b"") + contents(value)
    return found


def reached(roots: list[Any]) -> Iterator[tuple[str, Any]]:
    """Yield each value that the roots can reach, with its name. A namespace stands for an object's attributes."""
    pending, seen = [("", root) for root in roots], set[int]()
    for name, value in pending:
        yield name, value
        if type(value) not in (int, float, str) and id(value) not in seen and len(seen) < MOST_OBJECTS:
            seen.add(id(value))
            pending += _reached_from(name, value)
            if is_users(type(value)) and not isinstance(value, State):
                pending.append((name, type(value)))


def contents(value: Any) -> bytes:
    """Return what changes when `value` does. What cannot be pickled is watched by its length and its parts."""
    with suppress(Exception):
        if isinstance(value, torch.Tensor | torch.Generator):
            value = (value if isinstance(value, torch.Tensor) else value.get_state()).numpy(force=True)
        return repr(value).encode() if type(value) is count else pickle.dumps(value)
    return bytes(len(value) if isinstance(value, list | tuple | deque | dict | set) else 0)


def is_users(thing: Any) -> bool:
    """Say whether a class or module is neither ours, nor Python's, nor an installed library's."""
    name = thing.__name__ if inspect.ismodule(thing) else thing.__module__
    if not isinstance(name, str) or name.partition(".")[0] in TRUSTED:
        return False
    return not (getattr(sys.modules.get(name), "__file__", None) or "").startswith(LIBRARIES)


def _reached_from(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, partial):
        yield from ((name, x) for x in (value.func, value.args, value.keywords))
    elif isinstance(value, State):
        yield from ((f"self.{key}", x) for _, owner, key, x in value.walk() if not is_ours(owner))
    elif inspect.isclass(value):
        for base in (base for base in value.__mro__ if not is_ours(base)):
            yield from ((key, x) for key, x in vars(base).items() if key == "__call__" or key[:2] != "__")
    elif inspect.isfunction(value) and not is_ours(value):
        yield from _variables(value)
    elif isinstance(value, property | cached_property) or inspect.isroutine(value):
        yield from (
            (name, getattr(value, key, None))
            for key in ("__self__", "__func__", "__wrapped__", "fget", "func")
        )
    elif type(value) is SimpleNamespace:
        yield from ((f"self.{key}", x) for key, x in vars(value).items())
    elif isinstance(value, list | tuple | deque | dict):
        entries = value.values() if isinstance(value, dict) else value
        yield from ((name, x) for x in islice(entries, MOST_ENTRIES))
    elif not is_ours(type(value)):
        slots = {key: getattr(value, key, None) for key in getattr(type(value), "__slots__", ())}
        yield from (
            (f"{name or 'self'}.{key}", x) for key, x in {**getattr(value, "__dict__", {}), **slots}.items()
        )


def _variables(function: Any) -> Iterator[tuple[str, Any]]:
    """Yield the globals and outer variables that a function names, and the defaults of its parameters."""
    codes = [function.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    names = dict.fromkeys(name for code in codes for name in code.co_names)
    found = {name: function.__globals__[name] for name in names if name in function.__globals__}
    with suppress(ValueError):
        found |= inspect.getclosurevars(function).nonlocals
    defaults = [
        (name, each.default)
        for name, each in inspect.signature(function, follow_wrapped=False).parameters.items()
    ]
    for key, value in [*found.items(), *defaults, (function.__name__, vars(function))]:
        yield key, value
        if inspect.ismodule(value) and is_users(value):
            yield from ((f"{key}.{name}", vars(value)[name]) for name in names if name in vars(value))
