"""Mountain Car. Sutton & Barto (2018), example 10.1, and Gymnasium's MountainCar-v0."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from torch_sarsa.engine import small_cosine
from torch_sarsa.envs.simulator.protocol import Simulator
from torch_sarsa.rules.draws import Draws

LEFT_WALL, RIGHT_EDGE, GOAL, TOP_SPEED = -1.2, 0.6, 0.5, 0.07


class Car(NamedTuple):
    position: Tensor
    velocity: Tensor


@dataclass(unsafe_hash=True)
class MountainCar(Simulator):
    """Rock a weak car out of a valley, at -1 a step."""

    goal_velocity: float = 0.0

    observation_space = spaces.Box(
        np.array([LEFT_WALL, -TOP_SPEED]), np.array([RIGHT_EDGE, TOP_SPEED]), dtype=np.float64
    )
    action_space = spaces.Discrete(3)
    action_names = ("reverse", "coast", "forward")
    max_episode_steps = 200
    defaults: ClassVar = {"steps": 1_000_000, "runs": 16}

    def reset(self, rng: Draws) -> Car:
        position = rng.random() * 0.2 - 0.6
        return Car(position, torch.zeros_like(position))

    def step(self, car: Car, action: Tensor, rng: Draws) -> tuple[Car, float, Tensor]:
        push = (action - 1) * 0.001 + small_cosine(3 * car.position) * -0.0025
        velocity = (car.velocity + push).clamp(-TOP_SPEED, TOP_SPEED)
        position = (car.position + velocity).clamp(LEFT_WALL, RIGHT_EDGE)
        velocity = torch.where((position == LEFT_WALL) & (velocity < 0), 0.0, velocity)
        return Car(position, velocity), -1.0, (position >= GOAL) & (velocity >= self.goal_velocity)
