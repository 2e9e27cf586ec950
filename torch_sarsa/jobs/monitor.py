"""Follows a job while it trains: its snapshots and exact scores, and if it is saved, its curves as they grow."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from torch_sarsa.analysis.record import Record
from torch_sarsa.envs.model.mdp import Floats
from torch_sarsa.jobs.shards import Shards
from torch_sarsa.machine.torch_defaults import torch_threads
from torch_sarsa.scoring.batch_results import Tensors, named, prefixed
from torch_sarsa.scoring.curves import combined, curves, totals
from torch_sarsa.scoring.greedy import GreedyScorer
from torch_sarsa.scoring.limits import ScoreLimits
from torch_sarsa.scoring.timeline import (
    EXACT,
    SNAPSHOTS,
    UNSCORED,
    Points,
    Series,
    exact_points,
    headlines,
    scored,
    shared_points,
    where_sound,
)
from torch_sarsa.storage.manifest import Entry, Manifest
from torch_sarsa.study.bins import evenly
from torch_sarsa.study.plan import rows
from torch_sarsa.training.session import Session
from torch_sarsa.values.choose import table_of

# Copies of values wait to be scored together, which is far faster, until they take this many bytes.
MOST_WAITING = 32 * 2**20


class Log:
    """Is given the curves as they grow, on the leading rank."""

    def points(self, setting: int, x: Sequence[int], values: Mapping[str, Floats]) -> None:
        """Take the curves at these points of the budget, which all of a setting's runs have now passed."""


