"""What `solve` returns."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from rich.console import RenderableType

from torch_sarsa.envs.logs.task import LogTask
from torch_sarsa.envs.model.by_step import ByStep
from torch_sarsa.envs.model.mdp import Floats
from torch_sarsa.envs.policy.matching import log_digest
from torch_sarsa.envs.task import ModelTask, Task
from torch_sarsa.exact.best_return import best_return
from torch_sarsa.exact.errors import TooLarge
from torch_sarsa.exact.gain import LongRun
from torch_sarsa.exact.horizon import backward, following
from torch_sarsa.exact.score import Scorer
from torch_sarsa.machine.torch_defaults import methods_with_own_defaults
from torch_sarsa.offline.improvement import Improvement
from torch_sarsa.reports.exports import export_policy
from torch_sarsa.reports.log_findings import findings, findings_text
from torch_sarsa.reports.notebook import html
from torch_sarsa.reports.policy_text import heat_map_text, policies_text
from torch_sarsa.reports.policy_view import PolicyView
from torch_sarsa.reports.text import column, plain, table
from torch_sarsa.settings.wording import count, typed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

OPTIMAL, GIVEN, FROM_LOG = "optimal policy", "given policy", "policy"
# A time limit that cuts fewer of the episodes than this goes without a word.
SELDOM = 0.01
# Action values that differ by less than this share differ only by rounding.
TIE = 1e-11
FREE_STEPS = (
    "At γ 1 a wasted step costs nothing here, so going round can tie with going on. "
    "The exported policy takes the first of the tied actions shown, and ends the episode if it can."
)


@methods_with_own_defaults
class Answer:
    """A policy and its exact values, as `solve` returns them.

    Attributes:
        kind: which policy it is, such as `optimal policy`.
        gamma: the discount that was used.
        states, actions: their labels.
        q: [S, A], the value of each action; -inf where it is illegal.
        values: [S], the value of each state.
        policy: [S], the likeliest action in each state; -1 where there is none.
        probabilities: [S, A], the chance of each action.
        start_value: the mean of `values` over the start states. It is discounted, and has no time limit.
        horizon: the task's horizon T, or None. With one, each [S] becomes [T·S], in the order `step * S + state`.
        estimated: whether the model was counted from samples, so that all of these are estimates.
    """

    def __init__(
        self, task: Task, kind: str, gamma: float, q: Floats, values: Floats, probabilities: Floats
    ) -> None:
        """Take the arrays as this answer's own, without a copy: with a horizon they may fill most of memory."""
        model = task.unwrapped.model
        assert model is not None
        self._task, self._model, self.kind, self.gamma = task, model, kind, gamma
        self.horizon: int | None = task.ending.get("horizon")
        self.states = ByStep(model.states, self.horizon) if self.horizon else model.states
        self.actions, self.estimated = model.actions, model.estimated
        self.q, self.values, self.probabilities = map(torch.from_numpy, (q, values, probabilities))
        self.policy = torch.from_numpy(np.where(probabilities.any(-1), probabilities.argmax(-1), -1))
        starts = np.flatnonzero(model.start)
        self.start_value = float(model.start[starts] @ values[starts])

    @cached_property
    def ties(self) -> torch.Tensor:
        """[S, A], true at `policy` and at each action that is as good. For a given policy: as likely."""
        worth = (self.q if self.kind not in (GIVEN, FROM_LOG) else self.probabilities).numpy()
        policy = self.policy.numpy()[:, None]
        equal = np.isclose(worth, np.take_along_axis(worth, policy, -1), rtol=TIE, atol=0)
        return torch.from_numpy(equal & np.resize(self._model.mask, worth.shape) & (policy >= 0))

    @cached_property
    def best_return(self) -> float | None:
        """The highest undiscounted return that any policy can expect within the time limit; None if too costly."""
        if self.horizon and self.gamma == 1 and self.kind == OPTIMAL:
            return self.start_value
        return best_return_of(self._task)

    @cached_property
    def policy_return(self) -> float | None:
        """The undiscounted return that this policy can expect within the time limit; None if too costly."""
        return self._within_limit[0]

    @property
    def advice(self) -> str | None:
        """A sentence if the time limit makes `start_value` differ from what an episode earns; otherwise None."""
        if self.horizon or self._within_limit[1] > 1 - SELDOM:
            return None
        earned, limit = self.policy_return, self._task.limit
        earns = "" if earned is None else f", in which this policy earns {earned:.7g}"
        return (
            f"The value counts discounted rewards with no time limit, but an episode is cut after {limit:,} steps"
            f"{earns}. If the task really ends then, use {typed(horizon=limit)}. If it never ends, "
            f"{typed(average_reward=True)} gives the reward per step."
        )

    def numbers(self) -> dict[str, float | None]:
        """Return what the policy is worth, by the names that the terminal shows."""
        within = f"within {self._task.limit:,} steps"
        return {
            f"value of the start, at γ {self.gamma:g}{', with no time limit' * bool(self.advice)}": self.start_value,
            f"this policy's return {within}": self.policy_return,
            f"the best possible return {within}": self.best_return,
        }

    @cached_property
    def _within_limit(self) -> tuple[float | None, float]:
        """The return that the policy can expect, and its chance of ending by itself."""
        model, policy = self._model, self.probabilities.numpy()
        if self.horizon and self.gamma == 1:
            return self.start_value, 1
        if self.horizon:
            totals = backward(model, self.horizon, 1, following(policy, model))[1]
            return float(model.start @ totals[: model.n_states]), 1
        with suppress(TooLarge):
            earned, ends = Scorer(model, self._task.limit).returns(policy[None])
            return float(earned[0]), float(ends[0])
        return None, float(model.terminated.any())

    @property
    def _title(self) -> str:
        return f"estimated {self.kind}" if self.estimated else self.kind

    def view(self) -> PolicyView:
        best = np.arange(len(self.actions)) == self.policy.numpy()[:, None]
        values = np.where(best.any(-1), self.values.numpy(), np.nan)
        legal, model = np.resize(self._model.mask, best.shape), None if self.horizon else self._model
        known = self.states, self.actions, model, self.q.numpy(), legal, best, values
        return PolicyView(self._title, *known, chances=self.probabilities.numpy(), ties=self.ties.numpy())

    def plot(self) -> "Figure":
        """Return a figure of the policy and its values. On a grid it has the value of each action."""
        from torch_sarsa.reports.figures.policies import full_figure

        return full_figure(self.view(), self._task)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the policy and action values as CSV, TSV or JSON, by the ending of the name."""
        export_policy(path, self.view())

    def summary(self) -> dict[str, Any]:
        """Return what `solve --json` prints. A value that is not finite is None."""
        return {
            "env": self._task.name,
            "notes": list(self._task.notes),
            "kind": self.kind,
            "estimated": self.estimated,
            "gamma": self.gamma,
            "max_episode_steps": self._task.limit,
            "horizon": self.horizon,
            "advice": self.advice,
            "start_value": self.start_value if math.isfinite(self.start_value) else None,
            "best_return": self.best_return,
            "policy_return": self.policy_return,
            "states": list(self.states),
            "actions": list(self.actions),
            "values": [value if math.isfinite(value) else None for value in self.values.tolist()],
            "policy": [None if action < 0 else action for action in self.policy.tolist()],
        }

    def text(self) -> Iterator[RenderableType]:
        """Yield what `solve` prints."""
        sizes = f"{count(len(self.states), 'state')}, {count(len(self.actions), 'action')}"
        yield plain(f"{self._task.name}: {sizes}", "bold")
        yield from map(plain, self._task.notes)
        yield from self._worth_text()
        view, ties, model = self.view(), self.ties.numpy(), self._model
        yield from policies_text([view], ties)
        free = self.gamma == 1 and not self._task.ending and (model.reward[~model.terminated] == 0).any()
        if free and self.kind == OPTIMAL and (ties.sum(-1) > 1).any():
            yield plain(FREE_STEPS)
        yield from heat_map_text(view)

    def _worth_text(self) -> list[RenderableType]:
        numbers = self.numbers()
        # Where rewards cancel, what is left of them is rounding.
        noise = 1e-14 * np.abs(self._model.reward).max(initial=0)
        shown = [x and (0.0 if abs(x) < noise else x) for x in numbers.values()]
        rows = zip(numbers, column(shown, 7), strict=True)
        return [table([self._title, ""], rows), *map(plain, filter(None, [self.advice]))]

    def _repr_html_(self) -> str:
        return html(self.text())

    def __repr__(self) -> str:
        start = f"start value {self.start_value:.6g} at γ {self.gamma:g}"
        start += f" over {self.horizon:,} steps" if self.horizon else ""
        return f"<Answer: the {self._title} of {self._task.name}, {start}>\n{self.advice or ''}".strip()


@methods_with_own_defaults
class GainAnswer(Answer):
    """The `Answer` for the average reward. Its `values`, `q` and `start_value` are biases.

    Attributes:
        gain: the reward per step in the long run, from the start.
        gains: [S], the same from each state.
        bias: [S], how much more a state earns in all than its gain would bring.
    """

    best_return = policy_return = advice = None

    def __init__(self, task: Task, kind: str, found: LongRun) -> None:
        super().__init__(task, kind, 1.0, found.q, found.bias, found.policy)
        self.gains, self.bias = torch.tensor(found.gains), self.values
        self.gain = float(self._model.start @ found.gains)

    def numbers(self) -> dict[str, float | None]:
        return {"gain: reward per step in the long run": self.gain, "bias of the start": self.start_value}

    def summary(self) -> dict[str, Any]:
        return super().summary() | {
            "max_episode_steps": None,
            "gain": self.gain,
            "gains": self.gains.tolist(),
        }

    def __repr__(self) -> str:
        return f"<Answer: the {self._title} of {self._task.name}, gain {self.gain:.6g}>"


@methods_with_own_defaults
class LogAnswer(Answer):
    """The `Answer` for a log. Its `q`, `values` and `start_value` are the counted model's, and tend to be too high.

    Attributes:
        estimate: the policy's value at the start, judged on steps that it was not fitted to. It has a `mean`, the
            `low` and `high` of its 95% interval, and a `doubt`, which says why if the log cannot tell.
        logged: the same for the behaviour that the log records.
        difference: the same for the policy's value less that behaviour's.
        min_count: the steps that an action needed in a state to be trusted. None if the policy is the logged one.
        log: the `Log` that it comes from.
    """

    best_return = policy_return = advice = None

    def __init__(self, task: LogTask, gamma: float, found: Improvement) -> None:
        counted = ModelTask.of(task.name, found.model, task.notes)
        arrays = map(np.array, (found.q, found.values, found.probabilities))
        super().__init__(counted, FROM_LOG, gamma, *arrays)
        self.log, self.found, self.min_count = task.log, found, found.min_count
        self.estimate, self.difference, self.logged = found.estimate, found.difference, found.logged
        self._digest = log_digest(task)

    def view(self) -> PolicyView:
        return replace(super().view(), log=self._digest)

    def plot(self) -> "Figure":
        from torch_sarsa.reports.figures.policies import full_figure

        found = {"the logged behaviour": self.logged, "this policy, on held-out steps": self.estimate}
        estimates = {
            name + " (in doubt)" * bool(x.doubt): (x.mean, x.low, x.high) for name, x in found.items()
        }
        estimates["what the counted model claims"] = self.start_value, math.nan, math.nan
        view = replace(self.view(), title="the policy, with the values that the counted model claims")
        return full_figure(view, self._task, estimates=estimates)

    def _worth_text(self) -> list[RenderableType]:
        return findings_text(self.found, self.gamma)

    def summary(self) -> dict[str, Any]:
        return super().summary() | {"max_episode_steps": None} | findings(self.found)

    def __repr__(self) -> str:
        value = f"{self.estimate.mean:.4g} ({self.estimate.low:.4g} to {self.estimate.high:.4g})"
        doubt = f". {self.estimate.doubt}" if self.estimate.doubt else ""
        return f"<Answer: a policy from {self.log.name}, held-out start value {value} at γ {self.gamma:g}{doubt}>"


def best_return_of(task: Task) -> float | None:
    with suppress(TooLarge):
        return best_return(model, task.limit) if (model := task.unwrapped.model) else None
    return None
