"""A task of ours as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from torch_sarsa.envs.observed.masks import KEY
from torch_sarsa.envs.task import StandIn, Task
from torch_sarsa.errors import InputError
from torch_sarsa.rules.random import Stream


class TaskEnv(gymnasium.Env[Any, Any]):
    """Steps one copy of a task with the code that training uses.

    Gymnasium lets an agent take any action, so an illegal one is not an error. It changes nothing, uses up a
    step, and costs as much as the task's largest reward or cost, so that it is never the best choice.

    Attributes:
        states, actions: the label of each index. `states` is None where observations are numbers.
    """

    def __init__(self, task: Task) -> None:
        self.states, self.actions = task.states, task.actions
        self.action_space = spaces.Discrete(len(task.actions))
        if task.states is None:
            low, high = np.array((task.copy if isinstance(task, StandIn) else task).ranges).T
            self.observation_space = spaces.Box(low, high, dtype=np.float64)
        else:
            self.observation_space = spaces.Discrete(len(task.states))
        self._env, self._running = task.environment(1, torch.float64), False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._stream = Stream(self.np_random.integers(2**63, size=1), np.zeros(1, np.int64))
        self._arrive(self._env.reset(self._stream))
        self._running = True
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset() first.")
        if action not in range(len(self.actions)):
            raise InputError(f"An action is a whole number below {len(self.actions)}, not {action!r}.")
        if self.action_masks()[int(action)]:
            outcome = self._env.step(torch.tensor([int(action)], dtype=torch.int32), self._stream)
            self._arrive(outcome.observation)
            reward, terminated, truncated = outcome.reward, bool(outcome.terminated), outcome.truncated
        else:
            reward, terminated, truncated = -self._env.largest_reward, False, self._env.tick()
        self._running = not terminated
        return self._observation(), float(reward), terminated, bool(truncated), self._info()

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions are legal now."""
        return np.ones(len(self.actions), bool) if self._mask is None else self._mask[0].numpy().copy()

    def _arrive(self, observation: Tensor) -> None:
        self._seen = observation[0]
        self._mask = self._env.mask(observation if self.states else torch.zeros(1, dtype=torch.int32))

    def _observation(self) -> Any:
        return int(self._seen) if self.states else self._seen.numpy().copy()

    def _info(self) -> dict[str, Any]:
        return {} if self._mask is None else {KEY: self.action_masks().astype(np.int8)}
