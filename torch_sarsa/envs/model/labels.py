"""Names of states and actions, made on demand where they follow a pattern."""

import math
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, overload

from torch_sarsa.errors import InputError


@dataclass(frozen=True)
class Numbered(Sequence[str]):
    """The labels `0`, `1`, ... of one axis, or `(0, 0)`, `(0, 1)`, ... of several, last axis fastest.

    Attributes:
        shape: the length of each axis.
        first: the number that each axis counts from; empty for 0.
    """

    shape: tuple[int, ...]
    first: tuple[int, ...] = ()

    def __len__(self) -> int:
        return math.prod(self.shape)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        rest, numbers = range(len(self))[index], []
        for axis in reversed(self._axes()):
            rest, digit = divmod(rest, len(axis))
            numbers.append(axis[digit])
        return str(numbers[0] if len(numbers) == 1 else tuple(reversed(numbers)))

    def __iter__(self) -> Iterator[str]:
        axes = self._axes()
        return map(str, axes[0] if len(axes) == 1 else product(*axes))

    def _axes(self) -> list[range]:
        first = self.first or (0,) * len(self.shape)
        return [range(low, low + size) for low, size in zip(first, self.shape, strict=True)]


def as_labels(given: object, kind: str) -> Sequence[str]:
    """Return distinct, immutable labels from a count or from a sequence of names."""
    if isinstance(given, Numbered):
        return given
    if isinstance(given, Iterable) and not isinstance(given, str):
        labels = tuple(map(str, given.tolist() if hasattr(given, "tolist") else given))
        if len(set(labels)) < len(labels):
            raise InputError(f"Two {kind} have the label {Counter(labels).most_common(1)[0][0]!r}.")
        return labels
    if hasattr(given, "__index__") and operator.index(given) > 0:
        return Numbered((operator.index(given),))
    raise InputError(f"{kind} must be a positive count or a list of labels, not {given!r}.")


def labels_to_json(labels: Sequence[str]) -> list[str] | dict[str, list[int]]:
    """Return labels in a form that JSON can hold, short where they are numbered."""
    if isinstance(labels, Numbered):
        return {"shape": list(labels.shape), "first": list(labels.first)}
    return list(labels)


def labels_from_json(saved: Any) -> Sequence[str]:
    """Return the labels that `labels_to_json` stored."""
    match saved:
        case {"shape": [*shape], "first": [*first]} if (
            all(type(number) is int for number in shape + first)
            and min(shape, default=0) > 0
            and math.prod(shape) < 2**63
            and len(first) in (0, len(shape))
        ):
            return Numbered(tuple(shape), tuple(first))
        case [*names] if all(isinstance(name, str) for name in names):
            return tuple(names)
    raise InputError("The saved labels are damaged.")
