"""The two `rng`s that a step function is given: one goes through every way that its draws can fall, one samples.

Both are NumPy generators, so that libraries such as `scipy.stats` accept them.
"""
# mypy: disable-error-code="override"

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from torch_sarsa.envs.model import distributions
from torch_sarsa.envs.model.distributions import TOO_MANY_VALUES, TOO_MANY_WAYS, Distribution, TooManyValues
from torch_sarsa.rules.draws import choice_arguments

# A call that is less likely than this, and still drawing, is left out. That ends loops such as "draw until".
NEGLIGIBLE = 1e-13
MAX_DRAWS = 300
# Thresholds this close differ by rounding alone, as 0.7 + 0.2 + 0.1 does from 1.
SAME_THRESHOLD = 1e-15
_BELOW, _ABOVE = (True,), (False,)
_WHOLE = (int, np.integer)
_LISTED = (list, tuple, range, int, np.ndarray)
_NUMBER = (int, float, np.number)


class Abandoned(BaseException):
    """Ends one call of a step function, past any `except Exception` of its own."""


class Lister(np.random.Generator):
    """Steers a function through its draws, one way for each call.

    A call repeats the draws in `script`. Each draw beyond them gives its first value, and leaves the others in
    `pending`, as the scripts of later calls.

    Attributes:
        drawn: how many draws this call has made.
        chance: the probability of its script.
        pending: (script, chance) for each call still to make.
        room: how many more calls may be added.
        unlisted: why the draws cannot be listed, once that is known.
    """

    __slots__ = ("chance", "drawn", "pending", "room", "script", "unlisted")

    def __init__(self) -> None:
        super().__init__(np.random.PCG64(0))
        self.script: tuple[Any, ...] = ()
        self.pending: list[tuple[tuple[Any, ...], float]] = []
        self.drawn, self.chance, self.room, self.unlisted = 0, 1.0, 0, ""

    def give_up(self, reason: str) -> NoReturn:
        self.unlisted = reason
        self.pending.clear()
        raise Abandoned

    def random(self, size: Any = None, dtype: Any = None, out: Any = None) -> "Uniform":
        if size is not None or out is not None:
            self.give_up("it draws an array with rng.random")
        # A constructor would take as long as a small step function does.
        draw = Uniform()
        draw.rng, draw.low, draw.high = self, 0.0, 1.0
        return draw

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> "Uniform":
        if size is not None or not (isinstance(low, _NUMBER) and isinstance(high, _NUMBER) and low < high):
            self.give_up("it draws an array or an empty range with rng.uniform")
        draw = self.random()
        draw.low, draw.high = float(low), float(high)
        return draw

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: bool = False
    ) -> Any:
        low, high = (0, low) if high is None else (low, high)
        return self._draw(size, distributions.integers, low, np.add(high, 1) if endpoint else high)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return self._draw(size, distributions.binomial, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return self._draw(size, distributions.poisson, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return self._draw(size, distributions.geometric, p)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None, **more: Any) -> Any:
        if more or not (replace or size is None):
            self.give_up("it uses rng.choice without replacement or along an axis")
        items = _items(a, size, p)
        if p is None:
            index = self._draw(size, distributions.integers, 0, len(items))
        else:
            index = self._draw(size, lambda: distributions.weighted(*p))
        return items[index] if size is None else np.asarray(items)[index]

    def _draw(self, size: Any, distribution: Callable[..., Distribution], *parameters: Any) -> Any:
        for parameter in parameters:
            if size is None and not isinstance(parameter, _NUMBER):
                return self._draw_array(np.broadcast(*parameters).shape, distribution, parameters)
        if size is not None:
            return self._draw_array(size, distribution, parameters)
        script, drawn = self.script, self.drawn
        self.drawn = drawn + 1
        if drawn < len(script):
            return script[drawn]
        try:
            values, chances = distribution(*parameters)
        except TooManyValues:
            self.give_up(TOO_MANY_VALUES)
        self.make_room(len(values) - 1)
        self.pending += [((*script, v), self.chance * p) for v, p in zip(values, chances, strict=True)][::-1]
        self.script, self.chance = self.pending.pop()
        return values[0]

    def _draw_array(self, size: Any, distribution: Callable[..., Distribution], parameters: Any) -> Any:
        drawn, spread = np.empty(size, np.int64), [np.broadcast_to(each, size) for each in parameters]
        for place in np.ndindex(drawn.shape):
            drawn[place] = self._draw(None, distribution, *(each.item(place) for each in spread))
        return drawn[()]

    def make_room(self, calls: int) -> None:
        if self.chance < NEGLIGIBLE:
            raise Abandoned
        self.room -= calls
        if self.room < 0 or self.drawn > MAX_DRAWS:
            self.give_up(TOO_MANY_WAYS)


class Uniform:
    """A number known only to lie between `low` and `high`. Each comparison is a draw that narrows it."""

    __slots__ = ("high", "low", "rng")
    # With this, NumPy's numbers leave their comparisons to this class.
    __array_priority__ = math.inf
    rng: Lister
    low: float
    high: float

    def __lt__(self, threshold: Any) -> bool:
        if type(threshold) is not float:
            threshold = float(threshold) if isinstance(threshold, Real) else self.as_number()
        low, high = self.low, self.high
        if threshold - low <= SAME_THRESHOLD:
            return False
        if high - threshold <= SAME_THRESHOLD:
            return True
        # This is `Lister._draw`, cut down for speed to the commonest draw.
        rng = self.rng
        script, drawn = rng.script, rng.drawn
        rng.drawn = drawn + 1
        if drawn >= len(script):
            rng.room -= 1
            if rng.room < 0 or drawn >= MAX_DRAWS or rng.chance < NEGLIGIBLE:
                rng.make_room(0)
            share = rng.chance / (high - low)
            rng.pending.append((script + _ABOVE, share * (high - threshold)))
            rng.script, rng.chance = script + _BELOW, share * (threshold - low)
        elif not script[drawn]:
            self.low = threshold
            return False
        self.high = threshold
        return True

    def __gt__(self, threshold: Any) -> bool:
        return not self < threshold

    __le__, __ge__ = __lt__, __gt__

    def as_number(self, *_: Any, **__: Any) -> NoReturn:
        self.rng.give_up("it uses a uniform draw for more than comparing with a number")


def _unlisted(name: str) -> Callable[..., NoReturn]:
    return lambda rng, *_, **__: rng.give_up(f"it uses rng.{name}")


for _name in vars(np.random.Generator).keys() - vars(Lister).keys() - {"bit_generator"}:
    if not _name.startswith("_"):
        setattr(Lister, _name, _unlisted(_name))
Lister.bit_generator = property(_unlisted("bit_generator"))  # type: ignore[assignment,method-assign]
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "divmod", "pow")
_UNARY = ("neg", "pos", "abs", "int", "float", "round", "trunc", "floor", "ceil", "hash", "array", "repr")
for _name in (*_UNARY, "format", *_BINARY, *(f"r{name}" for name in _BINARY)):
    setattr(Uniform, f"__{_name}__", Uniform.as_number)


