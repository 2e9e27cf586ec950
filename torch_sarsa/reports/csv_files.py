"""Learning curves as CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from torch_sarsa.analysis.record import Record
from torch_sarsa.reports.spreadsheet import as_text
from torch_sarsa.storage.files import write_whole


def write_curves(path: Path, records: list[Record], tasks: Sequence[Mapping[str, Any]] = ()) -> None:
    """Write a row for each setting and point. A missing point is an empty cell.

    Args:
        tasks: further columns for each record, where there are several tasks.
    """
    tags = list(dict.fromkeys(tag for record in records for tag in record.curves))
    rows = [
        {"label": record.label, **task, "algo": record.described["algo"]}
        | {name: values[record.index] for name, values in record.study.varied.items()}
        for record, task in zip(records, tasks or repeat({}), strict=False)
    ]
    names = list(dict.fromkeys(name for row in rows for name in row))

    def write(partial: Path) -> None:
        with partial.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerow(
                map(as_text, [*names, "unit", "x", *(tag.replace("/", "_") for tag in tags)])
            )
            for record, given in zip(records, rows, strict=True):
                own = [
                    value if isinstance(value, int | float | None) else as_text(str(value))
                    for value in (*map(given.get, names), record.settings.unit)
                ]
                missing = np.full(len(record.edges), np.nan)
                table = np.column_stack([record.curves.get(tag, missing) for tag in tags]).tolist()
                csv.writer(text := io.StringIO()).writerow([*own, ""])
                start, numbers = text.getvalue().removesuffix("\r\n"), "%d" + ",%.15g" * len(tags) + "\r\n"
                points = zip(record.edges.tolist(), table, strict=True)
                file.writelines([start + (numbers % (x, *row)).replace("nan", "") for x, row in points])

    write_whole(path, write, durable=False)
