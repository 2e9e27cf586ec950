"""Builds the learner for a batch of runs from their settings."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from torch_sarsa.engine import Memory
from torch_sarsa.engine.runner import device_obstacle
from torch_sarsa.errors import InputError, SlowEngineWarning
from torch_sarsa.learners import behaviour
from torch_sarsa.learners.columns import Columns, Members
from torch_sarsa.learners.custom import UserPolicy, UserTarget
from torch_sarsa.learners.estimates import Double, Estimate, Linear
from torch_sarsa.learners.n_step import NStep, Window
from torch_sarsa.learners.network import Network
from torch_sarsa.learners.one_step import Learner
from torch_sarsa.learners.planning import Experience
from torch_sarsa.learners.traces import Lambda, Traced
from torch_sarsa.rules import schedules
from torch_sarsa.rules.targets import TARGETS
from torch_sarsa.settings.options import LINEAR_VALUES, OPTIONS, Settings
from torch_sarsa.settings.parsers import Schedule
from torch_sarsa.values.choose import make_module
from torch_sarsa.values.space import Space

# With more, SIMD does as well along one run's row of actions, and compiles far sooner.
MOST_ACTIONS_IN_LANES = 40
RATES = ("alpha", "epsilon", "temperature", "ucb_c")
BEHAVIOURS = {
    "epsilon-greedy": behaviour.EpsilonGreedy,
    "softmax": behaviour.Softmax,
    "ucb": behaviour.UpperBound,
}


def structure(settings: Settings) -> Hashable:
    """Return what decides the code of a step. Settings that agree in it differ only in each run's numbers."""
    shape = {name: settings[name] for name in OPTIONS if name not in ("gamma", "q_init", "seed", "runs")}
    for name in RATES:
        if shape[name] is not None:
            schedule = Schedule.parse(shape[name])
            shape[name] = schedule.kind, schedule.kind != "constant" and schedule.numbers == (1,)
    shape |= {"lam": settings.lam is None, "planning_steps": settings.planning_steps > 0}
    return repr(shape)


