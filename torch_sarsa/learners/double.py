"""Double learning. Sutton & Barto (2018), section 6.7."""

from dataclasses import replace

from torch import Tensor

from torch_sarsa.learners.method import Method
from torch_sarsa.learners.step import Step
from torch_sarsa.rules.random import Stream
from torch_sarsa.values.interface import DoubledValues
from torch_sarsa.values.linear import Doubled
from torch_sarsa.values.network import DoubledNetwork


class Double(Method):
    """A coin picks which of two estimates learns from each step."""

    values = Doubled, DoubledNetwork
    tables = 2
    q: DoubledValues

    def learn(self, step: Step, rng: Stream) -> Tensor:
        self.q.side = rng.top_bits(1)
        return self.inner.learn(replace(step, table=self.q.side), rng)
