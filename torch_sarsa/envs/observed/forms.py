"""How the numbers in an observation or action are nested, without Gymnasium and in a form that JSON holds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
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
    return _nested(iter(digits.tolist()), form)


def _nested(numbers: Iterator[int], form: Form) -> Any:
    if form is None:
        return next(numbers)
    if "shape" in form:
        return np.fromiter(numbers, form["dtype"], np.prod(form["shape"], dtype=int)).reshape(form["shape"])
    if "tuple" in form:
        return tuple(_nested(numbers, part) for part in form["tuple"])
    return {key: _nested(numbers, part) for key, part in form["dict"]}
