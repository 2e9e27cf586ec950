"""The Bellman equation of one policy, v = r + P v, solved to rounding."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csgraph, csr_array, diags_array, eye_array
from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from torch_sarsa.envs.model.mdp import Flags, Floats, Ints
from torch_sarsa.exact.errors import TooLarge
from torch_sarsa.exact.graph import reaching, traps
from torch_sarsa.exact.products import times

# A relative Bellman error below this is rounding. The values' error is at most this times the horizon.
ROUNDING = 1e-14
# Smaller values are near the end of float64's range, and lose their digits.
TINY = 1e-280
# Keeps the pivots positive for a policy that takes longer to end than float64 can tell from never.
LEAK = 1e-15
# The most steps to the end over which the rounding of probabilities leaves a value eight digits.
LONGEST = 1e8
# The most states whose LU factors are worth waiting for even when they fill in.
MAX_FILLED = 10_000

Solver = Callable[[Floats], Floats]


def magnitude(values: Floats, reward: Floats, transition: csr_array) -> Floats:
    """Return the size that each value's rounding error is relative to, where v = r + P v.

    That is the value itself, however tiny, unless gains and losses cancel on the way to it. Those of a distant
    part of the model do not count.
    """
    gain = max(values.max(initial=0.0), reward.max(initial=0.0))
    loss = -min(values.min(initial=0.0), reward.min(initial=0.0))
    size: Floats = np.abs(values) + TINY
    if gain and loss:
        size += np.minimum(min(gain, loss), 1000 * (np.abs(reward) + transition @ size))
    return size


def inverse(transition: csr_array, leak: float = LEAK) -> Solver:
    """Return the function b ↦ ((1 + leak) I − P)⁻¹ b: by sparse LU, or BiCGSTAB where LU would fill in."""
    identity = eye_array(transition.shape[0], format="csr")
    identity.data += leak
    system = identity - transition
    if not _fills_in(transition):
        return _factor(system)
    rough = LinearOperator(system.shape, _factor(identity - _likeliest(transition)), dtype=np.float64)

    def solve(right: Floats) -> Floats:
        scale = float(np.abs(right).max())
        if scale == 0:
            return right
        # BiCGSTAB breaks down on a right side with few entries, unless it starts from a dense residual.
        start = 1e-3 * np.cos(np.arange(len(right))) * reaching(system, right != 0)
        with np.errstate(all="ignore"):
            answer: Floats = bicgstab(system, right / scale, start, rtol=1e-8, maxiter=2000, M=rough)[0]
        if np.abs(system @ answer - right / scale).max() <= 1e-3:
            return scale * answer
        if len(right) > MAX_FILLED:
            raise TooLarge(
                f"The equations of these {len(right):,} states are too tangled to factor, and iterating does "
                "not solve them. Try a smaller gamma."
            )
        return _factor(system)(right)

    return solve


def iterated(
    transition: csr_array, reward: Floats, guess: Floats, leak: Floats | None = None, shrink: float = 0
) -> tuple[Floats, float] | None:
    """Return x and c with x = r - c · leak + P x, by relative value iteration; None if the chain mixes slowly.

    The `leak` is by default what each row of P lacks of 1, and then x + c solves v = r + P v. Finding c apart
    makes the pace that of the chain's mixing, however near 1 the discount is.

    Args:
        shrink: stop at this share of the first error, instead of at rounding.
    """
    step = times(transition, often=True)
    leak = 1 - step(np.ones(len(reward))) if leak is None else leak
    if (total := leak.sum()) <= 0:
        return None
    values, paid, level, sizes = guess - guess.mean(), reward, 0.0, []
    while True:
        new = step(values)
        new += paid
        values -= new
        level -= (shift := values.sum() / total)
        paid, shifted = reward - level * leak, shift * leak
        values -= shifted
        size, values = max(values.max(), -values.min()), np.add(new, shifted, out=shifted)
        sizes.append(size)
        rounding = ROUNDING * max(new.max(), -new.min())
        if size <= max(shrink * sizes[0], rounding / 20):
            return values, level
        if not size < 0.4 * sizes[max(len(sizes) - 6, 0)] and len(sizes) > 6:
            return (values, level) if size <= rounding else None
        for _ in range(2):
            values = step(values)
            values += paid


def chain_values(
    transition: csr_array, reward: Floats, guess: Floats | None = None, mixing: bool = False
) -> Floats:
    """Return the [S] solution of v = r + P v, where P includes the discount and every state can end.

    Args:
        mixing: whether the chain may mix so fast that iterating is worth a try.
    """
    values, solve = np.zeros(len(reward)) if guess is None else guess.copy(), None
    if mixing and (found := iterated(transition, reward, values)):
        values = found[0] + found[1]
    for _ in range(30):
        error = reward + transition @ values - values
        # Left in, rounding would be multiplied by the horizon.
        error[np.abs(error) <= ROUNDING * magnitude(values, reward, transition)] = 0
        if not error.any():
            break
        solve = solve or inverse(transition)
        change = solve(error)
        # Refining the change removes the leak, so that whole numbers come out whole.
        change += solve(error + transition @ change - change)
        values += change
        # What remains of a cancelled value is noise. If it was not, the next round puts it back.
        values[np.abs(values) < 1e-9 * np.abs(change)] = 0
    return values


def lasts_too_long(transition: csr_array, reward: Floats, values: Floats, mixing: bool) -> bool:
    """Return whether a chain's rewards go on for so many steps that its undiscounted `values` cannot be trusted."""
    # Where every step that may be followed by another costs something, the values themselves bound the steps.
    least_cost = -reward.max(where=np.diff(transition.indptr) > 0, initial=-np.inf)
    if not reward.any() or np.abs(values).max() + np.abs(reward).max() < LONGEST * least_cost:
        return False
    counted = reaching(transition, reward != 0)
    steps = chain_values(transition[counted][:, counted], np.ones(counted.sum()), mixing=mixing)
    return not (np.abs(steps) < LONGEST).all()


