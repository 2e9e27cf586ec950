"""The gain (reward per step in the long run) and bias of policies. Puterman (1994), chapters 8 to 10.

Values are iterated only where that settles fast, so periodic chains need no care.
Each recurrent class has its own gain.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats, Ints
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.errors import TooLarge
from torch_sarsa.exact.first_guess import by_rough_rounds
from torch_sarsa.exact.graph import reached, traps
from torch_sarsa.exact.iteration import MAX_ROUNDS, improve, policy_iteration
from torch_sarsa.exact.linear import ROUNDING, Solver, busiest, iterated, until_reaching
from torch_sarsa.exact.precise import precise_search, precise_split

# Actions tie if they differ by less than these shares of the policy's largest reward and of the largest value.
TIE, NOISE = 1e-11, 1e-13
# The same for the bias of two policies, in which ties add up along the way.
SAME = 1e-8
# The share of that reward by which an action may still look better in an answer. It bounds the error of the gain.
SURE = 1e-8
# The longest trips, in steps, that float64 can sum over.
SLOW = 1e9
# A round carries news only one step. After so many, sweeps carry it further.
PLAIN_ROUNDS = 5

_known: WeakKeyDictionary[MDP, Dynamics] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class LongRun:
    """The solution of g = P g and g + h = r + P h for one policy, where h averages 0 in the long run.

    Attributes:
        gains, bias: [S], g and h; 0 at states with no action.
        q: [S, A], r(s, a) - g(s) + Σₛ′ p(s′|s, a) h(s′); -inf where the action is illegal.
        policy: [S, A] probabilities.
    """

    gains: Floats
    bias: Floats
    q: Floats
    policy: Floats


def restarting(model: MDP) -> Dynamics:
    """Return the dynamics in which termination leads to one more state, the last, and that to a start.

    No time passes there. Leading straight to the starts would take an entry for each end and each start.
    A model that always goes on gets no such state.
    """
    if model in _known:
        return _known[model]
    plain, size = Dynamics.of(model), model.n_states
    # States with no action are never entered. They lead there too, so that every state has a way on.
    idle, starts = np.flatnonzero(~plain.legal.any(0)), np.flatnonzero(model.start)
    if plain.outcomes is None and not len(idle):
        return _known.setdefault(model, plain)
    moves = plain.transition if plain.outcomes is None else plain.outcomes
    rows = np.append(idle, np.full(len(starts), size)) * model.n_actions
    lengths = np.pad(np.diff(moves.indptr), (0, model.n_actions))
    np.add.at(lengths, rows, 1)
    data = np.insert(moves.data, moves.indptr[rows], np.append(np.ones(len(idle)), model.start[starts]))
    indices = np.insert(moves.indices, moves.indptr[rows], np.append(np.full(len(idle), size), starts))
    offsets = np.append(0, np.cumsum(lengths)).astype(np.int32)
    reward = np.pad(plain.reward, [(0, 0), (0, 1)], constant_values=-np.inf)
    reward[0, np.append(idle, size)] = 0
    transition = csr_array((data, indices, offsets), (len(lengths), size + 1))
    return _known.setdefault(model, Dynamics(transition, reward, np.zeros(reward.shape)))


def with_restart(model: MDP, policies: Floats | Flags) -> Floats:
    """Return [..., S, A] policies for `restarting`, with a way on from its extra state."""
    longer = np.zeros((*policies.shape[:-2], model.n_states + 1, model.n_actions))
    longer[..., :-1, :] = policies
    longer[..., np.append(~model.mask.any(-1), True), 0] = 1
    return longer[..., : restarting(model).n_states, :]


def extended(model: MDP, numbers: ArrayLike) -> Floats:
    """Return [S] numbers for `restarting`, with 0 for its extra state."""
    return np.append(numbers, 0.0)[: restarting(model).n_states]


def has_traps(model: MDP) -> bool:
    """Return whether a policy can stay for ever among states that, once left, cannot be reached again."""
    dynamics, nowhere = restarting(model), np.zeros(restarting(model).n_states, bool)
    graph = dynamics.graph(dynamics.legal)
    # Usually one policy is enough to show that there are none. If it has one class, there is a way back to that
    # from everywhere, and it remains to see that no policy can keep away from all that the class leads to.
    label = traps(dynamics.chain(dynamics.reward.argmax(0))[0], nowhere)
    home = label == label.max()
    if home.mean() < 0.99 and not (label[~home] >= 0).any():
        home = reached(graph, home)
    if not dynamics.sustainable(dynamics.legal & ~home).any():
        return False
    reachable = reached(graph, extended(model, model.start) > 0)
    label = traps(graph, ~reachable)
    return len(np.unique(label[label >= 0])) > 1 or bool(
        dynamics.sustainable(dynamics.legal & reachable & (label < 0)).any()
    )


class Chain:
    """A Markov chain that never ends, solved by its trips to one home state in each recurrent class.

    Args:
        duration: [S], the steps that each state takes: 1, or 0 for a restart.
        mixing: whether it may mix so fast that iterating is worth a try first.
    """

    def __init__(self, transition: csr_array, duration: Floats, mixing: bool = False) -> None:
        self.transition, self.duration, self.mixing = transition, duration, mixing

    @property
    def slow(self) -> Flags:
        """[S], the states whose trips home are too long for the answers so far to be trusted."""
        return np.zeros(len(self.duration), bool) if self.mixing else ~(np.abs(self._trips[2]) < SLOW)

    def average(self, reward: Floats) -> Floats:
        """Return the [S] reward per step in the long run: in a class, a round trip's over its length."""
        if found := self._iterated(reward):
            return np.full(len(reward), found[1])
        home, until_home, length = self._trips
        rates = until_home(reward)[home] / length[home]
        if not np.ptp(rates):
            return np.full(len(reward), rates[0])
        return until_home(self.transition @ np.bincount(home, rates, len(reward)))

    def split(self, reward: Floats, guess: Floats | None = None) -> tuple[Floats, Floats]:
        """Return the gains and the bias, [S] each. A `guess` at the bias may be off by any constant."""
        found = self._iterated(reward, guess)
        gains = np.full(len(reward), found[1]) if found else self.average(reward)
        relative = found[0] if found else self._trips[1](reward - gains * self.duration)
        return gains, relative - self.average(relative * self.duration)

    def _iterated(self, reward: Floats, guess: Floats | None = None) -> tuple[Floats, float] | None:
        guess = reward if guess is None else guess
        found = iterated(self.transition, reward, guess, self.duration) if self.mixing else None
        self.mixing = found is not None
        return found

    @cached_property
    def _trips(self) -> tuple[Ints, Solver, Floats]:
        """The homes, what sums a reward until one of them is reached, and the [S] steps that this takes."""
        transition, size = self.transition, len(self.duration)
        label = traps(transition, np.zeros(size, bool))
        recurrent = np.flatnonzero(label >= 0)
        for surely in (False, True):
            home = recurrent[busiest(transition[recurrent][:, recurrent], label[recurrent], surely)]
            length = (until_home := until_reaching(transition, home))(self.duration)
            if ((length[home] > 0) & (length[home] < 10 * size)).all():
                break
        return home, until_home, length


