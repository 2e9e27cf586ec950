"""Medians, means and shares over runs, with 95% intervals."""

import math
from bisect import bisect_right
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from torch_sarsa.envs.model.mdp import Floats

RISK = 0.05
# With fewer, all the runs fall on one side of the true median more often than RISK.
FEWEST_RUNS = 6
# The scores that are a yes or no for each run.
SHARES = ("optimal", "unfinished", "finished")


class Stat(NamedTuple):
    """One score, summed up over the runs. An interval is None if there are too few runs for it.

    Attributes:
        mean, low, high: the mean, and the two ends of its 95% interval.
        median, median_low, median_high: the median, and the two ends of its 95% interval.
        runs: each run's score, if there are too few for intervals.
    """

    mean: float
    low: float | None
    high: float | None
    median: float
    median_low: float | None = None
    median_high: float | None = None
    runs: list[float] | None = None

    def __repr__(self) -> str:
        parts = (f"{name}={value}" for name, value in (as_json(self) or {}).items() if value is not None)
        return f"Stat({', '.join(parts)})"


class Limits(NamedTuple):
    """What a score can be.

    Attributes:
        jumps: a rare run may lie at a limit, however close together the others are, as when a policy loops.
    """

    low: float = -math.inf
    high: float = math.inf
    jumps: bool = False

    def less(self, other: "Limits") -> "Limits":
        return Limits(self.low - other.high, self.high - other.low, self.jumps or other.jumps)


UNLIMITED = Limits()


def stat(values: ArrayLike, limits: Limits = UNLIMITED, risk: float = RISK) -> Stat | None:
    """Return the statistics of one number a run, or None if any run lacks it: the rest would be a biased sample.

    Args:
        risk: the chance that an interval may miss.
    """
    numbers = np.asarray(values, np.float64)
    if not np.isfinite(numbers).all():
        return None
    ordered, mean, median = np.sort(numbers), float(numbers.mean()), float(np.median(numbers))
    if len(numbers) < FEWEST_RUNS:
        return Stat(mean, None, None, median, runs=numbers.tolist())
    # Where most runs agree exactly, their spread says nothing of how far off a rare one may be.
    limits = limits._replace(jumps=limits.jumps or np.mean(numbers == median) > 0.5)
    low, high = _mean_interval(ordered, limits, risk)
    return Stat(mean, low, high, median, *_median_interval(ordered, risk))


def share(flags: ArrayLike) -> Stat | None:
    """Return the statistics of a yes or no for each run, with Clopper and Pearson's exact interval."""
    from scipy.special import betaincinv

    found = stat(flags)
    if found is None or found.runs:
        return found
    yes, no = np.count_nonzero(np.asarray(flags)), np.count_nonzero(np.asarray(flags) == 0)
    return found._replace(
        low=float(betaincinv(yes, no + 1, RISK / 2)) if yes else 0.0,
        high=float(betaincinv(yes + 1, no, 1 - RISK / 2)) if no else 1.0,
    )


