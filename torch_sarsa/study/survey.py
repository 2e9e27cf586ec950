"""What a model's rewards and connections say about learning it. Each fact is worked out when first asked for."""

from functools import cached_property
from weakref import WeakKeyDictionary, proxy

import numpy as np

from torch_sarsa.envs.model.mdp import MDP

_surveys: WeakKeyDictionary[MDP, "Survey"] = WeakKeyDictionary()


class Survey:
    """SciPy is slow to import, so the facts that every job needs do without it."""

    def __init__(self, model: MDP) -> None:
        self.model: MDP = proxy(model)
        size = np.abs(model.reward) + (0 if model.noise is None else 7 * model.noise)
        self.largest = float(size.max())
        self._largest_midway = float(size.max(where=~model.terminated, initial=0))

    @classmethod
    def of(cls, model: MDP) -> "Survey":
        return _surveys.get(model) or _surveys.setdefault(model, cls(model))

    def value_bound(self, horizon: float) -> float:
        """Return a size that no sum of so many rewards exceeds."""
        return self.largest + self._largest_midway * (horizon - 1)

    @cached_property
    def plainly_ends(self) -> bool:
        """Whether every state can reach an end, and only actions that may end the episode gain reward."""
        from torch_sarsa.exact.dynamics import Dynamics
        from torch_sarsa.exact.graph import reaching

        dynamics = Dynamics.of(self.model)
        hopeful = reaching(dynamics.follow(dynamics.legal), np.any(dynamics.ending > 0, axis=0))
        return not (dynamics.legal & ~hopeful).any() and not (dynamics.reward[dynamics.ending == 0] > 0).any()
