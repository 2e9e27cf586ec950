"""What a value function sees of an observation. These are constants: equal ones share a compiled kernel."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

Ranges = tuple[tuple[float, float], ...]
# One count for every number observed or layer, or a count for each.
Counts = int | tuple[int, ...]
# 2³² over the golden ratio, as an int32. Its multiples spread evenly (Knuth's multiplicative hashing).
GOLDEN, HASH_BITS = -0x61C88647, 24


@dataclass(frozen=True)
class OneHot:
    """One feature for each of `size` states."""

    size: int
    tilings: int = 1

    def __call__(self, state: Tensor) -> Tensor:
        """Return the index of the active feature, [..., 1], for [...] states."""
        return state[..., None].int()


@dataclass(frozen=True)
class Tiling:
    """Grids laid over the ranges, each displaced by a fraction of a tile. Sutton & Barto (2018), section 9.5.4.

    Along number d, tiling t is displaced by t·(2d + 1) / tilings, the odd multiples that the book advises.
    An observation beyond a range counts as its edge.

    Attributes:
        bins: tiles across each of the ranges.
        grid_width: where given, an observation is the id of a grid cell, and its row and column are tiled.
        max_tiles: if there are more tiles, they are hashed into so many. Each tiling has its own share of them,
            so that no two active tiles are the same.
    """

    ranges: Ranges
    bins: tuple[int, ...]
    tilings: int
    grid_width: int | None = None
    max_tiles: int | None = None

    @property
    def sides(self) -> list[int]:
        """Displaced tilings need one more tile to cover a range."""
        return [count + (self.tilings > 1) for count in self.bins]

    @property
    def share(self) -> int | None:
        """How many features a tiling is hashed into, if it is."""
        share = self.max_tiles and max(1, self.max_tiles // self.tilings)
        return share if share and share < math.prod(self.sides) else None

    @property
    def size(self) -> int:
        return self.tilings * (self.share or math.prod(self.sides))

    def __call__(self, observation: Tensor) -> Tensor:
        """Return the indices of the active tiles, [..., tilings], for [..., D] observations."""
        observation, share, sides = as_numbers(observation, self.grid_width), self.share, self.sides
        index = tiling = torch.arange(self.tilings, dtype=torch.int32, device=observation.device)
        for d, (low, high) in enumerate(self.ranges):
            fine = self.bins[d] * self.tilings
            position = ((observation[..., d, None] - low) * (fine / (high - low))).clamp(0, fine).int()
            shifted = position.clamp(0, fine - 1) + tiling * (2 * d + 1) % self.tilings
            tile = torch.div(shifted, self.tilings, rounding_mode="trunc")
            index = (index + tile) * GOLDEN if share else index * sides[d] + tile
        if share:
            index = tiling * share + ((index >> (32 - HASH_BITS)) & (2**HASH_BITS - 1)).fmod(share)
        return index


def as_numbers(observation: Tensor, grid_width: int | None) -> Tensor:
    """Return [..., D]: the observation itself, or on a grid the middle of its cell, as row and column."""
    if not grid_width:
        return observation
    return torch.stack([observation // grid_width, observation % grid_width], -1) + 0.5


Features = OneHot | Tiling
