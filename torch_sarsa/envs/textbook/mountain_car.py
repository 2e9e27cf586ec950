"""Mountain Car as tensor operations. Sutton & Barto (2018), example 10.1."""

import torch
from torch import Tensor

from torch_sarsa.engine import keys, small_cosine
from torch_sarsa.envs.stepping.environment import Environment, Outcome
from torch_sarsa.rules.random import Stream

LEFT_WALL, RIGHT_EDGE, GOAL, TOP_SPEED = -1.2, 0.6, 0.5, 0.07


def drive(position: Tensor, velocity: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """Return the next position and velocity. The actions are reverse, coast and forward."""
    push = (action - 1).to(velocity.dtype) * 0.001 + small_cosine(3 * position) * -0.0025
    velocity = (velocity + push).clamp(-TOP_SPEED, TOP_SPEED)
    position = (position + velocity).clamp(LEFT_WALL, RIGHT_EDGE)
    return position, torch.where((position == LEFT_WALL) & (velocity < 0), 0.0, velocity)


class MountainCar(Environment):
    saved = keys("position velocity")

    def __init__(self, runs: int, limit: int, dtype: torch.dtype) -> None:
        super().__init__(runs, limit)
        self.position, self.velocity = torch.zeros(2, runs, dtype=dtype)
        self.largest_reward = torch.ones(runs, dtype=dtype)

    def reset(self, stream: Stream) -> Tensor:
        self.zero("length", "velocity")
        self.position = stream.random() * 0.2 - 0.6
        return self._observation()

    def step(self, action: Tensor, stream: Stream) -> Outcome:
        self.position, self.velocity = drive(self.position, self.velocity, action)
        arrived = (self.position >= GOAL) & (self.velocity >= 0)
        return Outcome(self._observation(), torch.full_like(self.position, -1.0), arrived, self.tick())

    def _observation(self) -> Tensor:
        return torch.stack([self.position, self.velocity], -1)
