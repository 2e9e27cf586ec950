"""The two-link arm of Sutton (1996), with the numbers of Gymnasium's Acrobot-v1."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from torch_sarsa.envs.simulator.protocol import Simulator
from torch_sarsa.rules.draws import Draws

GRAVITY, SECONDS = 9.8, 0.2
TOP_SPEEDS = (4 * math.pi, 9 * math.pi)
BOUNDS = np.array([1, 1, 1, 1, *TOP_SPEEDS])


@dataclass(unsafe_hash=True)
class Acrobot(Simulator):
    """Swing the tip one link above the shoulder, by a motor in the elbow. Each step before that pays -1.

    The state is [N, 4]: the angles of shoulder and elbow, and how fast they turn.
    """

    observation_space = spaces.Box(-BOUNDS, BOUNDS, dtype=np.float64)
    action_space = spaces.Discrete(3)
    max_episode_steps = 500
    defaults: ClassVar = {"steps": 1_000_000, "runs": 16}

    def reset(self, rng: Draws) -> Tensor:
        return rng.uniform(-0.1, 0.1, size=4)

    def step(self, state: Tensor, action: Tensor, rng: Draws) -> tuple[Tensor, Tensor, Tensor]:
        torque = action - 1.0
        # One step of the classical Runge-Kutta method.
        first = rates(state, torque)
        second = rates(state + SECONDS / 2 * first, torque)
        third = rates(state + SECONDS / 2 * second, torque)
        fourth = rates(state + SECONDS * third, torque)
        state = state + SECONDS / 6 * (first + 2 * (second + third) + fourth)
        state[:, :2] -= 2 * math.pi * (state[:, :2] / (2 * math.pi)).round()
        for column, top in enumerate(TOP_SPEEDS, 2):
            state[:, column].clamp_(-top, top)
        raised = state[:, 0].cos() + (state[:, 0] + state[:, 1]).cos() < -1
        return state, torch.where(raised, 0.0, -1.0), raised

    def observe(self, state: Tensor) -> tuple[Tensor, ...]:
        shoulder, elbow, *speeds = state.unbind(-1)
        return shoulder.cos(), shoulder.sin(), elbow.cos(), elbow.sin(), *speeds


def rates(state: Tensor, torque: Tensor) -> Tensor:
    """Return the derivative of the state. Each link has a mass, length and moment of inertia of 1."""
    shoulder, elbow, shoulder_speed, elbow_speed = state.unbind(-1)
    sin, cos = elbow.sin(), elbow.cos()
    inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
    lower = 0.5 * GRAVITY * (shoulder + elbow).sin()
    upper = 1.5 * GRAVITY * shoulder.sin() + lower - (0.5 * elbow_speed + shoulder_speed) * elbow_speed * sin
    share = coupling / inertia
    at_elbow = (torque + share * upper - 0.5 * shoulder_speed**2 * sin - lower) / (1.25 - share * coupling)
    return torch.stack([shoulder_speed, elbow_speed, -share * at_elbow - upper / inertia, at_elbow], -1)
