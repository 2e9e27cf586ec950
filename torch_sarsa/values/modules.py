"""Table, tiles and network as modules with one interface."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from torch_sarsa.values.features import Counts, Features
from torch_sarsa.values.linear import Linear
from torch_sarsa.values.space import Space


class ActionValues(nn.Module):
    """Q for N independent runs: made from `(space, runs)`, with the run axis first in every parameter."""

    def forward(self, observation: Tensor) -> Tensor:
        """Return [N, B, A] values of B observations a run: [N, B] states, or [N, B, D] numbers."""
        raise NotImplementedError


class LinearValues(ActionValues):
    """The sum of the active features' weights. `weight` is [N, F, A]. B may be left out, or be several axes."""

    def __init__(self, features: Features, n_actions: int, runs: int, q_init: float) -> None:
        super().__init__()
        self.features = features
        start = q_init / features.tilings
        self.weight = nn.Parameter(torch.full((runs, features.size, n_actions), start, dtype=torch.float64))

    def forward(self, observation: Tensor) -> Tensor:
        return Linear(self.features, self.weight)(
            self.features(observation.expand(len(self.weight), *observation.shape[1:]))
        )


class Table(LinearValues):
    """One weight for each state and action; continuous observations fall into `bins` cells a number."""

    def __init__(
        self, space: Space, runs: int = 1, *, bins: Counts | None = None, q_init: float = 0.0
    ) -> None:
        super().__init__(space.features(bins), space.n_actions, runs, q_init)


class Tiles(LinearValues):
    """Tile coding of continuous observations, or of a grid's rows and columns."""

    def __init__(
        self,
        space: Space,
        runs: int = 1,
        *,
        bins: Counts = 8,
        tilings: int = 8,
        max_tiles: int | None = None,
        q_init: float = 0.0,
    ) -> None:
        super().__init__(space.features(bins, tilings, max_tiles), space.n_actions, runs, q_init)


class MLP(ActionValues):
    """Rectified units, in one hidden layer or in one for each count of `hidden`. Values start at `q_init`."""

    def __init__(self, space: Space, runs: int = 1, *, hidden: Counts = 32, q_init: float = 0.0) -> None:
        super().__init__()
        self.space = space
        sizes = tuple(hidden) if isinstance(hidden, tuple | list) else (hidden,)
        spread = 1 if space.n_states else 2 / math.sqrt(space.n_inputs)

        def normal(rows: int, columns: int, spread: float) -> nn.Parameter:
            return nn.Parameter(torch.randn(runs, rows, columns, dtype=torch.float64) * spread)

        self.hidden_weight = normal(space.n_inputs, sizes[0], spread)
        self.hidden_bias = normal(1, sizes[0], not space.n_states)
        self.later_weights = nn.ParameterList(normal(a, b, math.sqrt(2 / a)) for a, b in pairwise(sizes))
        self.later_biases = nn.ParameterList(normal(1, size, 0) for size in sizes[1:])
        self.weight = nn.Parameter(torch.zeros(runs, sizes[-1], space.n_actions, dtype=torch.float64))
        self.bias = nn.Parameter(torch.full((runs, 1, space.n_actions), q_init, dtype=torch.float64))

    def forward(self, observation: Tensor) -> Tensor:
        if self.space.n_states:
            # The product with a one-hot input, without the zeros.
            rows = observation.long()[..., None].expand(-1, -1, self.hidden_weight.shape[-1])
            hidden = self.hidden_weight.gather(1, rows) + self.hidden_bias
        else:
            inputs = self.space.inputs(observation, self.weight.dtype)
            hidden = torch.baddbmm(self.hidden_bias, inputs, self.hidden_weight)
        for bias, weight in zip(self.later_biases, self.later_weights, strict=True):
            hidden = torch.baddbmm(bias, hidden.relu(), weight)
        return torch.baddbmm(self.bias, hidden.relu(), self.weight)
