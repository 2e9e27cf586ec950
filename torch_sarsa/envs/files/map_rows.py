"""From the text of a map to rows of symbols, however its cells are set apart."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from torch_sarsa.envs.files.text import at
from torch_sarsa.envs.model.grids import MAX_CELLS
from torch_sarsa.errors import InputError

BLANK = " "
NUMBER = re.compile(r"[-+]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][-+]?\d{1,2})?")
# What a spreadsheet or a Python list puts around a row or a cell.
_AROUND = " \t\u200b\x1a,;\"'[]"
_BETWEEN = re.compile("[ \t,;\"']+")


class Row(NamedTuple):
    """One line of a map. A cell is a symbol: one character, or a word or number where cells are set apart."""

    line: int
    text: str
    cells: Sequence[str]

    def column(self, cell: int) -> int:
        """Return where in the line a cell stands."""
        start = end = len(self.text) - len(self.text.lstrip()) if self.cells[0] != BLANK else 0
        for symbol in self.cells[: cell + 1]:
            start = max(self.text.find(symbol, end), end)
            end = start + len(symbol)
        return start + 1


def read_rows(
    path: Path, lines: list[tuple[int, str]], legend: Collection[str], familiar: Collection[str]
) -> list[Row]:
    """Return the rows among numbered lines, less any title above them.

    Args:
        legend: the symbols that the user has given a meaning. With `BLANK` among them, no space is dropped.
        familiar: the symbols of all known kinds of map.
    """
    around = "".join(set(_AROUND) - (set(legend) - {BLANK}))
    rows, count = [], 0
    for line, text in lines:
        if inner := text.strip(around):
            rows.append(Row(line, text, _split(inner, legend)))
            _check_size(path, count := count + len(rows[-1].cells))
    if not rows:
        raise InputError(f"{path} holds no map.")
    titles = list(takewhile(lambda row: _is_title(row, len(rows[-1].cells), legend, familiar), rows))
    if 0 < len(titles) < len(rows):
        rows, lines = rows[len(titles) :], [each for each in lines if each[0] > titles[-1].line]

    for delimiter in ";\t,":
        if delimiter not in legend and any(delimiter in row.text.strip(around) for row in rows):
            wanted = [each for each in lines if delimiter in each[1]] if BLANK in legend else []
            return _delimited(path, sorted({*wanted, *(row[:2] for row in rows)}), delimiter, around, legend)
    if BLANK in legend:
        return _as_written(path, lines)
    whole = [row._replace(cells=row.text.strip(around)) for row in rows]
    # Spaces are cells where no other symbol can be floor, or where only that makes the rows line up.
    floorless = all(set(row.cells) <= set("SG#") for row in rows)
    unspaced = any(len(row.text.split()) == 1 for row in rows)
    uneven = any(BLANK in row.cells for row in rows) or (_ragged(rows) and not _ragged(whole))
    return whole if floorless or (unspaced and uneven) else rows


def check_rectangle(path: Path, rows: list[Row]) -> None:
    width = len(rows[0].cells)
    for row in rows:
        if len(row.cells) != width:
            problem = f"this row has {len(row.cells)} cells, and the row on line {rows[0].line} has {width}."
            raise at(path, row.line, row.column(min(width, len(row.cells) - 1)), problem)


def _split(inner: str, legend: Collection[str]) -> Sequence[str]:
    if any(mark in legend and mark in inner for mark in ",;\"'"):
        return inner
    parts = _BETWEEN.split(inner)
    return parts if len(parts) > 1 and all(_is_symbol(part, legend) for part in set(parts)) else inner


def _is_symbol(part: str, legend: Collection[str]) -> bool:
    return len(part) == 1 or part in legend or bool(NUMBER.fullmatch(part))


def _is_title(row: Row, width: int, legend: Collection[str], familiar: Collection[str]) -> bool:
    """Whether a line above the map is words, and not a row of it with a mistake."""
    symbols = set(row.cells).difference(legend)
    foreign = {symbol.upper() for symbol in symbols if symbol.isalpha()} - set("SGFH")
    could_be_row = symbols.issubset(familiar) or (len(row.cells) == width and BLANK not in symbols)
    apart = sum(_is_symbol(part, legend) for part in _BETWEEN.split(row.text))
    could_be_row |= apart >= max(2, width - 1)
    return len(foreign) >= 2 and not could_be_row and row.cells[0] not in "#%"


def _delimited(
    path: Path, lines: list[tuple[int, str]], delimiter: str, around: str, legend: Collection[str]
) -> list[Row]:
    """Return rows in which an empty cell is blank. Empty columns at the sides count only if blanks have a meaning."""
    _check_size(path, sum(text.count(delimiter) for _, text in lines))
    rows = []
    for line, text in lines:
        inner = text.lstrip("[ \t").rstrip("], \t") if text.lstrip().startswith("[") else text
        rows.append(Row(line, text, [cell.strip(around) or BLANK for cell in inner.split(delimiter)]))
    if BLANK in legend:
        return rows
    filled = {place for row in rows for place, cell in enumerate(row.cells) if cell != BLANK}
    first, last = min(filled), max(filled)
    return [row._replace(cells=row.cells[first : last + 1]) for row in rows]


def _as_written(path: Path, lines: list[tuple[int, str]]) -> list[Row]:
    """Return rows in which each space is a cell. Editors add and drop spaces at the end of a line."""
    filled = [place for place, (_, text) in enumerate(lines) if text]
    lines = lines[filled[0] : filled[-1] + 1]
    width = max(*(len(text.rstrip()) for _, text in lines), min(len(text) for _, text in lines))
    _check_size(path, width * len(lines))
    if len(lines) > 1 and width > 2 and not any(text[1::2].strip() for _, text in lines):
        raise InputError(
            f"Every second column of {path} is blank, so a space may be floor or may only set cells apart. "
            "Write the floor with another symbol, such as a dot."
        )
    return [Row(line, text, text.rstrip().ljust(width)) for line, text in lines]


def _ragged(rows: list[Row]) -> bool:
    return len({len(row.cells) for row in rows}) > 1


def _check_size(path: Path, cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{path} passes the limit of {MAX_CELLS:,} cells for a map.")
