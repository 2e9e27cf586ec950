"""Joins the runs of settings that differ only in their seed: a seed is more runs, and no choice to be tuned."""

from collections import defaultdict
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

from torch_sarsa.analysis.record import Record
from torch_sarsa.scoring.batch_results import Tensors, joined


@dataclass(eq=False)
class Pool(Record):
    """The runs of its members, numbered on from one seed to the next."""

    members: list[Record] = field(default_factory=list)

    @cached_property
    def scores_on_demand(self) -> Tensors:
        return joined([member.scores_on_demand for member in self.members])


def seed_groups(records: list[Record]) -> list[list[int]]:
    """Return the positions of the records, in groups that differ only in their seed."""
    if len({record.settings.seed for record in records}) <= 1:
        return [[position] for position in range(len(records))]
    groups: dict[str, list[int]] = defaultdict(list)
    for position, record in enumerate(records):
        groups[repr(replace(record.settings, seed=0))].append(position)
    return list(groups.values())


def pooled(records: list[Record]) -> list[Record]:
    """Return a record for each of the `seed_groups`."""
    groups = [[records[position] for position in group] for group in seed_groups(records)]
    if len(groups) == len(records):
        return records
    scorer = copy(records[0].scorer)
    scorer.study = replace(
        scorer.study,
        settings=[replace(group[0].settings, runs=sum(r.settings.runs for r in group)) for group in groups],
        edges=[group[0].edges for group in groups],
    )
    pools: list[Record] = []
    for index, group in enumerate(groups):
        first = group[0]
        pieces = [
            replace(piece, first_run=piece.first_run + place * first.settings.runs)
            for place, member in enumerate(group)
            for piece in member.pieces
        ]
        pools.append(
            Pool(scorer, first.limits, index, first.engine, first.scored, pieces, first.checkpoints, group)
        )
    return pools
