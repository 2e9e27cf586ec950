"""Policies as tables of probabilities: checked where users give them, or greedy on a Q-table."""

from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats
from torch_sarsa.errors import InputError


def greedy_actions(model: MDP, q: Floats) -> Flags:
    """Return the legal actions that tie exactly for the highest value in [..., S, A] tables.

    This is `rules.policies.best_actions` for NumPy, except that a state with no legal action gets none.
    """
    if not model.mask.all():
        q = np.where(model.mask, q, -np.inf)
    # NumPy is slow to reduce a short last axis.
    best = reduce(np.maximum, np.moveaxis(q, -1, 0)) if model.n_actions <= 16 else q.max(-1)
    greedy: Flags = (q == best[..., None]) & model.mask
    return greedy


def as_probabilities(model: MDP, policy: ArrayLike) -> Floats:
    """Return the checked [S, A] probabilities of a policy given as those or as [S] actions."""
    try:
        table = np.asarray(policy, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"A policy must be an array of action numbers or probabilities: {error}") from None
    if table.shape == model.mask.shape:
        return checked(model, table)
    if table.shape != (model.n_states,):
        raise InputError(
            f"A policy must have shape [{model.n_states}] (an action for each state) or "
            f"[{model.n_states}, {model.n_actions}] (probabilities), not {list(table.shape)}."
        )
    chosen = table[:, None] == np.arange(model.n_actions)
    for state in np.flatnonzero(model.mask.any(1) & ~chosen.any(1))[:1]:
        raise InputError(
            f"The policy takes action {table[state]:g} in state {model.states[state]}, "
            f"but actions are whole numbers from 0 to {model.n_actions - 1}."
        )
    return checked(model, chosen.astype(np.float64))


def checked(model: MDP, policies: Floats) -> Floats:
    """Return [..., S, A] probabilities whose rows sum to 1, or to 0 in states that have no action."""
    acting = np.any(model.mask, axis=1)
    policies = np.where(acting[:, None], policies, 0.0)
    for *run, state, action in np.argwhere(~(policies >= 0) | ((policies > 0) & ~model.mask))[:1]:
        problem = "is not a probability" if model.mask[state, action] else "is not legal there"
        raise InputError(
            f"The policy gives {policies[(*run, state, action)]:g} to action {model.actions[action]} "
            f"in state {model.states[state]}, which {problem}."
        )
    totals = np.einsum("...a->...", policies) + ~acting
    for *run, state in np.argwhere(np.abs(totals - 1) > 1e-6)[:1]:
        raise InputError(
            f"The policy's probabilities in state {model.states[state]} "
            f"sum to {totals[(*run, state)]:.7g}, not 1."
        )
    policies /= totals[..., None]
    return policies
