"""Builds the agent for a batch of runs from their settings."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from torch_sarsa.engine import Memory
from torch_sarsa.engine.calls import called
from torch_sarsa.engine.runner import NEEDS_GRADIENTS, device_obstacle
from torch_sarsa.engine.weights import size_obstacle
from torch_sarsa.envs.policy.acting import chances_of
from torch_sarsa.envs.task import Task
from torch_sarsa.errors import InputError, SlowEngineWarning
from torch_sarsa.learners.agent import BatchAgent
from torch_sarsa.learners.behaviour import BEHAVIOURS, Behaviour, Custom, Fixed, Greedy
from torch_sarsa.learners.columns import Columns, Members
from torch_sarsa.learners.differential import RewardRate
from torch_sarsa.learners.method import PLAIN, Kinds
from torch_sarsa.learners.monte_carlo import MonteCarlo, room_needed
from torch_sarsa.learners.one_step import OneStep
from torch_sarsa.learners.protocol import Learner, ValueLearner
from torch_sarsa.learners.trial import STATES, Verdict, examine
from torch_sarsa.learners.user_code import UserLearner, UserPolicy, UserTarget, numbers_for, seeded
from torch_sarsa.rules.schedules import Rate
from torch_sarsa.rules.targets import TARGETS, Target
from torch_sarsa.settings.methods import METHODS_OFF, methods_in
from torch_sarsa.settings.options import CODE_OPTIONS, LINEAR_VALUES, OPTIONS, Settings
from torch_sarsa.settings.prediction import is_fixed, is_off_policy
from torch_sarsa.settings.stored import Stored
from torch_sarsa.values.choose import make_module, network_start, warm_start
from torch_sarsa.values.features import Features
from torch_sarsa.values.interface import Values
from torch_sarsa.values.optimizers import OPTIMIZERS
from torch_sarsa.values.space import Space

# With more, SIMD does as well along one run's row of actions, and compiles far sooner.
MOST_ACTIONS_IN_LANES = 40


def structure(settings: Settings) -> Hashable:
    """Return what decides the code of a step. Settings that agree in it differ only in each run's numbers."""
    numbers = ("gamma", "q_init", "kappa", "theta", "eta", "rate_init", "seed", "runs")
    shape = {name: settings[name] for name in OPTIONS if name not in numbers}
    shape |= {name: rate.structure for name, rate in settings.rates.items()}
    shape |= {"lam": settings.lam is None, "planning_steps": settings.planning_steps > 0}
    return repr(shape), *filter(callable, shape.values())


