"""Starting each value at the first reward that it brings."""

from torch import Tensor

from torch_sarsa.engine import Memory, keys, when
from torch_sarsa.learners.columns import Columns
from torch_sarsa.learners.method import Method
from torch_sarsa.learners.one_step import OneStep
from torch_sarsa.learners.step import Step
from torch_sarsa.rules.random import Stream
from torch_sarsa.values.linear import Linear


class FirstReward(Method):
    """A pair's first update sets it to the reward."""

    saved = keys("updates")
    q: Linear

    def __init__(self, inner: OneStep, batch: Columns) -> None:
        super().__init__(inner, batch)
        self.updates = Memory.zeros(*self.q.weight.tensor.shape, dtype=batch.dtype)

    def learn(self, step: Step, rng: Stream) -> Tensor:
        def reset() -> None:
            self.q.weight[pair] = step.reward[:, None]

        td_error, pair = self.inner.learn(step, rng), self.q.pair(step.state, step.action)
        self.updates[pair] += 1
        when(self.updates[pair][:, 0] == 1, reset)
        return td_error
