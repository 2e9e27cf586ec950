"""How the numbers in an observation or action are nested, without Gymnasium and in a form that JSON holds."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from torch_sarsa.envs.model.labels import Numbered

# None for one number, {"shape": [...], "dtype": name}, {"tuple": [form, ...]} or {"dict": [[key, form], ...]}.
Form = dict[str, Any] | None
# What reading the numbers of a value raises if it has another form, or lies outside its space.
UNREADABLE = (ValueError, TypeError, LookupError, OverflowError)


class Forms(NamedTuple):
    observation: Form
    action: Form


def flattener(form: Form) -> Callable[[Any], Sequence[Any]]:
    """Return the function that lists the numbers in a value of this form. It runs on every step."""
    if form is None:
        return lambda value: (value,)
    if "shape" in form:
        return lambda value: np.asarray(value).ravel().tolist()
    if "tuple" in form and not any(form["tuple"]):
        return tuple
    parts = [(key, flattener(part)) for key, part in form.get("dict") or enumerate(form["tuple"])]
    return lambda value: [number for key, flatten in parts for number in flatten(value[key])]


def by_name(value: Any, form: Form) -> Any:
    """Return a named tuple as a dict, if that is its form. Gymnasium sorts a Dict's keys, so places would mislead."""
    return value._asdict() if form and "dict" in form and hasattr(value, "_asdict") else value


def unboxed(value: Any) -> Any:
    """Return `value` with a plain number in the place of each array of one."""
    if isinstance(value, Mapping):
        return {key: unboxed(part) for key, part in value.items()}
    if isinstance(value, tuple | list):
        return tuple(map(unboxed, value))
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else value


def action_at(index: int, actions: Numbered, form: Form) -> Any:
    """Return the action with this index, as its environment takes it."""
    digits = np.add(np.unravel_index(index, actions.shape), actions.first or 0)
    return nested(iter(digits.tolist()), form)


def _array(numbers: list[Any], form: dict[str, Any]) -> Any:
    return np.array(numbers, form["dtype"]).reshape(form["shape"])


def nested(numbers: Iterator[Any], form: Form, array: Callable[[list[Any], Any], Any] = _array) -> Any:
    """Return the value of this form that holds these numbers. `array` makes each part that has a shape."""
    if form is None:
        return next(numbers)
    if "shape" in form:
        return array(list(islice(numbers, math.prod(form["shape"]))), form)
    if "tuple" in form:
        return tuple(nested(numbers, part, array) for part in form["tuple"])
    return {key: nested(numbers, part, array) for key, part in form["dict"]}
