"""The best that can be done on a model: optimal values and policy."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from torch_sarsa.envs.model.arrays import read_only
from torch_sarsa.envs.model.mdp import MDP, Flags, Floats, Ints
from torch_sarsa.errors import InputError
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.errors import Unbounded
from torch_sarsa.exact.graph import reaching
from torch_sarsa.exact.iteration import TIE, policy_iteration
from torch_sarsa.exact.linear import lasts_too_long, magnitude
from torch_sarsa.exact.precise import precise_totals


@dataclass(frozen=True, eq=False)
class Optimum:
    """The solution of the Bellman optimality equations. Sutton & Barto (2018), eqs. 4.1 and 4.2.

    At γ = 1, states that the policy never visits may be worth +inf, if they lead to a loop that gains reward,
    or -inf, if they cannot be sure to end or come to rest. The policy there is just a legal action.

    Attributes:
        q: [S, A], -inf where the action is illegal.
        values: [S], 0 at states with no action.
        policy: [S] actions, -1 at states with none.
        start_value: the mean of `values` over the start distribution.
    """

    q: Floats
    values: Floats
    policy: Ints
    start_value: float


# Scoring and the fixed point both start from the optimum, which takes seconds on a large model.
_latest: WeakKeyDictionary[MDP, tuple[float, Optimum]] = WeakKeyDictionary()


def check_gamma(gamma: float) -> None:
    if not 0 <= gamma <= 1:
        raise InputError(f"gamma must be from 0 to 1, not {gamma}.")


def optimal(model: MDP, gamma: float) -> Optimum:
    """Return the optimal values and an optimal policy, which ends the episode if any optimal policy does.

    At γ = 1 the policies compared are those that have a total reward: they end, or come to rest in a loop
    that pays nothing.

    Raises:
        Unbounded: γ is 1, and the start leads to a loop that gains reward or has no such policy.
    """
    check_gamma(gamma)
    latest = _latest.get(model)
    if latest is None or latest[0] != gamma:
        latest = _latest[model] = gamma, _optimum(model, gamma)
    return latest[1]


def check_bounded(model: MDP) -> None:
    """Raise `Unbounded` if `optimal` would at γ = 1, without finding the values."""
    _undiscounted_choices(model, Dynamics.of(model))


def search_discounted(dynamics: Dynamics, gamma: float) -> tuple[Ints, Floats]:
    """Return the best policy at a γ below 1, which is -1 where there is no action, and its values."""
    return _search(dynamics, gamma, dynamics.legal, np.zeros_like(dynamics.legal))


def _optimum(model: MDP, gamma: float) -> Optimum:
    dynamics = Dynamics.of(model)
    policy, values = (
        search_discounted(dynamics, gamma) if gamma < 1 else _search_undiscounted(model, dynamics)
    )
    with np.errstate(invalid="ignore"):
        q = dynamics.backup(values, gamma)
    policy = np.where(policy < 0, dynamics.legal.argmax(0), policy)
    policy[~dynamics.legal.any(0)] = -1
    starts = model.start > 0
    start_value = float(model.start[starts] @ values[starts])
    return Optimum(read_only(q.T.copy()), read_only(values), read_only(policy), start_value)


def _search(dynamics: Dynamics, gamma: float, allowed: Flags, rests: Flags) -> tuple[Ints, Floats]:
    """Return the best policy of `allowed` pairs, -1 where there are none, and its values.

    Taking the [A, S] `rests` for ever earns exactly nothing, so the search treats that as a way to end.
    """
    idle, may_rest = ~allowed.any(0), np.any(rests, axis=0)
    if gamma < 1 and not idle.any() and not dynamics.ending.any():
        return policy_iteration(dynamics, gamma)
    if gamma < 1:  # Here only states with no action stop, which needs no action of its own.
        stops = idle & (np.arange(len(allowed)) == 0)[:, None]
        stopping = replace(
            dynamics, reward=np.where(stops, 0, dynamics.reward), ending=dynamics.ending + stops
        )
    else:
        stopping = _with_stop(dynamics, allowed, may_rest | idle)
    policy, values = policy_iteration(stopping, gamma)
    if gamma == 1 and lasts_too_long(*stopping.chain(policy)[:2], values, dynamics.tangled):
        policy, values = precise_totals(stopping, policy)

    transition, reward, ends = stopping.chain(policy)
    stopped = idle | (policy == len(allowed))
    lingers = reaching(transition, ~reaching(transition, ends & ~stopped))
    margin = TIE * magnitude(values, reward, transition)
    policy = np.where(stopped, -1, policy)
    policy = np.where(lingers & may_rest & (values <= margin), rests.argmax(0), policy)
    if (lingers & allowed.any(0)).any():
        ties = allowed & (dynamics.backup(values, gamma) >= values - 2 * margin)
        ending = dynamics.toward_end(dynamics.sure_to_end(ties))
        policy = np.where(lingers & (ending >= 0), ending, policy)
    return policy, values


def _search_undiscounted(model: MDP, dynamics: Dynamics) -> tuple[Ints, Floats]:
    safe, rests, gaining = _undiscounted_choices(model, dynamics)
    policy, values = _search(dynamics, 1, safe, rests)
    values[dynamics.legal.any(0) & ~safe.any(0)] = -np.inf
    values[gaining] = np.inf
    return policy, values


def _undiscounted_choices(model: MDP, dynamics: Dynamics) -> tuple[Flags, Flags, Flags]:
    """Return the [A, S] pairs that keep the total finite, those that can rest for ever, and the gaining states."""
    gaining = _gaining_states(model, dynamics)
    allowed = dynamics.legal & ~gaining
    rests = dynamics.sustainable(allowed & (dynamics.reward == 0))
    stopping = _with_stop(dynamics, allowed, np.any(rests, axis=0))
    safe = stopping.sure_to_end(stopping.legal)[:-1]
    doomed = allowed.any(0) & ~safe.any(0)
    if model.start[doomed].any():
        state = model.states[int(np.argmax(doomed * model.start))]
        raise _unbounded(f"from state {state} no policy is sure to end, and the rewards never stop")
    return safe, rests, gaining


def _gaining_states(model: MDP, dynamics: Dynamics) -> Flags:
    """Return the states that lead to a loop which gains reward, or raise if the start is among them.

    Given the choice of stopping anywhere, policy iteration goes round for ever only in such a loop.
    """
    gaining = np.zeros(model.n_states, dtype=bool)
    lasting = dynamics.legal & (dynamics.ending == 0)
    while (dynamics.reward[lasting] > 0).any():
        stopping = _with_stop(dynamics, lasting, np.ones_like(gaining))
        found = policy_iteration(stopping, 1, np.full(model.n_states, model.n_actions))[1] == np.inf
        if not found.any():
            break
        gaining |= reaching(dynamics.graph(dynamics.legal), found)
        if model.start[gaining].any():
            state = model.states[int(np.argmax(found & dynamics.reachable(model.start)))]
            raise _unbounded(f"from state {state} a policy can collect reward for ever")
        lasting &= ~gaining
    return gaining


def _with_stop(dynamics: Dynamics, allowed: Flags, may_stop: Flags) -> Dynamics:
    """Keep the `allowed` pairs, and add a last action that ends for no reward in the `may_stop` states."""
    moves, count = dynamics.transition, dynamics.n_actions
    offsets = np.insert(moves.indptr, np.arange(count, len(moves.indptr), count), moves.indptr[count::count])
    return Dynamics(
        csr_array((moves.data, moves.indices, offsets), (len(offsets) - 1, dynamics.n_states)),
        np.vstack([np.where(allowed, dynamics.reward, -np.inf), np.where(may_stop, 0, -np.inf)]),
        np.vstack([dynamics.ending, may_stop]),
    )


def _unbounded(reason: str) -> Unbounded:
    return Unbounded(
        f"At gamma 1 the total reward is unbounded or undefined: {reason}. Try a gamma below 1, such as 0.99."
    )
