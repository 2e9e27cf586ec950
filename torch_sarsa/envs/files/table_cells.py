"""What the cells of a transition table mean: labels and truth values."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import chain

import numpy as np

from torch_sarsa.envs.files.sheet import Column
from torch_sarsa.envs.model.arrays import Flags, Ints
from torch_sarsa.envs.options import TRUTH

_TRUTH = TRUTH | {"": False, "t": True, "f": False, "y": True, "n": False, "1.0": True, "0.0": False}
_INTEGER = re.compile(r"-?[0-9]{1,30}(\.0+)?")


def read_labels(columns: Sequence[Column], case_sensitive: bool) -> tuple[list[str], list[Ints]]:
    """Return the labels that the columns share, and each cell's index among them.

    Integers are in numeric order, and other labels in order of appearance.
    """
    written = list(dict.fromkeys(chain.from_iterable(column.cells for column in columns)))
    tidy = [unicodedata.normalize("NFC", " ".join(cell.split())) for cell in written]

    def error(label: str, problem: str) -> Exception:
        cell = written[tidy.index(label)]
        return next(column for column in columns if cell in column.cells).error_at(cell, problem)

    if "" in tidy:
        raise error("", "the cell is empty; it needs a label.")
    if all(map(_INTEGER.fullmatch, tidy)):
        # A data frame writes 3 as 3.0 once its column has held a missing value.
        tidy = [label.partition(".")[0] for label in tidy]
        labels = sorted(dict.fromkeys(tidy), key=int)
    else:
        labels = list(dict.fromkeys(tidy))
        spellings: dict[str, str] = {}
        for label in () if case_sensitive else labels:
            if (first := spellings.setdefault(label.casefold(), label)) != label:
                raise error(
                    label,
                    f"{label!r} and {first!r} differ only in case. Spell them alike, or if they are "
                    "different things give the argument case_sensitive=true.",
                )
    position = {label: place for place, label in enumerate(labels)}
    index = dict(zip(written, map(position.__getitem__, tidy), strict=True))
    return labels, [np.fromiter(map(index.__getitem__, column.cells), np.int64) for column in columns]


def read_flags(column: Column) -> Flags:
    """Return true or false for each cell; an empty one is false."""
    values = {cell: _TRUTH.get(cell.strip().lower()) for cell in dict.fromkeys(column.cells)}
    for cell, value in values.items():
        if value is None:
            raise column.error_at(cell, f"{cell.strip()!r} is not true or false (nor yes, no, 1 or 0).")
    return np.fromiter(map(values.__getitem__, column.cells), np.bool_)
