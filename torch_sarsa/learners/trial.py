"""Tries the user's code on a few made-up steps, on both engines, before a job relies on it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from torch_sarsa.engine import MixesRuns, State, Unsupported, ordered_sum
from torch_sarsa.engine.interpreter import Violated
from torch_sarsa.engine.llvm.compile import lower
from torch_sarsa.engine.program import Write
from torch_sarsa.engine.runner import eager, fused
from torch_sarsa.engine.trace.python_data import python_data
from torch_sarsa.engine.trace.record import record
from torch_sarsa.errors import InputError
from torch_sarsa.learners.agent import BatchAgent
from torch_sarsa.learners.behaviour import Behaviour, Choice, Custom
from torch_sarsa.learners.user_code import name_of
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


class _Threshold(Behaviour):
    """Stands in for a built-in policy, which is slow to record and not on trial."""

    def probabilities(self, q: Tensor, at: Choice) -> Tensor:
        return (1 + (q > 0).to(q.dtype)) / (q.shape[-1] + (q > 0).sum(-1, keepdim=True))

    def draw(self, q: Tensor, at: Choice) -> Tensor:
        return (ordered_sum(q) > 0.1).int() * (at.n_actions - 1)


class Trial(State):
    """An agent in a world of random states, actions and rewards. It calls `on_read` when A′ is read."""

    def __init__(self, agent: BatchAgent, space: Space, on_read: Callable[[], object]) -> None:
        self.agent, self.space = agent, space
        vars(agent)["note_next_action_read"] = on_read
        if not isinstance(agent.behaviour, Custom):
            agent.behaviour = _Threshold(agent.behaviour.rate)
        self.state, self.chosen = self._state(agent.rng.top_bits(31)), torch.zeros_like(agent.clock.steps)
        self.td_error, self.seen = torch.zeros_like(agent.gamma), torch.zeros_like(agent.gamma)

    def step(self) -> None:
        agent, state, bits = self.agent, self.state, self.agent.rng.top_bits(31)
        self.chosen, self.state = self.chosen * 7 + agent.act(state, None), self._state(bits)
        action, reward = (bits >> 8).fmod(agent.n_actions), bits.to(agent.gamma.dtype) * 2.0**-31
        step = agent.observe(
            (state, None), action, reward, (self.state, None), bits & 56 == 0, bits & 56 == 8
        )
        self.td_error = self.td_error + agent.learn(step)
        self.seen = self.seen * 0.5 + ordered_sum(agent.learner.action_values(state))

    def values(self) -> None:
        self.agent.learner.action_values(self.state)

    def _state(self, bits: Tensor) -> Tensor:
        observation = bits.fmod(min(self.space.n_states or STATES, STATES))
        if not self.space.n_states:
            numbers = [
                low + (high - low) / STATES * observation.to(self.agent.gamma.dtype)
                for low, high in self.space.ranges or ()
            ]
            observation = torch.stack(numbers, -1)
        return self.agent.learner.encode(observation)


def examine(
    make: Callable[[int], BatchAgent], space: Space, code: list[Any], runs: int, recordable: bool
) -> Verdict:
    """Return what a job must know of the user's `code`, or raise the error of a mistake in it.

    Args:
        make: gives an agent with so many runs, which draws A′ ahead.
        recordable: whether the rest of the agent can be fused.
    """
    reads, obstacle, name = set[bool](), None, " with ".join(map(name_of, code))

    def trial(runs: int) -> Trial:
        return Trial(make(runs), space, lambda: reads.add(True))

    try:
        if recordable:
            _compare_engines(trial, code)
    except Unsupported as reason:
        if isinstance(reason, MixesRuns) and runs > 1:
            raise InputError(f"{name} cannot be used{reason.place}: {reason}.") from None
        obstacle = f"{name} cannot be fused{reason.place}: {reason}"
    if obstacle or not recordable:
        # The made-up steps may break what the code takes for granted of its task. The job itself will tell.
        with suppress(Violated):
            eager(trial(min(runs, 2)).step)()
    return Verdict(bool(reads), obstacle)


def _compare_engines(make: Callable[[int], Trial], code: list[Any]) -> None:
    """Raise `Unsupported` unless the compiled step does what the eager one does."""
    trial = make(2)
    before = python_data([*code, trial])
    text = lower(record(trial, trial.step, 2), lanes=1)
    for name, value in python_data([*code, trial]).items():
        if value != before.get(name):
            raise Unsupported(f"it changes {name} in Python, which a kernel would do only once")
    if hash(text) in _agreed:
        return
    other = make(3)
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
