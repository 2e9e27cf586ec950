"""The values that a learner should find for a fixed target policy, and how far its own are from them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.evaluate import policy_values
from torch_sarsa.exact.graph import distances


def pairs_taken(model: MDP, takes: Flags, limit: int | None = None) -> Flags:
    """Return [S, A], the pairs that a behaviour comes to within the limit, if it `takes` those of [S, A]."""
    moves = Dynamics.of(model).graph(takes.T)
    return takes & (distances(moves, model.start > 0) < (limit or np.inf))[:, None]


@dataclass(frozen=True, eq=False)
class Prediction:
    """The exact values of a policy π, as `solve` gives them, where a behaviour lets them be learned.

    Attributes:
        policy: [S, A], π.
        pairs: [S, A], those that the behaviour comes to within the time limit.
        q, values: [S, A] and [S], NaN elsewhere.
        out_of_reach: how many more states it would come to without the limit.
    """

    model: MDP
    policy: Floats
    gamma: float
    pairs: Flags
    q: Floats
    values: Floats
    start_value: float
    out_of_reach: int

    @classmethod
    def of(cls, model: MDP, policy: Floats, takes: Flags, gamma: float, limit: int) -> "Prediction":
        exact, pairs = policy_values(model, policy, gamma), pairs_taken(model, takes, limit)
        reached = pairs.any(-1)
        q, values = np.where(pairs, exact.q, np.nan), np.where(reached, exact.values, np.nan)
        beyond = int((pairs_taken(model, takes).any(-1) & ~reached).sum())
        return cls(model, policy, gamma, pairs, q, values, exact.start_value, beyond)

    @cached_property
    def horizon(self) -> float:
        """How many steps a value adds up, on average over the states: each is discounted, and costs 1."""
        counting = replace(self.model, reward=np.ones_like(self.model.reward))
        steps = policy_values(counting, self.policy, min(self.gamma, 1 - 1e-6)).values
        return float(steps[self.pairs.any(-1)].mean())

    def score(self, q: Floats) -> dict[str, Floats]:
        """Return [N] scores of [N, S, A] tables: the RMS errors of Q and of V, and V's mean over the start states."""
        reached = self.pairs.any(-1)
        with np.errstate(over="ignore", invalid="ignore"):
            values = np.einsum("nsa,sa->ns", q, self.policy)
            return {
                "value_error": _rms(q[:, self.pairs] - self.q[self.pairs]),
                "state_value_error": _rms(values[:, reached] - self.values[reached]),
                "start_value": np.einsum("ns,s->n", values, self.model.start),
            }


def _rms(errors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.square(np.ascontiguousarray(errors)).mean(1)))