class Watch:
    """Takes the snapshots and exact scores of this rank's runs of one batch.

    Args:
        saved: this rank's rows of the batch's checkpoint.

    Attributes:
        stops: the counts of closed bins at which all runs are yet to wait for each other.
        lazy: whether the values that wait at the end may be left to whoever asks for their scores.
    """

    def __init__(
        self,
        manifest: Manifest,
        scorer: GreedyScorer,
        session: Session,
        shards: Shards,
        saved: Tensors | None,
    ) -> None:
        self.scorer, self.session = scorer, session
        study, like, edges = manifest.study, session.factory.like, session.edges
        tally, kept = session.loop.tally, saved or {}
        under_way = session.steps() > tally.steps_before.cpu().numpy()
        begun = max(shards.ranks.share(int((session.closed() + under_way).max())))

        def ahead(count: int | None, *series: str) -> set[int]:
            taken = max((int(kept[f"{each}x"].max()) for each in series if f"{each}x" in kept), default=0)
            stops = np.searchsorted(edges, evenly(0, like.budget, count)).tolist() if count else []
            return {index + 1 for index in stops if index + 1 >= begun and edges[index] > taken}

        points = exact_points(study, like, saved is not None) * manifest.score
        # The scores at the end are those of the finished batch. They stay on the curves if the budget grows.
        ends = {begun} if named(kept, "greedy.") else set()
        self._scored_at = (ahead(points, EXACT, UNSCORED) | (ends if points > 1 else set())) - {len(edges)}
        self._snapshots_at = ahead(like.snapshots, SNAPSHOTS)
        self.stops = sorted(self._scored_at | self._snapshots_at)
        self.snapshots = Series(named(kept, SNAPSHOTS), len(self._snapshots_at))
        size = session.factory.parameters * session.factory.dtype.itemsize
        self._room = min(len(self._scored_at), MOST_WAITING // (size * max(shards.ranks.share(session.runs))))
        self._waiting = Series(named(kept, UNSCORED), self._room)
        self.exact = Series(named(kept, EXACT), len(self._waiting.x) + len(self._scored_at))
        everything = size * (points - 1) * sum(each.runs for each in study.settings)
        self.lazy = saved is None and manifest.keep_tables and everything <= MOST_WAITING

    def take(self, stop: int) -> None:
        session, like = self.session, self.session.factory.like
        scoring = stop in self._scored_at
        if scoring and len(self._waiting.x) >= self._room:
            self.catch_up()
        # Torch's other threads would spin for milliseconds after each copy, on the cores that training needs.
        with torch_threads(1):
            x, values = [int(session.edges[stop - 1])], session.parameters()
            point = {name: tensor[:, None] for name, tensor in values.items()}
            if stop in self._snapshots_at:
                # The user's own module will not be at hand when the folder is opened.
                q = table_of(values, like, session.study.space) if callable(like.values) else None
                self.snapshots.add(x, prefixed("values.", point) | ({} if q is None else {"q": q[:, None]}))
            if scoring and self._room:
                self._waiting.add(x, point)
        if scoring and not self._room:
            self._score(x, point)

    def catch_up(self) -> None:
        """Score the values that wait."""
        if values := self._unscored():
            self._score(values.pop("x")[0].tolist(), values)
        self._waiting.x = []

    def tensors(self) -> Tensors:
        runs = self.session.runs
        taken = prefixed(SNAPSHOTS, self.snapshots.tensors(runs)) | prefixed(EXACT, self.exact.tensors(runs))
        return taken | prefixed(UNSCORED, self._unscored())

    def _unscored(self) -> Tensors:
        """A signal may have come just after they were scored."""
        return {} if set(self._waiting.x) <= set(self.exact.x) else self._waiting.tensors(self.session.runs)

    def _score(self, x: list[int], values: Tensors) -> None:
        session, scores = self.session, Tensors()
        for piece, runs in rows(session.batch):
            settings = session.study.settings[piece.setting]
            for name, own in scored(self.scorer, settings, named(values, "", runs)).items():
                if name not in scores:
                    scores[name] = own.new_full((session.runs, len(x)), torch.nan)
                scores[name][runs] = own
        self.exact.add(x, scores)


class Monitor:
    """Every rank calls this in step with the others, and the leader's `log` is told the outcome.

    Args:
        records: of the batches that have finished, which the trainer adds to.
    """

    def __init__(self, scorer: GreedyScorer, records: Mapping[int, Record], log: Log) -> None:
        self.study, self.records, self.log, self._limits = scorer.study, records, log, ScoreLimits(scorer)
        self._logged: dict[int, int] = defaultdict(int)
        self._scored_up_to: dict[tuple[int, str], int] = defaultdict(int)

    def log_closed(self, entry: Entry, watch: Watch, shards: Shards, closed: Mapping[int, int]) -> None:
        """Pass on what is new, of the settings whose last runs are in this batch."""
        ready = [p.setting for p in entry.pieces if p.stop == self.study.settings[p.setting].runs]
        spans = {s: slice(self._logged[s], closed[s]) for s in ready if self._logged[s] < closed[s]}
        session = watch.session
        tally, sound = session.loop.tally, session.sound(slice(0, max(closed.values())))
        watch.catch_up()
        exact = watch.exact.tensors(session.runs)
        parts = shards.gather(
            {
                piece.setting: (
                    totals(*(t[runs, span].cpu().numpy() for t in (*tally.bins(), sound))),
                    where_sound(named(exact, "", runs), sound[runs], session.edges),
                )
                for piece, runs in rows(session.batch)
                if (span := spans.get(piece.setting))
            }
        )
        for setting, span in spans.items():
            if shards.ranks.leads:
                groups = [part[setting] for part in parts if setting in part]
                if earlier := self.records.get(setting):
                    groups.insert(0, (earlier.totals[span], earlier.exact_so_far()))
                sums, series = zip(*groups, strict=True)
                self._log_points(setting, span.start, combined(sums), headlines(shared_points(series)))
            self._logged[setting] = span.stop

    def log_rest(self, entry: Entry) -> None:
        """Pass on what remains of the curves that a finished batch has completed."""
        for piece in entry.pieces:
            if piece.stop == self.study.settings[piece.setting].runs:
                first, record = self._logged[piece.setting], self.records[piece.setting]
                self._log_points(piece.setting, first, record.totals[first:], record.exact_curves())

    def _log_points(self, setting: int, first: int, sums: Floats, exact: Points) -> None:
        values = curves(sums, self.study.settings[setting], self.study.falls, self._limits)
        x = self.study.edges[setting][first : first + len(sums)].tolist()
        self.log.points(setting, x, values)
        for tag, curve in exact.items():
            if new := [each for each in curve if each > self._scored_up_to[setting, tag]]:
                self.log.points(setting, new, {tag: np.array([curve[each] for each in new])})
                self._scored_up_to[setting, tag] = new[-1]
