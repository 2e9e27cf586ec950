"""A task of ours as a Gymnasium environment."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from numbers import Integral
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor

from torch_sarsa.engine import State, pick, when
from torch_sarsa.engine.runner import device_obstacle, eager, fused
from torch_sarsa.envs.gym.observations import state_encoder
from torch_sarsa.envs.model.labels import Named
from torch_sarsa.envs.observed.forms import UNREADABLE, action_at, by_name, nested
from torch_sarsa.envs.observed.masks import KEY
from torch_sarsa.envs.observed.spaces import numbers_of
from torch_sarsa.envs.simulator.stepping import SimulatorEnvironment
from torch_sarsa.envs.task import Task
from torch_sarsa.errors import InputError, brief
from torch_sarsa.machine.torch_defaults import methods_with_own_defaults, with_own_defaults
from torch_sarsa.rules.random import Stream


class Choices:
    """The states or the actions of a task as the values of a space, in which a result's `policy` speaks too.

    Attributes:
        order: the task's index of each value, where that is not the value's place in the space.
        labels: of the values, in the order of the space.
    """

    def __init__(self, labels: Sequence[str], space: spaces.Space[Any] | None) -> None:
        self._given, self.labels, self.order = (labels, space), labels, None
        own = labels.values if isinstance(labels, Named) else ()
        if own and all(isinstance(value, Integral) for value in own) and max(own) - min(own) == len(own) - 1:
            space, self.order = spaces.Discrete(len(own), start=int(min(own))), np.argsort(own)
            self.labels = tuple(labels[index] for index in self.order)
        self.space = spaces.Discrete(len(labels)) if space is None else space
        numbers = numbers_of(self.space)
        assert numbers
        self._numbered, self._form, self._place = numbers.labels(), numbers.form, state_encoder(numbers)

    def __reduce__(self) -> tuple[Any, ...]:
        return Choices, self._given

    def value(self, index: int) -> Any:
        place = index if self.order is None else int(np.argmax(self.order == index))
        return action_at(place, self._numbered, self._form)

    def index(self, value: Any) -> int:
        place = self._place(by_name(value, self._form))
        return int(place if self.order is None else self.order[place])


class _Copy(State):
    """One copy of a task, with the action to take and all that came of the last one."""

    def __init__(self, task: Task) -> None:
        self.env, self.stream = task.environment(1, torch.float64), Stream(*np.zeros((2, 1), np.int64))
        self.action, self.reward = torch.zeros(1, dtype=torch.int32), torch.zeros(1, dtype=torch.float64)
        self.terminated, self.truncated = torch.zeros(2, 1, dtype=torch.bool)
        self.seen = torch.zeros(1, len(task.ranges), dtype=torch.float64) if task.ranges else self.action
        self.legal = torch.ones(1, len(task.actions), dtype=torch.bool)

    def reset(self) -> None:
        self._arrive(self.env.reset(self.stream))

    def step(self) -> None:
        legal = pick(self.legal, self.action)
        when(legal, self._move)
        when(~legal, self._stay)

    def _move(self) -> None:
        observation, self.reward, self.terminated, self.truncated, _ = self.env.step(self.action, self.stream)
        self._arrive(observation)

    def _stay(self) -> None:
        self.reward, self.truncated = -self.env.largest_reward, self.env.tick()
        self.zero("terminated")

    def _arrive(self, observation: Tensor) -> None:
        self.seen = observation.to(self.seen.dtype)
        mask = self.env.mask(self.seen if observation.ndim == 1 else torch.zeros_like(self.action))
        if mask is not None:
            self.legal = mask


@methods_with_own_defaults
class TaskEnv(gymnasium.Env[Any, Any]):
    """Steps one copy of a task with the code that training uses.

    Gymnasium lets an agent take any action, so an illegal one is not an error. It changes nothing, uses up a
    step, and costs as much as the task's largest reward or cost, so that it is never the best choice.

    Attributes:
        states, actions: labels, in the order of their space. `states` is None where observations are numbers.
    """

    _reset: Callable[[], None]
    _step: Callable[[], None]

    @torch.inference_mode(False)
    def __init__(self, task: Task) -> None:
        self._copy, self._running = _Copy(task), False
        self._compiles = not (task.obstacle or device_obstacle(torch.device("cpu")))
        self._masked = (env := self._copy.env).mask(self._copy.action) is not None
        self._bind()
        self._fresh = {path: tensor.clone() for path, tensor in self._copy.tensors().items()}
        observed: Any = None
        chosen = self._form = None
        if isinstance(env, SimulatorEnvironment):
            simulator, self._form = env.simulator, env.checked.forms.observation
            observed, chosen = deepcopy((simulator.observation_space, simulator.action_space))
        self._states = None if task.states is None else Choices(task.states, observed)
        self._actions = Choices(task.actions, chosen)
        self.states, self.actions = self._states and self._states.labels, self._actions.labels
        self.observation_space = self._states.space if self._states else observed
        self.action_space = self._actions.space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:  # A seed starts a new run, with nothing that lasts from the episodes before.
            for path, tensor in self._copy.tensors().items():
                tensor.copy_(self._fresh[path])
        for name, word in zip("abcd", self.np_random.bit_generator.random_raw(4).tolist(), strict=True):
            getattr(self._copy.stream, name).fill_(word % 2**32 - 2**31)
        self._reset()
        self._running = True
        return self._observation(), self._info()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not self._running:
            raise gymnasium.error.ResetNeeded("No episode is under way. Call reset() first.")
        try:
            index = self._actions.index(action)
        except UNREADABLE:
            raise InputError(f"An action is a value of {self.action_space}, not {brief(action)}.") from None
        copy = self._copy
        copy.action.fill_(index)
        self._step()
        self._running = not copy.terminated
        return self._observation(), float(copy.reward), not self._running, bool(copy.truncated), self._info()

    def action_masks(self) -> NDArray[np.bool_]:
        """Return which actions are legal now."""
        legal: NDArray[np.bool_] = self._copy.legal.numpy()[0].copy()
        return legal if self._actions.order is None else legal[self._actions.order]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_reset", "_step")}

    @with_own_defaults
    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._bind()

    def _bind(self) -> None:
        """Between steps, the copy's variables change in place. So none may share memory or be an inference tensor."""

        @torch.inference_mode(False)
        def eagerly(step: Callable[[], None]) -> None:
            eager(step)()
            copy.own_variables()

        (copy := self._copy).own_variables()
        slow = [partial(eagerly, step) for step in (copy.reset, copy.step)]
        self._reset, self._step = fused(copy, "reset", "step") if self._compiles else slow

    def _observation(self) -> Any:
        if self._states:
            return self._states.value(int(self._copy.seen))
        # In a space that mixes kinds, a Discrete part needs an integer.
        numbers = (int(number) if number.is_integer() else number for number in self._copy.seen.tolist()[0])
        return nested(numbers, self._form)

    def _info(self) -> dict[str, Any]:
        return {KEY: self.action_masks().astype(np.int8)} if self._masked else {}
