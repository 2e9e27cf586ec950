"""The values of a given policy, and those that SARSA approaches while it explores."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats
from torch_sarsa.envs.model.policies import as_probabilities
from torch_sarsa.errors import InputError
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.errors import TooLarge, Unbounded
from torch_sarsa.exact.linear import (
    LEAK,
    ROUNDING,
    TINY,
    chain_values,
    endless_totals,
    inverse,
    iterated,
    lasts_too_long,
)
from torch_sarsa.exact.precise import TOO_SLOW, precise_totals
from torch_sarsa.exact.solve import check_gamma, optimal, search_discounted
from torch_sarsa.rules.policies import epsilon_greedy, softmax

Rule = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

MAX_ROUNDS = 1000
# Slipping gives each pair the outcomes of all its state's actions.
FEW_ACTIONS = 16


@dataclass(frozen=True, eq=False)
class PolicyValues:
    """The solution of a policy's Bellman equations. Sutton & Barto (2018), eqs. 4.4 and 4.6.

    At γ = 1, a value is +inf or -inf where the policy may go on gaining or losing for ever, and NaN where its
    rewards never stop and have no such trend.

    Attributes:
        q: [S, A], -inf where the action is illegal.
        values: [S], 0 at states with no action.
        start_value: the mean of `values` over the start distribution.
    """

    q: Floats
    values: Floats
    start_value: float


def policy_values(model: MDP, policy: ArrayLike, gamma: float) -> PolicyValues:
    """Return the exact values of `policy`: [S] actions or [S, A] probabilities, with no time limit."""
    check_gamma(gamma)
    dynamics = Dynamics.of(model)
    weights = as_probabilities(model, policy).T
    transition, reward = dynamics.follow(weights), _mean(dynamics, weights, dynamics.reward)
    if gamma < 1:
        values = chain_values(gamma * transition, reward, mixing=dynamics.tangled)
    else:
        values = _totals(transition, reward, _mean(dynamics, weights, dynamics.ending), dynamics.tangled)
    starts = model.start > 0
    with np.errstate(invalid="ignore"):
        start_value = float((model.start[starts] * values[starts]).sum())
    return PolicyValues(dynamics.backup(values, gamma).T.copy(), values, start_value)


def _totals(transition: csr_array, reward: Floats, ending: Floats, mixing: bool) -> Floats:
    """Return the [S] undiscounted values of a chain that may never end."""
    values, trapped = endless_totals(transition, reward, ending > 0)
    free = (values == 0) & ~trapped
    moves, reward, leaving = transition[free][:, free], reward[free], (ending + transition @ ~free)[free]
    values[free] = chain_values(moves, reward, mixing=mixing)
    if lasts_too_long(moves, reward, values[free], mixing):
        _, values[free] = precise_totals(
            Dynamics(moves, reward[None], leaving[None]), np.zeros(len(reward), int)
        )
    return values


def fixed_point(
    model: MDP, gamma: float, *, epsilon: float | None = None, temperature: float | None = None
) -> Floats:
    """Return the [S, A] values that are exact for the ε-greedy or softmax policy that they themselves give.

    SARSA and Expected SARSA approach these rather than Q*. Illegal actions get -inf; at γ = 1, unreachable
    pairs whose rewards never stop get NaN. ε-greedy has one fixed point. Softmax can have several (Asadi &
    Littman, 2017); this is the one found by starting from Q*.

    Raises:
        Unbounded: γ is 1, and the exploring policy may never end while its rewards go on.
        TooLarge: the search did not settle, or γ is 1 and the episodes are too long for float64.
    """
    check_gamma(gamma)
    if epsilon is not None and temperature is None:
        if not 0 <= epsilon <= 1:
            raise InputError(f"epsilon must be from 0 to 1, not {epsilon}.")
        if epsilon == 0:
            return optimal(model, gamma).q
        near = _best_while_slipping(Dynamics.of(model), gamma, epsilon)
        return _self_consistent(model, gamma, lambda q, mask: epsilon_greedy(q, epsilon, mask), near)
    if temperature is not None and epsilon is None:
        if not 0 < temperature < np.inf:
            raise InputError(f"temperature must be a finite number above 0, not {temperature}.")
        return _self_consistent(model, gamma, lambda q, mask: softmax(q, temperature, mask))
    raise InputError("Give either epsilon or temperature, to say how the policy explores.")


def _best_while_slipping(dynamics: Dynamics, gamma: float, epsilon: float) -> Floats | None:
    """Return the [S] values of the best ε-greedy policy, on a map, where each of Newton's rounds is slow."""
    if gamma == 1 or dynamics.tangled or dynamics.n_actions > FEW_ACTIONS:
        return None
    return search_discounted(dynamics.slipping(epsilon), gamma)[1]


