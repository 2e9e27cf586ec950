"""Long rows of numbers that a step reads and writes whole."""

from typing import Any

import torch
from torch import Tensor

from torch_sarsa.engine.memory import Memory

# How many entries the CPU computes at once, and the shortest row for which that pays.
BLOCK, SHORTEST_ROW = 16, 8


class Weights(Memory):
    """[N, P], read and written as `weights[...]`.

    A step that has any is compiled to work along rows, to add them up in any order, and to use fused
    multiply-adds. So its engines agree only to rounding.

    Attributes:
        rows: the lengths, adding up to P, of the stretches whose entries are computed alike.
    """

    def __init__(self, tensor: Tensor, rows: tuple[int, ...]) -> None:
        super().__init__(tensor)
        self.rows = rows

    def zeros_like(self) -> "Weights":
        return Weights(torch.zeros_like(self.tensor), self.rows)

    def _locate(self, parts: tuple[Any, ...]) -> tuple[Tensor, torch.Size]:
        return self._for_each_run(0, torch.int32), self.shape