@dataclass
class LearnerFactory:
    """Makes agents for settings of one `structure`.

    Attributes:
        like: any one of those settings, with the runs of them all.
        tensors: stand in for `alpha`, `gamma` or `q_init`, so that gradients can reach them.
        task_obstacle: why the user's simulator cannot be fused, if it cannot.
        task: needed where a policy is fixed.
    """

    like: Settings
    space: Space
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    task_obstacle: str | None = None
    task: Task | None = None

    @property
    def dtype(self) -> torch.dtype:
        return torch.float64 if self.like.dtype == "float64" else torch.float32

    @cached_property
    def engine(self) -> str:
        """The engine to run on: fused or eager."""
        own = self._verdict.obstacle or self.task_obstacle
        obstacle = None if self.like.engine == "eager" else self._obstacle() or own
        if obstacle and self.like.engine == "fused":
            raise InputError(f"engine fused is not possible: {obstacle}.")
        if obstacle and obstacle != NEEDS_GRADIENTS:
            note = f"{obstacle}. It runs on the much slower eager engine."
            warnings.warn(note, SlowEngineWarning, stacklevel=3)
        return "eager" if obstacle or self.like.engine == "eager" else "fused"

    @property
    def lanes(self) -> int:
        """The most runs to step together on the CPU, as measured for each kind of learner."""
        if self.space.n_actions > MOST_ACTIONS_IN_LANES:
            return 1
        return 8 if self.like.lam is not None and self.like.values == "tiles" else 16

    @property
    def work(self) -> int:
        """About how costly one step of one run is, beside that of a table with one action."""
        like, row = self.like, self.space.n_actions
        row += 0 if like.values in LINEAR_VALUES else self.parameters // 32
        return like.n_step * row * (1 + 50 * like.planning_steps)

    @cached_property
    def parameters(self) -> int:
        """How many numbers one run learns."""
        if self.like.values in LINEAR_VALUES:
            return self._features.size * self.space.n_actions
        return sum(parameter.numel() for parameter in make_module(self.like, self.space, 1).parameters())

    @property
    def bytes_per_run(self) -> int:
        """About how much memory one run's agent takes."""
        like, space = self.like, self.space
        waiting = room_needed(like, self.parameters) if like.algo == "monte-carlo" else like.n_step
        extra = (
            waiting
            * 8
            * (3 + (like.tilings or len(space.ranges or "1")) + space.n_actions * (like.n_step > 1))
        )
        counts = sum(rate.kind == "visits" for rate in like.rates.values()) + (like.policy == "ucb")
        copies = 1 + counts * (1 + like.double) + sum(method.copies for method in methods_in(like).values())
        copies += 8 * (like.values not in LINEAR_VALUES)
        shape = self.parameters // self.space.n_actions, self.space.n_actions
        extra += sum(method.load().extra_bytes(like, *shape) for method in methods_in(like).values())
        if self._is_class:
            extra += sum(tensor.nbytes for tensor in self._learner(self._batch(1)).tensors().values())
        return int(self.parameters * self.dtype.itemsize * copies) + extra

    def agent(self, members: Sequence[Members], legal: Memory | None) -> BatchAgent:
        """Return a new agent for these runs. `legal` is [S, A], where some actions are not."""
        agent = self._agent(Columns(members, self.dtype, self.tensors), legal, self._verdict.draws_ahead)
        if isinstance(agent.learner, UserLearner):
            agent.learner.engine = self.engine
        return agent

    @property
    def _features(self) -> Features:
        return self.space.features_for(self.like)

    @property
    def _is_class(self) -> bool:
        return isinstance(self.like.algo, type) and issubclass(self.like.algo, Learner)

    @cached_property
    def _verdict(self) -> Verdict:
        like = self.like
        code = [like[name] for name in CODE_OPTIONS if callable(like[name])]
        obstacle = self._network_obstacle() or self._policy_obstacle()
        known = Verdict(not callable(like.algo) and TARGETS[like.algo].samples, obstacle)
        if not code:
            return known
        if callable(like.policy) and not is_fixed(like.policy):
            UserPolicy(like.policy, like.algo_args).check_weights(self.space.n_actions, self.dtype)
        # A target or policy sees only rows of values, so a small plain table serves to try it.
        if (
            self._is_class
            or is_fixed(like.policy)
            or like.predicted
            or callable(like.values)
            or like.features
        ):
            # RMSProp would turn a rounding error in a gradient of 0 into a whole step.
            tried = replace(self, like=like.changed(METHODS_OFF | {"optimizer": "normalised"}), tensors={})
        else:
            plain = like.changed(
                METHODS_OFF | {"values": "table", "bins": None, "tilings": None, "q_init": 0.0}
            )
            tried = LearnerFactory(plain, Space(self.space.n_actions, STATES))

        def agent(runs: int, draws_ahead: bool) -> BatchAgent:
            return tried._agent(tried._batch(runs), None, draws_ahead)

        return examine(agent, tried.space, code, like.runs, known)

    def _network_obstacle(self) -> str | None:
        if self.like.values in LINEAR_VALUES:
            return None
        if self.like.engine == "eager":
            return "The eager engine was asked for"
        return size_obstacle(self.parameters)

    def _policy_obstacle(self) -> str | None:
        """A stored policy needs no trial, but over continuous observations it may be a network that is too large."""
        if not (self.task and self.space.ranges):
            return None
        stored = [x for x in (self.like.policy, self.like.target_policy) if isinstance(x, Stored)]
        return next(filter(None, (chances_of(x, self.task, self.dtype).obstacle for x in stored)), None)

    def _obstacle(self) -> str | None:
        if any(tensor.requires_grad for tensor in self.tensors.values()):
            return NEEDS_GRADIENTS
        return device_obstacle(torch.device(self.like.device))

    def _batch(self, runs: int) -> Columns:
        return Columns([Members(self.like, range(runs))], self.dtype, {})

    def _agent(self, batch: Columns, legal: Memory | None, draws_ahead: bool) -> BatchAgent:
        pairs = self._features.size if self.like.values == "table" else 0, self.space.n_actions
        agent = BatchAgent(self._learner(batch), self._behaviour(batch), batch, pairs, legal, draws_ahead)
        agent.rows_are_states = bool(self.space.n_states) and self.like.values != "tiles"
        if is_off_policy(self.like):
            agent.target = self._fixed(self.like.target_policy, batch) if self.like.predicted else Greedy()
            agent.checks_cover = self.like.policy != "random" and not (self.task and self.task.model)
        return agent

    def _learner(self, batch: Columns) -> ValueLearner:
        like = self.like
        if self._is_class:
            cells, n_actions = self._features, self.space.n_actions
            space = self.space if self.space.n_states else Space(n_actions, cells.size)
            values, numbers = issubclass(like.algo, ValueLearner), numbers_for(like.algo, 0, like.algo_args)
            make = partial(called, like.algo, self._values(batch) if values else space, **numbers)
            own = seeded(lambda runs: make() if values else make(runs), batch)
            checked = UserLearner(own, batch.size, cells, n_actions, self.dtype)
            checked.rate = RewardRate(batch) if like.average_reward else None
            return checked
        methods = [method.load() for method in methods_in(like).values()]
        kinds = next((method.values for method in methods if method.values is not PLAIN), PLAIN)
        target = Target(UserTarget(like.algo, like.algo_args)) if callable(like.algo) else TARGETS[like.algo]
        learner = OneStep(self._values(batch, kinds), target)
        for method in [MonteCarlo] if like.algo == "monte-carlo" else methods:
            learner = method(learner, batch)
        return learner

    def _values(self, batch: Columns, kinds: Kinds = PLAIN) -> Values:
        if self.like.values not in LINEAR_VALUES:
            each_run = [(member.settings, run) for member in batch.members for run in member.runs]
            layout, weight = network_start(
                each_run, batch.stream().top_bits(31).tolist(), self.space, self.dtype
            )
            return kinds[1](layout, weight, OPTIMIZERS[self.like["optimizer"]])
        start = batch.column("q_init" if "q_init" in batch.tensors else "start_value", trailing=2)
        start = start / self._features.tilings
        weight = Memory.zeros(batch.size, self._features.size, self.space.n_actions, dtype=self.dtype).tensor
        if start.requires_grad or start.any():
            weight.copy_(start)
        for (settings, runs), rows in zip(batch.members, weight.split(batch.counts), strict=True):
            if isinstance(settings.q_init, Stored):
                warm = warm_start(settings.q_init, runs)
                rows.copy_(
                    warm["q"].to(self.dtype) / self._features.tilings if "q" in warm else warm["weight"]
                )
        return kinds[0](self._features, weight)

    def _fixed(self, policy: Any, batch: Columns) -> Fixed:
        assert self.task is not None
        return Fixed(
            Rate(torch.zeros(batch.size, dtype=self.dtype)), chances_of(policy, self.task, self.dtype)
        )

    def _behaviour(self, batch: Columns) -> Behaviour:
        if is_fixed(self.like.policy):
            return self._fixed(self.like.policy, batch)
        name = next((name for name in self.like.rates if name != "alpha"), None)
        rate = batch.rate(name) if name else Rate(torch.zeros(batch.size, dtype=self.dtype))
        if callable(self.like.policy):
            return Custom(rate, UserPolicy(self.like.policy, self.like.algo_args))
        return BEHAVIOURS[self.like.policy](rate)
