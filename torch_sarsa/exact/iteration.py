"""Policy iteration, with sweeps of value iteration between the exact evaluations."""

import numpy as np

from torch_sarsa.envs.model.mdp import Floats, Ints
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.errors import TooLarge
from torch_sarsa.exact.first_guess import first_guess
from torch_sarsa.exact.graph import reaching
from torch_sarsa.exact.linear import ROUNDING, TINY, chain_values, endless_totals, magnitude

# An action replaces another only if it is better by this share of the value.
TIE = 4 * ROUNDING
# Rounds that raise no value by more than this share of it only trade one near tie for another.
SETTLED = 1e-11
MAX_ROUNDS = 2000
# Full sweeps that cost about as much as one exact evaluation.
SWEEPS = 150


def policy_iteration(dynamics: Dynamics, gamma: float, policy: Ints | None = None) -> tuple[Ints, Floats]:
    """Return an optimal policy and its values, [S] each. Sutton & Barto (2018), sections 4.3 to 4.5.

    At γ = 1 a given first `policy` must be sure to end. Strict improvement keeps it so, unless it finds a loop
    that gains reward; the search then stops with +inf as the value of the states that lead there.
    """
    policy, values = first_guess(dynamics, gamma) if policy is None else (policy, np.zeros(len(policy)))
    previous = np.full(dynamics.n_states, -np.inf)
    for _ in range(MAX_ROUNDS):
        transition, reward, _ends = dynamics.chain(policy, gamma)
        values = chain_values(transition, reward, values, mixing=dynamics.tangled)
        size = magnitude(values, reward, transition)
        improved, raised = improve(dynamics, gamma, policy, values, TIE * (size - np.abs(values) + TINY))
        if gamma == 1:
            transition, reward, ends = dynamics.chain(improved)
            totals, trapped = endless_totals(transition, reward, ends)
            if (totals == np.inf).any():
                return improved, np.where(totals == np.inf, np.inf, values)
            if trapped.any():  # A loop that gains nothing can only have won by rounding.
                improved = np.where(reaching(transition, ends), improved, policy)
        settled = (raised - previous <= SETTLED * size).all()
        if settled or np.array_equal(improved, policy):
            return policy, values
        policy, previous, values = improved, values, raised
    raise TooLarge(f"Policy iteration has not settled after {MAX_ROUNDS:,} rounds. Try a smaller gamma.")


def improve(
    dynamics: Dynamics, gamma: float, policy: Ints, values: Floats, margin: Floats
) -> tuple[Ints, Floats]:
    """Raise a policy's values by sweeps, for as long as that finds better actions and is cheap.

    A sweep revisits only the predecessors of states that rose, so news crosses a large grid in a narrow wave.

    Args:
        margin: [S], by how much the `values` may be wrong, beyond their own rounding. A smaller rise is none.
    """
    policy, values = policy.copy(), values.copy()
    n_states = dynamics.n_states
    active = everything = np.arange(n_states)
    work, patience = 0.0, 1
    while patience and len(active) and work < SWEEPS:
        if active is everything:
            q = dynamics.backup(values, gamma)
            work += 1
        else:
            q = dynamics.reward[:, active] + gamma * dynamics.ahead(values, active)
            work += (8 * len(active) + 2000) / n_states
        where = slice(None) if active is everything else active
        best, old = q.max(0), values[where]
        bar = best - TIE * np.abs(best) - margin[where]
        rises = bar > old
        switches = np.flatnonzero(rises)
        switches = switches[bar[switches] > q[policy[active[switches]], switches]]
        policy[active[switches]] = q[:, switches].argmax(0)
        values[where] = np.where(rises, best, old)
        if not rises.any():
            break
        patience = (2 if dynamics.tangled else 10) if len(switches) else patience - 1
        few = not dynamics.tangled and 16 * np.count_nonzero(rises) + 2000 < n_states
        active = dynamics.before(active[rises]) if few else everything
    return policy, values
