"""The exact model of a simulator, found by going through its reachable states and its draws in batches."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.engine.interpreter import Violated
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.envs.simulator.checked import Checked, Stray
from torch_sarsa.envs.simulator.listing import NOT_COUNTABLE, BatchLister, Listed, NoModel, distinct
from torch_sarsa.errors import InputError

# Of declared states times actions; and of ways that the draws can fall, over all pairs and in one batch.
MAX_PAIRS, MAX_OUTCOMES, BATCH = 20_000_000, 10_000_000, 250_000
MAX_BATCHES = 20_000


def exact_model(checked: Checked, actions: Sequence[str]) -> MDP:
    """Return the model of a simulator with discrete observations, or raise `NoModel`."""
    assert checked.states
    if len(checked.states) * len(actions) > MAX_PAIRS:
        raise NoModel(f"it has more than {MAX_PAIRS:,} pairs of state and action")
    search = _BatchSearch(checked, checked.states, actions)
    start = search.starts()
    rows = [np.concatenate(column) for column in zip(*search.outcomes(), strict=True)]
    return MDP.from_rows(*rows, start=start, states=checked.states, actions=actions)


class _BatchSearch:
    """Breadth-first search, in which a state is known by its observation.

    Attributes:
        held: [S, ...] for each part of the state, where `met`.
    """

    def __init__(self, checked: Checked, states: Sequence[str], actions: Sequence[str]) -> None:
        self.checked, self.states, self.actions = checked, states, actions
        self.met, self.queue = torch.zeros(len(states), dtype=torch.bool), torch.zeros(0, dtype=torch.int64)
        self.held = [torch.zeros(len(states), *p.shape, dtype=p.dtype(torch.float64)) for p in checked.parts]

    def starts(self) -> Any:
        def reset(zeros: Tensor, row: Tensor, rng: BatchLister) -> Any:
            state = self.checked.reset(zeros, rng)
            return state, self.checked.observe(zeros, state, zeros != 0, "reset")

        _, chance, (state, index) = self._listed(1, MAX_OUTCOMES, reset, lambda _: "")
        self._meet(state, index.long())
        return np.bincount(index, chance, len(self.states))

    def outcomes(self) -> list[list[Any]]:
        """Return the columns of `MDP.from_rows`, for each batch."""
        batches: list[list[Any]] = []
        done, work, count = 0, 0, 1
        while len(self.queue):
            states, self.queue = self.queue[:count], self.queue[count:]
            columns, listed = self._expand(states, MAX_OUTCOMES - work)
            batches.append(columns)
            done, work = done + len(states), work + listed
            count = max(1, BATCH * done // work)
            if work * (done + len(self.queue)) > MAX_OUTCOMES * done:
                raise NoModel(f"its states, actions and draws have more than {MAX_OUTCOMES:,} combinations")
            if len(batches) > MAX_BATCHES:
                raise NoModel(f"some of its states are more than {MAX_BATCHES:,} steps from the start")
        return batches

    def _expand(self, states: Tensor, room: int) -> tuple[list[Any], int]:
        checked, zeros = self.checked, torch.zeros(len(states), dtype=torch.float64)
        try:
            legal = checked.mask(zeros, [part[states] for part in self.held], zeros != 0)
        except Stray as stray:
            raise InputError(f"{stray} That is state {self.states[int(states[stray.run])]}.") from None
        place, action = (torch.ones(len(states), len(self.actions)) if legal is None else legal).nonzero().T
        state = states[place]

        def step(zeros: Tensor, row: Tensor, rng: BatchLister) -> Any:
            before = [part[state[row]] for part in self.held]
            reached, reward, ended = checked.step(zeros, before, action[row], rng)
            return reached, checked.observe(zeros, reached, ended, "step").long(), reward, ended

        def origin(row: int) -> str:
            return f" The step was from state {self.states[int(state[row])]}, with action {self.actions[action[row]]}."

        row, chance, (reached, index, reward, ended) = self._listed(len(state), room, step, origin)
        self._meet([part[~ended] for part in reached], index[~ended])
        first, group = distinct(((row * len(self.states) + index) * 2 + ended).numpy(), reward.numpy())
        merged = torch.from_numpy(np.bincount(group, chance))
        columns = state[row[first]], action[row[first]], index[first], merged, reward[first], ended[first]
        return [column.numpy() for column in columns], len(row)

    def _listed(self, rows: int, room: int, call: Callable[..., Any], origin: Callable[[int], str]) -> Listed:
        rng = BatchLister(rows, room)
        try:
            return rng.go_through(lambda row: call(torch.zeros(len(row), dtype=torch.float64), row, rng))
        except Stray as stray:
            raise InputError(f"{stray}{origin(int(rng.row[stray.run]))}") from None
        except InputError as error:
            if rng.drew_reals and not isinstance(error.__cause__, Violated | IndexError):
                raise NoModel(NOT_COUNTABLE) from None
            raise

    def _meet(self, state: list[Tensor], index: Tensor) -> None:
        fresh, first = map(torch.from_numpy, np.unique(index[new := ~self.met[index]], return_index=True))
        for held, part in zip(self.held, state, strict=True):
            held[fresh] = part[new][first]
            if not torch.equal(held[index], part):
                raise NoModel("different states give the same observation")
        self.met[fresh], self.queue = True, torch.cat([self.queue, fresh])
