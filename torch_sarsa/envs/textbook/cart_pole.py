"""The cart and pole of Barto, Sutton & Anderson (1983), with the numbers of Gymnasium's CartPole-v1."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from gymnasium import spaces
from torch import Tensor

from torch_sarsa.envs.simulator.protocol import Simulator
from torch_sarsa.rules.draws import Draws

TRACK, TILT, SECONDS = 2.4, math.radians(12), 0.02
GRAVITY, CART_MASS, POLE_MASS = 9.8, 1.0, 0.1
# The speeds have no bound, but seldom exceed these while the pole is up.
CART_SPEED, POLE_SPEED = 3.0, 3.5
USUAL = (TRACK, CART_SPEED, TILT, POLE_SPEED)
BOUNDS = np.array([2 * TRACK, math.inf, 2 * TILT, math.inf])

State = tuple[Tensor, ...]


@dataclass(unsafe_hash=True)
class CartPole(Simulator):
    """Push a cart left or right to keep its pole up. Each step pays 1; with `sutton_barto_reward` a fall costs 1."""

    sutton_barto_reward: bool = False
    force: float = 10.0
    half_length: float = 0.5

    observation_space = spaces.Box(-BOUNDS, BOUNDS, dtype=np.float64)
    action_space = spaces.Discrete(2)
    action_names = ("left", "right")
    max_episode_steps = 500
    defaults: ClassVar = {"ranges": tuple((-bound, bound) for bound in USUAL), "steps": 2_000_000, "runs": 16}

    def reset(self, rng: Draws) -> State:
        return rng.uniform(-0.05, 0.05, size=4).unbind(-1)

    def step(self, state: State, action: Tensor, rng: Draws) -> tuple[State, Tensor | float, Tensor]:
        position, velocity, angle, spin = state
        sin, cos, mass = angle.sin(), angle.cos(), CART_MASS + POLE_MASS
        lever = POLE_MASS * self.half_length / mass
        push = (2 * action - 1) * (self.force / mass) + lever * spin**2 * sin
        turning = (GRAVITY * sin - push * cos) / (4 / 3 * self.half_length - lever * cos**2)
        position, velocity = (
            position + SECONDS * velocity,
            velocity + SECONDS * (push - lever * turning * cos),
        )
        angle, spin = angle + SECONDS * spin, spin + SECONDS * turning
        fallen = (position.abs() > TRACK) | (angle.abs() > TILT)
        return (position, velocity, angle, spin), fallen * -1.0 if self.sutton_barto_reward else 1.0, fallen