def long_run(model: MDP, policy: Floats) -> LongRun:
    """Return the gains and bias of [S, A] probabilities."""
    dynamics, weights = restarting(model), with_restart(model, policy).T
    reward = (weights * np.where(dynamics.legal, dynamics.reward, 0)).sum(0)
    chain = Chain(dynamics.follow(weights), _duration(model), dynamics.tangled)
    found = chain.split(reward)
    if chain.slow.any():
        found = precise_split(chain.transition, reward, chain.duration)
    return _with_q(model, policy, *found)


def best_long_run(model: MDP, epsilon: float = 0) -> LongRun:
    """Return the ε-greedy policy with the most gain from every state, and among those the most bias.

    An action that gives up gain loses without bound, so at ε = 0 its q is -inf.
    """
    dynamics, size = restarting(model), model.n_states
    searched = dynamics.slipping(epsilon) if epsilon else dynamics
    chosen, gains, bias = _search(searched, _duration(model))
    policy = (
        epsilon / np.maximum(model.mask.sum(-1, keepdims=True), 1) * model.mask
        if epsilon
        else np.zeros(model.mask.shape)
    )
    policy[np.arange(size), chosen[:size]] += (1 - epsilon) * model.mask[np.arange(size), chosen[:size]]
    found = _with_q(model, policy, gains, bias)
    if epsilon or not np.ptp(gains):
        return found
    largest = _largest(dynamics, chosen)
    loses = (dynamics.ahead(gains) < gains - TIE * largest).T[:size]
    # What was passed over in spite of a higher bias loses too, if by less than float64 can show.
    loses |= found.q > found.bias[:, None] + SAME * (largest + np.abs(bias).max())
    return replace(found, q=np.where(loses, -np.inf, found.q))


