"""Exact scores of learned Q-tables where the aim is the average reward."""

from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats
from torch_sarsa.exact.chains import Budget, Followed
from torch_sarsa.exact.errors import TooLarge, remembered
from torch_sarsa.exact.gain import (
    Chain,
    LongRun,
    best_long_run,
    extended,
    has_traps,
    restarting,
    with_restart,
)
from torch_sarsa.exact.precise import precise_gains
from torch_sarsa.exact.score import Scorer
from torch_sarsa.exact.standard import TOLERANCE

_best_long_run = remembered(best_long_run)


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
        return _best_long_run(self.model)

    def best_return(self, max_work: float = np.inf) -> float:
        return self.stretch * float(self.model.start @ self.best.gains)

    def fixed_point(self, gamma: float, beyond: float, **exploring: float) -> Floats | None:
        """Where gains differ between states, no one reward rate lets the values settle."""
        if (epsilon := exploring.get("epsilon")) is None or has_traps(self.model):
            return None
        return (best_long_run(self.model, epsilon) if epsilon else self.best).q

    def score(self, q: ArrayLike, gamma: float, target_q: ArrayLike | None = None) -> dict[str, Floats]:
        scores = super().score(q, gamma)
        scores["greedy_gain"] = scores["greedy_return"] / self.stretch
        if target_q is not None:
            counted = self.reachable & np.isfinite(target := np.asarray(target_q))
            scores["value_error"] = (np.asarray(q)[:, counted] - target[counted]).std(1)
        return scores

    def _score_greedy(self, policies: Flags, gamma: float, budget: Budget) -> dict[str, Floats | Flags]:
        (gain, size), steps = self._rates(policies, budget), np.full(len(policies), float(self.stretch))
        scores: dict[str, Floats | Flags] = {"greedy_return": steps * gain, "greedy_steps": steps}
        if self._knows_optimum(gamma):
            best, best_size = self._best_rates
            scores["optimal"] = gain >= best - TOLERANCE * (size + best_size)
        return scores

    @cached_property
    def _best_rates(self) -> Floats:
        return self._rates(self.best.policy[None] > 0, Budget(np.inf))

    def _rates(self, policies: Flags, budget: Budget) -> Floats:
        """Return [2, N]: the gain from the start, and what it would be if no reward were negative."""
        model, dynamics = self.model, self._restarting
        followed = Followed.of(dynamics, extended(model, model.start), with_restart(model, policies), budget)
        chains, duration = followed.chains, (followed.state < model.n_states).astype(np.float64)
        chain, reward = Chain(chains.transition, duration), followed.mean(dynamics.reward)
        rewards = np.array([reward, np.abs(reward)])
        rates = np.array([chain.average(each) for each in rewards])
        if len(slow := np.flatnonzero(chains.anywhere(chain.slow))):
            part, nodes = chains.select(slow)
            rates[:, nodes] = precise_gains(part.transition, rewards[:, nodes], duration[nodes], budget)
        return np.array([chains.total(chains.start * each) for each in rates])

    def _knows_optimum(self, gamma: float) -> bool:
        with suppress(TooLarge):
            return bool(self.best)
        return False