def _self_consistent(model: MDP, gamma: float, rule: Rule, near: Floats | None = None) -> Floats:
    """Solve v = Σₐ π(a|q) q(a) with q = r + γ P v by Newton's method, which for ε-greedy is policy iteration.

    It starts from the values `near`, or else the optimal ones.
    Where it stalls, damping shortens the steps toward those that learning itself would take.
    """
    dynamics = Dynamics.of(model)
    endless = _endless_while_exploring(model, dynamics) if gamma == 1 else np.zeros(model.n_states, bool)
    mask = dynamics.legal | ~dynamics.legal.any(0)
    counted = dynamics.legal & ~endless
    try:
        values = (
            np.nan_to_num(optimal(model, gamma).values if near is None else near, posinf=0, neginf=0)
            * ~endless
        )
    except Unbounded:
        values = np.zeros(model.n_states)

    least, stalled, damping = np.inf, 0, 0.0
    for _ in range(MAX_ROUNDS):
        q = np.where(counted, dynamics.backup(values, gamma), 0)
        (chances, expected, slope), cancelling = _linearise(rule, q, mask), max(min(q.max(), -q.min()), TINY)
        error = expected - values
        error[np.abs(error) <= 4 * ROUNDING * (np.abs(values).max() + cancelling)] = 0
        if not error.any():
            weights = chances * counted
            if gamma == 1 and lasts_too_long(
                dynamics.follow(weights), _mean(dynamics, weights, dynamics.reward), values, dynamics.tangled
            ):
                raise TooLarge(TOO_SLOW)
            return dynamics.backup(np.where(endless, np.nan, values), gamma).T.copy()
        size = np.abs(error).max()
        if size < least:
            least, stalled, damping = size, 0, damping / 2
        elif (stalled := stalled + 1) == 5:
            least, stalled, damping = np.inf, 0, min(max(8 * damping, 0.02), 8)
        jacobian: csr_array = gamma * dynamics.follow(slope * counted)
        found = dynamics.tangled and not damping and iterated(jacobian, error, error, shrink=1e-4)
        values += found[0] + found[1] if found else inverse(jacobian, LEAK + damping)(error)
    raise TooLarge(
        f"The values of the exploring policy have not settled after {MAX_ROUNDS:,} rounds. "
        "Try more exploration or a smaller gamma."
    )


def _linearise(rule: Rule, q: Floats, mask: Flags) -> tuple[Floats, Floats, Floats]:
    """Return π(a|q), then Σₐ π(a|q) q(a), [S], and its derivative in the [A, S] `q`."""
    with torch.inference_mode(False), torch.enable_grad():
        table = torch.from_numpy(q.T).requires_grad_()
        chances = rule(table, torch.from_numpy(mask.T))
        expected = (chances * table).sum(-1)
        (slope,) = torch.autograd.grad(expected.sum(), table)
    return chances.detach().numpy().T, expected.detach().numpy(), slope.numpy().T


def _endless_while_exploring(model: MDP, dynamics: Dynamics) -> Flags:
    """Return the states from which a policy that tries everything may be paid or charged for ever."""
    paid = (dynamics.legal & (dynamics.reward != 0)).any(0).astype(np.float64)
    ends = np.any(dynamics.ending > 0, axis=0)
    endless: Flags = endless_totals(dynamics.graph(dynamics.legal), paid, ends)[0] != 0
    if model.start[endless].any():
        raise Unbounded(
            "At gamma 1 the total reward is unbounded or undefined: the exploring policy may never end, "
            "and the rewards never stop. Try a gamma below 1, such as 0.99."
        )
    return endless


def _mean(dynamics: Dynamics, weights: Floats, table: Floats) -> Floats:
    """Average an [A, S] table over actions. What cancels gives exactly 0, as a loop at rest must."""
    terms = weights * np.where(dynamics.legal, table, 0)
    total = terms.sum(0)
    return np.where(np.abs(total) <= 1e-15 * np.abs(terms).sum(0), 0.0, total)
