"""A model as one sparse matrix, and the questions about it that need no values."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array, diags_array

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats, Ints
from torch_sarsa.exact.graph import distances, entries, reached, reaching
from torch_sarsa.exact.products import times

# With fewer states than this, any method is quick.
FEW_STATES = 60
# NumPy is slow to reduce a shorter axis than this, unless it comes first in memory.
MANY_ACTIONS = 32
ALL = slice(None)

_known: WeakKeyDictionary[MDP, "Dynamics"] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Expected rewards and transitions.

    Attributes:
        transition: [S * A, S], the probability of going on to each state. Its rows are the model's own, so they
            may list a state more than once, but they lack what terminates.
        reward: [A, S] expected rewards, -inf where the action is illegal.
        ending: [A, S], the probability of terminating.
        outcomes: [S * A, S + 1], the same as `transition` with the end as a last state; None if not at hand.
    """

    transition: csr_array
    reward: Floats
    ending: Floats
    outcomes: csr_array | None = None

    @staticmethod
    def of(model: MDP) -> "Dynamics":
        return _known.get(model) or _known.setdefault(model, _dynamics(model))

    @property
    def n_states(self) -> int:
        return int(self.reward.shape[1])

    @property
    def n_actions(self) -> int:
        return len(self.reward)

    @cached_property
    def legal(self) -> Flags:
        """[A, S]."""
        return self.reward > -np.inf

    @cached_property
    def _incoming(self) -> csr_array:
        return self.transition.T.tocsr()

    @cached_property
    def _times(self) -> Callable[[Floats], Floats]:
        return times(self.transition, often=True)

    @cached_property
    def tangled(self) -> bool:
        """Whether the states within a few moves of one multiply with each move, as they never do on a map."""
        if self.n_states <= FEW_STATES:
            return False
        offsets = self.transition.indptr[:: self.n_actions]
        lengths = np.diff(offsets)
        # A restart that may lead anywhere says nothing about the other moves.
        lengths[lengths > 10 * lengths.mean() + 10] = 0
        frontier, seen = np.array([lengths.argmax()]), np.zeros(self.n_states, bool)
        for _ in range(12):
            entry, _ = entries(offsets, frontier[lengths[frontier] > 0])
            before = seen.copy()
            seen[self.transition.indices[entry]] = True
            frontier = np.flatnonzero(seen & ~before)
            if len(frontier) > np.clip(self.n_states / 6, 50, 2000):
                return True
        return False

    def among(self, states: Ints) -> "Dynamics":
        """Return the dynamics of `states` alone, numbered in that order. Moves to the others are left out."""
        moves = self.transition[self.pairs_of(states)][:, states]
        return Dynamics(moves, self.reward.take(states, 1), self.ending.take(states, 1))

    def chain(self, policy: Ints, gamma: float = 1) -> tuple[csr_array, Floats, Flags]:
        """Return γ times the [S, S] transitions, the rewards and the states that can end at once, under [S] actions."""
        states = np.arange(self.n_states)
        transition = self.transition[states * self.n_actions + policy]
        transition.data *= gamma
        return transition, self.reward[policy, states], self.ending[policy, states] > 0

    def slipping(self, epsilon: float) -> "Dynamics":
        """Return the dynamics in which, with chance ε, a random action is taken in place of the one chosen."""
        legal, evenly = self.legal, self.legal / np.maximum(self.legal.sum(0), 1)
        states = np.arange(self.n_states).repeat(self.n_actions)
        slips = diags_array(epsilon * legal.T.ravel(), dtype=float) @ self.follow(evenly)[states]
        transition = (1 - epsilon) * self.transition + slips
        transition.eliminate_zeros()
        reward, ending = (
            (1 - epsilon) * each + epsilon * (evenly * each).sum(0)
            for each in (np.where(legal, self.reward, 0), self.ending)
        )
        return Dynamics(transition, np.where(legal, reward, -np.inf), ending * legal)

    def pairs_of(self, states: Ints) -> Ints:
        """Return the `s * A + a` of all the pairs of `states`."""
        return (states[:, None] * self.n_actions + np.arange(self.n_actions)).ravel()

    def pairs_into(self, states: Ints) -> Ints:
        """Return the `s * A + a` of the pairs that can go on to one of `states`, with repeats."""
        pairs: Ints = self._incoming.indices[entries(self._incoming.indptr, states)[0]]
        return pairs

    def before(self, states: Ints) -> Ints:
        """Return the states that can go on to one of `states`, in order."""
        found = np.sort(self.pairs_into(states) // self.n_actions)
        return found[np.diff(found, prepend=-1) > 0]

    def ahead(self, values: Floats, states: Ints | slice = ALL) -> Floats:
        """Return Σₛ′ p(s′|s, a) v(s′), [A, S], or only the columns of `states`."""
        flat = (
            self._times(values)
            if isinstance(states, slice)
            else self.transition[self.pairs_of(states)] @ values
        )
        return _table(flat, self.n_actions)

    def backup(self, values: Floats, gamma: float) -> Floats:
        """Return q(s, a) = r(s, a) + γ Σₛ′ p(s′|s, a) v(s′), [A, S]. Sutton & Barto (2018), eq. 4.6."""
        q = self.ahead(values if gamma == 1 else gamma * values)
        q += self.reward
        return q

    def follow(self, weights: Floats) -> csr_array:
        """Return the [S, S] transitions under [A, S] action probabilities."""
        pair = np.flatnonzero(chance := weights.T.ravel()).astype(np.int32)
        offsets = np.append(0, np.cumsum(np.count_nonzero(weights, axis=0))).astype(np.int32)
        return csr_array((chance[pair], pair, offsets), self.transition.shape[::-1]) @ self.transition

    def graph(self, pairs: Flags) -> csr_array:
        """Return [S, S] with an entry, or several, for each move of the [A, S] `pairs`."""
        moves, offsets = self.transition, self.transition.indptr[:: self.n_actions].copy()
        if np.diff(moves.indptr)[~(taken := pairs.T.ravel())].any():
            moves = moves[np.flatnonzero(taken)]
            offsets = moves.indptr[np.append(0, np.cumsum(pairs.sum(0)))]
        return csr_array((moves.data, moves.indices, offsets), (self.n_states,) * 2)

    def reachable(self, start: Floats) -> Flags:
        """Return the [S] states in which some policy may have to act."""
        return reached(self.graph(self.legal), start > 0)

    def sustainable(self, pairs: Flags) -> Flags:
        """Return those of the [A, S] `pairs` after which a policy can always keep to `pairs`."""
        # Most that are lost go at once, and often nothing needs tracing backward.
        inside, kept = pairs.any(0), pairs.copy()
        states = np.flatnonzero(inside) if 8 * np.count_nonzero(inside) < self.n_states else ALL
        kept[:, states] &= self.ahead(np.where(inside, 0.0, 1.0), states) == 0
        lost = np.flatnonzero(inside & ~kept.any(0) & kept.any())
        while len(lost):
            risky = self.pairs_into(lost)
            state, action = np.divmod(risky, self.n_actions)
            touched = np.unique(state[kept[action, state]])
            kept[action, state] = False
            lost = touched[~kept[:, touched].any(0)]
        return kept

    def sure_to_end(self, pairs: Flags) -> Flags:
        """Return those of the [A, S] `pairs` after which keeping to `pairs` can end for certain."""
        while True:
            pairs = self.sustainable(pairs)
            hopeful = reaching(self.graph(pairs), np.any(pairs & (self.ending > 0), axis=0))
            if not pairs[:, ~hopeful].any():
                return pairs
            pairs = pairs & hopeful

    def distance(self, pairs: Flags, targets: Flags) -> Floats:
        """Return the fewest moves by the [A, S] `pairs` from each state to one of the [S] `targets`."""
        return distances(self.graph(pairs).T.tocsr(), targets)

    def toward_end(self, pairs: Flags) -> Ints:
        """Return for each state one of the [A, S] `pairs` that heads for the end, or -1 where none does."""
        exits = pairs & (self.ending > 0)
        if not exits.any():
            return np.full(self.n_states, -1)
        distance = 1 + self.distance(pairs, np.any(exits, axis=0))
        further = np.repeat(distance, np.diff(self.transition.indptr[:: self.n_actions]))
        nearer = self.transition.copy()
        nearer.data *= distance[nearer.indices] < further
        heads = exits | (_table(times(nearer)(np.ones(self.n_states)), self.n_actions) > 0)
        # Any chance of getting nearer ends in theory; drifting the right way also ends soon.
        remaining = np.where(pairs & heads, self.ahead(np.minimum(distance, self.n_states)), np.inf)
        return np.where(distance < np.inf, remaining.argmin(0), -1)


def _table(by_pair: Floats, n_actions: int) -> Floats:
    """Return [S * A] numbers as [A, S]."""
    table = by_pair.reshape(-1, n_actions).T
    return table if n_actions >= MANY_ACTIONS else table.copy()


def _dynamics(model: MDP) -> Dynamics:
    # The outcomes are already the rows of a sparse matrix, so none needs sorting or moving.
    probability, count, offsets = model.probability, len(model.probability), model.offsets.astype(np.int32)
    size, after, lengths = model.n_states, model.next_state.astype(np.int32), np.diff(offsets)
    if can_end := model.terminated.any():
        after[model.terminated] = size
    outcomes = csr_array((probability, after, offsets), (len(lengths), size + 1))
    sums = times(outcomes)(np.ones(size + 1))
    # A row that sums to more than 1, beyond the rounding of the sum, would look like a gain at γ = 1.
    if (np.abs(sums - model.mask.ravel()) > 3e-16 * np.sqrt(lengths)).any():
        outcomes.data = probability = probability / np.repeat(sums, lengths)
    mean = times(csr_array((probability, np.arange(count, dtype=np.int32), offsets), (len(lengths), count)))

    def expected(outcome: Floats) -> Floats:
        return _table(mean(outcome), model.n_actions)

    reward = expected(model.reward)
    # A fair bet must pay exactly nothing, or repeating it would be worth ±inf at γ = 1.
    if reward[np.abs(reward) <= 2e-15 * max(model.reward.max(), -model.reward.min())].any():
        reward[np.abs(reward) <= 1e-15 * expected(np.abs(model.reward))] = 0
    reward[~model.mask.T] = -np.inf
    if can_end:
        return Dynamics(outcomes[:, :size], reward, expected(model.terminated.astype(np.float64)), outcomes)
    return Dynamics(
        csr_array((probability, after, offsets), (len(lengths), size)), reward, np.zeros(reward.shape)
    )
