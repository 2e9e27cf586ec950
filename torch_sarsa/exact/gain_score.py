"""Exact scores of learned Q-tables where the aim is the average reward."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats
from torch_sarsa.exact.chains import Budget, Followed
from torch_sarsa.exact.gain import (
    Chain,
    LongRun,
    best_long_run,
    extended,
    has_traps,
    restarting,
    with_restart,
)
from torch_sarsa.exact.score import TOLERANCE, Scorer


class GainScorer(Scorer):
    """Scores with no time limit. A return is the gain times the steps of a `stretch`.

    A policy is `optimal` if no other has more gain from the start. Adding a constant to all the values changes
    no policy and no TD error, so `value_error` leaves out the mean difference from the target.
    """

    def __init__(self, model: MDP, stretch: int) -> None:
        super().__init__(model, model.n_states + 1)
        self.stretch, self.can_end, self._restarting = stretch, False, restarting(model)

    @cached_property
    def best(self) -> LongRun:
        return best_long_run(self.model)

    def best_return(self, max_work: float = np.inf) -> float:
        return self.stretch * float(self.model.start @ self.best.gains)

    def fixed_point(self, gamma: float, beyond: float, **exploring: float) -> Floats | None:
        """Where gains differ between states, no one reward rate lets the values settle."""
        if (epsilon := exploring.get("epsilon")) is None or has_traps(self.model):
            return None
        return (best_long_run(self.model, epsilon) if epsilon else self.best).q

    def score(self, q: ArrayLike, gamma: float, target_q: ArrayLike | None = None) -> dict[str, Floats]:
        scores, margin = super().score(q, gamma), TOLERANCE * self.stretch * np.abs(self.model.reward).max()
        scores["optimal"] = np.heaviside(scores["greedy_return"] - self.best_return() + margin, 1)
        scores["greedy_gain"] = scores["greedy_return"] / self.stretch
        if target_q is not None:
            counted = self.reachable & np.isfinite(target := np.asarray(target_q))
            scores["value_error"] = (np.asarray(q)[:, counted] - target[counted]).std(1)
        return scores

    def _score_greedy(self, policies: Flags, standards: object, budget: Budget) -> dict[str, Floats | Flags]:
        model, dynamics = self.model, self._restarting
        followed = Followed.of(dynamics, extended(model, model.start), with_restart(model, policies), budget)
        chains, duration = followed.chains, (followed.state < model.n_states).astype(np.float64)
        gains = Chain(chains.transition, duration).average(followed.mean(dynamics.reward))
        steps = np.full(len(policies), float(self.stretch))
        return {"greedy_return": steps * chains.total(chains.start * gains), "greedy_steps": steps}

    def _standards_at(self, gamma: float) -> list:  # type: ignore[type-arg]
        return []
