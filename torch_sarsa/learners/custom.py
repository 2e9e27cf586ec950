"""Checks the user's own target or policy, and finds out what it reads."""

import inspect
import pickle
import random
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.engine import MixesRuns, State, Unsupported
from torch_sarsa.engine.llvm.compile import lower
from torch_sarsa.engine.trace.record import record
from torch_sarsa.errors import InputError
from torch_sarsa.rules.targets import Next, Target
from torch_sarsa.settings.code import extra_parameters


class UserCode:
    """The user's function with its numbers. Never equal to another: what it closes over may have changed since.

    Attributes:
        obstacle: why it cannot be fused, if it cannot.
    """

    obstacle: str | None = None

    def __init__(self, function: Callable[..., Any], numbers: Mapping[str, float], after: int) -> None:
        self.function, self.name = function, getattr(function, "__name__", repr(function))
        self.takes = extra_parameters(function, after)
        self.numbers = {key: value for key, value in numbers.items() if key in self.takes}

    def call(self, shape: torch.Size, *args: Any, **rates: Tensor) -> Tensor:
        try:
            result = self.function(*args, **rates, **self.numbers)
        except Unsupported:
            raise
        except Exception as error:
            hint = (
                ". Each tensor holds all runs: use torch.where, not if" if "ambiguous" in str(error) else ""
            )
            raise InputError(
                f"{self.name} failed{self._line()}: {type(error).__name__}: {error}{hint}"
            ) from error
        if not isinstance(result, Tensor) or result.shape != shape:
            got = list(result.shape) if isinstance(result, Tensor) else type(result).__name__
            wanted = "[runs]" if len(shape) == 1 else "[runs, actions]"
            raise InputError(
                f"{self.name} must return a tensor of shape {wanted}, here {list(shape)}, not {got}."
            )
        return result

    def examine(self, use: Callable[[Next], Tensor], n_actions: int, dtype: torch.dtype, runs: int) -> None:
        """Set `obstacle`. Recording twice shows what would otherwise freeze, such as Python's own randomness."""
        trial, before = _Trial(use, n_actions, dtype), _random_states(self.function)
        try:
            first, second = (lower(record(trial, trial.step, shown), lanes=1) for shown in (2, 3))
            if _random_states(self.function) != before:
                raise Unsupported("it draws random numbers in Python")
            if first != second:
                raise Unsupported("it computes something else on each call, or counts the runs")
        except Unsupported as reason:
            if isinstance(reason, MixesRuns) and runs > 1:
                raise InputError(f"{self.name} cannot be used: {reason}.") from None
            self.obstacle = f"{self.name} cannot be fused: {reason}"

    def _line(self) -> str:
        trace = sys.exc_info()[2]
        inner = trace and trace.tb_next
        return f" on line {inner.tb_lineno}" if inner else ""


class _Watched(Next):
    """A `Next` that tells when its action is read."""

    _read_action: Callable[[], Tensor]

    def __init__(self, q: Tensor, policy: Tensor, mask: Tensor, read_action: Callable[[], Tensor]) -> None:
        vars(self).update(q=q, policy=policy, mask=mask, _read_action=read_action)

    @property
    def action(self) -> Tensor:
        return self._read_action()


class UserTarget(UserCode):
    """`function(next, **numbers) -> [N]`."""

    def __init__(
        self,
        function: Callable[..., Any],
        numbers: Mapping[str, float],
        n_actions: int,
        dtype: torch.dtype,
        runs: int,
    ) -> None:
        super().__init__(function, numbers, after=1)
        self.samples, self.examining = False, True
        self.examine(self, n_actions, dtype, runs)
        if self.obstacle:
            self(_Trial(self, n_actions, dtype, min(runs, 2)).next())
        self.examining = False

    def __call__(self, next: Next) -> Tensor:
        watched = _Watched(next.q, next.policy, next.mask, lambda: self._action(next))
        return self.call(next.q.shape[:1], watched).to(next.q.dtype)

    def _action(self, next: Next) -> Tensor:
        if not (self.samples or self.examining):
            raise InputError("it reads next.action only at times; read it on every call, or never")
        self.samples = True
        return next.action.long()

    def target(self) -> Target:
        return Target(self, samples=self.samples, averages=True)


class UserPolicy(UserCode):
    """`function(q, mask, **numbers) -> [N, A]`. One named epsilon or temperature follows that option, as [N, 1]."""

    def __init__(
        self,
        function: Callable[..., Any],
        numbers: Mapping[str, float],
        n_actions: int,
        dtype: torch.dtype,
        runs: int,
    ) -> None:
        super().__init__(function, numbers, after=2)
        self.rates = [name for name in ("epsilon", "temperature") if name in self.takes]
        if len(self.rates) > 1:
            raise InputError(f"{self.name} may take epsilon or temperature, not both.")
        trial = _Trial(
            lambda next: self(next.q, next.mask, next.policy[:, :1]).sum(-1), n_actions, dtype, min(runs, 2)
        )
        self.examine(trial.use, n_actions, dtype, runs)
        weights = self(trial.q, trial.mask, trial.policy[:, :1])
        if not ((weights >= 0).all() and (weights.sum(-1) > 0).all()):
            raise InputError(
                f"{self.name} must return probabilities, or weights that are not negative or all 0."
            )

    def __call__(self, q: Tensor, mask: Tensor, rate: Tensor) -> Tensor:
        return self.call(q.shape, q.clone(), mask.clone(), **dict.fromkeys(self.rates, rate.clone()))


def _random_states(function: Callable[..., Any]) -> bytes:
    """Return the states of the global generators and of those that the function names.

    Two recordings can take the same side of a random branch, but the draw still shows here.
    """
    named: list[object] = []
    with suppress(TypeError, ValueError):
        found = inspect.getclosurevars(getattr(function, "func", function))
        named = [getattr(each, "__self__", each) for each in {**found.globals, **found.nonlocals}.values()]
    kinds = (random.Random, np.random.Generator, np.random.RandomState)
    own = [each for each in named if isinstance(each, kinds) and not isinstance(each, random.SystemRandom)]
    return pickle.dumps([random.getstate(), np.random.get_state(), own])


class _Trial(State):
    def __init__(
        self, use: Callable[[Next], Tensor], n_actions: int, dtype: torch.dtype, runs: int = 1
    ) -> None:
        self.use = use
        self.q = torch.linspace(1, -1, n_actions, dtype=dtype).repeat(runs, 1)
        self.policy = torch.full_like(self.q, 1 / n_actions)
        self.mask = torch.ones_like(self.q, dtype=torch.bool)
        self.action, self.result = torch.zeros(runs, dtype=torch.int32), torch.zeros(runs, dtype=dtype)

    def next(self) -> Next:
        return Next(self.q, self.policy, self.action, self.mask)

    def step(self) -> None:
        self.result = self.use(self.next())
