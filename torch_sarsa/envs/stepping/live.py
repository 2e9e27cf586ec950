"""Lets environments that live in Python stand where a simulator does."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from torch_sarsa.engine import Memory, keys
from torch_sarsa.envs.generators import FOR_EACH_STEP, Generators
from torch_sarsa.envs.stepping.environment import Environment, Outcome
from torch_sarsa.errors import InputError
from torch_sarsa.rules.random import Stream
from torch_sarsa.settings.wording import typed

Observation = int | Sequence[float]
Mask = Sequence[int] | None

# A run's row of the inbox: these, the observation, and the first observation of the next episode.
REWARD, TERMINATED, TRUNCATED, OBSERVATION = range(4)
# How long a new environment is watched for draws from the global generators.
WATCHED_STEPS = 32


class Live(Protocol):
    """One environment that is stepped in Python. States and actions count from 0."""

    def reset(self, seed: int | None = None) -> tuple[Observation, Mask]: ...

    def step(self, action: int) -> tuple[Observation, float, bool, bool, Mask]:
        """Return the observation, reward, terminated, truncated and mask."""

    def close(self) -> None: ...


class OwnDraws:
    """Gives one environment its own states of the global generators, so that other runs do not change its draws.

    Swapping them is slow, so after a few steps only those that it has used are swapped. Usually that is none.
    """

    def __init__(self, env: Live, seed: int) -> None:
        self._env, self._watched = env, 0
        self._generators = Generators(seed, FOR_EACH_STEP)
        self.reset, self.step = self._reset, self._step

    def _reset(self, seed: int | None = None) -> tuple[Observation, Mask]:
        with self._generators:
            return self._env.reset(seed)

    def _step(self, action: int) -> tuple[Observation, float, bool, bool, Mask]:
        with self._generators:
            returned = self._env.step(action)
        self._watched += 1
        if self._watched == WATCHED_STEPS and not self._generators.drop_unused():
            self.reset, self.step = self._env.reset, self._env.step
        return returned


class LiveEnvironment(Environment):
    """Reads what `LiveStepper` has put in its inbox, which the two share on the CPU and copy elsewhere.

    Args:
        numbers: in an observation; 0 for a state.
        pairs: how many states and actions there are, if the environments report legal actions.

    Attributes:
        legal: [N, S, A], the latest mask of each state.
        masks: [N, 2, A], in its place for numbers: the mask after a step, and the first of the next episode.
    """

    saved = keys("inbox masks")

    def __init__(
        self,
        runs: int,
        limit: int,
        dtype: torch.dtype,
        numbers: int,
        pairs: tuple[int, int] | None,
    ) -> None:
        super().__init__(runs, limit)
        self.dtype, self.width, self.discrete = dtype, numbers or 1, not numbers
        self.inbox = Memory.zeros(runs, 1, OBSERVATION + 2 * self.width, dtype=torch.float64)
        self.largest_reward = torch.zeros(runs, dtype=dtype)
        self.masks = None
        if pairs and self.discrete:
            self.legal = Memory(torch.ones(runs, *pairs, dtype=torch.bool))
        elif pairs:
            self.masks = Memory(torch.ones(runs, 2, pairs[1], dtype=torch.bool))

    def reset(self, stream: Stream) -> Tensor:
        self.zero("length")
        return self._observation(self._mail()[:, OBSERVATION + self.width :])

    def step(self, action: Tensor, stream: Stream) -> Outcome:
        mail = self._mail()
        reward = mail[:, REWARD].to(self.dtype)
        self.largest_reward = torch.maximum(self.largest_reward, reward.abs())
        observation = self._observation(mail[:, OBSERVATION : OBSERVATION + self.width])
        return Outcome(observation, reward, mail[:, TERMINATED] != 0, self.tick() | (mail[:, TRUNCATED] != 0))

    def mask(self, state: Tensor) -> Tensor | None:
        return super().mask(state) if self.masks is None else self.masks[(self.length == 0).int()]

    def _mail(self) -> Tensor:
        return self.inbox[torch.zeros_like(self.length)]

    def _observation(self, numbers: Tensor) -> Tensor:
        return numbers[:, 0].int() if self.discrete else numbers.to(self.dtype)


class LiveStepper:
    """Steps one live environment for each run, and posts what happened to a `LiveEnvironment`.

    Numbers go through a memoryview: writing them into a tensor would cost more than the environment's step.

    Attributes:
        generators: `step` is called inside `with generators`, so that even a rare draw from a global generator
            follows the seeds and leaves the user's state alone.
    """

    generators: Generators

    def __init__(self, make_live: Callable[[], Live], environment: LiveEnvironment) -> None:
        self.envs: list[Live] = [make_live() for _ in environment.length]
        self.environment, self.stride = environment, environment.inbox.shape[-1]
        self.staged = [
            (memory, memory.tensor.cpu())
            for memory in (environment.inbox, environment.legal, environment.masks)
            if memory is not None
        ]
        self.inbox = self.staged[0][1].view(-1).numpy().data
        self.legal = self.staged[1][1].numpy() if len(self.staged) > 1 else None
        self.largest_reward = torch.finfo(environment.dtype).max
        self.remote = environment.length.device.type != "cpu"

    def reset(self, seeds: Sequence[int]) -> None:
        self.generators = Generators(seeds[0] + 1)
        self._stepped = [OwnDraws(env, seed) for env, seed in zip(self.envs, seeds, strict=True)]
        with self.generators:
            for run, (env, seed) in enumerate(zip(self._stepped, seeds, strict=True)):
                self._post(run, OBSERVATION + self.environment.width, *env.reset(seed))
        self._deliver()

    def step(self, actions: Sequence[int], progress: Sequence[int], goal: Sequence[int]) -> bool:
        """Step the runs whose progress is short of the goal, and say whether there were any."""
        inbox: Any = self.inbox
        stepped, largest, discrete = False, self.largest_reward, self.environment.discrete
        for run, env in enumerate(self._stepped):
            if progress[run] < goal[run]:
                row, stepped = run * self.stride, True
                observation, reward, terminated, truncated, mask = env.step(actions[run])
                if reward > largest or reward < -largest:
                    raise InputError(
                        f"The environment paid {reward:g}, which is too large for float32. "
                        f"Rescale the rewards, or use {typed(dtype='float64')}."
                    )
                inbox[row + REWARD] = reward
                inbox[row + TERMINATED], inbox[row + TRUNCATED] = terminated, truncated
                if discrete and mask is None:  # The commonest case, which is worth saving a call.
                    inbox[row + OBSERVATION] = observation
                else:
                    # A terminal observation may come in mid-episode too, with the mask that counts.
                    self._post(run, OBSERVATION, observation, None if terminated else mask)
                if terminated or truncated:
                    self._post(run, OBSERVATION + self.environment.width, *env.reset())
        if self.remote:
            self._deliver()
        return stepped

    def collect(self) -> None:
        """Take over what the `LiveEnvironment` holds, after that has been restored."""
        for memory, staged in self.staged:
            staged.copy_(memory.tensor)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _post(self, run: int, column: int, observation: Any, mask: Any) -> None:
        place = run * self.stride + column
        if self.environment.discrete:
            self.inbox[place] = observation
        else:
            for i, number in enumerate(observation, place):
                self.inbox[i] = number
        if mask and self.legal is not None:
            self.legal[run, observation if self.environment.discrete else int(column > OBSERVATION)] = mask

    def _deliver(self) -> None:
        for memory, staged in self.staged:
            memory.tensor.copy_(staged)
