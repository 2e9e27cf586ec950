"""Which actions are optimal, also where discounting leaves only a tiny difference between them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats, Ints
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.graph import reaching
from torch_sarsa.exact.linear import ROUNDING, TINY, chain_values
from torch_sarsa.exact.solve import optimal, search_discounted

# An action is optimal if it gives up less than this share of the state's value.
TOLERANCE = 1e-9
# A value below this share of its terms has too few digits left for that.
CANCELLED = 1e-4
# The most rewards, each paid step after step in its own part of a model, that values are measured from.
MOST_RATES = 4


@dataclass(frozen=True, eq=False)
class Standard:
    """What an optimal policy must avoid.

    Attributes:
        worse: [A, S], the actions that are not optimal.
        unpaid: [S], the states in which staying for ever forgoes value.
    """

    worse: Flags
    unpaid: Flags


def standard_of(model: MDP, gamma: float) -> Standard:
    """Return the standard at this γ, or raise `Unbounded`.

    Far from a goal, a reward of c for each step makes all values c / (1 - γ), and the goal's part is lost in their
    rounding. So the model is solved again with that taken off every value, which changes no policy.
    """
    dynamics, best = Dynamics.of(model), optimal(model, gamma)
    found = _standard(dynamics, gamma, best.policy, best.values, best.q.T)
    if not 0 < gamma < 1:
        return found
    undecided = np.flatnonzero((dynamics.legal & ~found.worse).sum(0) > 1)
    paid, values = dynamics.reward[best.policy[undecided], undecided], best.values[undecided]
    rates = paid[(paid != 0) & (np.abs((1 - gamma) * values - paid) <= 100 * TOLERANCE * np.abs(values))]
    for _ in range(MOST_RATES):
        if not len(rates):
            break
        rate = np.quantile(rates, 0.5, method="lower")
        rates = rates[np.abs(rates - rate) > 10 * ROUNDING * abs(rate)]
        taken = rate * (1 + dynamics.ending * gamma / (1 - gamma))
        rest = dynamics.reward - taken
        rest[np.abs(rest) <= ROUNDING * np.abs(taken) * (10 + dynamics.ending / (1 - gamma))] = 0
        shifted = replace(dynamics, reward=rest)
        policy, values = search_discounted(shifted, gamma)
        finer = _standard(shifted, gamma, policy, values, shifted.backup(values, gamma))
        found = Standard(found.worse | finer.worse, found.unpaid | finer.unpaid)
    return found


def _standard(dynamics: Dynamics, gamma: float, policy: Ints, values: Floats, q: Floats) -> Standard:
    counted = np.isfinite(values) & (policy >= 0)
    values = np.where(counted, values, 0)
    transition, reward, _ = dynamics.chain(np.maximum(policy, 0), gamma)
    size = _sizes(transition, np.where(counted, reward, 0), values)
    margin = TOLERANCE * (size + TINY)
    # An action that is as good may get there by larger gains and losses, and so with more rounding.
    worse = np.ascontiguousarray(values - margin > q + TOLERANCE * dynamics.ahead(gamma * size))
    if gamma == 1:
        return Standard(worse, np.abs(values) > margin)
    # A prize may be so far off that float64 has no number for its worth. Giving it up is still a mistake.
    faint = counted & (size < TINY) & (gamma > 0)
    if faint.any():
        hopeful = reaching(dynamics.graph(dynamics.legal & ~worse), values > margin)
        faint &= hopeful
        worse |= faint & (dynamics.ahead(hopeful.astype(np.float64)) == 0)
    return Standard(worse, faint)


def _sizes(transition: csr_array, reward: Floats, values: Floats) -> Floats:
    """Return the size of each of a chain's [S] values, or where gains and losses cancel ahead, the size of those."""
    sizes = np.abs(values)
    terms = np.abs(reward) + transition @ sizes
    cancels = sizes < CANCELLED * terms
    noisy = reaching(transition, cancels) & (sizes < CANCELLED * terms.max(where=cancels, initial=0))
    if noisy.any():
        known = np.abs(reward) + transition @ (sizes * ~noisy)
        sizes[noisy] = chain_values(transition[noisy][:, noisy], known[noisy])
    return sizes
