"""Means over runs, with 95% intervals."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from torch_sarsa.envs.model.mdp import Floats


class Stat(NamedTuple):
    """The mean over runs, its 95% interval (None for one run), and the median."""

    mean: float
    low: float | None
    high: float | None
    median: float


def half_width(variance: ArrayLike, count: ArrayLike) -> Floats:
    """Return half the width of Student's 95% interval for a mean; NaN for fewer than two runs."""
    from scipy.special import stdtrit  # Importing it costs more than most jobs take.

    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(stdtrit(np.subtract(count, 1.0), 0.975) * np.sqrt(np.divide(variance, count)))


def stat(values: ArrayLike) -> Stat | None:
    """Return the statistics of one number a run, or None if any run lacks it: the rest would be a biased sample."""
    numbers = np.asarray(values, np.float64)
    if not np.isfinite(numbers).all():
        return None
    mean, median = float(numbers.mean()), float(np.median(numbers))
    if len(numbers) == 1:
        return Stat(mean, None, None, median)
    # Dividing by a power of two is exact, and keeps the squares of huge values from overflowing.
    scale = math.ldexp(0.5, math.frexp(np.abs(numbers).max())[1])
    half = scale * float(half_width((numbers / scale).var(ddof=1), len(numbers)))
    return Stat(mean, mean - half, mean + half, median)


def share(flags: ArrayLike) -> Stat | None:
    """Return the statistics of a yes or no for each run, with Wilson's interval, which holds near 0 and 1 too."""
    plain = stat(flags)
    if plain is None:
        return None
    count, z = np.asarray(flags).size, 1.959963984540054
    centre = (plain.mean * count + z * z / 2) / (count + z * z)
    half = z * math.sqrt(plain.mean * (1 - plain.mean) * count + z * z / 4) / (count + z * z)
    return plain._replace(low=max(0.0, centre - half), high=min(1.0, centre + half))


def as_json(found: Stat | None) -> dict[str, float | None] | None:
    return found and found._asdict()


def best_first(returns: Floats, steps: Floats, optimal: Floats | float = 0.0) -> list[int]:
    """Return the order of merit, with NaN last.

    Where only the goal pays, all returns are alike. Then the optimal go first, and those that gain sooner.
    """
    size = np.abs(returns[np.isfinite(returns)])
    level = np.round(returns / (np.median(size) or 1.0 if len(size) else 1.0), 6)
    keys = np.broadcast_arrays(
        np.sign(level) * steps, -np.asarray(optimal), np.where(level == level, -level, np.inf)
    )
    return np.lexsort(keys).tolist()  # type: ignore[no-any-return]