def until_reaching(transition: csr_array, homes: Ints) -> Solver:
    """Return the function that sums an [S] reward along a chain with no end, until it next enters one of `homes`.

    The error is measured in differences of values. Otherwise a row that sums to 1 only up to rounding would leak
    that much at every step of a long trip.
    """
    away = np.ones(transition.shape[0])
    away[homes] = 0
    trip, arriving = transition @ diags_array(away), transition @ (1 - away)
    solve, state = inverse(trip), np.repeat(np.arange(len(away)), np.diff(trip.indptr))

    def total(reward: Floats) -> Floats:
        values, error = np.zeros(len(reward)), reward
        for _ in range(6 * bool(reward.any())):
            values += (change := solve(error))
            if np.abs(change).max() <= 1e-11 * np.abs(values).max():
                break
            rises = np.bincount(state, trip.data * (values[trip.indices] - values[state]), len(away))
            error = reward + rises - arriving * values
        return values

    return total


def endless_totals(transition: csr_array, reward: Floats, ends: Flags) -> tuple[Floats, Flags]:
    """Return what never ending adds to each state's undiscounted value, and the states that are trapped.

    That is +inf or -inf where the chain can enter a trap that gains or loses on average, NaN where it can
    enter both kinds or one whose rewards cancel without dying out, and otherwise 0.
    """
    label = traps(transition, ends)
    trapped = label >= 0
    totals = np.zeros(len(reward))
    if not reward[trapped].any():
        return totals, trapped
    member = np.unique(label[trapped], return_inverse=True)[1]
    inside = reward[trapped]
    gains, loses = np.bincount(member, inside > 0) > 0, np.bincount(member, inside < 0) > 0
    if (gains & loses).any():
        net, margin = _round_trips(transition[trapped][:, trapped], inside, member)
        gains, loses = gains & (net >= -margin), loses & (net <= margin)
    up, down = trapped.copy(), trapped.copy()
    up[trapped], down[trapped] = gains[member], loses[member]
    up, down = reaching(transition, up), reaching(transition, down)
    totals[up], totals[down], totals[up & down] = np.inf, -np.inf, np.nan
    return totals, trapped


def busiest(transition: csr_array, member: Ints, surely: bool = False) -> Ints:
    """Return an often visited state of each recurrent class. A trip from a rare one can be too long to solve for.

    Args:
        surely: count the visits of a billion steps. Those of a few are cheap, but may gather where the chain seldom is.
    """
    mass, forward = np.ones(len(member)), transition.T
    if surely:
        mass = inverse(forward.tocsr(), 1e-9)(mass)
    for _ in range(64):
        mass += forward @ mass
    order = np.lexsort((-mass, member))
    return order[np.unique(member[order], return_index=True)[1]]


def _round_trips(transition: csr_array, reward: Floats, member: Ints) -> tuple[Floats, Floats]:
    """Return the reward of a round trip in each trap, signed like its average, and the rounding error."""
    until_home = until_reaching(transition, home := busiest(transition, member))
    return until_home(reward)[home], 1e-12 * until_home(np.abs(reward))[home]


def _factor(system: csr_array) -> Solver:
    # Diagonal pivots are stable for I − P, and keep tiny values accurate beside large ones.
    solve: Solver = splu(system.tocsc(), diag_pivot_thresh=0, relax=1, panel_size=4).solve
    return solve


def _likeliest(transition: csr_array) -> csr_array:
    """Keep the diagonal and each state's likeliest move: the part that mixes slowly, yet never fills in."""
    stays = diags_array(transition.diagonal(), format="csr")
    moves = (transition - stays).tocoo()
    top, first = np.zeros(moves.shape[0]), np.full(moves.shape[0], -1)
    np.maximum.at(top, moves.row, moves.data)
    tops = np.flatnonzero(moves.data == top[moves.row])[::-1]
    first[moves.row[tops]] = tops
    first = first[first >= 0]
    return stays + csr_array((moves.data[first], (moves.row[first], moves.col[first])), shape=moves.shape)


def _fills_in(transition: csr_array) -> bool:
    """Whether the states are so widely connected that LU factors would be nearly dense.

    The bandwidth of a good ordering is about √S in a grid, and about S in a random graph. A few hubs, such
    as a start that every fall returns to, widen the band but cost LU little.
    """
    size = transition.shape[0]
    if size <= 500 or np.diff(transition.indptr).max() <= 1 or _is_narrow(transition, np.arange(size), size):
        return False
    links = np.maximum(np.bincount(transition.indices, minlength=size), np.diff(transition.indptr))
    ordinary = links <= 10 * transition.nnz / size + 10
    graph = transition[ordinary][:, ordinary]
    return not _is_narrow(graph, np.argsort(csgraph.reverse_cuthill_mckee(graph)), size)


def _is_narrow(graph: csr_array, position: Ints, size: int) -> bool:
    """Whether every move is between states whose `position`s are as near as in a grid of `size` states."""
    jumps = np.repeat(position, np.diff(graph.indptr)) - position[graph.indices]
    return bool(np.abs(jumps).max(initial=0, where=graph.data != 0) <= 6 * size**0.5)
