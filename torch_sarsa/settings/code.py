"""The user's own functions, as options name them."""

import importlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from torch_sarsa.errors import InputError, unknown

# The user's modules that this process has run.
IMPORTED: set[str] = set()


def imported_module(where: str) -> ModuleType:
    """Return the module of this name or at this `.py` path. Its folder, or the current one, stays on the path."""
    path = Path(where).resolve() if where.endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"There is no file {where}.")
    folder = str(path.parent if path else Path.cwd())
    sys.path.insert(0, folder)
    IMPORTED.add(where)
    try:
        module = importlib.import_module(path.stem if path else where)
    except Exception as error:
        raise InputError(f"Cannot import {where}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
    if path and Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise InputError(f"Cannot import {where}: another module is called {path.stem}. Rename the file.")
    if folder not in sys.path:
        sys.path.append(folder)
    return module


def named_object(text: str) -> Any:
    """Return what `module:name` or `file.py:name` names."""
    where, _, name = text.rpartition(":")
    module = imported_module(where)
    if not hasattr(module, name):
        raise unknown(f"name in {where}", name, [own for own in vars(module) if not own.startswith("_")])
    return getattr(module, name)


def imported(value: Any) -> Any:
    """Return the function or class that text with a colon names; any other value as it is."""
    if not isinstance(value, str) or ":" not in value:
        return value
    if not callable(function := named_object(value)):
        raise InputError(f"{value} must be a function or a class, not {type(function).__name__}.")
    own_name = getattr(function, "__name__", "")
    if getattr(
        sys.modules.get(getattr(function, "__module__", "")), own_name, None
    ) is function or isinstance(function, type):
        return function
    # A closure, lambda or partial is saved under the name that finds it again, which is not its own.
    alias: Any = partial(function)
    where, _, alias.__name__ = value.rpartition(":")
    alias.__module__ = Path(where).stem if where.endswith(".py") else where
    return alias


def learner_kind(algo: object) -> str | None:
    """Return `table` for a `Learner` class, `values` for a `ValueLearner` class, and None for a target."""
    return {2: "table", 1: "values"}.get(getattr(algo, "leading_parameters", 0))


def extra_parameters(function: Callable[..., Any] | str, after: int) -> dict[str, bool]:
    """Return the names that a user's function takes beyond its first few, and whether each is required."""
    if isinstance(function, type) and hasattr(function, "learn") and not learner_kind(function):
        raise InputError(f"{function.__name__} must derive from ts.Learner.")
    after = getattr(function, "leading_parameters", after)
    with suppress(TypeError, ValueError):
        parameters = list(inspect.signature(function).parameters.values())[after:]  # type: ignore[arg-type]
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        return {p.name: p.default is p.empty for p in named}
    return {}
