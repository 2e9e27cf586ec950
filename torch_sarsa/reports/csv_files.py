"""Learning curves as CSV."""

import csv
from pathlib import Path

import numpy as np

from torch_sarsa.analysis.record import Record
from torch_sarsa.reports.spreadsheet import as_text
from torch_sarsa.storage.files import write_whole


def write_curves(path: Path, records: list[Record]) -> None:
    """Write a row for each setting and point. A missing point is an empty cell."""
    study = records[0].study
    tags = list(dict.fromkeys(tag for record in records for tag in record.curves))
    varied = {"algo": [row["algo"] for row in study.described], **study.varied}

    def write(partial: Path) -> None:
        with partial.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(
                map(as_text, ["label", *varied, "unit", "x", *(tag.replace("/", "_") for tag in tags)])
            )
            for record in records:
                own = [
                    record.label,
                    *(values[record.index] for values in varied.values()),
                    record.settings.unit,
                ]
                own = [
                    value if isinstance(value, int | float | None) else as_text(str(value)) for value in own
                ]
                missing = np.full(len(record.edges), np.nan)
                table = np.column_stack([record.curves.get(tag, missing) for tag in tags]).tolist()
                for x, row in zip(record.edges.tolist(), table, strict=True):
                    writer.writerow([*own, x, *(f"{y:.15g}" if y == y else "" for y in row)])

    write_whole(path, write, durable=False)
