"""Scores what runs have learned: exactly where there is a model, and by playing where there is not."""

from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.envs.model.mdp import Floats
from torch_sarsa.exact.errors import TooLarge, Unbounded
from torch_sarsa.scoring.aims import aim_of
from torch_sarsa.scoring.play import frozen, play
from torch_sarsa.settings.options import Settings
from torch_sarsa.study.prediction import exact_prediction
from torch_sarsa.study.study import Study
from torch_sarsa.values.choose import table_of

if TYPE_CHECKING:
    from torch_sarsa.exact.prediction import Prediction
    from torch_sarsa.exact.score import Scorer

# Without a model, a policy's episodes double until it has played a twentieth of its learning steps.
PLAYED_EPISODES, TYPICAL_LENGTH = [4 << i for i in range(15)], 100
SCORES_PLAYED = {
    "greedy_return": "return",
    "greedy_steps": "length",
    "greedy_episodes": "episodes",
    "finished": "finished",
}
# The middle of the last fifth but one of a budget.
EARLIER = 0.7
# Beyond this, the fixed point of an exploring policy costs more than it tells.
MOST_EXPLORING_OUTCOMES = 200_000
# A tenth of what `solve` allows: here the best return is only an aside to training.
BEST_RETURN_WORK = 3e9
HURRIED_WORK, HURRIED_WORK_PER_RUN = 1e8, 3e5


class GreedyScorer:
    """Keeps the exact answers of one study, each worked out once. SciPy is imported only when one is needed."""

    def __init__(self, study: Study) -> None:
        self.study, self.model = study, study.task.model
        self.continuing = study.settings[0].average_reward
        self._fixed_points: dict[tuple[float, str, float, float], Floats | None] = {}

    @cached_property
    def exact(self) -> "Scorer":
        from torch_sarsa.exact.score import Scorer

        assert self.model is not None
        if self.continuing:
            from torch_sarsa.exact.gain_score import GainScorer

            return GainScorer(self.model, self.study.task.limit)
        return Scorer(self.model, self.study.task.limit)

    @cached_property
    def hurried(self) -> "GreedyScorer":
        """The same scorer, but giving up after about a tenth of a second."""
        scorer = copy(self)
        scorer.exact = copy(self.exact)
        scorer.exact.max_work, scorer.exact.work_per_run = HURRIED_WORK, HURRIED_WORK_PER_RUN
        return scorer

    @cached_property
    def best_return(self) -> float | None:
        if self.model is not None:
            with suppress(TooLarge):
                return self.exact.best_return(BEST_RETURN_WORK)
        return None

    @property
    def out_of_reach(self) -> int:
        """How many states no run can learn, since the time limit ends every episode before it acts there."""
        return 0 if self.model is None else int(self.exact.out_of_reach.sum())

    def prediction(self, settings: Settings) -> "Prediction | None":
        """Return the exact values of the fixed policy that this setting learns about, where they are known."""
        return exact_prediction(settings, self.study.task)

    def fixed_point(self, settings: Settings) -> Floats | None:
        """Return the [S, A] values that this setting approaches at its final exploration, where they are known."""
        if exact := self.prediction(settings):
            return exact.q
        if self.model is None or settings.predicted or ":" in settings.plain()["algo"]:
            return None
        name, level = "epsilon", 0.0
        if settings.algo != "q-learning" and settings.policy != "ucb":
            if settings.policy not in ("epsilon-greedy", "softmax"):
                return None
            name = "epsilon" if settings.policy == "epsilon-greedy" else "temperature"
            level = settings.rates[name].last(settings.budget, settings.episodes or np.inf)
        if level and len(self.model.reward) > MOST_EXPLORING_OUTCOMES:
            return None
        beyond = settings.gamma * settings.start_value if self.out_of_reach else 0.0
        key = (settings.gamma, name if level else "epsilon", level, beyond)
        if key not in self._fixed_points:
            self._fixed_points[key] = None
            with suppress(TooLarge, Unbounded):
                self._fixed_points[key] = self.exact.fixed_point(settings.gamma, beyond, **{key[1]: level})
        return self._fixed_points[key]

    def exactly(self, settings: Settings, parameters: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return [N] exact scores; none without a model, or with one too large for them."""
        if self.model is not None and (q := table_of(parameters, settings, self.study.space)) is not None:
            with suppress(TooLarge):
                tables = q.detach().cpu().numpy()
                if predicted := self.prediction(settings):
                    scores = predicted.score(tables)
                elif settings.predicted:
                    return {}
                else:
                    scores = self.exact.score(tables, settings.gamma, self.fixed_point(settings))
                found = {name: torch.from_numpy(x) for name, x in scores.items()}
                return aim_of(settings, self.study).with_rates(found)
        return {}

    def score(
        self, settings: Settings, parameters: Mapping[str, Tensor], first_run: int
    ) -> dict[str, Tensor]:
        """Return [N] scores of the greedy policies. `greedy_episodes` is there if they come from playing.

        Where exploring falls over the budget, returns rise even if nothing more is learned. `replayed_return`
        tells the two apart: it is what the final values earn while exploring as much as the run did `EARLIER`.
        """
        aim = aim_of(settings, self.study)
        if (scores := self.exactly(settings, parameters)) or not aim.controls:
            return scores
        steps = settings.steps or settings.budget * TYPICAL_LENGTH

        def played(still: Settings) -> dict[str, Tensor]:
            return play(self.study, still, parameters, first_run, settings.seed, PLAYED_EPISODES, steps // 20)

        greedy = played(frozen(settings, explore=False))
        scores = {name: greedy[key] for name, key in SCORES_PLAYED.items()}
        if earlier := earlier_exploring(settings):
            scores["replayed_return"] = played(frozen(settings.changed(earlier), explore=True))["return"]
        return aim.with_rates(scores)


def earlier_exploring(settings: Settings) -> dict[str, float]:
    """Return a built-in policy's ε or temperature as it was `EARLIER`, if it changes evenly over the budget."""
    name = {"epsilon-greedy": "epsilon", "softmax": "temperature"}.get(str(settings.policy))
    if not (name and settings.rates[name].spans_budget):
        return {}
    start, end = settings.rates[name].numbers
    return {name: start + EARLIER * (end - start)}
