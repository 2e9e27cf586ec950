"""The draws that a simulator or a learner can ask for: NumPy's, made once for each run."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, KeysView, Mapping, Sequence, Set, ValuesView
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.engine import ordered_sum, require
from torch_sarsa.engine.interpreter import Violated
from torch_sarsa.errors import InputError

# The same number for all runs, or [N].
Number = Tensor | float
Parameter = Number | Sequence[Any]
Size = int | tuple[int, ...] | None

MOST_INTEGERS = 2**31
# Of a Poisson mean or of binomial trials. A draw takes time in proportion to its square root.
MOST_EVENTS = {torch.float64: 1e12, torch.float32: 1e7}
ROUNDING = 1e-5


class Draws(ABC):
    """Each method has the parameters of NumPy's `Generator`, and returns [N], or [N, *size].

    A parameter is a number or a list, which all runs share, or a tensor whose first axis is the runs.
    """

    dtype: torch.dtype

    def random(self, size: Size = None) -> Tensor:
        """Return numbers in [0, 1)."""
        return self._each(self._random, size)

    def uniform(self, low: Parameter = 0.0, high: Parameter = 1.0, size: Size = None) -> Tensor:
        """Return numbers in [low, high)."""

        def draw(low: Number, high: Number) -> Tensor:
            _demand(low <= high, "uniform needs low to be at most high")
            return self._uniform(low, high)

        return self._each(draw, size, low, high)

    def normal(self, loc: Parameter = 0.0, scale: Parameter = 1.0, size: Size = None) -> Tensor:
        """Return normal numbers of mean `loc` and standard deviation `scale`."""

        def draw(loc: Number, scale: Number) -> Tensor:
            _demand(scale >= 0, "normal needs a scale of at least 0")
            return self._normal() * scale + loc

        return self._each(draw, size, loc, scale)

    def exponential(self, scale: Parameter = 1.0, size: Size = None) -> Tensor:
        """Return waiting times whose mean is `scale`."""

        def draw(scale: Number) -> Tensor:
            _demand(scale >= 0, "exponential needs a scale of at least 0")
            return -(1 - self._random()).log() * scale

        return self._each(draw, size, scale)

    def bernoulli(self, p: Parameter = 0.5, size: Size = None) -> Tensor:
        """Return booleans that are true with probability `p`."""

        def draw(p: Number) -> Tensor:
            _demand((p >= 0) & (p <= 1), "bernoulli needs p from 0 to 1")
            return self._random() < p

        return self._each(draw, size, p)

    def integers(
        self, low: Parameter, high: Parameter | None = None, size: Size = None, *, endpoint: bool = False
    ) -> Tensor:
        """Return whole numbers from `low` to `high` - 1, or from 0 to `low` - 1; with `endpoint`, one further."""

        def draw(*ends: Number) -> Tensor:
            low, high = (end.long() if isinstance(end, Tensor) else int(end) for end in ends)
            count = high - low + endpoint
            _demand(
                (count > 0) & (count <= MOST_INTEGERS), "integers needs from 1 to 2**31 values to draw from"
            )
            return self.below(count).long() + low

        return self._each(draw, size, *((0, low) if high is None else (low, high)))

    def binomial(self, n: Parameter, p: Parameter, size: Size = None) -> Tensor:
        """Return the successes in `n` trials."""

        def draw(n: Tensor, p: Tensor) -> Tensor:
            most = MOST_EVENTS[self.dtype]
            fine = (n >= 0) & (n <= most) & (n == n.floor()) & (p >= 0) & (p <= 1)
            require(fine, f"binomial needs a whole n from 0 to {most:g}, and p from 0 to 1")
            return self._binomial(torch.where(fine, n, 0), p)

        return self._each(lambda n, p: draw(self._real(n), self._real(p)), size, n, p)

    def poisson(self, lam: Parameter = 1.0, size: Size = None) -> Tensor:
        """Return the events in a period that has `lam` on average."""

        def draw(lam: Tensor) -> Tensor:
            most = MOST_EVENTS[self.dtype]
            require(fine := (lam >= 0) & (lam <= most), f"poisson needs a mean from 0 to {most:g}")
            return self._poisson(torch.where(fine, lam, 0))

        return self._each(lambda lam: draw(self._real(lam)), size, lam)

    def geometric(self, p: Parameter, size: Size = None) -> Tensor:
        """Return the trials up to and including the first success."""

        def draw(p: Number) -> Tensor:
            _demand((p > 0) & (p <= 1), "geometric needs p above 0 and at most 1")
            return self._geometric(self._real(p))

        return self._each(draw, size, p)

    def choice(self, a: Any, size: Size = None, replace: bool = True, p: Any = None) -> Tensor:
        """Return entries of `a`, which all runs share, or whole numbers below it. `p` is [K], or [N, K]."""
        a, p = choice_arguments(a, size, p)
        listed = None if isinstance(a, int | np.integer) else self._constant(a)
        count = int(a) if listed is None else len(listed)
        if p is None and replace:
            places = self.integers(count, size=size)
            return places if listed is None else listed[places]
        weights = self._constant([1 / count] * count if p is None else p).to(self.dtype)
        if weights.shape not in ((count,), (len(self._zeros()), count)):
            raise InputError(f"p must have shape [{count}] or [runs, {count}], not {list(weights.shape)}")
        weights = weights + self._zeros()[:, None]
        sound = (weights >= 0).all(-1) & ((ordered_sum(weights) - 1).abs() <= ROUNDING)
        require(sound, "p must hold probabilities that are at least 0 and add up to 1")

        def draw() -> Tensor:
            nonlocal weights
            if replace:
                return self._weighted(weights)
            require(
                (weights > 0).any(-1), "choice without replacement needs as many possible entries as size"
            )
            place = self._weighted(weights)
            weights = weights * (place[:, None] != torch.arange(count, device=place.device))
            return place

        places = self._each(draw, size)
        return places if listed is None else listed[places]

    @abstractmethod
    def below(self, count: Tensor | int) -> Tensor:
        """Return [N] whole numbers, equally likely among 0 to count - 1. The count is not checked."""

    @abstractmethod
    def _zeros(self) -> Tensor:
        """Return [N] real zeros."""

    @abstractmethod
    def _random(self) -> Tensor: ...

    @abstractmethod
    def _uniform(self, low: Number, high: Number) -> Tensor: ...

    @abstractmethod
    def _normal(self) -> Tensor: ...

    @abstractmethod
    def _weighted(self, weights: Tensor) -> Tensor: ...

    @abstractmethod
    def _binomial(self, n: Tensor, p: Tensor) -> Tensor: ...

    @abstractmethod
    def _poisson(self, lam: Tensor) -> Tensor: ...

    @abstractmethod
    def _geometric(self, p: Tensor) -> Tensor: ...

    def _each(self, draw: Callable[..., Tensor], size: Size, *parameters: Any) -> Tensor:
        """Return `draw`, called for each entry of the shape that `size` and the parameters have in one run."""
        if size is None and all(isinstance(given, int | float) for given in parameters):
            return draw(*parameters)
        tensors = [self._for_each_run(given) for given in parameters]
        shape = np.broadcast_shapes(() if size is None else size, *(each.shape[1:] for each in tensors))
        if not shape:
            return draw(*tensors)
        rows = [each.movedim(0, -1).expand(*shape, -1).flatten(0, -2) for each in tensors]
        entries = [draw(*(row[i] for row in rows)) for i in range(math.prod(shape))]
        return self._stacked(entries).view(-1, *shape)

    def _stacked(self, entries: list[Any]) -> Tensor:
        return torch.stack(entries, -1)

    def _for_each_run(self, given: Any) -> Tensor:
        value, runs = self._constant(given), len(self._zeros())
        if not (isinstance(given, Tensor) and given.ndim):
            return value.expand(runs, *value.shape)
        if len(value) != runs:
            raise InputError(
                "the first axis of a tensor is the runs; give a parameter that they share as a list"
            )
        return value

    def _constant(self, given: Any) -> Tensor:
        value = given if isinstance(given, Tensor) else torch.from_numpy(np.array(given))
        return value.to(self._zeros().device, self.dtype if value.is_floating_point() else value.dtype)

    def _real(self, number: Number) -> Tensor:
        return self._zeros() + number


def choice_arguments(a: Any, size: Any, p: Any) -> tuple[Any, Any]:
    """Return the items and probabilities of a `choice`, unless they were given in a way that it would misread."""
    if isinstance(a, Mapping):
        raise TypeError("choice takes no dict. For {item: probability}, write choice(d.keys(), p=d.values())")
    if isinstance(a, Set) and not isinstance(a, KeysView):
        raise TypeError("choice takes no set, which has no order. Write choice(sorted(items))")
    if size is not None and torch.as_tensor(size).is_floating_point():
        raise TypeError("the second argument of choice is size. Write choice(items, p=probabilities)")
    a, p = (list(each) if isinstance(each, KeysView | ValuesView) else each for each in (a, p))
    return a, p


def _demand(holds: Tensor | bool, problem: str) -> None:
    if isinstance(holds, Tensor):
        require(holds, problem)
    elif not holds:
        raise Violated(problem)
