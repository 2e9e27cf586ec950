"""Small pieces of terminal output. Whatever users named is shown as plain text."""

import math
import re
import shutil
import sysconfig
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from torch_sarsa.settings.wording import quoted

Bounded = tuple[float, float, float]


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def plain(text: object, style: str = "") -> Text:
    """Return text in which no markup or escape code has any effect."""
    return Text("".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text)), style)


def command(program: str, *words: object) -> str:
    """Return a command to copy, which works even where the virtual environment is not activated."""
    installed = shutil.which(program, path=sysconfig.get_path("scripts"))
    if installed and shutil.which(program) != installed:
        path = Path(installed)
        program = str(path.relative_to(Path.cwd()) if path.parent.parent.parent == Path.cwd() else path)
    # PowerShell takes a line that starts with a quote for a string, and runs nothing.
    first = re.sub(r'^"([\w.:\\]+)', r'\1"', quoted(program))
    return " ".join([first, *map(quoted, words)])


def number(value: float | None, digits: int = 4) -> str:
    """Return a number to so many significant digits, or as a whole number where that takes more."""
    if value is None:
        return "–"
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e15 else f"{value + 0.0:,.{digits}g}"


def column_format(
    numbers: Sequence[Bounded], digits: int = 4, with_ends: bool = False, finer: int = 2
) -> str:
    """Return one format for a column of numbers, each with the ends of its interval.

    It has the decimals that the widest interval supports, or without any, `digits` digits of the largest number.
    Up to `finer` more are added where that tells apart numbers that clearly differ, from each other or from 0.
    If they are shown `with_ends`, the two ends of an interval are told apart too.
    """
    numbers = [each for each in numbers if all(map(math.isfinite, each))]
    size = max((abs(value) for value, _, _ in numbers), default=0)
    width = max((high - low for value, low, high in numbers if high - low > 1e-13 * abs(value)), default=0)
    if not (size or width):
        return "z.0f"
    last = math.floor(math.log10(width / 3)) if width else math.floor(math.log10(size)) + 1 - digits
    if last < -8 - digits * (not width) or size >= 1e15:
        return f"z.{max(0, math.floor(math.log10(max(size, width))) - last)}e"
    fewest = max(0, -last)

    def confused(places: int) -> int:
        ends = sum(round(low, places) == round(high, places) for _, low, high in numbers) * with_ends
        return ends + _apart_but_alike([*numbers, (0, 0, 0)], places)

    places = min(range(fewest, fewest + finer + 1), key=confused)
    # Zeros at the end are dropped, unless they are measured digits that happen to be 0.
    ends = [x if width else round(x, places) for each in numbers for x in each]
    while places and all(math.isclose(x, round(x, places - 1), rel_tol=1e-13) for x in ends):
        places -= 1
    return f"z,.{places}f"


def _apart_but_alike(numbers: Sequence[Bounded], places: int) -> int:
    """Count the pairs whose intervals do not meet, and which round to the same number."""
    highs = defaultdict(list)
    for value, _, high in sorted(numbers, key=itemgetter(2)):
        highs[round(value, places)].append(high)
    return sum(bisect_left(highs[round(value, places)], low) for value, low, _ in numbers)


def column(values: Iterable[float | None], digits: int = 4) -> list[str]:
    """Return numbers that have no intervals, all with the same decimals."""
    values = list(values)
    form = column_format([(x, x, x) for x in values if x is not None], digits)
    return ["–" if x is None or math.isnan(x) else format(x, form) for x in values]


def estimate(value: float, low: float | None, high: float | None) -> tuple[str, str]:
    """Return a number and its interval, with no more digits than the interval supports."""
    if low is None or high is None:
        return number(value), "–"
    form = column_format([(value, low, high)])
    return format(value, form), f"{low:{form}} to {high:{form}}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> Table:
    """Return a table whose first `left` columns hold words and the rest numbers. Nothing is ever cut short."""
    result = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1), collapse_padding=True
    )
    for index, name in enumerate(header):
        result.add_column(plain(name), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        result.add_row(*map(plain, row))
    return result
