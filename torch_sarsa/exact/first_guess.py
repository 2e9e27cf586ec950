"""Where policy iteration starts. On a large model, cheap steps come near the optimum and spare most exact ones."""

import numpy as np

from torch_sarsa.envs.model.mdp import Floats, Ints
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.linear import ROUNDING, TINY, iterated
from torch_sarsa.exact.sweeps import COMPILING, Sweeps, can_compile

ROUGH_ROUNDS = 30
# Sweeps that cost as much as policy iteration's factoring, for each state of the model's width.
SWEEPS_BY_WIDTH = 10


def first_guess(dynamics: Dynamics, gamma: float) -> tuple[Ints, Floats]:
    """Return a policy and a guess at its values, [S] each. Where it knows no better, it heads for the end."""
    values = None
    if gamma < 1 and (rough := dynamics.tangled and by_rough_rounds(dynamics, gamma)):
        return rough
    if gamma < 1 and not dynamics.tangled:
        values = _by_sweeps(dynamics, gamma)
    q = dynamics.reward if values is None else dynamics.backup(values, gamma)
    heading = dynamics.toward_end(dynamics.legal)
    if values is None:
        return np.where(heading < 0, q.argmax(0), heading), np.zeros(dynamics.n_states)
    worse = q[heading, np.arange(len(values))] < values - ROUNDING / 2 * (np.abs(values) + TINY)
    return np.where((heading < 0) | worse, q.argmax(0), heading), values


def by_rough_rounds(dynamics: Dynamics, gamma: float) -> tuple[Ints, Floats] | None:
    """Modified policy iteration (Puterman, 1994, section 6.5), if the chains mix fast enough to be iterated."""
    policy, values, states = (
        dynamics.reward.argmax(0),
        np.zeros(dynamics.n_states),
        np.arange(dynamics.n_states),
    )
    share = 1.0
    for _ in range(ROUGH_ROUNDS):
        transition, reward, _ends = dynamics.chain(policy, gamma)
        if (found := iterated(transition, reward, values, shrink=share / 4)) is None:
            return None
        values = found[0] + found[1]
        q = dynamics.backup(values, gamma)
        switches = np.flatnonzero(q.max(0) > q[policy, states])
        policy[switches] = q[:, switches].argmax(0)
        if (share := len(switches) / len(states)) < 1e-3:
            break
    return policy, values


def _by_sweeps(dynamics: Dynamics, gamma: float) -> Floats | None:
    """Sweep in place, outward from the best reward, unless the model is so narrow that factoring is cheaper."""
    work = dynamics.transition.nnz
    if SWEEPS_BY_WIDTH * dynamics.n_states**0.5 * work < COMPILING or not can_compile(dynamics):
        return None
    # What each state would be worth, if all were like it.
    alone = (dynamics.reward / (1 - gamma * (1 - dynamics.ending))).max(0)
    distance = dynamics.distance(dynamics.legal, alone == alone.max())
    budget = SWEEPS_BY_WIDTH * dynamics.n_states / (1 + distance.max(where=distance < np.inf, initial=0))
    if budget * work < COMPILING:
        return None
    order = np.argsort(distance, kind="stable")
    sweeps = Sweeps(dynamics, order, gamma, in_place=True)
    values = np.full(len(order), np.median(alone))
    for _ in range(0, int(budget), 16):
        previous, values = values, sweeps(values, 16)
        if (np.abs(values - previous) <= ROUNDING * (np.abs(values) + TINY)).all():
            break
    values[order] = values.copy()
    return values
