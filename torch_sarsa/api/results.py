"""What `train`, `sweep`, `resume` and `load` return."""

import base64
import os
from collections.abc import Iterator, Sequence
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import torch
from torch import Tensor

from torch_sarsa.analysis.evaluation import evaluate
from torch_sarsa.analysis.pooling import pooled
from torch_sarsa.analysis.ranking import paired_difference, ranked_by
from torch_sarsa.analysis.record import Record
from torch_sarsa.api.policy import Policy
from torch_sarsa.api.watching import Watched
from torch_sarsa.jobs.comparison import brought_up_to_date, findings
from torch_sarsa.jobs.ranks import Ranks
from torch_sarsa.machine.torch_defaults import methods_with_own_defaults
from torch_sarsa.reports.exports import export_policy
from torch_sarsa.reports.notebook import html
from torch_sarsa.reports.policy_view import PolicyView
from torch_sarsa.reports.run_table import run_table
from torch_sarsa.reports.summary import summary, summary_of, task_summary
from torch_sarsa.reports.text import number, plain
from torch_sarsa.scoring.statistics import Stat, headline
from torch_sarsa.settings.options import plain as plain_setting
from torch_sarsa.settings.wording import count
from torch_sarsa.storage.manifest import Manifest
from torch_sarsa.study.prediction import predicted_policy, state_values
from torch_sarsa.training.tally import EPISODE_COLUMNS
from torch_sarsa.values.choose import module_of_one, module_with
from torch_sarsa.values.modules import ActionValues
from torch_sarsa.values.ordinary import OneRun

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class SettingsUsed(dict[str, Any]):
    """The settings of a result as `summary.json` has them. Each but `values` is also an attribute."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no setting {name!r}.")
        return self[name]


@methods_with_own_defaults
class Result(Watched):
    """The runs of one setting. Whatever takes time, such as an exact score, is worked out when first asked for.

    Its tensors are copies, so writing to them changes no score.

    Attributes:
        out: the run folder, if there is one.
    """

    def __init__(self, record: Record, out: Path | None) -> None:
        self.record, self.out = record, out

    @property
    def settings(self) -> SettingsUsed:
        """The options that were used, as a dict. Each but `values` is an attribute too: `settings.gamma`."""
        return SettingsUsed(deepcopy(self.record.described))

    @property
    def label(self) -> str:
        """The name of this setting in tables and figures."""
        return self.record.label

    @property
    def engine(self) -> str:
        """The engine that ran: `fused` (compiled) or `eager`."""
        return self.record.engine

    @cached_property
    def q(self) -> Tensor | None:
        """[runs, states, actions], the learned Q. None with `keep_tables=False`, or if states cannot be listed."""
        q = self.record.table()
        # Several pieces are copied when they are joined.
        return q.clone() if q is not None and len(self.record.pieces) == 1 else q

    @cached_property
    def state_values(self) -> Tensor | None:
        """[runs, states], V of the greedy policy, or of the fixed policy that was learned about. None if `q` is."""
        record = self.record
        if (q := record.table()) is None or not record.study.space.n_states:
            return None
        parts = q.cpu().split(
            len(q) if record.scorer.model else 1
        )  # Without a model each run has its own masks.
        found = (
            state_values(x, record.legal(run), record.settings, record.study.task)
            for run, x in enumerate(parts)
        )
        return torch.cat([values for _, values in found])

    @cached_property
    def values(self) -> ActionValues:
        """The learned table, tiles or network of all runs, as a module."""
        self.record.need_tables()
        return module_with(
            _copied(self.record.gathered("values.")), self.record.settings, self.record.study.space
        )

    @property
    def x(self) -> Tensor:
        """[points], the episode or step of each point of the curves. A point sums up the time since the last."""
        return torch.tensor(self.record.edges)

    @cached_property
    def returns(self) -> Tensor:
        """[runs, points], the mean return of an episode. NaN where none finished, or after the values diverged."""
        return self._curve("returns")

    @cached_property
    def lengths(self) -> Tensor:
        """[runs, points], the mean number of steps in an episode."""
        return self._curve("lengths")

    @cached_property
    def falls(self) -> Tensor | None:
        """[runs, points], the mean number of falls in an episode. None if the task has nowhere to fall."""
        return self._curve("falls") if self.record.study.falls else None

    @property
    def curves(self) -> dict[str, Tensor]:
        """A dict of [points] curves over all runs, by their names in TensorBoard."""
        return {tag: torch.tensor(values) for tag, values in self.record.curves.items()}

    @cached_property
    def scores(self) -> dict[str, Tensor]:
        """A dict of [runs] scores, such as `mean_return`, `greedy_return` and `value_error`."""
        return _copied(self.record.scores)

    @property
    def best_return(self) -> float | None:
        """The highest return that any policy can expect within the time limit. None if that is not known."""
        return self.record.scorer.best_return

    def stat(self, score: str = "mean_return") -> Stat | None:
        """Return the `Stat` of one of the `scores`, or None if some run lacks that score."""
        return self.record.stat(score)

    def difference(self, other: "Result", score: str = "mean_return") -> Stat | None:
        """Return the `Stat` of this result's score less the other's. Run i is compared with run i."""
        return paired_difference(self.record, other.record, score)

    def summary(self) -> dict[str, Any]:
        """Return this result's entry of `summary.json`."""
        return summary_of(self.record)

    def table(self) -> dict[str, list[Any]]:
        """Return a dict of columns with a row for each run, which pandas and polars take as it is."""
        return run_table([self.record], [{"label": self.label}])

    @cached_property
    def policy(self) -> Policy:
        """The greedy `Policy` of the run that scores best. In prediction, the fixed policy that it learned about."""
        return self.policy_of("best")

    def policy_of(self, run: int | str) -> Policy:
        """Return the `policy` of a run: its index, `best` or `median`."""
        record, study = self.record, self.record.study
        index, fixed = record.sound_run(run), predicted_policy(record.settings)
        if study.space.n_states and (q := record.table(index)) is not None:
            return Policy(study.task, q[0].detach().cpu().__getitem__, record.legal(index), index, fixed)
        return Policy(study.task, self.module_of(index), record.legal(index), index, fixed)

    def module_of(self, run: int | str) -> OneRun:
        """Return a run's values as a plain module, from [batch] states or [batch, D] numbers to [batch, A].

        Give it as `values=` to go on from what this run learned.
        """
        record = self.record
        record.need_tables()
        return module_of_one(
            record.of_run(record.sound_run(run), "values."), record.settings, record.study.space
        )

    def view(self, run: int | str) -> PolicyView:
        self.record.sound_run(run)
        return PolicyView.of(self.record, run) or PolicyView.of_cells(self.record, run)

    def export(self, path: str | os.PathLike[str], run: int | str = "best") -> None:
        """Write one run's policy and action values as CSV, TSV or JSON, by the ending of the name."""
        export_policy(path, self.view(run))

    def evaluate(
        self, episodes: int = 100, *, explore: bool = False, live: bool = False, seed: int = 0
    ) -> dict[str, Tensor]:
        """Play each run's policy without learning, and return a dict of [runs] tensors.

        They are the mean `return`, `length` and `falls`, and whether any episode `finished`. With the average
        reward there is also the `reward` per step.

        Args:
            explore: play the behaviour policy, as at the end of learning, and not the greedy or target one.
            live: play in Gymnasium itself, if training used our copy of its task.
        """
        return evaluate(self.record, episodes, explore, live, seed)

    def plot(self, run: int | str = "median") -> "Figure":
        """Return a figure of the learning curve and one run's policy."""
        return _plot([self.record], run)

    def plot_policy(self, run: int | str = "median") -> "Figure":
        """Return a large figure of one run's policy and values. On a grid it has the value of each action."""
        from torch_sarsa.reports.figures.policies import run_figure

        return run_figure(self.record, run)

    def __repr__(self) -> str:
        settings, aim = self.record.settings, self.record.aim
        earned = ", " + aim.subject.format(target=f" {plain_setting(settings.predicted)}")
        if aim.controls:
            median = headline(aim.learning[0], self.record.score(aim.learning[0]))
            earned = f", median {aim.measure} {number(median)} while learning" * (median == median)
        earned += ", estimated from a sampled model" * task_summary(self.record)["estimated"]
        return f"<Result {self.label}: {count(settings.runs, 'run')} of {settings.budget:,} {settings.unit}{earned}>"

    def _repr_html_(self) -> str:
        alone = {"results": [self.summary()], "best_return": self.best_return, **task_summary(self.record)}
        return _html(alone | dict.fromkeys(("pooled", "comparison", "progress")), self.plot())

    def _curve(self, column: str) -> Tensor:
        return self._mean_of(EPISODE_COLUMNS.index(column))


