"""The gain and differential values that a learner should find for a fixed target policy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats
from torch_sarsa.errors import InputError
from torch_sarsa.exact.gain import extended, long_run, restarting, with_restart
from torch_sarsa.exact.graph import traps
from torch_sarsa.exact.prediction import Prediction, pairs_taken

# About how many steps a task that never ends takes to forget where it was.
USUAL_MEMORY, LONGEST_EPISODE = 30, 1e5


@dataclass(frozen=True, eq=False)
class GainPrediction(Prediction):
    """Its values are the bias. Adding a constant to them all changes no TD error, so none is counted as an error."""

    gain: float

    @classmethod
    def in_long_run(cls, model: MDP, policy: Floats, takes: Flags) -> Self:
        exact, pairs = long_run(model, policy), pairs_taken(model, takes)
        reached = pairs.any(-1)
        label = traps(restarting(model).follow(with_restart(model, policy).T), extended(model, ~reached) > 0)
        if (count := len(np.unique(label[label >= 0]))) > 1:
            raise InputError(
                f"The policy has {count:,} sets of states that it never leaves, so no one reward rate fits its "
                "values. solve gives the gain of each state. To learn them, give a gamma in place of average_reward."
            )
        q, values = np.where(pairs, exact.q, np.nan), np.where(reached, exact.bias, np.nan)
        bias, gain = float(model.start @ exact.bias), float(model.start @ exact.gains)
        return cls(model, policy, 1.0, pairs, q, values, bias, 0, gain)

    @cached_property
    def horizon(self) -> float:
        """Values look ahead until the next episode starts, where one does."""
        return steps if (steps := super().horizon) < LONGEST_EPISODE else USUAL_MEMORY

    def aligned(self, q: Floats) -> Floats:
        """Return [..., S, A] tables, each less the constant by which it is off on average."""
        return np.asarray(q - (q[..., self.pairs] - self.q[self.pairs]).mean(-1)[..., None, None])

    def score(self, q: Floats) -> dict[str, Floats]:
        with np.errstate(over="ignore", invalid="ignore"):
            return super().score(self.aligned(q))
