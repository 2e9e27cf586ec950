"""One policy with its values, ready to be drawn, printed or exported."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from torch_sarsa.analysis.record import Record
from torch_sarsa.envs.model.mdp import MDP, Flags, Floats, Grid
from torch_sarsa.rules.policies import best_actions

ARROWS = {
    (-1, 0): "↑",
    (0, 1): "→",
    (1, 0): "↓",
    (0, -1): "←",
    (-1, 1): "↗",
    (1, 1): "↘",
    (1, -1): "↙",
    (-1, -1): "↖",
}


@dataclass(frozen=True, eq=False)
class PolicyView:
    """The greedy policy of one run, or an exact answer.

    Attributes:
        q, legal, best: [S, A]: the values, the legal actions, and those that the policy takes.
        seen: [S], the states in which the run acted; None for an exact answer.
        run: which run it is, if any.
    """

    title: str
    states: Sequence[str]
    actions: Sequence[str]
    model: MDP | None
    q: Floats
    legal: Flags
    best: Flags
    seen: Flags | None = None
    run: int | None = None

    @classmethod
    def of(cls, record: Record, which: int | str) -> "PolicyView | None":
        """Return the greedy policy of one run, if its states can be listed and its values are sound."""
        task, run = record.study.task, record.choose_run(which)
        q = None if task.states is None else record.table(run)
        if task.states is None or q is None or record.learning_scores["diverged"][run]:
            return None
        values, legal = q[0].detach().cpu().double(), record.legal(run)
        best = best_actions(values, torch.tensor(legal)).numpy() & legal
        seen = record.of_run(run, "tried")[""][0].any(-1).cpu().numpy()
        kind = f", the {which}" if which in ("best", "median") and record.settings.runs > 1 else ""
        title = f"{record.label} (run {run}{kind})"
        return cls(title, task.states, task.actions, task.model, values.numpy(), legal, best, seen, run)

    @property
    def grid(self) -> Grid | None:
        return self.model.grid if self.model else None

    @cached_property
    def values(self) -> Floats:
        """[S], the value of the action taken; NaN where there is none."""
        return np.where(self.best.any(-1), self.q[np.arange(len(self.q)), self.best.argmax(-1)], np.nan)

    @cached_property
    def path(self) -> list[int]:
        """The states that the policy visits when the likeliest thing happens."""
        from torch_sarsa.exact.score import greedy_path

        assert self.model is not None
        return greedy_path(self.model, self.best, 10_000)

    def cell(self, state: int) -> str:
        """Return the one character that stands for a state of the grid."""
        assert self.grid is not None
        kind = self.grid.rows[state // len(self.grid.rows[0])][state % len(self.grid.rows[0])]
        if kind in "G#*" or not self.best[state].any():
            return kind
        if self.seen is not None and not self.seen[state]:
            return "·"
        return (
            ARROWS.get(self.grid.moves[self.best[state].argmax()], "o")
            if self.best[state].sum() == 1
            else "+"
        )
