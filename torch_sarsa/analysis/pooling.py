"""Joins the runs of settings that differ only in their seed: a seed is more runs, and no choice to be tuned."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from torch_sarsa.analysis.record import Record
from torch_sarsa.scoring.batch_results import Tensors, joined
from torch_sarsa.settings.options import Settings


class Pool(Record):
    """The runs of its members, numbered on from one seed to the next."""

    def __init__(self, members: list[Record]) -> None:
        first, runs = members[0], 0
        super().__init__(first.scorer, first.limits, first.index, first.engine, first.scored)
        for member in members:
            self.pieces += [replace(piece, first_run=piece.first_run + runs) for piece in member.pieces]
            runs += member.settings.runs
        self.members, self.checkpoints, self.unfinished = members, first.checkpoints, first.unfinished
        self.settings, self.edges = replace(first.settings, runs=runs), first.edges
        self.label = first.label.replace(f" seed={first.settings.seed}", "")

    @cached_property
    def scores_on_demand(self) -> Tensors:
        return joined([member.scores_on_demand for member in self.members])


def same_but_for_seed(settings: Sequence[Settings]) -> list[list[int]]:
    """Return the positions of the settings, in groups that differ only in their seed."""
    if len({each.seed for each in settings}) <= 1:
        return [[position] for position in range(len(settings))]
    groups: dict[str, list[int]] = defaultdict(list)
    for position, each in enumerate(settings):
        # Two modules can differ in nothing that they print.
        groups[f"{replace(each, seed=0)} {callable(each.values) and id(each.values)}"].append(position)
    return list(groups.values())


def seed_groups(records: list[Record]) -> list[list[int]]:
    return same_but_for_seed([record.planned for record in records])


def pooled(records: list[Record]) -> list[Record]:
    """Return a record for each of the `seed_groups`."""
    groups = [[records[position] for position in group] for group in seed_groups(records)]
    return records if len(groups) == len(records) else [Pool(group) for group in groups]
