"""Reads run folders as other programs would, and stops jobs at chosen moments."""

import csv
import itertools
import json
import os
from collections import defaultdict
from pathlib import Path

import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import torch_sarsa as ts
from torch_sarsa.jobs import trainer
from torch_sarsa.training.session import Session


def csv_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def scalars(folder):
    """Return {run: {tag: [(step, value)]}} of every event written, with no doubles purged."""
    found = defaultdict(lambda: defaultdict(list))
    for path in sorted(Path(folder).glob("tensorboard/*/events*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    found[path.parent.name][value.tag].append((event.step, value.simple_value))
    return found


def summary(folder):
    """Return summary.json, less what depends on where and when the job ran."""
    document = json.loads((Path(folder) / "summary.json").read_text())
    return {key: value for key, value in document.items() if key not in ("out", "train_seconds")}


def assert_same_learning(results, expected):
    assert len(results) == len(expected)
    for result, other in zip(results, expected, strict=True):
        torch.testing.assert_close(
            *([dict(r.values.named_parameters()), r.returns, r.lengths] for r in (result, other)),
            rtol=0,
            atol=0,
            equal_nan=True,
        )


def assert_same_folder(folder, expected):
    assert_same_learning(ts.load(folder), ts.load(expected))
    assert summary(folder) == summary(expected)
    assert csv_rows(Path(folder, "curves.csv")) == csv_rows(Path(expected, "curves.csv"))
    assert scalars(folder) == scalars(expected)


def skip_figures(patch):
    """Drawing takes most of a small job's time."""
    patch.setattr("torch_sarsa.reports.folder_reports.MOST_PICTURES", 0)
    for name in ("overview", "sensitivity", "tasks_overview", "tasks_sensitivity", "png"):
        patch.setattr(f"torch_sarsa.reports.folder_reports.{name}", lambda *_: b"")


def in_small_chunks(patch, after_chunk=lambda count: None, steps=37):
    """Have jobs advance so many steps at a time, and log after each chunk, whatever the clock says."""
    advance, counts = Session.advance, itertools.count(1)

    def advance_a_little(session, goal, **_):
        advance(session, goal, steps=steps)
        after_chunk(next(counts))

    patch.setattr(Session, "advance", advance_a_little)
    patch.setattr(trainer, "LOG_SECONDS", 0)
    patch.setattr(trainer, "CHORE_SPACING", 0)


def signal_after(patch, chunks, number, steps=37):
    """Send this process a signal once jobs have advanced so many times."""
    in_small_chunks(patch, lambda count: count == chunks and os.kill(os.getpid(), number), steps)
