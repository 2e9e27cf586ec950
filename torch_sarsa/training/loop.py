"""The loop of a learner and an environment."""

from collections.abc import Callable

import torch
from torch import Tensor

from torch_sarsa.engine import Memory, State, repeat, when
from torch_sarsa.envs.stepping.environment import Environment
from torch_sarsa.learners.one_step import Learner, Transition
from torch_sarsa.training.tally import Tally


class Loop(State):
    """Everything that N runs need to carry on. Between steps, each has chosen its next action and not yet taken it.

    Attributes:
        stop, goal: [N], the count of steps and of closed bins at which `advance` returns.
        tried: [N, S, A], the pairs taken so far, where states are discrete.
        on_step: on the eager engine, is shown each step once it is learned from, with A′ if that was drawn.
    """

    x: Tensor
    on_step: Callable[[Transition, Tensor | None], None] | None = None

    def __init__(self, env: Environment, learner: Learner, tally: Tally, tried: Memory | None) -> None:
        self.env, self.learner, self.tally, self.tried = env, learner, tally, tried
        self.state, self.action, self.goal = torch.zeros(3, len(env.length), dtype=torch.int32)
        self.stop = torch.zeros(len(env.length), dtype=torch.int64)

    def begin(self) -> None:
        """Start an episode in every run, dropping any that was under way."""
        self.learner.forget_episode()
        self.tally.forget_episode()
        self._arrive(self.env.reset(self.learner.stream))
        self.action = self.learner.act(self.x)

    def advance(self) -> None:
        repeat(lambda: (self.learner.clock.steps < self.stop) & (self.tally.closed < self.goal), self.step)

    def step_once(self) -> None:
        when(self.tally.closed < self.goal, self.step)

    def step(self) -> None:
        learner, x = self.learner, self.x
        if self.tried is not None:
            self.tried[self.state, self.action] = torch.ones_like(self.action, dtype=torch.bool)
        outcome = self.env.step(self.action, learner.stream)
        self._arrive(outcome.observation)
        step = Transition(x, self.action, outcome.reward, self.x, outcome.terminated, outcome.truncated)
        td_error, next_action = learner.learn(step)
        if self.on_step:
            self.on_step(step, next_action)
        self.tally.count_step(outcome.reward, td_error, outcome.fall)
        if next_action is not None:
            self.action = next_action
        when(outcome.terminated | outcome.truncated, self._finish_episode)
        if self.tally.unit == "steps":
            self._close_bin_if_due()
        if next_action is None:
            self.action = learner.act(self.x)

    def _arrive(self, observation: Tensor) -> None:
        self.x = self.learner.estimate.encode(observation)
        if self.tried is not None:
            self.state = observation

    def _finish_episode(self) -> None:
        learner = self.learner
        learner.finish_episode()
        self.tally.count_episode(self.env.length, learner.clock)
        if self.tally.unit == "episodes":
            self._close_bin_if_due()
        self._arrive(self.env.reset(learner.stream))
        if learner.target.samples:
            self.action = learner.act(self.x)

    def _close_bin_if_due(self) -> None:
        learner, clock = self.learner, self.learner.clock
        self.tally.close_if_due(
            clock, lambda: [learner.alpha.latest(clock), learner.behaviour.rate.latest(clock)]
        )
