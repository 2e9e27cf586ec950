"""The values that a discrete random draw can take, and their probabilities, with NumPy's parameters.

A bad parameter raises ValueError, as NumPy's own draws do.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from torch_sarsa.envs.model.arrays import Floats, Ints
from torch_sarsa.envs.model.layouts import ROUNDING

# A tail with less probability than this is added to the last value kept.
TAIL = 1e-12
MAX_VALUES = 1_000_000
# Why the draws of a step cannot be listed.
TOO_MANY_VALUES, TOO_MANY_WAYS = "one of its draws has too many values", "its draws can fall in too many ways"


class Distribution(NamedTuple):
    """Rising whole numbers, and their probabilities, which are positive and add up to 1."""

    values: Sequence[int]
    probabilities: Sequence[float]


class TooManyValues(Exception):
    """A draw has more than `MAX_VALUES` values that matter."""


def integers(low: int, high: int) -> Distribution:
    """Each of `low` up to, but without, `high`."""
    values = _span(int(low), int(high))
    if not values:
        raise ValueError(f"there is nothing to draw from {low} up to {high}")
    return Distribution(values, [1 / len(values)] * len(values))


@lru_cache(maxsize=4096)
def weighted(*p: float) -> Distribution:
    """Each index i with probability p[i]."""
    if not (abs((total := math.fsum(p)) - 1) <= ROUNDING and min(p) >= 0):
        raise ValueError(
            f"p must hold probabilities that are at least 0 and add up to 1; its sum is {total:g}"
        )
    values = [index for index, chance in enumerate(p) if chance]
    return Distribution(values, [float(p[index]) / total for index in values])


@lru_cache(maxsize=4096)
def binomial(n: int, p: float) -> Distribution:
    """The successes in n trials."""
    if not ((n := int(n)) >= 0 and 0 <= p <= 1):
        raise ValueError(f"binomial needs n of at least 0 and p from 0 to 1, not {n} and {p}")
    if p in (0, 1):
        return Distribution([int(n * p)], [1.0])
    low, high = _around(n * p, n * p * (1 - p))
    return _from_ratios(_span(low, min(high, n + 1)), lambda k: (n - k + 1) / k * p / (1 - p))


@lru_cache(maxsize=4096)
def poisson(lam: float) -> Distribution:
    """The events in a period that has `lam` on average."""
    if not 0 <= lam < math.inf:
        raise ValueError(f"poisson needs a mean of at least 0, not {lam}")
    return _from_ratios(_span(*_around(lam, lam)), lambda k: lam / k) if lam else Distribution([0], [1.0])


@lru_cache(maxsize=4096)
def geometric(p: float) -> Distribution:
    """The trials up to and including the first success."""
    if not 0 < p <= 1:
        raise ValueError(f"geometric needs p above 0 and at most 1, not {p}")
    if p == 1:
        return Distribution([1], [1.0])
    return _from_ratios(_span(1, 3 + int(40 / -math.log1p(-p))), lambda k: np.full(len(k), 1 - p))


def _span(low: int, high: int) -> range:
    if high - low > MAX_VALUES:
        raise TooManyValues
    return range(low, high)


def _around(mean: float, variance: float) -> tuple[int, int]:
    """Return bounds that, by Bernstein's inequality, leave out less than e⁻⁴⁰ on each side."""
    reach = 9 * math.sqrt(variance) + 28
    return max(int(mean - reach), 0), int(mean + reach) + 1


def _from_ratios(values: range, ratio: Callable[[Ints], Floats]) -> Distribution:
    """Return the distribution in which P(k) / P(k - 1) is `ratio(k)`, less its tails."""
    logs = np.append(0, np.log(ratio(np.array(values[1:], np.int64))).cumsum())
    chances = np.exp(logs - logs.max())
    chances /= chances.sum()
    below, above = chances.cumsum(), chances[::-1].cumsum()[::-1]
    kept = np.flatnonzero((below >= TAIL) & (above >= TAIL))
    first, last = int(kept[0]), int(kept[-1])
    merged = np.bincount(np.arange(len(values)).clip(first, last) - first, chances)
    return Distribution(values[first : last + 1], merged.tolist())
