"""Settings chosen from a model's size, paths and rewards, for tasks that bring none of their own."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.settings.code import learner_kind
from torch_sarsa.study.survey import Survey

GAMMA, STEPS, RUNS = 0.99, 4_000_000, 32
# Steps of one run, and of all runs where more than two fit. Either takes some seconds.
MOST_STEPS, ALL_STEPS = 450_000_000, 300_000_000
# A value settles once its step sizes add up to 3 horizons, and a falling α averages half its start.
SETTLING = 6
# The first α that suffices where an episode ends at its best reward, and where noise adds up over a horizon.
ALPHA, CALM_ALPHA = 0.5, 0.1
LONG_PATH, MANY_PAIRS, CACHED_PAIRS = 50, 500, 100_000


class Choice(NamedTuple):
    value: float | str
    why: str


class Tuning:
    """The choices for one combination. Each follows from the task and the values of the other options.

    A method returns None where the general default will do.
    """

    def __init__(self, model: MDP, limit: int, given: Mapping[str, Any]) -> None:
        self.survey, self.limit, self.given = Survey.of(model), limit, given
        self.policy = given.get("policy", "epsilon-greedy")
        self.table = given.get("values", "table") == "table"

    def choices(self) -> Iterator[tuple[str, Choice]]:
        """Yield the choices for the options that were not given, working out no others."""
        methods: dict[str, Callable[[], Choice | None]] = {"gamma": self.gamma}
        if self.table:
            methods |= {"q_init": self.q_init, "alpha": self.alpha, "runs": self.runs}
            methods |= {} if "episodes" in self.given else {"steps": self.steps}
            methods |= {"epsilon": self.epsilon} if self.policy == "epsilon-greedy" else {}
        methods |= {"temperature": self.temperature} if self.policy == "softmax" else {}
        methods |= {"ucb_c": self.ucb_c} if self.policy == "ucb" else {}
        for name, method in methods.items():
            if name not in self.given and (choice := method()):
                yield name, choice

    def far_sighted(self) -> Choice | None:
        path = min(self.survey.path, self.limit)
        if (shrink := rounded(1 / path, 1)) >= 1 - GAMMA - 1e-9:
            return None
        return Choice(round(1 - shrink, 12), f"the best reward is {self.survey.path:,} moves from the start")

    def gamma(self) -> Choice | None:
        survey = self.survey
        affordable = self._most_steps * CALM_ALPHA / (SETTLING * survey.pairs)
        horizon = max(affordable, survey.path, 10)
        if self.table and survey.recurring and (gamma := round(1 - 1 / horizon, 2)) < GAMMA:
            return Choice(
                gamma, "with so many states, values that look further ahead would not settle in time"
            )
        return self.far_sighted()

    def q_init(self) -> Choice | None:
        if not self.why_directed or not (start := self.optimistic):
            return None
        return Choice(start, f"{self.why_directed}, so untried actions start out looking best")

    def epsilon(self) -> Choice | None:
        if not self._directed:
            return None
        start = rounded(0.02 / self.survey.path, 1)
        return Choice(
            f"linear:{start:g}:0", "untried actions already look best, so few random ones are needed"
        )

    def temperature(self) -> Choice:
        start = rounded(0.01 * self._action_gap if self._directed else 0.3 * self.survey.spread)
        return Choice(f"linear:{start:g}:{start / 1000:g}", self._by_scale)

    def ucb_c(self) -> Choice:
        return Choice(rounded(self._action_gap), self._by_scale)

    def alpha(self) -> Choice | None:
        if not self._directed:
            return None
        updates = self.given.get("steps", self._steps) * self._updates_a_step / self.survey.pairs
        start = rounded(min(1, max(CALM_ALPHA, SETTLING * self._horizon / updates)), 1)
        return Choice(f"linear:{start:g}:0", "large enough for the values to settle within the budget")

    def steps(self) -> Choice | None:
        return Choice(self._steps, self._by_size) if self._steps > STEPS else None

    def runs(self) -> Choice | None:
        steps = self.given.get("steps", math.inf)
        if steps * RUNS <= ALL_STEPS or (runs := ALL_STEPS // min(steps, self._steps)) >= RUNS:
            return None
        return Choice(max(2, runs), self._by_size)

    @cached_property
    def optimistic(self) -> float:
        """A starting value that is not below the start's optimal value, and 0 if that will do."""
        ceiling, cost = self.survey.ceiling(self._gamma), -self.survey.best_midway
        if ceiling <= 0 or (cost > 0 and min(self.survey.path - 1, self._horizon) >= ceiling / cost):
            return 0.0
        return rounded(ceiling, up=True)

    @cached_property
    def _gamma(self) -> float:
        return float(self.given["gamma"] if "gamma" in self.given else (self.gamma() or (GAMMA,))[0])

    @property
    def _horizon(self) -> float:
        """About how many steps a value looks ahead."""
        if self.survey.recurring and self._gamma < 1:
            return 1 / (1 - self._gamma)
        return 1 / max(1 - self._gamma, min(1 - GAMMA, 0.5 / self.survey.path))

    @property
    def _updates_a_step(self) -> int:
        return 1 + int(self.given.get("planning_steps", 0))

    @property
    def _most_steps(self) -> float:
        """A step takes longer with many actions, and where short paths jump all over a table that no cache holds."""
        survey = self.survey
        jumping = min(4, survey.pairs / CACHED_PAIRS) if survey.path <= LONG_PATH else 1
        return MOST_STEPS / max(1, jumping, survey.model.n_actions / 8)

    @cached_property
    def _steps(self) -> int:
        needed = (
            self.survey.pairs * SETTLING * self._horizon / (CALM_ALPHA if self.survey.recurring else ALPHA)
        )
        return max(STEPS, int(rounded(min(needed, self._most_steps) / self._updates_a_step)))

    @cached_property
    def why_directed(self) -> str | None:
        """Why random actions would not explore this task well enough, if they would not."""
        survey = self.survey
        if not self._optimism_works:
            return None
        if survey.hidden:
            return "random actions seldom find the best reward"
        if self.policy == "ucb":
            return "UCB seldom returns to an action that it tried before the values rose"
        if survey.recurring and survey.ending.any() and survey.pairs > MANY_PAIRS:
            return "among so many states, random actions keep ending episodes that would go on paying"
        return None

    @cached_property
    def _directed(self) -> bool:
        """Whether it is the optimism of the starting values that explores."""
        if not (self._optimism_works and (self.why_directed or self.survey.path > LONG_PATH)):
            return False
        return bool(self.given.get("q_init", self.optimistic if self.why_directed else 0) >= self.optimistic)

    @property
    def _optimism_works(self) -> bool:
        """Whether each pair's starting value lasts until it is tried, and then wears off even in a loop."""
        own = learner_kind(self.given.get("algo")) == "table"
        kept = self.table and not (own or self.given.get("first_reward_reset"))
        return kept and (self._gamma < 1 or self.survey.best_midway < 0)

    @property
    def _action_gap(self) -> float:
        """About what one wasted step costs."""
        return self.survey.spread / self._horizon

    @property
    def _by_scale(self) -> str:
        return f"rewards differ by up to {self.survey.spread:.3g}"

    @property
    def _by_size(self) -> str:
        return f"there are {self.survey.pairs:,} state-action pairs to learn"


def rounded(value: float, digits: int = 2, up: bool = False) -> float:
    """Return a positive number with so many significant digits, within what float32 holds."""
    value = min(max(value, 1e-25), 1e38)
    unit = 10.0 ** (math.floor(math.log10(value)) - digits + 1)
    return float(f"{math.ceil(value / unit - 1e-6) * unit if up else value:.{digits}g}")
