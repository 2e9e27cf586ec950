"""Environment arguments, which arrive typed from Python or as text from the command line.

These parsers are more lenient than those of `settings`: models are written with 2/3, and with yes and no.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from torch_sarsa.errors import InputError, unknown

# Returns the value, or raises ValueError with the words that finish "... must be".
Parser = Callable[[Any], Any]

TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Option:
    """One environment argument. If its value may list `several` things, a list is no sweep."""

    default: object
    parse: Parser
    several: bool = False


def flag(value: object) -> bool:
    try:
        return TRUTH[str(value).strip().lower()]
    except KeyError:
        raise ValueError("true or false") from None


def number(value: Any) -> float:
    """Parse a finite number, which text may give as a fraction such as 2/3."""
    try:
        top, slash, bottom = value.partition("/") if isinstance(value, str) else (value, "", "")
        parsed = float(top) / float(bottom) if slash else float(top)
    except (TypeError, ValueError, ArithmeticError):
        parsed = math.nan
    if isinstance(value, bool) or not math.isfinite(parsed):
        raise ValueError("a finite number")
    return parsed


def probability(value: object) -> float:
    if not 0 <= (parsed := number(value)) <= 1:
        raise ValueError("from 0 to 1")
    return parsed


def whole(low: int, high: int) -> Parser:
    def parse(value: object) -> int:
        if not (low <= (parsed := number(value)) <= high and parsed.is_integer()):
            raise ValueError(f"a whole number from {low:,} to {high:,}")
        return int(parsed)

    return parse


def one_of(*choices: str) -> Parser:
    def parse(value: object) -> str:
        if str(value) not in choices:
            raise ValueError(" or ".join(map(repr, choices)))
        return str(value)

    return parse


def parse_value(name: str, value: object, parse: Parser) -> Any:
    try:
        return parse(value)
    except ValueError as error:
        raise InputError(f"{name} must be {error}, not {value!r}.") from None


def parse_options(owner: str, options: Mapping[str, Option], given: Mapping[str, object]) -> dict[str, Any]:
    """Return the value of every option: the one given, checked, or else its default."""
    values = {name: option.default for name, option in options.items()}
    for name, value in given.items():
        if name not in options:
            raise unknown(f"{owner} argument", name, options)
        if value is not None or options[name].default is not None:
            values[name] = parse_value(name, value, options[name].parse)
    return values