@methods_with_own_defaults
class Results(Sequence[Result]):
    """A sequence with one `Result` for each setting of a sweep.

    Attributes:
        out: the run folder, if there is one.
    """

    def __init__(self, manifest: Manifest, records: list[Record], out: Path | None) -> None:
        self._manifest, self._results, self.out = manifest, [Result(record, out) for record in records], out
        self.records = records

    @overload
    def __getitem__(self, index: int) -> Result: ...
    @overload
    def __getitem__(self, index: slice) -> list[Result]: ...
    def __getitem__(self, index: int | slice) -> Result | list[Result]:
        return self._results[index]

    def __len__(self) -> int:
        return len(self._results)

    def __iter__(self) -> Iterator[Result]:
        return iter(self._results)

    @cached_property
    def pooled(self) -> list[Result]:
        """A result for each setting, with the runs of all its seeds together."""
        pools = pooled(self.records)
        return list(self) if pools is self.records else [Result(pool, self.out) for pool in pools]

    @property
    def tasks(self) -> "dict[str, Results]":
        """A dict with the `Results` of each task of the job, by the task's label."""
        return {self._manifest.study.task.name: self}

    @property
    def progress(self) -> dict[str, Any] | None:
        """None if the job has finished. Otherwise a dict, whose `text` says how far it got.

        Its `settings` give the `least` and `most` episodes or steps that a run of each setting has had.
        """
        return deepcopy((self._manifest.findings or {}).get("progress"))

    def summary(self) -> dict[str, Any]:
        """Return what `summary.json` holds. For a sweep that was not saved, this trains the winners again."""
        return deepcopy(self._summary)

    @cached_property
    def _summary(self) -> dict[str, Any]:
        if self._manifest.findings is None:
            self._manifest.findings = findings(self._manifest, self.records, Ranks())
        found = self._manifest.findings
        if found["comparison"] and "disagreement" not in found["comparison"]:
            found["comparison"] = brought_up_to_date(found["comparison"], self._manifest.study, self.records)
        return summary(self._manifest, self.records, self.out)

    def table(self) -> dict[str, list[Any]]:
        """Return a dict of columns with a row for each run, which pandas and polars take as it is."""
        return run_table(self.records, [{"label": result.label} for result in self])

    def plot(self, run: int | str = "median") -> "Figure":
        """Return a figure of the settings' learning curves, with one run's policy for each."""
        from torch_sarsa.reports.figures.overview import for_figure

        records = [result.record for result in self.pooled]
        return _plot(for_figure(records, ranked_by(records, self._manifest.rank_by)), run)

    def __repr__(self) -> str:
        unfinished = f"{self.progress['text']}\n" if self.progress else ""
        return unfinished + "[" + ",\n ".join(map(repr, self)) + "]"

    def _repr_html_(self) -> str:
        return _html(self.summary(), self.plot())


def _copied(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in tensors.items()}


def _plot(records: list[Record], run: int | str) -> "Figure":
    from torch_sarsa.reports.figures.overview import overview

    return overview(records, run)


def _html(document: dict[str, Any], figure: "Figure") -> str:
    from torch_sarsa.reports.figures.canvas import png
    from torch_sarsa.reports.terminal import diagnoses_text, preface, results_text

    text = html([*map(plain, preface(document)), *results_text(document), *diagnoses_text(document)])
    picture = base64.b64encode(png(figure)).decode()
    return f'{text}<img alt="learning curves" style="max-width:100%" src="data:image/png;base64,{picture}">'
