"""Python compares named tuples, and enums of numbers or text, without looking at their classes."""

from collections.abc import Iterator
from enum import Enum
from typing import Any

from torch_sarsa.engine.trace.python_data import reached
from torch_sarsa.envs.model.side_effects import shown
from torch_sarsa.envs.model.step_function import Step, is_hashable
from torch_sarsa.errors import InputError


class NamedClasses:
    """Refuses states or actions that differ only in a class, as `Working(0)` and `Broken(0)` do.

    Attributes:
        needed: whether the code can reach two such classes. Checking every outcome is slow.
    """

    def __init__(self, code: list[Any]) -> None:
        kinds = {value for _, value in reached(code) if isinstance(value, type) and _is_named(value)}
        self.needed = len(kinds) > 1
        self._first: dict[tuple[Any, ...], Any] = {}

    def checking(self, step: Step) -> Step:
        """Return `step`, made to check each state that it returns."""

        def checked(state: Any, action: Any, rng: Any) -> Any:
            result = step(state, action, rng)
            if isinstance(result, tuple) and result and is_hashable(result):
                self.check("state", result[0])
            return result

        return checked if self.needed else step

    def check(self, kind: str, value: Any) -> None:
        for path, part in _named_parts(value, ()):
            if type(first := self._first.setdefault((kind, value, path), part)) is not type(part):
                raise InputError(
                    f"Python takes {shown(first)} and {shown(part)} to be equal, so two {kind}s would become one. "
                    "Use frozen dataclasses, or enums that derive from Enum alone."
                )


def _is_named(kind: type) -> bool:
    return issubclass(kind, tuple | int | str) and (hasattr(kind, "_fields") or issubclass(kind, Enum))


def _named_parts(value: Any, path: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], Any]]:
    if _is_named(type(value)):
        yield path, value
    for place, part in enumerate(value if isinstance(value, tuple) else ()):
        yield from _named_parts(part, (*path, place))
