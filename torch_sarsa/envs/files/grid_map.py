"""Grid maps in text files, in FrozenLake's letters `S F H G` or in `S G . # *`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from torch_sarsa.envs.files.text import at, read_text
from torch_sarsa.envs.model.grids import MAX_CELLS, grid_model
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.envs.options import Option, flag, number, parse_options, probability
from torch_sarsa.errors import InputError

MAX_MEGABYTES = 16

_TO_GRID = str.maketrans("FHfhsg", ".*.*SG")
_LETTERS = re.compile("[FHfh]")
_SYMBOLS = re.compile(r"[.#*]")
_NOT_A_CELL = re.compile(r"[^SGFHsgfh.#*]")
# What a spreadsheet or a Python list puts around a row, and between its cells.
_AROUND = " \t\xa0\u200b\x1a,;\"'[]"
_BETWEEN = re.compile("[ \t\xa0,;\"']+")


class _Row(NamedTuple):
    line: int
    text: str
    cells: str

    def column(self, cell: int) -> int:
        """Return where in the line a cell stands."""
        indent = len(self.text) - len(self.text.lstrip(_AROUND))
        if self.text[indent:].startswith(self.cells):
            return indent + cell + 1
        return [place for place, found in enumerate(self.text, 1) if found not in _AROUND][cell]


def _cells(value: object) -> list[tuple[int, int]]:
    listed = str(value.tolist() if hasattr(value, "tolist") else value)
    numbers = re.findall(r"[^\s,;()\[\]]+", listed)
    if not numbers or len(numbers) % 2 or not all(map(str.isdecimal, numbers)):
        raise ValueError("one or more cells as row,column, counted from 0, such as 3,0")
    return list(zip(map(int, numbers[::2]), map(int, numbers[1::2]), strict=True))


OPTIONS = {
    "goal_reward": Option(1.0, number),
    "hole_reward": Option(-1.0, number),
    "step_reward": Option(0.0, number),
    "slip": Option(0.0, probability),
    "hole_restarts": Option(False, flag),
    "start": Option(None, _cells),
}


def read_grid_map(path: Path, env_args: Mapping[str, object]) -> tuple[MDP, list[str]]:
    """Return the model of the map in a file. `env_args` are among `OPTIONS`."""
    options = parse_options("grid map", OPTIONS, env_args)
    rows = _rows(path, read_text(path, "grid map", MAX_MEGABYTES))
    _check_rectangle(path, rows)
    _check_one_dialect(path, rows)
    cells = [row.cells.translate(_TO_GRID) for row in rows]
    if starts := options.pop("start"):
        cells = _with_starts(path, cells, starts)
    if not any("S" in row for row in cells):
        raise InputError(f"{path} has no start. Mark one with S, or give the argument start=ROW,COLUMN.")
    if not any("G" in row for row in cells):
        raise InputError(f"{path} has no goal. Mark one with G.")
    return grid_model(cells, **options), []


def _rows(path: Path, text: str) -> list[_Row]:
    rows, count = [], 0
    for line, written in enumerate(text.split("\n"), start=1):
        if cells := written.strip(_AROUND):
            parts = _BETWEEN.split(cells)
            # A gap among cells that are otherwise unspaced is kept, and refused later: it may mean floor.
            rows.append(_Row(line, written, "".join(parts) if max(map(len, parts)) == 1 else cells))
            if (count := count + len(rows[-1].cells)) > MAX_CELLS:
                raise at(path, line, None, f"the map passes the limit of {MAX_CELLS:,} cells.")
    if not rows:
        raise InputError(f"{path} holds no map.")
    first = next((place for place, row in enumerate(rows) if not _NOT_A_CELL.search(row.cells)), 0)
    return rows[first:] if all(_is_title(row, len(rows[first].cells)) for row in rows[:first]) else rows


def _is_title(row: _Row, width: int) -> bool:
    """Whether a line above the map is words, and not a row of it with a mistake."""
    foreign = {found.lower() for found in _NOT_A_CELL.findall(row.cells) if found.isalpha()}
    could_be_row = len(row.cells) == width and " " not in row.cells
    return len(foreign) >= 2 and not could_be_row and not row.cells.startswith("#")


def _check_rectangle(path: Path, rows: list[_Row]) -> None:
    for row in rows:
        if found := _NOT_A_CELL.search(row.cells):
            hint = " # is a wall, never a comment." if row.cells.startswith("#") else ""
            problem = (
                f"{found[0]!r} is not a cell. Use S G . # * (start, goal, floor, wall, hole) or S F H G."
            )
            raise at(path, row.line, row.column(found.start()), problem + hint)
    width = len(rows[0].cells)
    for row in rows:
        if len(row.cells) != width:
            problem = f"this row has {len(row.cells)} cells, and the row on line {rows[0].line} has {width}."
            raise at(path, row.line, row.column(min(width, len(row.cells) - 1)), problem)


def _check_one_dialect(path: Path, rows: list[_Row]) -> None:
    cells = "".join(row.cells for row in rows)
    letter, symbol = _LETTERS.search(cells), _SYMBOLS.search(cells)
    if letter and symbol:
        first, second = sorted((letter.start(), symbol.start()))
        row, cell = divmod(second, len(rows[0].cells))
        problem = (
            f"{cells[second]!r} and {cells[first]!r} belong to different kinds of map. F is floor only among "
            "S F H G; beside . # * it may mean a passenger or the finish. Use one set of characters."
        )
        raise at(path, rows[row].line, rows[row].column(cell), problem)


def _with_starts(path: Path, cells: list[str], starts: list[tuple[int, int]]) -> list[str]:
    cells = [row.replace("S", ".") for row in cells]
    for row, column in starts:
        if row >= len(cells) or column >= len(cells[0]):
            raise InputError(
                f"start {row},{column} is outside {path}, which is {len(cells)}x{len(cells[0])}."
            )
        if cells[row][column] not in ".S":
            raise InputError(f"start {row},{column} is a wall, hole or goal of {path}; it must be floor.")
        cells[row] = cells[row][:column] + "S" + cells[row][column + 1 :]
    return cells
