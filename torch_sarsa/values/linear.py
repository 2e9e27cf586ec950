"""Tables and tiles: values that are a sum of weights. A state is [N, T], the indices of its active features."""

import torch
from torch import Tensor

from torch_sarsa.engine import Memory, keys, ordered_sum
from torch_sarsa.rules.targets import moved_toward
from torch_sarsa.values.features import Features
from torch_sarsa.values.interface import DoubledValues, Values


class Linear(Values):
    """One weight for each feature and action, [N, F, A]. A table is the case of one feature a state."""

    saved = keys("weight")

    def __init__(self, features: Features, weight: Tensor) -> None:
        self.features, self.weight, self.n_actions = features, Memory(weight), weight.shape[-1]
        self.state_form = (features.tilings,), torch.int32

    def encode(self, observation: Tensor) -> Tensor:
        return self.features(observation)

    def __call__(self, state: Tensor) -> Tensor:
        return ordered_sum(self.weights(state).mT)

    def at(self, state: Tensor, action: Tensor) -> Tensor:
        return ordered_sum(self.weights(*self.pair(state, action)))

    def move(self, state: Tensor, action: Tensor, target: Tensor, alpha: Tensor) -> Tensor:
        error, pair = target - self.at(state, action), self.pair(state, action)
        self.weight[pair] = moved_toward(self.weight[pair], error[:, None], self.share(alpha)[:, None])
        return error

    def parameters(self) -> dict[str, Tensor]:
        return {"weight": self.weight.tensor}

    def weights(self, *index: Tensor) -> Tensor:
        return self.weight[index]

    def pair(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        """Return the index of the [N, T] weights that an update of Q(S, A) moves."""
        return state, action[:, None]

    def share(self, alpha: Tensor) -> Tensor:
        """Return the step size of one weight, so that α is that of their sum."""
        return alpha if self.features.tilings == 1 else alpha * (1 / self.features.tilings)


class Doubled(Linear, DoubledValues):
    """The two estimates lie one after the other in memory."""

    def __init__(self, features: Features, weight: Tensor) -> None:
        super().__init__(features, weight.repeat(1, 2, 1))
        self.side = torch.zeros(len(weight), dtype=torch.int32)

    def __call__(self, state: Tensor) -> Tensor:
        return (super().__call__(state) + super().__call__(state + self.features.size)) * 0.5

    def chooser_and_valuer(self, state: Tensor) -> tuple[Tensor, Tensor]:
        own, other = self._on(self.side, state), self._on(1 - self.side, state)
        return super().__call__(own), super().__call__(other)

    def pair(self, state: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        return super().pair(self._on(self.side, state), action)

    def parameters(self) -> dict[str, Tensor]:
        return {"weight": torch.add(*self.weight.tensor.chunk(2, 1)).mul_(0.5)}

    def _on(self, side: Tensor, state: Tensor) -> Tensor:
        return state + side[:, None] * self.features.size
