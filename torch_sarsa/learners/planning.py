"""Dyna. Sutton & Barto (2018), section 8.2."""

import torch
from torch import Tensor

from torch_sarsa.engine import Memory, State, keys, repeat, when
from torch_sarsa.learners.columns import Columns
from torch_sarsa.learners.method import Method
from torch_sarsa.learners.one_step import OneStep
from torch_sarsa.learners.step import Step
from torch_sarsa.rules.random import Stream
from torch_sarsa.values.linear import Linear


class Planning(Method):
    """After each real step, learns from `count` remembered ones, each by a one-step update."""

    saved = keys("experience", count="experience.planning_steps", left=None, planner=None)
    q: Linear

    def __init__(self, inner: OneStep, batch: Columns) -> None:
        super().__init__(inner, batch)
        self.planner, self.count = inner.one_step(), batch.column("planning_steps", torch.int32)
        self.left = torch.zeros_like(self.count)
        self.experience = Experience(batch.size, self.q.features.size, self.q.n_actions, batch.dtype)

    def learn(self, step: Step, rng: Stream) -> Tensor:
        def plan() -> None:
            self.planner.learn(step.agent.remembered(*self.experience.draw(rng)), rng)
            self.left = self.left - 1

        td_error = self.inner.learn(step, rng)
        self.experience.remember(step)
        self.left = self.count
        repeat(lambda: self.left > 0, plan)
        return td_error


class Experience(State):
    """The pairs that each run has tried, and what last came of each."""

    saved = keys("n_seen seen n_tried tried reward arrival")

    def __init__(self, runs: int, n_states: int, n_actions: int, dtype: torch.dtype) -> None:
        self.n_seen = torch.zeros(runs, dtype=torch.int32)
        self.seen = Memory.zeros(runs, n_states, dtype=torch.int32)
        self.n_tried = Memory.zeros(runs, n_states, dtype=torch.int32)
        self.tried = Memory.zeros(runs, n_states, n_actions, dtype=torch.int32)
        self.reward = Memory.zeros(runs, n_states, n_actions, dtype=dtype)
        # Twice the next state, plus 1 if the episode terminated; -1 for a pair not yet tried.
        self.arrival = Memory(torch.full((runs, n_states, n_actions), -1, dtype=torch.int32))

    def remember(self, step: Step) -> None:
        state, action = step.state[:, 0], step.action

        def list_state() -> None:
            self.seen[self.n_seen] = state
            self.n_seen = self.n_seen + 1

        def list_action() -> None:
            count = self.n_tried[state]
            self.tried[state, count] = action
            self.n_tried[state] = count + 1
            when(count == 0, list_state)

        when(self.arrival[state, action] < 0, list_action)
        self.reward[state, action] = step.reward
        self.arrival[state, action] = step.next_state[:, 0] * 2 + step.terminated

    def draw(self, rng: Stream) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """Return S, A, R, S′ and termination, for a random state seen and a random action taken there."""
        state = self.seen[rng.below(self.n_seen)]
        action = self.tried[state, rng.below(self.n_tried[state])]
        arrival = self.arrival[state, action]
        return state[:, None], action, self.reward[state, action], (arrival >> 1)[:, None], (arrival & 1) == 1
