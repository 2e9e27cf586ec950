"""Lets environments that live in Python stand where a simulator does."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from torch_sarsa.engine import Memory
from torch_sarsa.envs.stepping.environment import Environment, Outcome
from torch_sarsa.rules.random import Stream

Observation = int | Sequence[float]
Mask = Sequence[int] | None

# A run's row of the inbox: these, the observation, and the first observation of the next episode.
REWARD, TERMINATED, TRUNCATED, OBSERVATION = range(4)


class Live(Protocol):
    """One environment that is stepped in Python. States and actions count from 0."""

    def reset(self, seed: int | None = None) -> tuple[Observation, Mask]: ...

    def step(self, action: int) -> tuple[Observation, float, bool, bool, Mask]:
        """Return the observation, reward, terminated, truncated and mask."""

    def close(self) -> None: ...


class LiveEnvironment(Environment):
    """Reads what `LiveStepper` has put in its inbox, which the two share on the CPU and copy elsewhere.

    Args:
        numbers: in an observation; 0 for a state.
        pairs: how many states and actions there are, if the environments report legal actions.
    """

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
        if pairs:
            self.legal = Memory(torch.ones(runs, *pairs, dtype=torch.bool))

    def reset(self, stream: Stream) -> Tensor:
        self.zero("length")
        return self._observation(self._mail()[:, OBSERVATION + self.width :])

    def step(self, action: Tensor, stream: Stream) -> Outcome:
        mail = self._mail()
        reward = mail[:, REWARD].to(self.dtype)
        self.largest_reward = torch.maximum(self.largest_reward, reward.abs())
        observation = self._observation(mail[:, OBSERVATION : OBSERVATION + self.width])
        return Outcome(observation, reward, mail[:, TERMINATED] != 0, self.tick() | (mail[:, TRUNCATED] != 0))

    def _mail(self) -> Tensor:
        return self.inbox[torch.zeros_like(self.length)]

    def _observation(self, numbers: Tensor) -> Tensor:
        return numbers[:, 0].int() if self.discrete else numbers.to(self.dtype)


class LiveStepper:
    """Steps one live environment for each run, and posts what happened to a `LiveEnvironment`.

    Numbers go through a memoryview: writing them into a tensor would cost more than the environment's step.
    """

    def __init__(self, make_live: Callable[[], Live], environment: LiveEnvironment) -> None:
        self.envs: list[Live] = [make_live() for _ in environment.length]
        self.environment, self.stride = environment, environment.inbox.shape[-1]
        self.staged = [
            (memory, memory.tensor.cpu())
            for memory in (environment.inbox, environment.legal)
            if memory is not None
        ]
        self.inbox = self.staged[0][1].view(-1).numpy().data
        self.legal = self.staged[1][1].numpy() if environment.legal else None
        self.remote = environment.length.device.type != "cpu"

    def reset(self, seeds: Sequence[int]) -> None:
        for run, (env, seed) in enumerate(zip(self.envs, seeds, strict=True)):
            self._post(run, OBSERVATION + self.environment.width, *env.reset(seed))
        self._deliver()

    def step(self, actions: Sequence[int], progress: Sequence[int], goal: Sequence[int]) -> bool:
        """Step the runs whose progress is short of the goal, and say whether there were any."""
        inbox: Any = self.inbox
        stepped = False
        for run, env in enumerate(self.envs):
            if progress[run] < goal[run]:
                row, stepped = run * self.stride, True
                observation, inbox[row + REWARD], terminated, truncated, mask = env.step(actions[run])
                inbox[row + TERMINATED], inbox[row + TRUNCATED] = terminated, truncated
                self._post(run, OBSERVATION, observation, mask)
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
            if self.legal is not None:
                self.legal[run, observation] = mask
        else:
            for i, number in enumerate(observation, place):
                self.inbox[i] = number

    def _deliver(self) -> None:
        for memory, staged in self.staged:
            memory.tensor.copy_(staged)
