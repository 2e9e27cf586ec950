"""Reductions over the last axis that give the same bits on every engine, and compile well."""

from functools import reduce
from itertools import accumulate

import torch
from torch import Tensor

from torch_sarsa.engine.interpreter import interpreter


def ordered_sum(row: Tensor) -> Tensor:
    """Return the sum, added from left to right. `Tensor.sum` picks its own order, and so its own rounding."""
    recorded = interpreter().reduce("sum", row)
    return reduce(torch.add, row.unbind(-1)) if recorded is None else recorded


def largest(row: Tensor) -> Tensor:
    """Return the maximum. Unlike `Tensor.amax`, it need not be NaN where an entry is."""
    recorded = interpreter().reduce("largest", row)
    return row.amax(-1) if recorded is None else recorded


def passing(row: Tensor, level: Tensor) -> Tensor:
    """Return the int32 position at which the running sum first exceeds `level`, or else the last position.

    The row holds no negative number. For flags and a count n, that is where true entry n is, counting from 0.
    """
    recorded = interpreter().reduce("passing", row, level)
    if recorded is not None:
        return recorded
    sums = torch.stack(list(accumulate(row.unbind(-1))), -1) if row.is_floating_point() else row.cumsum(-1)
    return (sums[..., :-1] <= level[..., None]).sum(-1, dtype=torch.int32)


def pick(row: Tensor, position: Tensor) -> Tensor:
    """Return the entry at `position`."""
    recorded = interpreter().reduce("pick", row, position)
    return row.gather(-1, position.long()[..., None])[..., 0] if recorded is None else recorded
