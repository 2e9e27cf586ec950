"""SARSA in plain Python on a live Gymnasium environment, with a NumPy table."""

from collections.abc import Callable

import gymnasium
import numpy as np

from baselines.model import ALPHA, EPSILON, GAMMA


def _choose(values: np.ndarray, random: np.random.Generator) -> int:
    if random.random() < EPSILON:
        return int(random.integers(len(values)))
    return int(random.choice(np.flatnonzero(values == values.max())))


def numpy_loop(name: str, steps: int) -> Callable[[], int]:
    env = gymnasium.make(name)

    def train() -> int:
        random, q = np.random.default_rng(0), np.zeros((env.observation_space.n, env.action_space.n))
        state, _ = env.reset(seed=0)
        action = _choose(q[state], random)
        for _ in range(steps):
            reached, reward, terminated, truncated, _ = env.step(action)
            following = _choose(q[reached], random)
            ahead = 0.0 if terminated else GAMMA * q[reached, following]
            q[state, action] += ALPHA * (reward + ahead - q[state, action])
            state, action = reached, following
            if terminated or truncated:
                state, _ = env.reset()
                action = _choose(q[state], random)
        return steps

    return train
