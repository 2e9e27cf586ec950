"""The header and cells of a CSV file, whichever delimiter it uses and whatever stands above it."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from torch_sarsa.envs.files.text import at
from torch_sarsa.errors import InputError

MAX_MEGABYTES = 250
MAX_ROWS = 5_000_000
HEADER_WITHIN = 100
DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Header:
    """The line that names the columns."""

    path: Path
    line: int
    delimiter: str
    names: list[str]

    def error(self, column: int | None, problem: str) -> InputError:
        return at(self.path, self.line, None if column is None else column + 1, problem)


@dataclass(frozen=True)
class Column:
    """The cells under one name, and the line of each."""

    header: Header
    position: int
    cells: list[str]
    lines: list[int]

    def error(self, row: int, problem: str) -> InputError:
        column = f"{self.position + 1} ({self.header.names[self.position]})"
        return at(self.header.path, self.lines[row], column, problem)

    def error_at(self, cell: str, problem: str) -> InputError:
        """Return the error for the first cell that reads `cell`."""
        return self.error(self.cells.index(cell), problem)


def split_lines(path: Path, text: str) -> list[str]:
    if text.count("\n") > MAX_ROWS + HEADER_WITHIN:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
    return text.split("\n")


def find_header(path: Path, lines: list[str], score: Callable[[list[str]], int]) -> Header:
    """Return the first of the top lines whose names score highest, under any delimiter."""
    candidates = [
        Header(path, number, delimiter, [name.strip() for name in _split(line, delimiter)])
        for number, line in enumerate(lines[:HEADER_WITHIN], start=1)
        for delimiter in DELIMITERS
    ]
    header = max(candidates, key=lambda candidate: score(candidate.names))
    while header.names and not header.names[-1]:
        header.names.pop()
    return header


def read_columns(header: Header, lines: list[str], wanted: dict[str, int]) -> dict[str, Column]:
    """Return the columns at the `wanted` positions, without blank rows. Short rows end in empty cells."""
    width = len(header.names)
    # One flat list: a million lists kept alive would keep the garbage collector busy.
    cells: list[str] = []
    numbers: list[int] = []
    for line, row in _rows(header, lines):
        if not (row and row[0].strip()) and not "".join(row).strip():
            continue
        if len(row) != width:
            if "".join(row[width:]).strip():
                problem = f"this row has more cells than the {width} that line {header.line} names."
                hint = " A number with a comma in it needs quotes." if header.delimiter == "," else ""
                raise at(header.path, line, width + 1, problem + hint)
            row = (row + [""] * width)[:width]
        cells += row
        numbers.append(line)
    if not numbers:
        raise header.error(None, "there are no rows below this header.")
    return {role: Column(header, place, cells[place::width], numbers) for role, place in wanted.items()}


def key(name: str) -> str:
    """Return a column's name without case, punctuation, or a unit in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", name.casefold())


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])


def _rows(header: Header, lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield each record below the header, with the line on which it starts."""
    below = (line + "\n" for line in islice(lines, header.line, None))
    reader = csv.reader(below, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line = first = header.line + 1
    try:
        for row in reader:
            yield line, row
            line = first + reader.line_num
    except csv.Error as error:
        raise at(header.path, line, None, f"a quotation mark is unclosed or misplaced ({error}).") from None