def _median_interval(ordered: Floats, risk: float) -> tuple[float, float] | tuple[None, None]:
    """Return the k-th lowest and highest runs. They hold the median whatever the distribution (the sign test)."""
    from scipy.special import bdtr

    count = len(ordered)
    k = bisect_right(range(count // 2), risk / 2, key=lambda below: bdtr(below, count, 0.5))
    return (float(ordered[k - 1]), float(ordered[-k])) if k else (None, None)


def _mean_interval(ordered: Floats, limits: Limits, risk: float) -> tuple[float, float] | tuple[None, None]:
    if limits.jumps and math.isinf(limits.high - limits.low):
        return None, None
    # Dividing by a power of two is exact, and keeps the squares of huge values from overflowing.
    largest = max(*np.abs(ordered[[0, -1]]), *(map(abs, limits[:2]) if limits.jumps else ()))
    scale = math.ldexp(0.5, math.frexp(largest)[1])
    x = ordered / scale
    spread = Spread(np.array(len(x)), x.mean(), np.square(x - x.mean()).sum(), x[0], x[-1])
    reach = math.inf if limits.jumps else 0.0
    low, high = spread.interval(limits.low / scale, limits.high / scale, reach, risk)
    return float(low * scale), float(high * scale)


class Spread(NamedTuple):
    """What the interval of a mean needs of its runs. `squares` is the sum of squared distances from the mean."""

    runs: Floats
    mean: Floats
    squares: Floats
    lowest: Floats
    highest: Floats

    def interval(
        self, floor: float, ceiling: float, reach: Floats | float, risk: float = RISK
    ) -> tuple[Floats, Floats]:
        """Return the interval of the mean, within the floor and ceiling of the score.

        Student's interval is too narrow on the side where rare runs lie. So each end is worked out with one
        imagined run on its side: twice as far out as the furthest real one, and at least `reach` from the mean.
        """
        from scipy.special import stdtrit  # Importing it costs more than most jobs take.

        n, t = self.runs, stdtrit(self.runs - 1.0, 1 - risk / 2)

        def margin(furthest: Floats, room: Floats) -> Floats:
            room = np.maximum(room, furthest)
            gap = np.minimum(np.maximum(2 * furthest, reach), room)
            error = np.sqrt((self.squares + gap * gap * n / (n + 1)) / n / (n + 1))
            return np.asarray(np.clip(gap / (n + 1) + t * error, 0, room))

        below = margin(self.mean - self.lowest, self.mean - floor)
        above = margin(self.highest - self.mean, ceiling - self.mean)
        return (
            np.maximum(self.mean - below, np.minimum(floor, self.lowest)),
            np.minimum(self.mean + above, np.maximum(ceiling, self.highest)),
        )


def headline(name: str, values: ArrayLike) -> float:
    """Return the one number that stands for a score's runs: the share of a yes or no, and else the median."""
    return float(headlines_of(name, np.ravel(values)))


def headlines_of(name: str, values: ArrayLike) -> Floats:
    """Return the `headline` of each row of runs."""
    rows = np.ascontiguousarray(values, np.float64)
    return np.asarray(rows.mean(-1) if name in SHARES else np.median(rows, -1))


def as_json(found: Stat | None) -> dict[str, Any] | None:
    if found is None:
        return None
    fields = found._asdict()
    return {name: fields[name] for name in ("median", "median_low", "median_high")} | fields


def marking_loops(found: Stat | None, values: ArrayLike, loops: ArrayLike) -> dict[str, Any] | None:
    """Return `as_json`, with the lowest and highest of the other runs' values if some runs loop."""
    if (fields := as_json(found)) is None or not np.asarray(loops).any():
        return fields
    others = np.asarray(values)[~np.asarray(loops)]
    return fields | {"without_loops": [float(others.min()), float(others.max())] if len(others) else []}


def is_clear(difference: Stat | None) -> bool:
    """Say whether the interval of a median difference leaves out 0."""
    if difference is None or difference.median_low is None or difference.median_high is None:
        return False
    return difference.median_low > 0 or difference.median_high < 0


def levels(returns: Floats) -> Floats:
    """Return the returns in steps just wider than rounding error, so that those equal in truth are equal."""
    sizes = np.abs(returns[np.isfinite(returns)])
    size = float(np.median(sizes) or 1.0 if len(sizes) else 1.0)
    return np.round(returns / min(max(1e-6, 1e-12 * size), 1e-6 * size))


def best_first(returns: Floats, steps: Floats, merit: Floats | float = 0.0) -> list[int]:
    """Return the order of the returns, with NaN last.

    Where only the goal pays, all returns are alike. Then more `merit` goes first, and then what gains sooner.
    """
    level = levels(returns)
    keys = np.broadcast_arrays(
        np.sign(level) * steps, -np.asarray(merit), np.where(level == level, -level, np.inf)
    )
    return np.lexsort(keys).tolist()  # type: ignore[no-any-return]
