"""Tries the user's code on a few made-up steps, on both engines, before a job relies on it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_sarsa.engine import MixesRuns, State, Unsupported, when
from torch_sarsa.engine.interpreter import Violated
from torch_sarsa.engine.llvm.compile import lower
from torch_sarsa.engine.program import Write
from torch_sarsa.engine.runner import eager, fused
from torch_sarsa.engine.trace.python_data import python_data
from torch_sarsa.engine.trace.record import record
from torch_sarsa.errors import InputError
from torch_sarsa.learners.agent import BatchAgent
from torch_sarsa.learners.step import NextActionWanted
from torch_sarsa.values.space import Space

STEPS = 12
# So few states that pairs are met again.
STATES = 3

# The programs on which the engines have agreed.
_agreed: set[int] = set()


class Verdict(NamedTuple):
    """Whether the code reads A′, and why it cannot be fused, if it cannot."""

    draws_ahead: bool
    obstacle: str | None = None


class Trial(State):
    """An agent in a world of random states, actions and rewards."""

    def __init__(self, agent: BatchAgent, space: Space) -> None:
        self.agent, self.space = agent, space
        self.state, self.chosen = self._random_state(), torch.zeros_like(agent.clock.steps)
        self.td_error = torch.zeros_like(agent.gamma)

    def step(self) -> None:
        agent, rng, state = self.agent, self.agent.rng, self.state
        self.chosen = self.chosen * 7 + agent.act(state, None)
        self.state, action, reward, end = (
            self._random_state(),
            rng.below(agent.n_actions),
            rng.random(),
            rng.below(8),
        )
        step = agent.observe((state, None), action, reward, (self.state, None), end == 0, end == 1)
        self.td_error = self.td_error + agent.learn(step)
        when(step.ended, agent.finish_episode)

    def values(self) -> None:
        self.agent.learner.action_values(self.state)

    def _random_state(self) -> Tensor:
        observation = self.agent.rng.below(min(self.space.n_states or STATES, STATES))
        if not self.space.n_states:
            numbers = [
                low + (high - low) / STATES * observation.to(self.agent.gamma.dtype)
                for low, high in self.space.ranges or ()
            ]
            observation = torch.stack(numbers, -1)
        return self.agent.learner.encode(observation)


def examine(
    make: Callable[[int, bool], Trial], code: list[Any], name: str, runs: int, recordable: bool
) -> Verdict:
    """Return what a job must know of the user's `code`, or raise the error of a mistake in it.

    Args:
        make: gives a trial with so many runs, which draws A′ or does not.
        recordable: whether the rest of the agent can be fused.
    """

    def verdict(draws_ahead: bool) -> Verdict:
        obstacle = None
        try:
            if recordable:
                _compare_engines(lambda runs: make(runs, draws_ahead), code)
                return Verdict(draws_ahead)
        except Unsupported as reason:
            if isinstance(reason, MixesRuns) and runs > 1:
                raise InputError(f"{name} cannot be used{reason.place}: {reason}.") from None
            obstacle = f"{name} cannot be fused{reason.place}: {reason}"
        # The made-up steps may break what the code takes for granted of its task. The job itself will tell.
        with suppress(Violated):
            eager(make(min(runs, 2), draws_ahead).step)()
        return Verdict(draws_ahead, obstacle)

    try:
        return verdict(draws_ahead=False)
    except NextActionWanted:
        return verdict(draws_ahead=True)


def _compare_engines(make: Callable[[int], Trial], code: list[Any]) -> None:
    """Raise `Unsupported` unless the compiled step does what the eager one does."""
    trial, other = make(2), make(3)
    before = python_data([*code, trial])
    text = lower(record(trial, trial.step, 2), lanes=1)
    for name, value in python_data([*code, trial]).items():
        if value != before.get(name):
            raise Unsupported(f"it changes {name} in Python, which a kernel would do only once")
    if hash(text) in _agreed:
        return
    if lower(record(other, other.step, 3), lanes=1) != text:
        raise Unsupported("it computes something else on each call, or counts the runs")
    program = record(trial, trial.values)
    if any(
        isinstance(access, Write) and access.slot < len(program.slots) - bool(program.problems)
        for access in program.accesses()
    ):
        raise InputError(
            "action_values must change nothing, since scoring calls it too. Do that in act or learn."
        )
    reference = make(3)
    steps = fused(other, "step", lanes=1, threads=1)[0], eager(reference.step, threads=1)
    with suppress(Violated):
        for step in steps * STEPS:
            step()
        for (path, found), wanted in zip(other.tensors().items(), reference.tensors().values(), strict=True):
            tolerance = (
                1e-9
                if trial.td_error.dtype == found.dtype == torch.float64
                else 1e-3 * found.is_floating_point()
            )
            if not torch.allclose(found, wanted, tolerance, tolerance, equal_nan=True):
                raise Unsupported(
                    f"compiled, it gives another {path.rpartition('.')[2]} than it does eagerly"
                )
        _agreed.add(hash(text))
