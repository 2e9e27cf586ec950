"""Exact returns against which a learned policy is measured, each worked out once for a study."""

from contextlib import suppress
from functools import cached_property
from weakref import WeakKeyDictionary, proxy

import numpy as np

from torch_sarsa.exact.errors import TooLarge, Unbounded
from torch_sarsa.scoring.greedy import GreedyScorer
from torch_sarsa.settings.options import Settings

# A shortfall is large if it is this share of the best return, or of what that adds to the return of random play.
LARGE = 0.1
RANDOM_PLAY_WORK = 5e8

_known: WeakKeyDictionary[GreedyScorer, "Shortfall"] = WeakKeyDictionary()


class Shortfall:
    """A return that is too costly to find, or that needs a model, is NaN, which no comparison passes."""

    def __init__(self, scorer: GreedyScorer) -> None:
        self._scorer: GreedyScorer = proxy(scorer)
        self._optimal: dict[float, float] = {}
        self._exploring: dict[int, float] = {}

    @classmethod
    def of(cls, scorer: GreedyScorer) -> "Shortfall":
        return _known.get(scorer) or _known.setdefault(scorer, cls(scorer))

    def best(self, settings: Settings) -> float:
        """Return the best possible return, or failing that the optimal policy's."""
        best = self._scorer.best_return
        if best is None:
            return np.nan if self._scorer.model is None else self.optimal_at(settings.gamma)
        return best

    def is_large(self, earned: float, best: float) -> bool:
        """Adding a constant to the rewards can hide a shortfall beside the best return, but not beside random play."""
        gap = best - earned
        if not gap > 1e-9 * max(abs(best), abs(earned)):
            return False
        return gap > LARGE * abs(best) or gap > LARGE * (best - self._random_play)

    def optimal_at(self, gamma: float) -> float:
        """Return what the policy that `solve` gives at this γ earns."""
        from torch_sarsa.exact.solve import optimal

        if gamma not in self._optimal:
            exact, self._optimal[gamma] = self._scorer.exact, np.nan
            with suppress(TooLarge, Unbounded):
                chosen = optimal(exact.model, gamma).policy[:, None] == np.arange(exact.model.n_actions)
                self._optimal[gamma] = exact.returns(chosen[None])[0].item()
        return self._optimal[gamma]

    def while_exploring(self, settings: Settings) -> float:
        """Return what the greedy policy earns on the values that allow for the setting's last exploring, if any."""
        scorer = self._scorer
        q = scorer.fixed_point(settings)
        if q is None or q is scorer.fixed_point(settings.changed({"algo": "q-learning"})):
            return np.nan
        # The scorer keeps each fixed point, so its id is not reused.
        if id(q) not in self._exploring:
            self._exploring[id(q)] = np.nan
            with suppress(TooLarge):
                self._exploring[id(q)] = scorer.exact.score(q[None], settings.gamma)["greedy_return"].item()
        return self._exploring[id(q)]

    @cached_property
    def _random_play(self) -> float:
        from torch_sarsa.exact.score import Scorer

        model, limit = self._scorer.exact.model, self._scorer.exact.limit
        evenly = model.mask / np.maximum(model.mask.sum(-1, keepdims=True), 1)
        with suppress(TooLarge):
            return float(Scorer(model, limit, RANDOM_PLAY_WORK).returns(evenly[None])[0][0])
        return np.nan
