"""One-step SARSA with tiles on CartPole, as one Numba loop for each run."""

import math
from collections.abc import Callable

import numba
import numpy as np

from baselines.model import ALPHA, GAMMA, RECORDED
from baselines.numba_parts import epsilon_greedy, inline

TILINGS, BINS, LIMIT = 8, 8, 500
TRACK, SPEED, TILT, SPIN = 2.4, 3.0, math.radians(12), 3.5


@inline
def _place(number, bound):
    fine = BINS * TILINGS
    return min(max(int((number + bound) * (fine / (2 * bound))), 0), fine - 1)


@inline
def _look(weights, state, tiles, values):
    a, b = _place(state[0], TRACK), _place(state[1], SPEED)
    c, d = _place(state[2], TILT), _place(state[3], SPIN)
    left = right = 0.0
    for t in range(TILINGS):
        tile = t * (BINS + 1) + (a + t) // TILINGS
        tile = tile * (BINS + 1) + (b + 3 * t % TILINGS) // TILINGS
        tile = tile * (BINS + 1) + (c + 5 * t % TILINGS) // TILINGS
        tile = tiles[t] = tile * (BINS + 1) + (d + 7 * t % TILINGS) // TILINGS
        left, right = left + weights[tile, 0], right + weights[tile, 1]
    values[0], values[1] = left, right
    return epsilon_greedy(values)


@inline
def _start():
    uniform = np.random.uniform
    return uniform(-0.05, 0.05), uniform(-0.05, 0.05), uniform(-0.05, 0.05), uniform(-0.05, 0.05)


@inline
def _pushed(state, action):
    position, velocity, angle, spin = state
    sin, cos = math.sin(angle), math.cos(angle)
    push = (2 * action - 1) * (10 / 1.1) + (0.05 / 1.1) * spin * spin * sin
    turning = (9.8 * sin - push * cos) / (2 / 3 - (0.05 / 1.1) * cos * cos)
    speeding = push - (0.05 / 1.1) * turning * cos
    return position + 0.02 * velocity, velocity + 0.02 * speeding, angle + 0.02 * spin, spin + 0.02 * turning


@numba.njit(parallel=True, error_model="numpy")
def _cart_pole(all_weights, returns, steps):
    for run in numba.prange(len(all_weights)):
        np.random.seed(run)
        weights, values = all_weights[run], np.empty(2)
        tiles, next_tiles = np.empty(TILINGS, np.uint32), np.empty(TILINGS, np.uint32)
        state, length, episode = _start(), 0, 0
        action = _look(weights, state, tiles, values)
        for _ in range(steps):
            state = _pushed(state, action)
            fallen = abs(state[0]) > TRACK or abs(state[2]) > TILT
            following = _look(weights, state, next_tiles, values)
            error = 1.0 if fallen else 1 + GAMMA * values[following]
            for t in range(TILINGS):
                error -= weights[tiles[t], action]
            for t in range(TILINGS):
                weights[tiles[t], action] += ALPHA / TILINGS * error
                tiles[t] = next_tiles[t]
            action, length = following, length + 1
            if fallen or length >= LIMIT:
                returns[run, episode % RECORDED] = length
                state, length, episode = _start(), 0, episode + 1
                action = _look(weights, state, tiles, values)


def numba_cart_pole(runs: int, steps: int) -> Callable[[], int]:
    def train() -> int:
        _cart_pole(np.zeros((runs, TILINGS * (BINS + 1) ** 4, 2)), np.zeros((runs, RECORDED)), steps)
        return runs * steps

    return train