@dataclass
class LearnerFactory:
    """Makes learners for settings of one `structure`.

    Attributes:
        like: any one of those settings, with the runs of them all.
        tensors: stand in for `alpha`, `gamma` or `q_init`, so that gradients can reach them.
    """

    like: Settings
    space: Space
    tensors: Mapping[str, Tensor] = field(default_factory=dict)

    @property
    def dtype(self) -> torch.dtype:
        return torch.float64 if self.like.dtype == "float64" else torch.float32

    @cached_property
    def user_code(self) -> dict[str, Any]:
        return {
            name: kind(self.like[name], self.like.algo_args, self.space.n_actions, self.dtype, self.like.runs)
            for name, kind in (("algo", UserTarget), ("policy", UserPolicy))
            if callable(self.like[name])
        }

    @cached_property
    def engine(self) -> str:
        """The engine to run on: fused or eager."""
        obstacle = None if self.like.engine == "eager" else self._obstacle()
        if obstacle and self.like.engine == "fused":
            raise InputError(f"engine fused is not possible: {obstacle}.")
        if obstacle and any(obstacle == code.obstacle for code in self.user_code.values()):
            warnings.warn(
                f"{obstacle}. It runs on the much slower eager engine.", SlowEngineWarning, stacklevel=2
            )
        return "eager" if obstacle or self.like.engine == "eager" else "fused"

    def _obstacle(self) -> str | None:
        if missing := device_obstacle(torch.device(self.like.device)):
            return missing
        if self.like.values not in LINEAR_VALUES:
            return "a network learns by autograd, on the eager engine"
        if any(tensor.requires_grad for tensor in self.tensors.values()):
            return "gradients pass only through the eager engine"
        return next((code.obstacle for code in self.user_code.values() if code.obstacle), None)

    @property
    def lanes(self) -> int:
        """The most runs to step together on the CPU, as measured for each kind of learner."""
        if self.space.n_actions > MOST_ACTIONS_IN_LANES:
            return 1
        return 8 if self.like.lam is not None else 16

    @property
    def parameters(self) -> int:
        """How many numbers one run learns."""
        if self.like.values in LINEAR_VALUES:
            return self.space.features(self.like.bins, self.like.tilings).size * self.space.n_actions
        with torch.random.fork_rng(devices=[]):
            return sum(parameter.numel() for parameter in make_module(self.like, self.space, 1).parameters())

    @property
    def bytes_per_run(self) -> int:
        """About how much memory one run's learner takes."""
        like = self.like
        counts = sum(str(like[name]).startswith("1/visits") for name in RATES) + (like.policy == "ucb")
        copies = (1 + counts + like.first_reward_reset) * (1 + 1.5 * like.double)
        copies += 3 * (like.lam is not None) + 3 * (like.planning_steps > 0)
        copies += 8 * (like.values not in LINEAR_VALUES)
        window = like.n_step * 8 * (3 + (like.tilings or 1))
        return int(self.parameters * self.dtype.itemsize * copies) + window

    def learner(self, members: Sequence[Members], legal: Memory | None) -> Learner:
        like, batch, space = self.like, Columns(members, self.dtype, self.tensors), self.space
        estimate, alpha, explorer = self._estimate(batch), batch.rate("alpha"), self._behaviour(batch)
        pairs = (batch.size, space.features(like.bins).size if like.values == "table" else 0, space.n_actions)
        parts: dict[str, Any] = {
            "target": self.user_code["algo"].target() if callable(like.algo) else TARGETS[like.algo],
            "estimate": estimate,
            "behaviour": explorer,
            "alpha": alpha,
            "gamma": batch.column("gamma"),
            "stream": batch.stream(),
            "clock": schedules.Clock(batch.size),
            "legal": legal,
            "visits": Memory.zeros(*pairs, dtype=self.dtype) if explorer.counts_visits else None,
            "updates": None,
            "first_reward_reset": like.first_reward_reset,
            "experience": None,
        }
        if isinstance(estimate, Linear) and (alpha.counts_visits or like.first_reward_reset):
            parts["updates"] = Memory.zeros(*estimate.weight.tensor.shape, dtype=self.dtype)
        if like.planning_steps:
            parts["experience"] = Experience(
                batch.column("planning_steps", torch.int32), *pairs[1:], self.dtype
            )
        if like.lam is not None:
            old_value = torch.zeros(batch.size, dtype=self.dtype)
            return Lambda(**parts, lam=batch.column("lam"), kind=str(like.trace), old_value=old_value)
        if like.n_step > 1:
            return NStep(**parts, window=Window(batch.size, like.n_step, like.tilings or 1, self.dtype))
        return Learner(**parts)

    def _estimate(self, batch: Columns) -> Estimate:
        like = self.like
        if like.values not in LINEAR_VALUES:
            makers = [
                lambda runs, s=m.settings: make_module(s, self.space, runs)
                for m in batch.members
                for _ in m.runs
            ]
            return Network(makers, batch.stream(), self.space, self.dtype)
        features = self.space.features(like.bins, like.tilings)
        start = batch.column("q_init", trailing=2) / features.tilings
        weight = Memory.zeros(batch.size, features.size, self.space.n_actions, dtype=self.dtype).tensor
        if start.requires_grad or start.any():
            weight.copy_(start)
        kind = Traced if like.lam is not None else Double if like.double else Linear
        return kind(features, weight)

    def _behaviour(self, batch: Columns) -> behaviour.Behaviour:
        name = next((name for name in RATES[1:] if self.like[name] is not None), None)
        rate = batch.rate(name) if name else schedules.Rate(torch.zeros(batch.size, dtype=self.dtype))
        if callable(self.like.policy):
            return behaviour.Custom(rate, self.user_code["policy"])
        return BEHAVIOURS[self.like.policy](rate)
