"""The most that can be earned within a time limit."""

from collections.abc import Callable
from functools import cache

import numpy as np

from torch_sarsa.envs.model.mdp import MDP, Floats
from torch_sarsa.errors import InputError
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.errors import TooLarge
from torch_sarsa.exact.sweeps import COMPILING, Sweeps, can_compile

# The share by which stopping early may be wrong.
TOLERANCE = 1e-10
# Steps between looks at whether the rest can be foreseen. It is a multiple of the usual periods.
LAP = 48
# What it costs to update a few states apart from the rest: for each, and besides. In states of a full sweep.
GATHERING, WAVE_STEP = 32, 40_000


def check_limit(limit: int) -> None:
    if not isinstance(limit, int | np.integer) or limit < 1:
        raise InputError(f"The time limit must be a whole number of steps, 1 or more, not {limit}.")


def best_return(model: MDP, limit: int, max_work: float = 3e10) -> float:
    """Return the most undiscounted reward that any policy, even one that watches the clock, can expect.

    Backward induction over `limit` steps. No later lap adds more to a value than the most that this lap
    added to any, or less than the least, and none passes the `_ceiling`. It stops once those bounds agree,
    or the rest can be `_foreseen`.

    Raises:
        TooLarge: it has used `max_work` transitions, at about a nanosecond each, and is not done.
    """
    check_limit(limit)
    dynamics = Dynamics.of(model)
    first, to_go = _while_few_change(dynamics, limit, max_work / 4)
    if not to_go:
        return float((model.start * first).sum())
    kept = np.flatnonzero(dynamics.reachable(model.start) & dynamics.legal.any(0))
    start, reward, ending = model.start[kept], dynamics.reward.take(kept, 1), dynamics.ending.take(kept, 1)
    can_end, ceiling = ending.any(), _ceiling(reward, ending)
    cost = int(np.diff(dynamics.transition.indptr[:: model.n_actions])[kept].sum()) + reward.size + 10_000
    among = cache(lambda: dynamics.among(kept) if len(kept) < model.n_states else dynamics)
    compiled = cache(lambda: Sweeps(dynamics, kept, 1, in_place=False) if can_compile(dynamics) else None)
    steps = 0

    def advance(values: Floats, count: int = LAP) -> Floats:
        nonlocal steps
        if steps * cost > max_work:
            raise TooLarge(
                f"The best return within {limit:,} steps is still changing after {limit - to_go + steps:,} of them, "
                "and would take too long to find. Try a shorter time limit."
            )
        steps += count
        if min(steps, to_go // 2) * cost > COMPILING and (sweeps := compiled()):
            return sweeps(values, count)
        for _ in range(count):
            values = among().backup(values, 1).max(0)
        return values

    values, added, look = advance(first[kept], to_go % LAP), None, to_go
    for left in reversed(range(to_go // LAP)):
        previous, values = values, advance(values)
        earlier, added = added, values - previous
        low, high = added.min(), added.max()
        if can_end:  # The end is a state too, to which nothing is added.
            low, high = min(low, 0), max(high, 0)
        so_far = (start * values).sum()
        total = so_far + left * np.clip(0, low, high)
        if min(left * high, ceiling - so_far) - left * low <= TOLERANCE * abs(total):
            return float(total)
        if earlier is not None and left < look:
            before, foreseen = steps, _foreseen(advance, start, values, earlier, added, left)
            if foreseen is not None:
                return foreseen
            look = left - 8 * (steps > before)
    return float((start * values).sum())


def _while_few_change(dynamics: Dynamics, limit: int, max_work: float) -> tuple[Floats, int]:
    """Return the values after some steps, and how many of `limit` are still to be taken.

    Where few states pay, the news crosses a large map in a narrow wave. Only the states just before it can change.
    """
    values = np.where(dynamics.legal.any(0), dynamics.reward.max(0), 0)
    changed, to_go = np.flatnonzero(values), limit - 1
    while to_go and len(changed):
        max_work -= (work := GATHERING * len(changed) + WAVE_STEP)
        if work > dynamics.n_states or max_work < 0:
            return values, to_go
        states = dynamics.before(changed)
        new = (dynamics.reward[:, states] + dynamics.ahead(values, states)).max(0)
        changed, values[states], to_go = states[new != values[states]], new, to_go - 1
    return values, 0


def _foreseen(
    lap: Callable[[Floats], Floats], start: Floats, values: Floats, earlier: Floats, added: Floats, left: int
) -> float | None:
    """Return the value of the start after `left` more laps, if each adds λ times what the one before it did.

    Two laps ago the values were u, and the next lap added d. The pattern takes u + c d to u + (1 + λ c) d, and how
    far a lap departs from that is 0 at c = 0, and convex in c. So the lap at c = 1 bounds all the departures from
    below, and one from the last c bounds them from above. No lap lengthens a difference, so at worst they add up.
    """
    unit = earlier / (np.abs(earlier).max() or 1)
    if (rate := min(float((unit * added).sum() / ((unit * earlier).sum() or 1)), 1.0)) <= 0:
        return None
    laps = left + 2
    far = laps if rate == 1 else np.expm1(laps * np.log(rate)) / (rate - 1)
    last = values - added + (far - 1) * earlier
    total = float((start * last).sum())
    allowed = TOLERANCE * abs(total) / laps
    if (
        far * (rate * earlier - added).max() > allowed
        or (lap(last) - last - rate**laps * earlier).max() > allowed
    ):
        return None
    return total


def _ceiling(reward: Floats, ending: Floats) -> float:
    """Return a total that no policy exceeds: the most that is paid for each chance of ending, or else 0."""
    paying = reward > 0
    with np.errstate(divide="ignore", over="ignore"):
        return float((reward[paying] / ending[paying]).max(initial=0))
