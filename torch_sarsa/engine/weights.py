"""Long rows of numbers that a step reads and writes whole."""

from typing import Any

import torch
from torch import Tensor

from torch_sarsa.engine.memory import Memory

# How many entries fill a SIMD register, and the shortest row of weights that is recorded as one.
BLOCK, SHORTEST_ROW = 16, 8
# Recording and compiling take time for every weight.
MOST_FUSED_WEIGHTS = 20_000


def size_obstacle(count: int) -> str | None:
    """Return why a network of so many weights cannot be fused, if it cannot."""
    fits = count <= MOST_FUSED_WEIGHTS
    return (
        None if fits else f"The network has {count:,} weights, and at most {MOST_FUSED_WEIGHTS:,} are fused"
    )


class Weights(Memory):
    """[N, P], or [P] if shared, read and written as `weights[...]`.

    A step that has any is compiled to add rows up in any order, and to use fused
    multiply-adds. So its engines agree only to rounding.
    """

    def zeros_like(self) -> "Weights":
        return Weights(torch.zeros_like(self.tensor))

    def _locate(self, parts: tuple[Any, ...]) -> tuple[Tensor, torch.Size]:
        return self._for_each_run(0, torch.int32), self.shape
