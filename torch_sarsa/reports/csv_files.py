"""Curves and policies as CSV."""

import csv
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from torch_sarsa.analysis.record import Record
from torch_sarsa.reports.policy_view import PolicyView
from torch_sarsa.storage.files import write_export, write_whole

PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?")
# What a spreadsheet would run as a formula, or turn into a number or a date.
REINTERPRETED = re.compile(r"\s*[=+\-@].*|[\t\r].*|[\d.][\d\s.,/:%eE+-]*", re.DOTALL)


def as_text(label: str) -> str:
    """Return a label that a spreadsheet leaves alone, with an apostrophe before it where that takes one."""
    return f"'{label}" if REINTERPRETED.fullmatch(label) and not PLAIN_NUMBER.fullmatch(label) else label


def write_curves(path: Path, records: list[Record]) -> None:
    """Write a row for each setting and point. A missing point is an empty cell."""
    study = records[0].study
    tags = list(dict.fromkeys(tag for record in records for tag in record.curves))
    varied = {"algo": [row["algo"] for row in study.described], **study.varied}

    def write(partial: Path) -> None:
        with partial.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(["label", *varied, "unit", "x", *(tag.replace("/", "_") for tag in tags)])
            for record in records:
                own = [
                    record.label,
                    *(values[record.index] for values in varied.values()),
                    record.settings.unit,
                ]
                own = [as_text(value) if isinstance(value, str) else value for value in own]
                missing = np.full(len(record.edges), np.nan)
                table = np.column_stack([record.curves.get(tag, missing) for tag in tags]).tolist()
                for x, row in zip(record.edges.tolist(), table, strict=True):
                    writer.writerow([*own, x, *(f"{y:.12g}" if y == y else "" for y in row)])

    write_whole(path, write, durable=False)


def export_policy(path: str | os.PathLike[str], view: PolicyView) -> None:
    """Write a row for each state. The only file that it replaces is an earlier export."""
    actions = [as_text(action) for action in view.actions]
    # Exact values that are equal in truth may differ by rounding.
    alike = np.isclose(view.q, view.values[:, None], rtol=1e-10, atol=0) & view.legal & (view.seen is None)
    ties = (view.best | alike).sum(-1)
    columns: dict[str, Iterable[Any]] = {
        "state": map(as_text, view.states),
        "action": np.where(ties > 0, np.array(actions, object)[view.best.argmax(-1)], ""),
        "value": np.where(ties > 0, view.values, 0.0).tolist(),
        "ties": ties.tolist(),
    }
    if view.seen is not None:
        columns["seen"] = np.where(view.seen, "yes", "no")
        columns["run"] = [view.run] * len(ties)
    for index, action in enumerate(view.actions):
        columns[f"q_{action}"] = np.where(view.legal[:, index], view.q[:, index].astype(object), "")
    text = io.StringIO()
    csv.writer(text).writerows([columns, *zip(*columns.values(), strict=True)])
    # Excel reads a file as UTF-8 only if it starts with a byte order mark.
    content = text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")
    write_export(Path(path), content, b"state,action,value,ties")
