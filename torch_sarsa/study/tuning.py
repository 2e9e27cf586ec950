"""Settings chosen from a model's size, paths and rewards, for tasks that bring none of their own."""

import math
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from torch_sarsa.envs.task import Task
from torch_sarsa.settings.code import learner_kind
from torch_sarsa.settings.options import Settings
from torch_sarsa.settings.prediction import is_fixed
from torch_sarsa.study.survey import Survey

GAMMA, STEPS, RUNS = 0.99, 4_000_000, 32
# Rates that fall to 0 first explore and then average out the noise, whatever the budget is.
MODEL: dict[str, Any] = {
    "gamma": GAMMA,
    "alpha": "linear:0.5:0",
    "epsilon": "linear:0.3:0",
    "steps": STEPS,
    "runs": RUNS,
}
LIVE = {**MODEL, "steps": 200_000, "runs": 3}
# Steps of one run, and of all runs where more than two fit. Either takes some seconds.
MOST_STEPS, ALL_STEPS = 450_000_000, 300_000_000
# A value settles once its step sizes add up to 3 horizons, and a falling α averages half its start.
SETTLING = 6
# The first α that suffices where an episode ends at its best reward, and where noise adds up over a horizon.
ALPHA, CALM_ALPHA = 0.5, 0.1
LEAST_ALPHA, LONG_PATH, CACHED_PAIRS = 0.03, 50, 100_000
# Rewards this many spreads from their mean make any task a gamble.
LUCKY = 3
# In a gamble, how often ε has each action tried in the longest episode, and the least n of the α n / (10n + visits).
TRIES, LEAST_SCALE = 0.4, 10
# A gamble that bears this ε bears a large bonus for UCB.
LEAST_DARING = 0.05


class Choice(NamedTuple):
    value: float | str
    why: str


