"""Plays a few random steps of the user's simulator, before a job relies on it."""

from types import SimpleNamespace

import torch
from torch import Tensor

from torch_sarsa.engine import ordered_sum, passing, when
from torch_sarsa.engine.calls import defined_at, name_of
from torch_sarsa.engine.runner import eager
from torch_sarsa.engine.trial import STEPS, Trial, obstacle_in
from torch_sarsa.envs.simulator.checked import Checked, streams
from torch_sarsa.envs.simulator.stepping import SimulatorEnvironment
from torch_sarsa.errors import InputError

# So short that a trial meets several resets.
LIMIT = 5


class RandomPlay(Trial):
    dtype = torch.float64

    def __init__(self, checked: Checked, runs: int) -> None:
        self.env, self.rng = SimulatorEnvironment(checked, runs, LIMIT, self.dtype), streams(runs)
        self.observation = self.env.reset(self.rng).to(self.dtype)
        self.reward = torch.zeros(runs, dtype=self.dtype)

    def step(self) -> None:
        if (legal := self.env.allowed) is None:
            action = self.rng.below(len(self.env.checked.actions))
        else:
            action = passing(legal, self.rng.below(ordered_sum(legal.int())))
        observation, reward, terminated, truncated, _ = self.env.step(action, self.rng)
        self._see(observation)
        self.reward = self.reward * 0.5 + reward
        when(terminated | truncated, lambda: self._see(self.env.reset(self.rng)))

    def _see(self, observation: Tensor) -> None:
        self.observation = self.observation * 0.5 + observation


def examine(checked: Checked) -> str | None:
    """Return why the simulator cannot be fused, if it cannot, or raise the error of a mistake in it."""
    simulator = checked.simulator
    name, code = name_of(type(simulator)), [type(simulator), SimpleNamespace(**vars(simulator))]
    try:
        obstacle = obstacle_in(lambda runs: RandomPlay(checked, runs), code, name)
    except InputError as error:
        if ", line " not in str(error):
            error.args = (f"{name}.step is{defined_at(simulator.step)}. {error}",)
        raise
    if not obstacle:
        return None
    # A seed, a resumed run and an exact model all rely on a step that repeats itself, which recording has not shown.
    few, more = RandomPlay(checked, 3), RandomPlay(checked, 8)
    for step in (eager(few.step), eager(more.step)) * STEPS:
        step()
    if few.difference(more):
        raise InputError(
            f"{name}{defined_at(simulator.step)} gave different results for the same state, action and draws. "
            f"Draw only from rng, and keep all that changes in the state. ({obstacle}.)"
        )
    return obstacle
