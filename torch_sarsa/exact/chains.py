"""The Markov chains of many policies, side by side in one sparse matrix."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from torch_sarsa.envs.model.mdp import Flags, Floats, Ints
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.errors import TooLarge
from torch_sarsa.exact.graph import entries

# The fixed cost of a NumPy call, in transitions.
CALL = 2000


@dataclass
class Budget:
    """Work that may still be done, in transitions followed: about a nanosecond each."""

    left: float
    refusal: str = (
        "These policies wander over too many states for too long to be scored exactly. "
        "Play them instead, or try a shorter time limit."
    )

    def spend(self, work: float) -> None:
        self.left -= work
        if self.left < 0:
            raise TooLarge(self.refusal)


@dataclass(frozen=True, eq=False)
class Chains:
    """R nodes, each a state that one of N runs can reach, in order of run.

    Attributes:
        transition: [R, R], block diagonal.
        start: [R] probabilities.
        sizes: [N], each run's number of nodes.
    """

    transition: csr_array
    start: Floats
    sizes: Ints

    @cached_property
    def first(self) -> Ints:
        """[N], each run's first node."""
        return np.cumsum(self.sizes) - self.sizes

    def total(self, per_node: Floats) -> Floats:
        """Sum [R] numbers over each run, [N]."""
        return np.add.reduceat(per_node, self.first)

    def anywhere(self, per_node: Flags) -> Flags:
        """Return whether any of each run's [R] flags is set, [N]."""
        return np.logical_or.reduceat(per_node, self.first)

    def select(self, runs: Ints) -> tuple["Chains", Ints]:
        """Return the chains of `runs`, and which nodes those are."""
        nodes, sizes = entries(np.append(self.first, len(self.start)), runs)
        rows = self.transition[nodes]
        shift = np.repeat(nodes - np.arange(len(nodes)), np.diff(rows.indptr)).astype(rows.indices.dtype)
        transition = csr_array((rows.data, rows.indices - shift, rows.indptr), shape=(len(nodes),) * 2)
        return Chains(transition, self.start[nodes], sizes), nodes


@dataclass(frozen=True, eq=False)
class Followed:
    """N policies, followed from the start to every state that they reach.

    Attributes:
        state, depth: [R], the state of each node, and the fewest steps in which its run gets there.
        node, pair, weight: for each action that is taken somewhere, its node, `a * S + s` and probability.
    """

    chains: Chains
    state: Ints
    depth: Ints
    node: Ints
    pair: Ints
    weight: Floats

    @classmethod
    def of(cls, dynamics: Dynamics, start: Floats, policies: Floats | Flags, budget: Budget) -> Self:
        """Follow [N, S, A] `policies`, whose rows are in proportion to the probabilities."""
        n_runs, n_states, n_actions = policies.shape
        rows, matrix = policies.reshape(-1, n_actions), dynamics.transition

        def expand(cells: Ints) -> tuple[Ints, Ints, Ints, Ints, Ints, Ints]:
            """List the actions taken in `run * S + s` cells, and the transitions of those."""
            node, action = np.divmod(np.flatnonzero(rows.take(cells, axis=0)), n_actions)
            run_first = (cells // n_states * n_states)[node]
            state = cells[node] - run_first
            pair, (entry, counts) = (
                action * n_states + state,
                entries(matrix.indptr, state * n_actions + action),
            )
            return node, action, pair, entry, counts, np.repeat(run_first, counts) + matrix.indices[entry]

        number = np.full(n_runs * n_states, -1, dtype=np.int32)
        frontier = (np.arange(n_runs)[:, None] * n_states + np.flatnonzero(start)).ravel()
        number[frontier] = 0
        depth, steps = np.zeros_like(number), 0
        while len(frontier):
            budget.spend(20 * CALL)
            found = expand(frontier)[-1]
            found = found[number[found] < 0]
            # Of the repeats of a cell, exactly one reads back what it wrote.
            number[found] = order = np.arange(len(found))
            frontier = found[number[found] == order]
            depth[frontier] = steps = steps + 1

        cells = np.flatnonzero(number >= 0)
        number[cells] = np.arange(len(cells))
        node, action, pair, entry, counts, successor = expand(cells)
        weight = rows[cells[node], action].astype(np.float64)
        weight /= np.bincount(node, weight)[node]
        offsets = np.append(0, np.cumsum(np.bincount(node, counts, len(cells)))).astype(np.int32)
        transition = csr_array(
            (np.repeat(weight, counts) * matrix.data[entry], number[successor], offsets),
            shape=(len(cells), len(cells)),
        )
        transition.sum_duplicates()
        run, state = np.divmod(cells, n_states)
        chains = Chains(transition, start[state], np.bincount(run))
        return cls(chains, state, depth[cells].astype(np.int64), node, pair, weight)

    def mean(self, table: Floats | Flags) -> Floats:
        """Average an [A, S] table over the actions taken at each node, [R]."""
        means = np.bincount(self.node, self.weight * table.ravel()[self.pair], len(self.state))
        return means.astype(np.float64, copy=False)
