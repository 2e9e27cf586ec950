"""A model as one sparse matrix, and the questions about it that need no values."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import coo_array, csgraph, csr_array

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats, Ints
from torch_sarsa.exact.graph import entries, reached, reaching


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Expected rewards and transitions. Actions lead, since NumPy is slow to reduce a short last axis.

    Attributes:
        transition: [A * S, S], the probability of going on to each state; rows lack what terminates.
        reward: [A, S] expected rewards, -inf where the action is illegal.
        ending: [A, S], the probability of terminating.
    """

    transition: csr_array
    reward: Floats
    ending: Floats

    @classmethod
    def of(cls, model: MDP) -> Self:
        shape = n_actions, n_states = model.n_actions, model.n_states
        row = (model.pair % n_actions * n_states + model.pair // n_actions).astype(np.int32)
        # A row that sums to a little over 1 would look like a gain at γ = 1.
        probability = model.probability / np.bincount(row, model.probability)[row]

        def expected(outcome: Floats | Flags) -> Floats:
            totals = np.bincount(row, probability * outcome, n_actions * n_states)
            return totals.astype(np.float64, copy=False).reshape(shape)

        reward = expected(model.reward)
        # A fair bet must pay exactly nothing, or repeating it would be worth ±inf at γ = 1.
        reward[np.abs(reward) <= 1e-15 * expected(np.abs(model.reward))] = 0
        reward[~model.mask.T] = -np.inf
        goes_on = ~model.terminated
        transition = csr_array(
            (probability[goes_on], (row[goes_on], model.next_state[goes_on].astype(np.int32))),
            shape=(n_actions * n_states, n_states),
        )
        return cls(transition, reward, expected(model.terminated))

    @property
    def n_states(self) -> int:
        return int(self.reward.shape[1])

    @cached_property
    def legal(self) -> Flags:
        """[A, S]."""
        return self.reward > -np.inf

    @cached_property
    def _incoming(self) -> csr_array:
        return self.transition.T.tocsr()

    @cached_property
    def _listed(self) -> coo_array:
        # Twice as fast to multiply by as short rows of uneven length, whose ends the processor mispredicts.
        return self.transition.tocoo(copy=False)

    def pairs_into(self, states: Ints) -> Ints:
        """Return the `a * S + s` of the pairs that can go on to one of `states`, with repeats."""
        pairs: Ints = self._incoming.indices[entries(self._incoming.indptr, states)[0]]
        return pairs

    def ahead(self, values: Floats) -> Floats:
        """Return Σₛ′ p(s′|s, a) v(s′), [A, S]."""
        expected: Floats = (self._listed @ values).reshape(self.reward.shape)
        return expected

    def backup(self, values: Floats, gamma: float) -> Floats:
        """Return q(s, a) = r(s, a) + γ Σₛ′ p(s′|s, a) v(s′), [A, S]. Sutton & Barto (2018), eq. 4.6."""
        q = self.ahead(values if gamma == 1 else gamma * values)
        q += self.reward
        return q

    def follow(self, weights: Floats | Flags) -> csr_array:
        """Return the [S, S] transitions under [A, S] action probabilities, or the graph of flagged pairs."""
        state, action = np.nonzero(weights.T)
        offsets = np.append(0, np.cumsum(np.bincount(state, minlength=self.n_states))).astype(np.int32)
        pair = (action * self.n_states + state).astype(np.int32)
        choice = csr_array(
            (weights[action, state].astype(np.float64), pair, offsets), shape=self.transition.shape[::-1]
        )
        return choice @ self.transition

    def reachable(self, start: Floats) -> Flags:
        """Return the [S] states in which some policy may have to act."""
        return reached(self.follow(self.legal), start > 0)

    def sustainable(self, pairs: Flags) -> Flags:
        """Return those of the [A, S] `pairs` after which a policy can always keep to `pairs`."""
        kept = pairs.copy()
        lost = np.flatnonzero(~kept.any(0))
        while len(lost):
            risky = self.pairs_into(lost)
            action, state = np.divmod(risky, self.n_states)
            touched = np.unique(state[kept[action, state]])
            kept[action, state] = False
            lost = touched[~kept[:, touched].any(0)]
        return kept

    def sure_to_end(self, pairs: Flags) -> Flags:
        """Return those of the [A, S] `pairs` after which keeping to `pairs` can end for certain."""
        while True:
            pairs = self.sustainable(pairs)
            hopeful = reaching(self.follow(pairs), np.any(pairs & (self.ending > 0), axis=0))
            if not pairs[:, ~hopeful].any():
                return pairs
            pairs = pairs & hopeful

    def toward_end(self, pairs: Flags) -> Ints:
        """Return for each state one of the [A, S] `pairs` that heads for the end, or -1 where none does."""
        exits = pairs & (self.ending > 0)
        if not exits.any():
            return np.full(self.n_states, -1)
        backward = self.follow(pairs).T.tocsr()
        distance = 1 + csgraph.dijkstra(
            backward, indices=np.flatnonzero(exits.any(0)), unweighted=True, min_only=True
        )
        row = np.repeat(np.arange(pairs.size), np.diff(self.transition.indptr))
        nearer = exits.flatten()
        nearer[row[distance[self.transition.indices] < distance[row % self.n_states]]] = True
        # Any chance of getting nearer ends in theory; drifting the right way also ends soon.
        remaining = np.where(
            pairs & nearer.reshape(pairs.shape), self.ahead(np.minimum(distance, self.n_states)), np.inf
        )
        return np.where(distance < np.inf, remaining.argmin(0), -1)
