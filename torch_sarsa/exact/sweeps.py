"""Sweeps of value iteration, compiled by the engine. They are faster than SciPy's, and can work in place."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array

from torch_sarsa.engine import Memory, State, largest, repeat
from torch_sarsa.engine.runner import fused
from torch_sarsa.envs.model.mdp import Floats, Ints
from torch_sarsa.exact.dynamics import Dynamics

# Transitions that SciPy follows in the time that compiling takes.
COMPILING = 4e7
# The kernel has instructions for each outcome of each action of a state.
MOST_TERMS = 100


def can_compile(dynamics: Dynamics) -> bool:
    """Return whether the pairs are few and short enough to be padded to one length."""
    matrix = _outcomes(dynamics)
    terms = dynamics.n_actions * int(np.diff(matrix.indptr).max())
    return 0 < terms <= min(MOST_TERMS, 3 * matrix.nnz / dynamics.n_states)


class Sweeps(State):
    """v(s) ← maxₐ r(s, a) + γ Σₛ′ p(s′|s, a) v(s′), for each state in turn. Sutton & Barto (2018), eq. 4.10.

    Actions often share their outcomes: on a slippery map a state's twelve lead to the same four cells, with two
    different chances. So each table keeps only its distinct columns, and a sweep reads those once.

    Args:
        states: those to sweep, in order. The values are numbered likewise, and any other state is worth 0.
        in_place: whether a state sees the new values of those before it, which carries news far in one sweep.
    """

    def __init__(self, dynamics: Dynamics, states: Ints, gamma: float, in_place: bool) -> None:
        matrix, self.size = _outcomes(dynamics), len(states)
        number = np.full(dynamics.n_states + 1, self.size, np.int32)
        number[states] = np.arange(self.size)
        lengths = np.diff(matrix.indptr)[:, None]
        real = np.arange(lengths.max()) < lengths
        chance, successor = np.zeros(real.shape), np.full(real.shape, dynamics.n_states, np.int32)
        chance[real], successor[real] = matrix.data, matrix.indices
        chance, self.chance_of = _distinct_columns(chance.reshape(dynamics.n_states, -1).take(states, 0))
        successor, self.successor_of = _distinct_columns(
            successor.reshape(dynamics.n_states, -1).take(states, 0)
        )
        reward, self.reward_of = _distinct_columns(dynamics.reward.take(states, 1).T)
        self.reward, self.chance, self.successor = (
            Memory(torch.from_numpy(table), shared=True)
            for table in (reward, gamma * chance, number[successor])
        )
        self.values = Memory.zeros(1, 2 * (self.size + 1))
        # Where in `values` a sweep reads and writes, the state that it is at, and the sweeps still to do.
        self.old, self.new, self.state, self.left = torch.tensor(
            [[0], [0 if in_place else self.size + 1], [0], [0]], dtype=torch.int32, device="cpu"
        )
        (self._kernel,) = fused(self, "_run")

    def __call__(self, values: Floats, count: int) -> Floats:
        both: Floats = self.values.tensor.numpy().reshape(2, -1)[:, :-1]
        both[:] = values
        self.left.fill_(count)
        self._kernel()
        return np.array(both[min(int(self.old), 1)])

    def _run(self) -> None:
        repeat(lambda: self.left > 0, self._sweep)

    def _sweep(self) -> None:
        self.state = torch.zeros_like(self.state)
        repeat(lambda: self.state < self.size, self._update)
        self.old, self.new, self.left = self.new, self.old, self.left - 1

    def _update(self) -> None:
        state, each = self.state, len(self.chance_of) // len(self.reward_of)
        reward, chance = self.reward[state], self.chance[state]
        ahead = self.values[self.old[:, None] + self.successor[state]]
        q = [reward[:, column] for column in self.reward_of]
        for k, (one, other) in enumerate(zip(self.chance_of, self.successor_of, strict=True)):
            q[k // each] = q[k // each] + chance[:, one] * ahead[:, other]
        self.values[self.new + state] = largest(torch.stack(q, -1))
        self.state = state + 1


def _outcomes(dynamics: Dynamics) -> csr_array:
    """Without those that terminate, the rest would be out of their columns."""
    return dynamics.transition if dynamics.outcomes is None else dynamics.outcomes


def _distinct_columns(table: NDArray[Any]) -> tuple[NDArray[Any], tuple[int, ...]]:
    """Return the different columns of a table, and which of those each column is."""
    sample = table[:: len(table) // 1000 + 1]
    alike = (sample[:, :, None] == sample[:, None]).all(0).argmax(0)
    first = [
        other if other == k or (table[:, k] == table[:, other]).all() else k for k, other in enumerate(alike)
    ]
    kept, which = np.unique(first, return_inverse=True)
    return table.take(kept, 1), tuple(which.tolist())