class Sampler(np.random.Generator):
    """NumPy's draws. Single integers and choices are quicker, and of the types that `Lister` gives."""

    def __init__(self, seed: int) -> None:
        super().__init__(np.random.PCG64(seed))

    def integers(self, low: Any, high: Any = None, *more: Any, **named: Any) -> Any:
        low, high = (0, low) if high is None else (low, high)
        if not (more or named) and isinstance(low, int) and isinstance(high, int) and 0 < high - low < 2**24:
            return low + int(self.random() * (high - low))
        return super().integers(low, high, *more, **named)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None, **more: Any) -> Any:
        if more or size is not None:
            return super().choice(a, size, replace, p, **more)
        items = _items(a, size, p)
        if p is None:
            return items[self.integers(len(items))]
        values, bounds = _cumulative(*p)
        return items[values[bisect(bounds, self.random())]]


def _items(a: Any, size: Any, p: Any) -> Any:
    if size is not None or not isinstance(a, _LISTED):
        a, p = choice_arguments(a, size, p)
    items = range(a) if isinstance(a, _WHOLE) else a
    if p is not None and len(p) != len(items):
        raise ValueError(f"choice was given {len(items)} items and {len(p)} probabilities")
    return items


@lru_cache(maxsize=4096)
def _cumulative(*p: float) -> tuple[Sequence[int], list[float]]:
    values, chances = distributions.weighted(*p)
    return values, list(accumulate(chances[:-1]))
