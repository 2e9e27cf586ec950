"""Stands in for the random numbers of a batch, to go through every way that its draws can fall."""

from collections.abc import Callable
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.envs.model import distributions
from torch_sarsa.envs.model.distributions import TOO_MANY_VALUES, TOO_MANY_WAYS, Distribution, TooManyValues
from torch_sarsa.rules.draws import Draws, Number

MAX_DRAWS = 100
NOT_COUNTABLE = "it draws real numbers, beyond comparing those of random or uniform with a threshold"


class NoModel(BaseException):
    """Why a simulator has no exact model. It passes through the simulator's own `except Exception`."""


class Fork(BaseException):
    """A draw beyond the script. For each way that it can fall: the row that it belongs to, its value and chance."""

    def __init__(self, row: Tensor, value: Tensor, chance: Tensor) -> None:
        self.row, self.value, self.chance = row, value, chance


class Listed(NamedTuple):
    """[M] each: which of the rows given an outcome belongs to, and its probability. `results` are the call's."""

    row: Tensor
    chance: Tensor
    results: Any


class BatchLister(Draws):
    """Gives each row the values of its script, and raises `Fork` at the first draw that is not in it.

    Attributes:
        row, chance: [M], as in `Listed`.
        drew_reals: whether it has handed out a `Real`.
    """

    dtype = torch.float64

    def __init__(self, rows: int, room: int) -> None:
        self.row, self.chance = torch.arange(rows), torch.ones(rows, dtype=self.dtype)
        self.room, self.drawn, self.drew_reals = room, 0, False
        self.script: list[Tensor] = []

    def go_through(self, call: Callable[[Tensor], Any]) -> Listed:
        """Call with `row` again and again, each time with one more draw's values, until no draw is left open."""
        while len(self.script) <= MAX_DRAWS:
            self.drawn = 0
            try:
                return Listed(self.row, self.chance, call(self.row))
            except Fork as fork:
                self.script = [*(values[fork.row] for values in self.script), fork.value]
                self.row, self.chance = self.row[fork.row], self.chance[fork.row] * fork.chance
        raise NoModel(f"a step draws more than {MAX_DRAWS} times")

    def below(self, count: Tensor | int) -> Tensor:
        return self._from(lambda count: distributions.integers(0, count), self._real(count))

    def _zeros(self) -> Tensor:
        return torch.zeros_like(self.chance)

    def _random(self) -> Any:
        return self._uniform(0.0, 1.0)

    def _uniform(self, low: Number, high: Number) -> Any:
        self.drew_reals = True
        return Real(self._weighted, self._real(low), self._real(high))

    def _stacked(self, entries: list[Any]) -> Any:
        if not isinstance(entries[0], Real):
            return super()._stacked(entries)
        lows, highs = zip(*((entry.low, entry.high) for entry in entries), strict=True)
        return Real(self._weighted, torch.stack(lows, -1), torch.stack(highs, -1))

    def _normal(self) -> Tensor:
        raise NoModel(NOT_COUNTABLE)

    def _weighted(self, weights: Tensor) -> Tensor:
        if (value := self._scripted()) is not None:
            return value
        self._check_room(int(weights.count_nonzero()))
        row, value = weights.nonzero(as_tuple=True)
        raise Fork(row, value, weights[row, value] / weights.sum(-1)[row])

    def _binomial(self, n: Tensor, p: Tensor) -> Tensor:
        return self._from(distributions.binomial, n, p)

    def _poisson(self, lam: Tensor) -> Tensor:
        return self._from(distributions.poisson, lam)

    def _geometric(self, p: Tensor) -> Tensor:
        return self._from(distributions.geometric, p)

    def _scripted(self) -> Tensor | None:
        self.drawn += 1
        return self.script[self.drawn - 1].clone() if self.drawn <= len(self.script) else None

    def _from(self, distribution: Callable[..., Distribution], *parameters: Tensor) -> Tensor:
        if (value := self._scripted()) is not None:
            return value
        first, group = distinct(*(parameter.numpy() for parameter in parameters))
        listed, total = [], 0
        for place, rows in zip(first.tolist(), np.bincount(group).tolist(), strict=True):
            try:
                listed.append(distribution(*(float(parameter[place]) for parameter in parameters)))
            except TooManyValues:
                raise NoModel(TOO_MANY_VALUES) from None
            self._check_room(total := total + rows * len(listed[-1].values))
        values, chances = (torch.from_numpy(np.concatenate(column)) for column in zip(*listed, strict=True))
        sizes = torch.tensor([len(each.values) for each in listed])
        row = torch.repeat_interleave(sizes[group])
        entry = torch.arange(total) + (sizes.cumsum(0)[group] - sizes[group].cumsum(0))[row]
        raise Fork(row, values[entry], chances[entry])

    def _check_room(self, outcomes: int) -> None:
        if outcomes > self.room:
            raise NoModel(TOO_MANY_WAYS)


class Real:
    """Uniform numbers between `low` and `high`, [M, ...] each, that are known only by how they have compared."""

    def __init__(self, weighted: Callable[[Tensor], Tensor], low: Tensor, high: Tensor) -> None:
        self.weighted, self.low, self.high = weighted, low, high

    def view(self, *shape: int) -> "Real":
        return Real(self.weighted, self.low.view(shape), self.high.view(shape))

    def __getitem__(self, index: Any) -> "Real":
        """Return some of the numbers. Comparing them narrows these too, so they must be views."""
        parts = index if isinstance(index, tuple) else (index,)
        if not all(isinstance(part, int | slice | EllipsisType | None) for part in parts):
            raise NoModel(NOT_COUNTABLE)
        return Real(self.weighted, self.low[index], self.high[index])

    def __lt__(self, bound: Number) -> Tensor:
        return self._under(bound, strictly=True)

    def __le__(self, bound: Number) -> Tensor:
        return self._under(bound, strictly=False)

    def __gt__(self, bound: Number) -> Tensor:
        return ~self._under(bound, strictly=False)

    def __ge__(self, bound: Number) -> Tensor:
        return ~self._under(bound, strictly=True)

    def _under(self, bound: Number, strictly: bool) -> Tensor:
        if np.broadcast_shapes(np.shape(bound), self.low.shape) != self.low.shape:
            raise NoModel(NOT_COUNTABLE)
        cut = (torch.zeros_like(self.low) + bound).clamp(self.low, self.high)
        certain = (self.low < bound if strictly else self.low <= bound).double()
        share = torch.where(self.low < self.high, (cut - self.low) / (self.high - self.low), certain)
        weights = torch.stack([1 - share, share], -1).view(len(share), -1, 2).unbind(1)
        under = torch.stack([self.weighted(each) for each in weights], -1).view(share.shape).bool()
        self.low[~under], self.high[under] = cut[~under], cut[under]
        return under


def distinct(*columns: Any) -> tuple[Any, Any]:
    """Return the first of each group of equal rows, in sorted order, and the group of each row."""
    order = np.lexsort(columns[::-1])
    new = np.ones(len(order), bool)
    new[1:] = np.any([column[order[1:]] != column[order[:-1]] for column in columns], 0)
    group = np.empty_like(order)
    group[order] = new.cumsum() - 1
    return order[new], group
