"""A policy that one can call."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.envs.model.labels import Numbered
from torch_sarsa.envs.model.mdp import Flags
from torch_sarsa.envs.task import Task, from_gymnasium
from torch_sarsa.errors import InputError, unknown
from torch_sarsa.rules.policies import best_actions


class Policy:
    """`policy(observation)` gives the greedy action, drawing among ties as the scored policy does.

    The observation is what the environment gives, or a state's index; a state's label gives the action's label.

    Attributes:
        run: which run it comes from.
    """

    def __init__(self, task: Task, values: Callable[[Tensor], Tensor], legal: Flags, run: int) -> None:
        self._task, self._values, self._legal, self.run = task, values, legal, run
        self._random = np.random.default_rng(run)

    def __call__(self, observation: Any, mask: Sequence[int] | None = None) -> int | str:
        task = self._task
        if task.states is None:
            seen, legal = self._point(observation), np.ones(len(task.actions), bool)
        else:
            seen = torch.tensor(self._index(observation))
            legal = self._legal[int(seen)]
        legal = np.array(legal if mask is None else mask, bool)
        if legal.shape != (len(task.actions),):
            raise InputError(f"mask must have {len(task.actions)} entries, not shape {legal.shape}.")
        if not legal.any():
            raise InputError(f"In {observation!r}, none of the {len(task.actions)} actions is legal.")
        with torch.no_grad():
            best = best_actions(self._values(seen), torch.from_numpy(legal))
        action = int(self._random.choice(np.flatnonzero(best.numpy())))
        return task.actions[action] if isinstance(observation, str) else action + self._first(task.actions)

    def __repr__(self) -> str:
        return f"<greedy policy of run {self.run} on {self._task.name}>"

    @cached_property
    def _by_label(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self._task.states or ())}

    @cached_property
    def _encode_mapping(self) -> Callable[[Any], Any]:
        """Only the environment's space knows the order of a Dict's parts."""
        from torch_sarsa.envs.gym.live import GymnasiumLive
        from torch_sarsa.envs.gym.observations import encoder

        with closing(self._task.in_gymnasium().make_live()) as live:
            assert isinstance(live, GymnasiumLive)
            return encoder(live.env.observation_space)

    def _index(self, observation: Any) -> int:
        states = self._task.states or ()
        if isinstance(observation, str):
            if observation not in self._by_label:
                raise unknown("state", observation, self._by_label if len(states) < 10_000 else ())
            return self._by_label[observation]
        try:
            if isinstance(observation, Mapping) and from_gymnasium(self._task):
                return int(self._encode_mapping(observation))
            numbers = _whole_numbers(observation)
            if len(numbers) > 1:
                return self._by_label[str(tuple(numbers))]
            return range(len(states)).index(numbers[0] - self._first(states))
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, OverflowError):
            raise InputError(f"State {observation!r} is not one of the {len(states):,} states.") from None

    def _point(self, observation: Any) -> Tensor:
        count = len(self._task.ranges or ())
        with suppress(ValueError, TypeError, RuntimeError):
            point = torch.as_tensor(observation, dtype=torch.float64).flatten()
            if len(point) == count and point.isfinite().all():
                return point
        raise InputError(f"An observation is {count} finite numbers, not {observation!r}.")

    def _first(self, labels: Sequence[str]) -> int:
        """Return what a Gymnasium space counts from."""
        counted = from_gymnasium(self._task) and isinstance(labels, Numbered) and labels.first
        return counted[0] if counted else 0


def _whole_numbers(observation: Any) -> list[int]:
    if isinstance(observation, tuple | list):
        return [number for part in observation for number in _whole_numbers(part)]
    numbers = np.ravel(observation).tolist()
    if (whole := [int(number) for number in numbers]) != numbers:
        raise ValueError
    return whole
