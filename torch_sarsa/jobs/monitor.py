"""Follows a saved job while it trains: its curves as they grow, and exact scores of a few of its runs."""

from collections import defaultdict
from collections.abc import Mapping

import torch

from torch_sarsa.analysis.record import Record
from torch_sarsa.envs.model.mdp import Floats
from torch_sarsa.jobs.shards import Shards
from torch_sarsa.scoring.batch_results import joined, named
from torch_sarsa.scoring.curves import combined, curves, totals
from torch_sarsa.scoring.greedy import GreedyScorer
from torch_sarsa.scoring.limits import ScoreLimits
from torch_sarsa.scoring.statistics import headline
from torch_sarsa.storage.manifest import Entry
from torch_sarsa.study.plan import rows
from torch_sarsa.training.session import Session

# Exact scores while learning: of the first few runs of a setting, a few times, and fewer times in a large sweep.
SAMPLE_RUNS, MOST_CHECKPOINTS, SWEEP_CHECKPOINTS, MOST_OUTCOMES = 8, 10, 120, 20_000


class Log:
    """Is given the curves as they grow, on the leading rank."""

    def points(self, setting: int, first: int, values: Mapping[str, Floats]) -> None:
        """Take the curves at the bins from `first` on, which all of a setting's runs have now passed."""

    def checkpoint(self, setting: int, position: int, scores: Mapping[str, float]) -> None:
        pass


class Monitor:
    """Every rank calls this in step with the others, and the leader's `log` is told the outcome.

    Args:
        records: of the batches that have finished, which the trainer adds to.
        scoring: whether exact scores are wanted while learning.
    """

    def __init__(self, scorer: GreedyScorer, records: Mapping[int, Record], log: Log, scoring: bool) -> None:
        self.scorer, self.study, self.records, self.log = scorer, scorer.study, records, log
        affordable = scorer.model is not None and len(scorer.model.reward) <= MOST_OUTCOMES
        count = min(MOST_CHECKPOINTS, SWEEP_CHECKPOINTS // len(self.study.settings))
        self._checkpoints = count if scoring and affordable and count > 1 else 0
        self._limits = ScoreLimits(scorer)
        self._logged: dict[int, int] = defaultdict(int)

    def stops(self, entry: Entry, session: Session, shards: Shards) -> list[int]:
        """Return the counts of closed bins at which all runs are yet to wait for each other, to be scored."""
        passed = max(1, *shards.ranks.share(int(session.closed().max())))
        scored_up_to = entry.checkpoints[-1][1] if entry.checkpoints else 0
        stops = {len(session.edges) * (i + 1) // self._checkpoints for i in range(self._checkpoints)}
        return sorted(stop for stop in stops if stop >= passed and session.edges[stop - 1] > scored_up_to)

    def score_sample(self, entry: Entry, session: Session, shards: Shards, stop: int) -> None:
        own, parameters = {}, session.parameters()
        sound = session.sound(slice(stop - 1, stop))[:, 0]
        for piece, runs in rows(session.batch):
            if piece.start < SAMPLE_RUNS:
                sample = slice(runs.start, min(runs.stop, runs.start + SAMPLE_RUNS - piece.start))
                scores = self.scorer.exactly(
                    self.study.settings[piece.setting], named(parameters, "", sample)
                )
                own[piece.setting] = {k: torch.where(sound[sample], x, torch.nan) for k, x in scores.items()}
        parts, taken = shards.gather(own), []
        for setting in [piece.setting for piece in entry.pieces if piece.start == 0 and shards.ranks.leads]:
            scores = joined([part[setting] for part in parts if setting in part])
            typical = {name: headline(name, x) for name, x in scores.items() if x.isfinite().all()}
            taken.append((setting, int(session.edges[stop - 1]), typical))
        # In one step, so that a signal leaves either all the settings scored or none.
        entry.checkpoints += taken
        for checkpoint in taken:
            self.log.checkpoint(*checkpoint)

    def log_closed(self, entry: Entry, session: Session, shards: Shards, closed: Mapping[int, int]) -> None:
        """Pass on the bins newly closed, of the settings whose last runs are in this batch."""
        ready = [p.setting for p in entry.pieces if p.stop == self.study.settings[p.setting].runs]
        spans = {s: slice(self._logged[s], closed[s]) for s in ready if self._logged[s] < closed[s]}
        tally, sound = session.loop.tally, session.sound(slice(0, max(closed.values())))
        parts = shards.gather(
            {
                piece.setting: totals(*(t[runs, span].cpu().numpy() for t in (*tally.bins(), sound)))
                for piece, runs in rows(session.batch)
                if (span := spans.get(piece.setting))
            }
        )
        for setting, span in spans.items():
            if shards.ranks.leads:
                earlier = [self.records[setting].totals[span]] if setting in self.records else []
                sums = combined(earlier + [part[setting] for part in parts if setting in part])
                self._log_points(setting, span.start, sums)
            self._logged[setting] = span.stop

    def log_rest(self, entry: Entry) -> None:
        """Pass on what remains of the curves that a finished batch has completed."""
        for piece in entry.pieces:
            if piece.stop == self.study.settings[piece.setting].runs:
                first = self._logged[piece.setting]
                self._log_points(piece.setting, first, self.records[piece.setting].totals[first:])

    def _log_points(self, setting: int, first: int, sums: Floats) -> None:
        self.log.points(
            setting, first, curves(sums, self.study.settings[setting], self.study.falls, self._limits)
        )