def _with_q(model: MDP, policy: Floats, gains: Floats, bias: Floats) -> LongRun:
    size, acts = model.n_states, _duration(model)[: model.n_states]
    q = np.subtract(restarting(model).backup(bias, 1).T[:size], gains[:size, None], order="C")
    q[acts == 0] = -np.inf
    return LongRun(gains[:size] * acts, bias[:size] * acts, q, policy)


def _duration(model: MDP) -> Floats:
    return extended(model, Dynamics.of(model).legal.any(0))


def _search(dynamics: Dynamics, duration: Floats) -> tuple[Ints, Floats, Floats]:
    """Return [S] bias-optimal actions, gains and bias, by Veinott's policy iteration (Puterman, section 10.2).

    Actions are compared by the gain that they lead to, then by the bias, then by the bias of minus the bias.
    Where rounding leaves the result in doubt, the search goes on in long decimals.
    """
    states, near_1 = np.arange(len(duration)), 1 - 0.1 / max(len(duration), 100)
    policy, bias = dynamics.reward.argmax(0), np.zeros(len(states))
    # The best policy at a γ near 1 is seldom far off.
    with suppress(TooLarge):
        policy, bias = (dynamics.tangled and by_rough_rounds(dynamics, near_1)) or policy_iteration(
            dynamics, near_1
        )
    # The latest policy that no action betters in gain or bias, with its gains and bias, and the actions that tie.
    sound, sound_tied = (policy, bias, np.full(len(policy), np.inf)), dynamics.legal
    tried, doubtful = set[int](), True
    # Only rounding can lead back to an earlier policy.
    while (key := hash(policy.tobytes())) not in tried:
        tried.add(key)
        if len(tried) > MAX_ROUNDS:
            raise TooLarge(
                f"Policy iteration has not settled after {MAX_ROUNDS:,} rounds. Try a gamma below 1."
            )
        transition, reward, _ = dynamics.chain(policy)
        chain, largest = Chain(transition, duration, dynamics.tangled), _largest(dynamics, policy)
        latest = _, gains, bias = policy, *chain.split(reward, bias)
        # Among many near ties, the last comparison and the one before would undo each other's rounding for ever.
        same = bool(np.abs(bias - sound[2]).max() <= SAME * (largest + np.abs(bias).max()))
        if not same:
            doubtful = bool(chain.slow.any())
        tied = sound_tied if same else dynamics.legal
        for level in range(2 if same else int(not np.ptp(gains)), 3):
            if level == 2 and not same:
                sound, sound_tied, same = latest, tied, True
            if np.count_nonzero(tied) == len(states):
                break
            values = (gains, bias)[level] if level < 2 else chain.split(-bias * duration)[1]
            paid = (0.0, dynamics.reward - gains * duration, -bias * duration)[level]
            choices = replace(dynamics, reward=np.where(tied, paid, -np.inf))
            worth = choices.backup(values, 1)
            best, size = worth.max(0), np.abs(values).max()
            tied = worth >= best - (margin := TIE * largest + NOISE * size)
            if level == 1:
                # No policy has more gain than this one by more than the most that an action offers.
                doubtful |= (best - bias).max() + 1e-16 * size > SURE * largest
            if not (kept := tied[policy, states]).all():
                if len(tried) > PLAIN_ROUNDS:
                    policy, _ = improve(choices, 1, policy, values, np.full(len(states), margin))
                else:
                    policy = np.where(kept, policy, worth.argmax(0))
                break
    found = sound if same else latest
    if doubtful or _may_creep_up(dynamics, found[1], _largest(dynamics, found[0])):
        return precise_search(dynamics, duration, found[0])
    return found


def _largest(dynamics: Dynamics, policy: Ints) -> float:
    """Return the size of the policy's largest reward. A penalty that it never pays adds nothing to its rounding."""
    return float(np.abs(dynamics.reward[policy, np.arange(len(policy))]).max())


def _may_creep_up(dynamics: Dynamics, gains: Floats, largest: float) -> bool:
    """Return whether actions tie in gain where a move adds too little to it to be seen. Enough tries may add much."""
    if not np.ptp(gains):
        return False
    tied = dynamics.legal & (dynamics.ahead(gains) >= gains - TIE * largest)
    moves = dynamics.graph(tied).tocoo()
    rise = gains[moves.col] - gains[moves.row]
    faint = (rise > ROUNDING * largest) & (moves.data * rise < 2 * TIE * largest)
    return bool(faint.any() and np.count_nonzero(tied) > len(gains))
