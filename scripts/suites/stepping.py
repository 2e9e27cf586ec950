"""The paths that step in Python: `Agent` and live Gymnasium environments."""

from collections.abc import Callable
from importlib.util import find_spec

import gymnasium

import torch_sarsa as ts
from baselines.model import ALPHA, EPSILON, GAMMA
from baselines.python_loops import numpy_loop
from suites.compiled import TASKS
from suites.timing import compare, ours

STEPS = 30_000


def agent_loop(name: str) -> Callable[[], int]:
    env = gymnasium.make(name)

    def train() -> int:
        agent = ts.Agent(
            env.observation_space.n, env.action_space.n, alpha=ALPHA, gamma=GAMMA, epsilon=EPSILON
        )
        state, _ = env.reset(seed=0)
        for _ in range(STEPS):
            action = agent.act(state)
            reached, reward, terminated, truncated, _ = env.step(action)
            agent.update(state, action, reward, reached, terminated=terminated, truncated=truncated)
            state = env.reset()[0] if terminated or truncated else reached
        return STEPS

    return train


def stepping() -> None:
    """Beside plain Python loops on the same Gymnasium environment."""
    for name in TASKS:
        plain = {"NumPy loop": numpy_loop(name, STEPS)}
        compare(f"Agent, {name}", {"ours": agent_loop(name), **plain})
        compare(f"live, {name}", {"ours": ours(name, live=True, runs=1, steps=STEPS), **plain})
    peers = {"NumPy loop": numpy_loop(TASKS[0], STEPS)}
    if find_spec("mushroom_rl"):
        from baselines.mushroom import mushroom

        peers["MushroomRL"] = mushroom(STEPS)
    compare(f"from its model, {TASKS[0]}, 1 run", {"ours": ours(TASKS[0], runs=1, steps=4_000_000), **peers})
