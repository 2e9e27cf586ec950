"""How a network's weights follow a TD error. Unlike torch.optim's, these have an α and a clock for each run."""

from functools import reduce

import torch
from torch import Tensor

from torch_sarsa.engine import State, keys
from torch_sarsa.engine.weights import Weights
from torch_sarsa.values.layout import Layout

HIDDEN_SHARE = 0.3
POWER_MEMORY, MEAN_MEMORY, FLOOR = 0.999, 0.9, 1e-16
NEGLIGIBLE = 1e-20


class Sgd(State):
    """w ← w + α δ ∇Q. Sutton & Barto (2018), eq. 10.2."""

    def __init__(self, weight: Weights) -> None:
        pass

    def direction(self, layout: Layout, weight: Tensor, gradient: list[Tensor], by: Tensor) -> Tensor:
        """Return [N, P]: `by` [N] times what stands for ∇Q in an update, and in a trace."""
        return layout.joined(gradient) * by[:, None]

    def change(self, direction: Tensor, error: Tensor, alpha: Tensor) -> Tensor:
        return direction * (alpha * error)[:, None]


class Normalised(Sgd):
    """Divides the gradient by its squared length, so that Q(S, A) moves by about α δ, as in a table.

    The gradient of the hidden layers grows with the weights V of the last one. So it counts 0.3 / mean(V²) times,
    and the hidden layers take the same share of a step whatever the size of the rewards. A length below 1 counts
    as 1: in a state where few units are active, a full step would throw the weights far off.

    Linear values are divided by the longest so far. A step size for each state would shift the weight that states
    get from how often they are met, on which it rests that linear SARSA stays bounded (Sutton & Barto, 9.4).
    """

    saved = keys("longest")

    def __init__(self, weight: Weights) -> None:
        self.longest = weight.tensor.new_zeros(len(weight.tensor))

    def direction(self, layout: Layout, weight: Tensor, gradient: list[Tensor], by: Tensor) -> Tensor:
        shares = [torch.ones_like(by)] * len(gradient)
        if layout.output is not None:
            last = layout.split(weight)[layout.output]
            hidden = HIDDEN_SHARE * last[0].numel() / (_squared_length(last) + 1e-6)
            for place, part in enumerate(layout.parts):
                if place != layout.output and part.size != layout.n_actions:
                    shares[place] = hidden
        length = reduce(torch.add, map(torch.mul, shares, map(_squared_length, gradient)))
        if len(gradient) == 1:
            length = self.longest = torch.maximum(self.longest, length)
        else:
            length = length.clamp(min=1)
        size = by / (length + NEGLIGIBLE)
        return layout.joined(
            [part.flatten(1) * (size * share)[:, None] for share, part in zip(shares, gradient, strict=True)]
        )


class RmsProp(Sgd):
    """Divides each weight's step by its recent size, with Adam's correction of the first steps."""

    saved = keys("power unseen")

    def __init__(self, weight: Weights) -> None:
        self.power, self.unseen = weight.zeros_like(), weight.tensor.new_ones(len(weight.tensor))

    def change(self, direction: Tensor, error: Tensor, alpha: Tensor) -> Tensor:
        ascent = direction * error[:, None]
        self.unseen = self.unseen * POWER_MEMORY
        self.power[...] = POWER_MEMORY * self.power[...] + (1 - POWER_MEMORY) * (ascent.square() + FLOOR)
        return self.smoothed(ascent) / self.power[...].sqrt() * (alpha * (1 - self.unseen).sqrt())[:, None]

    def smoothed(self, ascent: Tensor) -> Tensor:
        return ascent


class Adam(RmsProp):
    """Kingma & Ba (2015)."""

    saved = keys("mean unseen_by_mean")

    def __init__(self, weight: Weights) -> None:
        super().__init__(weight)
        self.mean, self.unseen_by_mean = weight.zeros_like(), self.unseen.clone()

    def smoothed(self, ascent: Tensor) -> Tensor:
        self.unseen_by_mean = flushed(self.unseen_by_mean * MEAN_MEMORY)
        self.mean[...] = flushed(MEAN_MEMORY * self.mean[...] + (1 - MEAN_MEMORY) * ascent)
        return self.mean[...] * (1 / (1 - self.unseen_by_mean))[:, None]


OPTIMIZERS = {"normalised": Normalised, "sgd": Sgd, "rmsprop": RmsProp, "adam": Adam}


def flushed(x: Tensor) -> Tensor:
    """What decays would end among the subnormal numbers, on which processors are many times slower."""
    return torch.where(x.abs() < NEGLIGIBLE, 0.0, x)


def _squared_length(part: Tensor) -> Tensor:
    """Add the rows up first, as that is done for many entries at once."""
    return part.square().reshape(len(part), -1, part.shape[-1]).sum(1).sum(1)
