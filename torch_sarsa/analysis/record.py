"""The runs of one setting, gathered from finished batches."""

from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from torch_sarsa.envs.model.mdp import Flags, Floats, Ints
from torch_sarsa.errors import InputError
from torch_sarsa.scoring.batch_results import Tensors, greedy_scores, joined, named
from torch_sarsa.scoring.curves import combined, curves
from torch_sarsa.scoring.greedy import GreedyScorer
from torch_sarsa.scoring.statistics import best_first
from torch_sarsa.settings.options import Settings, checked
from torch_sarsa.settings.parsers import whole
from torch_sarsa.storage.manifest import Manifest
from torch_sarsa.study.plan import rows
from torch_sarsa.study.study import Study
from torch_sarsa.values.choose import table_of


class Piece(NamedTuple):
    """Some rows of a finished batch: the runs of one setting from `first_run` on."""

    tensors: Tensors
    runs: slice
    first_run: int
    totals: Floats


@dataclass(eq=False)
class Record:
    """The curves, scores and tables of one setting.

    Attributes:
        checkpoints: (position in the budget, mean exact scores of the first few runs), taken while learning.
    """

    scorer: GreedyScorer
    index: int
    engine: str
    scored: bool
    pieces: list[Piece] = field(default_factory=list)
    checkpoints: list[tuple[int, dict[str, float]]] = field(default_factory=list)

    @property
    def study(self) -> Study:
        return self.scorer.study

    @property
    def settings(self) -> Settings:
        return self.study.settings[self.index]

    @property
    def described(self) -> dict[str, Any]:
        """The settings as JSON holds them, with the number of points that the curves were given."""
        row = self.study.described[self.index]
        return row | {"curve_points": row["curve_points"] or len(self.edges)}

    @property
    def label(self) -> str:
        return self.study.labels[self.index]

    @property
    def edges(self) -> Ints:
        return self.study.edges[self.index]

    @cached_property
    def curves(self) -> dict[str, Floats]:
        return curves(self.totals, self.settings, self.study.falls)

    @property
    def totals(self) -> Floats:
        return combined([piece.totals for piece in self.pieces])

    @property
    def has_tables(self) -> bool:
        return any(key.startswith("values.") for key in self.pieces[0].tensors)

    def gathered(self, prefix: str) -> Tensors:
        """Return the tensors whose names start with `prefix`, for all the runs."""
        return joined([named(piece.tensors, prefix, piece.runs) for piece in self.pieces])

    def of_run(self, run: int, prefix: str) -> Tensors:
        """Return the same for one run, keeping a run axis of length 1, without reading the others."""
        piece = next(piece for piece in reversed(self.pieces) if piece.first_run <= run)
        row = piece.runs.start + run - piece.first_run
        return named(piece.tensors, prefix, slice(row, row + 1))

    def table(self, run: int | None = None) -> Tensor | None:
        """Return [N, S, A] action values, or one run's as [1, S, A], where there are any."""
        if not self.has_tables:
            return None
        take = self.gathered if run is None else partial(self.of_run, run)
        if stored := take("q"):
            return stored[""]
        return table_of(take("values."), self.settings, self.study.space)

    def choose_run(self, run: int | str) -> int:
        """Return the index of a run given as one, or as `best` or `median` by its greedy return."""
        if run not in ("best", "median"):
            return int(checked("run", run, whole(0, self.settings.runs - 1)))
        scores = {name: x.numpy() for name, x in (self.learning_scores | self.greedy_scores).items()}
        names = (
            ("greedy_return", "greedy_steps")
            if "greedy_return" in scores
            else ("mean_return", "episode_length")
        )
        order = best_first(scores[names[0]], scores[names[1]], scores.get("optimal", 0.0))
        return order[0 if run == "best" else len(order) // 2]

    def need_tables(self) -> None:
        if not self.has_tables:
            raise InputError("This run kept no tables, so it has no policy to give.")

    def sound_run(self, run: int | str) -> int:
        """Return `choose_run`, if that run has a policy to use."""
        self.need_tables()
        if self.learning_scores["diverged"][index := self.choose_run(run)]:
            raise InputError(f"The values of run {index} diverged, so it has no policy to give.")
        return index

    def legal(self, run: int) -> Flags:
        """Return [S, A], the legal actions as far as this run knows them."""
        if self.scorer.model is not None:
            return self.scorer.model.mask
        space, seen = self.study.space, self.of_run(run, "legal")
        return seen[""][0].cpu().numpy() if seen else np.ones((space.n_states or 0, space.n_actions), bool)

    @cached_property
    def learning_scores(self) -> Tensors:
        return self.gathered("score.")

    @cached_property
    def greedy_scores(self) -> Tensors:
        """Worked out on first use, unless that had to be done before the tables were dropped or saved."""
        parts = map(self._greedy_scores_of, self.pieces)
        return joined([{k: v for k, v in part.items() if not self._absent(k, v)} for part in parts])

    def _greedy_scores_of(self, piece: Piece) -> Tensors:
        stored = named(piece.tensors, "greedy.", piece.runs)
        if stored or not (self.has_tables and self.scored):
            return stored
        return greedy_scores(self.scorer, self.settings, piece.tensors, piece.runs, piece.first_run)

    def _absent(self, name: str, values: Tensor) -> bool:
        return bool(values.isnan().all()) and not self.learning_scores["diverged"].any()


def collect(
    manifest: Manifest, scorer: GreedyScorer, records: dict[int, Record], number: int, tensors: Tensors
) -> None:
    """Add a finished batch to the records of its settings."""
    entry = manifest.entries[number]
    for (piece, runs), sums in zip(rows(entry.pieces), tensors["totals"].numpy(), strict=True):
        record = records.setdefault(
            piece.setting, Record(scorer, piece.setting, entry.engine, manifest.score)
        )
        record.pieces.append(Piece(tensors, runs, piece.start, sums))
    for setting, position, scores in entry.checkpoints:
        records[setting].checkpoints.append((position, scores))