class Tuning:
    """The choices for a job. They hold for all its settings, so that a sweep varies only what its labels say.

    Each follows from the task and from the values of the other options, in the setting that learns slowest.
    The method of an option returns None where the general default will do.

    Args:
        settings: with the general defaults in place of the options not `given`.
    """

    def __init__(self, task: Task, settings: Sequence[Settings], given: Collection[str]) -> None:
        assert task.model
        self.survey, self.limit = Survey.of(task.model), task.limit
        self.settings, self.given = settings, given
        # With the step in the state, no action would seem to stay put.
        self.timeless = Survey.of(task.unwrapped.model or task.model)
        self.policies = {each.policy for each in settings}
        self.table = all(each.values == "table" for each in settings)
        self.ends_at, self.average = settings[0].horizon, settings[0].average_reward

    def choices(self) -> dict[str, Choice]:
        """Return the choices for the options that were not given, working out no others."""
        applies = {
            "gamma": not (self.ends_at or self.average),
            **dict.fromkeys(("rate_init", "eta"), self._explores_by_rate),
            "q_init": self.table,
            "alpha": self.table,
            "epsilon": "epsilon-greedy" in self.policies,
            "temperature": "softmax" in self.policies,
            "ucb_c": "ucb" in self.policies,
            "steps": self.table and "episodes" not in self.given,
            "runs": self.table and "episodes" not in self.given,
        }
        names = [name for name in applies if applies[name] and name not in self.given]
        return {name: choice for name in names if (choice := getattr(self, name)())}

    def gamma(self) -> Choice | None:
        choice = self._suited_gamma
        too_far = self.table and choice and float(choice.value) > GAMMA and not self._settles
        return None if too_far else choice

    def q_init(self) -> Choice | None:
        if not (self.why_optimistic and self.optimistic and self._settles):
            return None
        return Choice(self.optimistic, f"{self.why_optimistic}, so untried actions start out looking best")

    def rate_init(self) -> Choice:
        best = float(f"{self.survey.reward.max():.2g}")
        return Choice(best, "while the reward rate is too high, untried actions look best")

    def eta(self) -> Choice:
        # R̄ falls by η times the fall of all the values together, so its optimism lasts for about 3 rewards a pair.
        return Choice(rounded(0.3 / self.survey.pairs, 1), self._by_size)

    def epsilon(self) -> Choice | None:
        survey = self.survey
        if self._averages:
            return Choice(f"linear:{self._daring:g}:0", "an action that had bad luck must be tried again")
        if not self._directed:
            return None
        # Where rewards recur, one random action can lose all that lies within the horizon.
        at_risk = max(survey.path, self._horizon * survey.recurring)
        start = f"linear:{sparing(at_risk):g}:0" if survey.random else 0.0
        return Choice(start, "untried actions already look best, so random ones would add little")

    def temperature(self) -> Choice | None:
        if not self._settles:
            return None
        # Q-learning's values lose nothing by exploring.
        least = float(all(each.algo == "q-learning" for each in self.settings))
        usual = max(least, 0.3 * self.survey.spread * self._luck)
        start = rounded(0.01 * self._action_gap if self._directed and not self._gamble else usual)
        return Choice(f"linear:{start:g}:{start / 1000:g}", self._by_scale)

    def ucb_c(self) -> Choice | None:
        if self._large_bonus and self._settles:
            return Choice(rounded(self.survey.spread * self._luck), self._by_scale)
        return Choice(rounded(self._action_gap), self._by_scale) if self._directed else None

    def alpha(self) -> Choice | None:
        if self._averages and self._alpha_by_visits:
            return Choice(self._alpha_by_visits, "luck evens out only over many tries of an action")
        calmer = (self.average or self.ends_at) and self._alpha < ALPHA
        if not (self._directed or calmer) or self._alpha == ALPHA:
            return None
        return Choice(f"linear:{self._alpha:g}:0", "that lets the values settle within the budget")

    def steps(self) -> Choice | None:
        return Choice(self._steps, self._by_size) if self._steps > STEPS else None

    def runs(self) -> Choice | None:
        steps = max(each.budget for each in self.settings) if "steps" in self.given else math.inf
        if steps * RUNS <= ALL_STEPS or (runs := ALL_STEPS // min(steps, self._steps)) >= RUNS:
            return None
        return Choice(max(2, runs), self._by_size)

    @cached_property
    def optimistic(self) -> float:
        """A starting value that is not below the start's optimal value, and 0 if that will do."""
        survey, cost = self.survey, -self.survey.best_midway
        ends = self.ends_at or (self._gamma == 1 and survey.best_midway >= 0)
        ceiling = survey.ceiling(min(self._gamma, 1 - 1 / self._horizon) if ends else self._gamma)
        ceiling = min(ceiling, survey.loot)
        if ceiling <= 0 or (cost > 0 and min(self.survey.path - 1, self._horizon) >= ceiling / cost):
            return 0.0
        return rounded(ceiling, up=True)

    @cached_property
    def why_optimistic(self) -> str | None:
        """Why random actions would not explore this task well enough, if they would not."""
        survey = self.survey
        if not self._optimism_works:
            return None
        if survey.search > self.limit:
            return "random actions seldom find the best reward"
        if self.ends_at and survey.search > 1:
            return "each step has values of its own, which random actions seldom reach"
        if "ucb" in self.policies and not self._large_bonus:
            return "UCB seldom returns to an action that it tried before the values rose"
        if survey.recurring and survey.ending.any():
            return "random actions keep ending episodes that would go on paying"
        if survey.safer_to_wait:
            return "random actions lose so much that standing still would look best"
        if self._gamble and self.timeless.can_cash_in:
            return "stopping pays before the worth of going on is known"
        return None

    @cached_property
    def _gamble(self) -> bool:
        """Whether each action must be tried again and again to even out its luck, and random actions can do that."""
        survey = self.survey
        if self.average or survey.pairs > CACHED_PAIRS or not (self._steered and survey.random):
            return False
        if self.timeless.can_cash_in:
            return True
        if survey.path > LONG_PATH:
            return False
        if survey.luck > LUCKY:
            return True
        # Where random actions are costly, SARSA learns to avoid them: it waits against a wall, or goes far round.
        return not (self.timeless.slippery or ((survey.recurring or self._hazard) and survey.goes_round))

    @property
    def _averages(self) -> bool:
        return self._gamble and self._settles

    @property
    def _daring(self) -> float:
        """The ε that a gamble bears. Random actions add up over an episode, and SARSA's values allow for them all."""
        survey = self.survey
        if survey.pitfall:
            return sparing(survey.path)  # With more, standing still would look best.
        actions = survey.pairs / survey.model.mask.any(1).sum()
        return min(1, rounded(TRIES * actions * survey.luck / max(survey.throws, survey.path), 1))

    @property
    def _large_bonus(self) -> bool:
        """Whether UCB's bonus can be as large as the rewards. Unlike ε it never falls, so the task must bear it."""
        return self._gamble and self._daring >= LEAST_DARING

    @property
    def _hazard(self) -> bool:
        """Whether every step costs, and one can cost more than all the way does."""
        return 0 < -self.survey.best_midway * self.survey.path < self.survey.spread

    @cached_property
    def _alpha_by_visits(self) -> str | None:
        """The α under which each pair averages out its own luck, unless optimism would outlast it in a loop.

        Under one α for all, an action whose value falls by bad luck is passed over, and so stays too low.
        """
        survey = self.survey
        start = self.why_optimistic and self.optimistic
        if "q_init" in self.given:
            start = max(each.start_value for each in self.settings) > 0
        if start and survey.endless:
            return None
        # The sum of this α grows only as n · log(visits), and must outlast the steps that a value looks ahead.
        ahead = self._horizon if survey.endless else min(self._horizon, survey.longest)
        # Where every step costs, the values of all the states beside the way must first fall from 0.
        way = survey.path * (2 if survey.best_midway < 0 else 0.5)
        n = round(max(LEAST_SCALE, way, ahead * survey.recurring))
        return f"{n}/({10 * n}+visits)"

    @cached_property
    def _directed(self) -> bool:
        """Whether it is the optimism of the starting values that explores."""
        survey = self.survey
        if not (self._optimism_works and self._settles):
            return False
        if "q_init" in self.given and min(each.start_value for each in self.settings) < self.optimistic:
            return False
        if self.why_optimistic or self.optimistic:
            return bool(self.why_optimistic)
        # Costs make 0 optimistic. Random actions then only lead SARSA astray: over a long way, and where one
        # can cost more than all the way does. With bad luck and a large α, though, they are the only way back.
        alpha = max(each.alpha.largest for each in self.settings) if "alpha" in self.given else self._alpha
        return survey.path > LONG_PATH or (self._hazard and (alpha <= CALM_ALPHA or not survey.random))

    @cached_property
    def _settles(self) -> bool:
        """Whether the budget, α and ε let the values settle. Until they do, optimism only hides what was learned."""
        alpha = min(map(self._worth_of_alpha, self.settings))
        # In a gamble the plain defaults would do worse still. Over a horizon that holds only for rare, large prizes.
        spared = self._gamble and (not self.ends_at or self.survey.luck > LUCKY)
        noise_adds_up = self.survey.random and self.survey.recurring and not spared
        if noise_adds_up and self._updates < 0.9 * min(self._needed / CALM_ALPHA, self._most_steps):
            return False
        # Over a long way nothing does better, so there the longest budget that is chosen counts as enough.
        enough = 0.9 * self._most_steps if self.survey.path > LONG_PATH else math.inf
        return alpha * self._updates >= min(self._needed, enough)

    def _worth_of_alpha(self, settings: Settings) -> float:
        """Return the start of an α that falls evenly to 0, and settles the values as well as this setting's."""
        alpha = settings.alpha
        # Random actions make the values of every method but Q-learning noisy.
        epsilon = settings.epsilon if "epsilon" in self.given and settings.algo != "q-learning" else None
        if epsilon and epsilon.last(settings.budget, math.inf):
            return 0
        if "alpha" not in self.given or (self._gamble and str(alpha) == self._alpha_by_visits):
            return 1
        if alpha.spans_budget and not alpha.numbers[1]:
            return alpha.first
        # Under any other α noise never dies out, so there must be none.
        noisy = self.survey.random or (epsilon and epsilon.largest)
        return 0 if noisy else 2 * min(alpha.first, alpha.last(settings.budget, math.inf))

    @property
    def _alpha(self) -> float:
        least = LEAST_ALPHA if self.survey.random else ALPHA
        return min(1, max(least, math.ceil(100 * self._needed / self._updates - 1e-6) / 100))

    @property
    def _needed(self) -> float:
        """The updates in which all the values settle, under an α that falls from 1. No γ shortens the way."""
        far = far_sighted(self.survey.path, self.limit)
        return self.survey.pairs * SETTLING * max(self._horizon, 1 / (1 - float(far.value)) if far else 0)

    @cached_property
    def _updates(self) -> float:
        """The fewest updates that a run makes. An episode that can end is taken to go the shortest way."""
        steps = self._steps
        if {"steps", "episodes"} & set(self.given):
            length = min(self.survey.path, self.limit) if self.survey.ending.any() else self.limit
            steps = min(each.steps or each.budget * length for each in self.settings)
        return steps * self._updates_a_step

    @cached_property
    def _suited_gamma(self) -> Choice | None:
        survey = self.survey
        if self.ends_at or self.average:
            return None
        steps = max(self._most_steps, *(each.steps or 0 for each in self.settings))
        horizon = max(steps * CALM_ALPHA / (SETTLING * survey.pairs), survey.path, 10)
        if self.table and survey.recurring and (gamma := round(1 - 1 / horizon, 2)) < GAMMA:
            return Choice(
                gamma, "with so many states, values that look further ahead would not settle in time"
            )
        return far_sighted(survey.path, self.limit)

    @cached_property
    def _gamma(self) -> float:
        chosen = "gamma" not in self.given and self._suited_gamma
        return float(chosen.value) if chosen else max(each.gamma for each in self.settings)

    @property
    def _horizon(self) -> float:
        """About how many steps a value looks ahead. Where every step costs, the end is seldom far off."""
        if self.ends_at:
            return self.ends_at
        if self._gamma < 1 and (self.survey.recurring or self.survey.best_midway >= 0):
            return 1 / (1 - self._gamma)
        return 1 / max(1 - self._gamma, min(1 - GAMMA, 0.5 / self.survey.path))

    @property
    def _updates_a_step(self) -> int:
        return 1 + min(each.planning_steps for each in self.settings)

    @property
    def _most_steps(self) -> float:
        """A step takes longer with many actions, and where short paths jump all over a table that no cache holds."""
        survey = self.survey
        jumping = min(3, survey.pairs / CACHED_PAIRS) if survey.path <= LONG_PATH else 1
        return MOST_STEPS / max(1, jumping, survey.model.n_actions / 8)

    @cached_property
    def _steps(self) -> int:
        noisy = self.survey.recurring or (self.ends_at and self.survey.random) or self._gamble
        needed = self._needed / (CALM_ALPHA if noisy else ALPHA) * self._luck
        return max(STEPS, int(rounded(min(needed, self._most_steps) / self._updates_a_step)))

    @property
    def _optimism_works(self) -> bool:
        """Whether each pair's starting value lasts until it is tried, and then wears off even in a loop."""
        if not self._steered or self.average:
            return False
        return self._gamma < 1 or bool(self.ends_at) or not self.survey.free_loop

    @property
    def _steered(self) -> bool:
        """Whether the runs go by a table of TD values that begins at `q_init`."""
        lost = any(learner_kind(each.algo) == "table" or each.first_reward_reset for each in self.settings)
        # Nor does it help a fixed policy, or Monte Carlo, whose values stand still in a loop.
        lost |= any(is_fixed(x.policy) or x.predicted or x.algo == "monte-carlo" for x in self.settings)
        return self.table and not lost

    @property
    def _explores_by_rate(self) -> bool:
        """Whether a reward rate that starts too high would steer the runs, and wear off in time."""
        steers = not any(is_fixed(each.policy) or each.predicted for each in self.settings)
        return self.table and self.average and steers and self._updates >= self._needed

    @property
    def _luck(self) -> float:
        return self.survey.luck if self._gamble else 1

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


def far_sighted(path: int, limit: int) -> Choice | None:
    """Return a γ that looks as far ahead as the best reward lies, if the general one does not."""
    if (shrink := rounded(1 / min(path, limit), 1)) >= 1 - GAMMA - 1e-9:
        return None
    return Choice(round(1 - shrink, 12), f"the best reward is {path:,} moves from the start")


def sparing(steps: float) -> float:
    """Return an ε that leaves so many steps without a random action, 99 times in 100."""
    return rounded(0.01 / steps, 1)


def rounded(value: float, digits: int = 2, up: bool = False) -> float:
    """Return a positive number with so many significant digits, within what float32 holds."""
    value = min(max(value, 1e-25), 1e38)
    unit = 10.0 ** (math.floor(math.log10(value)) - digits + 1)
    return float(f"{math.ceil(value / unit - 1e-6) * unit if up else value:.{digits}g}")
