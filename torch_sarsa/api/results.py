"""What `train`, `sweep`, `resume` and `load` return."""

import base64
import io
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import torch
from torch import Tensor

from torch_sarsa.analysis.evaluation import evaluate
from torch_sarsa.analysis.ranking import paired_difference, score_of
from torch_sarsa.analysis.record import Record
from torch_sarsa.api.policy import Policy
from torch_sarsa.errors import InputError
from torch_sarsa.jobs.comparison import findings
from torch_sarsa.jobs.ranks import Ranks
from torch_sarsa.reports.csv_files import export_policy
from torch_sarsa.reports.policy_view import PolicyView
from torch_sarsa.reports.summary import summary, summary_of
from torch_sarsa.scoring.statistics import Stat, stat
from torch_sarsa.storage.manifest import Manifest
from torch_sarsa.training.tally import EPISODE_COLUMNS
from torch_sarsa.values.choose import module_with
from torch_sarsa.values.modules import ActionValues

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class SettingsUsed(dict[str, Any]):
    """The settings of a result as `summary.json` has them. Each but `values` is also an attribute."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"There is no setting {name!r}.")
        return self[name]


class Result:
    """The runs of one setting. What costs time, such as exact scores, is worked out when first asked for.

    Attributes:
        out: the run folder, if there is one.
    """

    def __init__(self, record: Record, out: Path | None) -> None:
        self.record, self.out = record, out

    @property
    def settings(self) -> SettingsUsed:
        return SettingsUsed(self.record.described)

    @property
    def label(self) -> str:
        return self.record.label

    @property
    def engine(self) -> str:
        """What really ran: fused or eager."""
        return self.record.engine

    @cached_property
    def q(self) -> Tensor | None:
        """[runs, states, actions]; None without tables, or where states cannot be listed."""
        return self.record.table()

    @cached_property
    def values(self) -> ActionValues:
        """The learned table, tiles or network of all runs, as a module."""
        self.record.need_tables()
        return module_with(self.record.gathered("values."), self.record.settings, self.record.study.space)

    @property
    def x(self) -> Tensor:
        """[points], the episode or step at which each bin of the curves ends."""
        return torch.tensor(self.record.edges)

    @cached_property
    def returns(self) -> Tensor:
        """[runs, points], the mean over a bin's episodes; NaN where none finished, or after divergence."""
        return self._curve("returns")

    @cached_property
    def lengths(self) -> Tensor:
        return self._curve("lengths")

    @cached_property
    def falls(self) -> Tensor | None:
        return self._curve("falls") if self.record.study.falls else None

    @property
    def curves(self) -> dict[str, Tensor]:
        """[points] curves over all runs, by their TensorBoard tags."""
        return {tag: torch.from_numpy(values) for tag, values in self.record.curves.items()}

    @cached_property
    def scores(self) -> dict[str, Tensor]:
        """[runs] numbers behind each statistic of the summary."""
        return self.record.learning_scores | self.record.greedy_scores

    @property
    def best_return(self) -> float | None:
        return self.record.scorer.best_return

    def stat(self, score: str = "mean_return") -> Stat | None:
        """Return the mean of a score over runs with its 95% interval, or None if some run lacks the score."""
        return stat(score_of(self.record, score))

    def difference(self, other: "Result", score: str = "mean_return") -> Stat | None:
        """Return this result's score less the other's, paired by run."""
        return paired_difference(score_of(self.record, score), score_of(other.record, score))

    def summary(self) -> dict[str, Any]:
        """Return this result's entry of `summary.json`."""
        return summary_of(self.record)

    @cached_property
    def policy(self) -> Policy:
        """The greedy policy of the run that scores best."""
        return self.policy_of("best")

    def policy_of(self, run: int | str) -> Policy:
        """Return the greedy policy of a run: its index, `best` or `median`."""
        record, study = self.record, self.record.study
        index = record.sound_run(run)
        if study.space.n_states and (q := record.table(index)) is not None:
            return Policy(study.task, q[0].detach().cpu().__getitem__, record.legal(index), index)
        learned = {name: tensor.detach() for name, tensor in record.of_run(index, "values.").items()}
        module = module_with(learned, self.record.settings, study.space).cpu()
        dtype = next(module.parameters()).dtype
        return Policy(study.task, lambda x: module(x.to(dtype)[None, None])[0, 0], record.legal(index), index)

    def view(self, run: int | str) -> PolicyView:
        self.record.sound_run(run)
        if (view := PolicyView.of(self.record, run)) is None:
            raise InputError("The observations are continuous, so the policy cannot be listed by state.")
        return view

    def export(self, path: str | os.PathLike[str], run: int | str = "best") -> None:
        """Write one run's policy and action values as CSV."""
        export_policy(path, self.view(run))

    def evaluate(
        self, episodes: int = 100, *, explore: bool = False, live: bool = False, seed: int = 0
    ) -> dict[str, Tensor]:
        """Play each run's policy without learning. Return its mean `return`, `length` and `falls`, [runs] each.

        Args:
            explore: as at the end of learning, rather than greedily.
            live: in Gymnasium itself, where training used its model.
        """
        return evaluate(self.record, episodes, explore, live, seed)

    def plot(self, run: int | str = "median") -> "Figure":
        """Return a figure of the learning curve and, on a grid, one run's policy."""
        return _plot([self.record], run)

    def __repr__(self) -> str:
        settings, found = self.record.settings, self.stat()
        mean = "" if found is None else f", mean return {found.mean:.4g}"
        return f"<Result {self.label}: {settings.runs:,} runs of {settings.budget:,} {settings.unit}{mean}>"

    def _repr_html_(self) -> str:
        return _html(
            {"results": [self.summary()], "best_return": self.best_return, "comparison": None}, self.plot()
        )

    def _curve(self, column: str) -> Tensor:
        bins, sound = (self.record.gathered(name)[""] for name in ("episode_bins", "sound"))
        return torch.where(sound, bins[..., EPISODE_COLUMNS.index(column)] / bins[..., 0], torch.nan)


class Results(Sequence[Result]):
    """One `Result` for each combination of settings.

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

    def summary(self) -> dict[str, Any]:
        """Return what `summary.json` holds. For a sweep that was not saved, this trains the winners again."""
        if self._manifest.findings is None:
            self._manifest.findings = findings(self._manifest, self.records, Ranks())
        return summary(self._manifest, self.records, self.out)

    def plot(self, run: int | str = "median") -> "Figure":
        from torch_sarsa.reports.figures import for_figure

        return _plot(for_figure(self.records, self._manifest.rank_by), run)

    def __repr__(self) -> str:
        return "[" + ",\n ".join(map(repr, self)) + "]"

    def _repr_html_(self) -> str:
        return _html(self.summary(), self.plot())


def _plot(records: list[Record], run: int | str) -> "Figure":
    from torch_sarsa.reports.figures import overview

    return overview(records, records[0].scorer.best_return, run)


def _html(document: dict[str, Any], figure: "Figure") -> str:
    from rich.console import Console

    from torch_sarsa.reports.figures import png
    from torch_sarsa.reports.terminal import diagnoses_text, results_text

    page = Console(record=True, width=100, file=io.StringIO(), force_jupyter=False)
    for part in (*results_text(document), *diagnoses_text(document)):
        page.print(part)
    picture = base64.b64encode(png(figure)).decode()
    text = page.export_html(inline_styles=True, code_format="<pre>{code}</pre>")
    return f'{text}<img alt="learning curves" style="max-width:100%" src="data:image/png;base64,{picture}">'
