"""What a value function must know of a task."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torch_sarsa.errors import InputError
from torch_sarsa.values.features import Counts, Features, OneHot, Ranges, Tiling


@dataclass(frozen=True)
class Space:
    """The actions, and observations that are either one of `n_states` or numbers within `ranges`.

    Attributes:
        grid_width: where states are the cells of a grid, row by row.
    """

    n_actions: int
    n_states: int | None = None
    ranges: Ranges | None = None
    grid_width: int | None = None

    @property
    def n_inputs(self) -> int:
        return self.n_states or len(self.ranges or ())

    def inputs(self, observation: Tensor, dtype: torch.dtype) -> Tensor:
        """Return [..., n_inputs] for a network: a state one-hot, or numbers with their ranges mapped to ±1."""
        if self.n_states:
            return torch.nn.functional.one_hot(observation.long(), self.n_states).to(dtype)
        low, high = torch.tensor(self.ranges, dtype=dtype, device=observation.device).unbind(-1)
        return (2 * observation.to(dtype) - low - high) / (high - low)

    def features(self, bins: Counts | None = None, tilings: int | None = None) -> Features:
        """Return a table's features, or with `tilings` those of tile coding."""
        if self.n_states and tilings is None:
            return OneHot(self.n_states)
        ranges, width = self.ranges or (), self.grid_width if self.n_states else None
        if self.n_states and width:
            ranges = ((0.0, self.n_states // width), (0.0, width))
        counts = tuple(bins) if isinstance(bins, tuple | list) else (bins or 8,) * len(ranges)
        if len(counts) != len(ranges):
            raise InputError(f"bins has {len(counts)} counts, but {len(ranges)} numbers are observed.")
        return Tiling(ranges, counts, tilings or 1, width)
