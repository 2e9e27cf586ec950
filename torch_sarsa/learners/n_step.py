"""n-step SARSA and Expected SARSA, and Tree Backup for the max target. Sutton & Barto (2018), chapter 7."""

import math

import torch
from torch import Tensor

from torch_sarsa.engine import Memory, keys, repeat, when
from torch_sarsa.learners.columns import Columns
from torch_sarsa.learners.method import Method
from torch_sarsa.learners.one_step import OneStep
from torch_sarsa.learners.step import Step
from torch_sarsa.rules.policies import greedy
from torch_sarsa.rules.random import Stream
from torch_sarsa.rules.targets import expected_value, td_target


class NStep(Method):
    """Updates a pair n steps later. When an episode ends, every waiting pair takes the return up to that point.

    Attributes:
        pairs, rewards: a ring of the steps that wait for their update: `count` of them, from `oldest` on.
    """

    saved = keys(
        pairs="window.pairs", rewards="window.rewards", oldest="window.oldest", count="window.count",
        cursor=None, result=None,
    )  # fmt: skip
    spreads_credit = True

    def __init__(self, inner: OneStep, batch: Columns) -> None:
        super().__init__(inner, batch)
        self.n, self.wrap = batch.like.n_step, (1 << (batch.like.n_step - 1).bit_length()) - 1
        self.state_shape, dtype = self.q.state_form
        self.pairs = Memory.zeros(batch.size, self.wrap + 1, math.prod(self.state_shape) + 1, dtype=dtype)
        self.rewards = Memory.zeros(batch.size, self.wrap + 1, dtype=batch.dtype)
        self.oldest, self.count, self.cursor = torch.zeros(3, batch.size, dtype=torch.int32).unbind()
        self.result = torch.zeros(batch.size, dtype=batch.dtype)

    def forget_episode(self) -> None:
        self.zero("count")

    def learn(self, step: Step, rng: Stream) -> Tensor:
        last = td_target(step.reward, step.gamma, self.next_value(step, rng), step.terminated)
        td_error = last - self.q.at(step.state, step.action)

        def extend_back() -> None:
            """G ← Rₖ + γ·G (eq. 7.4), going from the newest step to the oldest."""
            following = self._tree_value(step) if self.target.greedy else self.result
            self.cursor = self.cursor - 1
            self.result = self.rewards[self._place(self.cursor)] + step.gamma * following

        def update_oldest() -> None:
            self.result, self.cursor = last, self.count - 1
            repeat(lambda: self.cursor > 0, extend_back)
            state, action = self._pair(0)
            self.oldest, self.count = self._place(1), self.count - 1
            self.q.move(state, action, self.result, step.alpha_for(state, action))

        self.pairs[self._place(self.count)] = torch.cat([step.state.flatten(1), step.action[:, None]], -1)
        self.rewards[self._place(self.count)] = step.reward
        self.count = self.count + 1
        when(self.count == self.n, update_oldest)
        when(step.ended, lambda: repeat(lambda: self.count > 0, update_oldest), rare=True)
        return td_error

    def _tree_value(self, step: Step) -> Tensor:
        """Return the greedy policy's value at the cursor, with the return in place of the action taken (eq. 7.16)."""
        state, action = self._pair(self.cursor)
        chooser, valuer = self.q.chooser_and_valuer(state)
        taken = torch.arange(valuer.shape[-1], device=valuer.device) == action[:, None]
        policy = greedy(chooser, step.agent.policy_in(state).legal)
        return expected_value(torch.where(taken, self.result[:, None], valuer), policy)

    def _place(self, age: Tensor | int) -> Tensor:
        return (self.oldest + age) & self.wrap

    def _pair(self, age: Tensor | int) -> tuple[Tensor, Tensor]:
        row = self.pairs[self._place(age)]
        return row[:, :-1].view(-1, *self.state_shape), row[:, -1].int()
