"""A rate as an option gives it: a number, or a way in which it changes. `rules.schedules` follows it in a run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch_sarsa.settings.parsers import number, whole

FORMS = "a number, linear:START:END, exp:START:FACTOR:FLOOR, 1/episode or 1/visits^POWER"


@dataclass(frozen=True)
class Schedule:
    """`kind` is constant, linear, exp, episode or visits. `written` is the number or text that gives it again."""

    kind: str
    numbers: tuple[float, ...]
    written: float | str

    @classmethod
    def parse(cls, value: Any, level: Callable[[Any], float] = float) -> "Schedule":
        """Read a schedule, checking with `level` each value that the rate can take."""
        text = value.strip().lower() if isinstance(value, str) else ""
        counted, caret, power = text.partition("^")
        match text.split(":"):
            case _ if counted in ("1/episode", "1/visits"):
                return cls(counted[2:], (number(0, above=True)(power) if caret else 1.0,), text)
            case ["linear", start, end, *horizon] if len(horizon) <= 1:
                return cls("linear", (level(start), level(end), *map(whole(1), horizon)), text)
            case ["exp", start, factor, floor]:
                if level(floor) > level(start):
                    raise ValueError("its floor is above its start; the form is exp:START:FACTOR:FLOOR")
                return cls("exp", (level(start), number(0, 1, above=True)(factor), level(floor)), text)
            case [single] if "/" not in single and not single.isalpha():
                return cls("constant", (level(value),), level(value))
        raise ValueError(f"it must be {FORMS}")

    def __str__(self) -> str:
        return str(self.written)

    @property
    def first(self) -> float:
        return 1.0 if self.kind in ("episode", "visits") else self.numbers[0]

    @property
    def largest(self) -> float:
        return max(self.numbers[:2]) if self.kind == "linear" else self.first

    @property
    def spans_budget(self) -> bool:
        """Whether it is linear, with no horizon of its own."""
        return self.kind == "linear" and len(self.numbers) == 2

    def last(self, budget: int, episodes: float) -> float:
        """Return its value at the end of a budget in which there were so many episodes. By visits, it tends to 0."""
        match self.kind, self.numbers:
            case "linear", (start, end, *horizon):
                return end + (start - end) * max(0.0, 1 - budget / (*horizon, budget)[0])
            case "exp", (start, factor, floor):
                return float(max(floor, start * factor**episodes))
            case "episode", (power,):
                return float((episodes + 1) ** -power)
        return self.first if self.kind == "constant" else 0.0


def schedule(level: Callable[[Any], float]) -> Callable[[Any], float | str]:
    """Return the parser of an option that is a rate."""
    return lambda value: Schedule.parse(value, level).written
