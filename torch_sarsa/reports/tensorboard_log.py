"""One TensorBoard run for each setting, written while it trains."""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary

from torch_sarsa.analysis.record import Record
from torch_sarsa.envs.model.mdp import Floats
from torch_sarsa.jobs.monitor import Log
from torch_sarsa.reports import event_summaries as summaries
from torch_sarsa.reports.event_records import framed
from torch_sarsa.reports.policy_view import PolicyView
from torch_sarsa.reports.run_table import of_one_type
from torch_sarsa.scoring.statistics import FEWEST_RUNS, SHARES
from torch_sarsa.storage.files import refuse_link, write_whole
from torch_sarsa.storage.folder import EVENTS, LOGS, OWN_EVENTS, file_name
from torch_sarsa.study.study import Study

MOST_PICTURES, POINTS_A_WRITE = 12, 10_000
# TensorBoard keeps this many pictures of a run, unless it is told otherwise.
SLIDER_PICTURES = 10
# It shows groups, and the charts of a group, by the alphabet. These curves are repeated where they come first.
BASICS = {
    "return/mean": "basics/1 return",
    "td_error/abs_mean": "basics/2 TD error size",
    "td_error/mean": "basics/3 TD error mean",
    "td_error/std": "basics/4 TD error std",
    "exact/greedy_return": "basics/5 greedy return",
}
HPARAMS = ("algo", "alpha", "gamma", "epsilon")
METRICS = ("mean_return", "final_return", "greedy_return", "greedy_gain", "finished", "value_error")
BAND = ("returns", "mean with 95% interval", "return/mean", "return/low", "return/high")


class TensorBoardLog(Log):
    """A resumed job writes its curves again from the start, so that no point is doubled or missing.

    Args:
        labels: name the runs. They are the settings' first labels, so that a resumed job finds its runs again.
        task: the columns of HParams that tell this task from the others of its job.
    """

    def __init__(self, out: Path, study: Study, labels: list[str], task: Mapping[str, Any]) -> None:
        self.study, self._task, self._files = study, task, dict[int, Path]()
        names = [file_name(label) for label in labels]
        if len({name.lower() for name in names}) < len(names):
            names = [f"{name}_{index + 1}" for index, name in enumerate(names)]
        self._folders = [out / LOGS / name for name in names]
        for folder in self._folders:
            refuse_link(folder)

    def points(self, setting: int, x: Sequence[int], values: Mapping[str, Floats]) -> None:
        values = {**values, **{again: values[tag] for tag, again in BASICS.items() if tag in values}}
        table = np.column_stack(list(values.values()))
        for first in range(0, len(x), POINTS_A_WRITE):
            rows = slice(first, first + POINTS_A_WRITE)
            self._write(setting, summaries.scalars(x[rows], list(values), table[rows]))

    def finish(self, record: Record, result: dict[str, Any], picture: bool) -> None:
        """Add what is known at the end: the settings with their scores, histograms and the policy."""
        study, step = self.study, record.settings.budget
        metrics = {
            f"result/{name}": result[name]["mean" if name in SHARES else "median"]
            if result.get(name)
            else np.nan
            for name in METRICS
        }
        metrics |= {f"result/{name}": each["median"] for name, each in result["metrics"].items() if each}
        hparams = {name: values[record.index] for name, values in self._columns.items()}
        # Five columns are shown at first, by the alphabet, in which capitals come first.
        hparams = {"Task": self._task.get("task", study.task.name), **self._task, **hparams}
        given = {name: value for name, value in hparams.items() if value is not None and name != "task"}
        parts, pictures = summaries.session(given), _pictures(record) if picture else []
        # Text is Markdown; indented, the user's words stay plain text.
        parts.append(
            summaries.text(
                "settings", "    " + json.dumps(result["settings"], indent=1).replace("\n", "\n    ")
            )
        )
        spreads = {"final_return": record.learning_scores["final_return"].numpy()}
        if view := PolicyView.of(record, "median"):
            spreads["q_values"] = view.q[view.legal]
        for name, values in spreads.items():
            if (finite := values[np.isfinite(values)]).size and not result["diverged"]:
                parts.append(summaries.histogram(f"histogram/{name}", finite.astype(float)))
        ends = summaries.scalars([step], list(metrics), np.array([list(metrics.values())], float))
        ends += [Event(step=step, summary=part) for part in parts]
        self._write(record.index, [*pictures, *ends])

    @cached_property
    def _columns(self) -> dict[str, list[Any]]:
        """Each setting's options: also those that were set to one value, which may differ in another job."""
        chosen = (*HPARAMS, *self.study.swept)
        rows = [{name: row[name] for name in chosen} | row["algo_args"] for row in self.study.described]
        names = dict.fromkeys(k for row in rows for k, v in row.items() if isinstance(v, str | int | float))
        return {name: of_one_type([row.get(name) for row in rows]) for name in names}

    def _write(self, setting: int, events: list[Event]) -> None:
        path, now = self._files.get(setting), time.time()
        if path is None or not path.exists():
            path = self._files[setting] = _new_event_file(self._folders[setting])
            # The start of a session tells a TensorBoard that is already running to forget earlier points.
            start = Event(step=0, session_log=SessionLog(status=SessionLog.START))
            band = [Event(summary=summaries.band(*BAND))] * (self.study.settings[setting].runs >= FEWEST_RUNS)
            events = [Event(file_version="brain.Event:2"), start, *band, *events]
        for event in events:
            event.wall_time = now
        with path.open("ab") as file:
            file.write(framed([event.SerializeToString() for event in events]))


def _new_event_file(folder: Path) -> Path:
    """Make a file that TensorBoard reads after the job's earlier ones, and empty those.

    They stay, as a running TensorBoard stops for good once the file that it is reading has gone.
    """
    folder.mkdir(parents=True, exist_ok=True)
    stamp = time.time_ns()
    for earlier in folder.glob(OWN_EVENTS):
        stamp = max(stamp, int(earlier.name.removeprefix(EVENTS)) + 1)
        with suppress(PermissionError):  # Windows keeps a file that is open.
            write_whole(earlier, b"", durable=False)
    (path := folder / f"{EVENTS}{stamp}").touch(exist_ok=False)
    return path


def _pictures(record: Record) -> list[Event]:
    """Return a typical run's policy at its snapshots, which TensorBoard puts on a slider, or else at its end."""
    from torch_sarsa.reports.figures.canvas import png
    from torch_sarsa.reports.figures.snapshots import last_figure, snapshot_figures

    events = []
    for step, figure in list(snapshot_figures(record, "median", SLIDER_PICTURES)) or last_figure(record):
        width, height = figure.canvas.get_width_height()
        image = Summary.Image(height=height, width=width, colorspace=4, encoded_image_string=png(figure))
        events.append(Event(step=step, summary=Summary(value=[Summary.Value(tag="policy", image=image)])))
    return events
