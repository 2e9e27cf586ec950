"""Double learning. Sutton & Barto (2018), section 6.7."""

from dataclasses import replace

from torch import Tensor

from torch_sarsa.learners.method import Method
from torch_sarsa.learners.step import Step
from torch_sarsa.rules.random import Stream
from torch_sarsa.values.linear import Doubled


class Double(Method):
    """A coin picks which of two estimates learns from each step."""

    values = Doubled
    tables = 2
    q: Doubled

    def learn(self, step: Step, rng: Stream) -> Tensor:
        self.q.side = rng.top_bits(1)
        return self.inner.learn(replace(step, table=self.q.side), rng)
