"""The paths that step in Python: `Agent` and live Gymnasium environments."""

from collections.abc import Callable
from importlib.util import find_spec

import gymnasium
import numpy as np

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


def steps_in(env: gymnasium.Env) -> Callable[[], int]:
    actions = np.random.default_rng(0).integers(env.action_space.n, size=STEPS).tolist()

    def play() -> int:
        env.reset(seed=0)
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()
        return STEPS

    return play


def stepping() -> None:
    """Beside plain Python loops on the same Gymnasium environment."""
    for name in TASKS:
        plain = {"NumPy loop": numpy_loop(name, STEPS)}
        compare(f"Agent, {name}", {"ours": agent_loop(name), **plain})
        compare(f"live, {name}", {"ours": ours(name, live=True, runs=1, steps=STEPS), **plain})
    for name in (*TASKS, "CartPole-v1", "Acrobot-v1", "Blackjack-v1"):
        envs = {"ours": ts.to_gymnasium(name), "Gymnasium's own": gymnasium.make(name)}
        compare(f"to_gymnasium, {name}", {who: steps_in(env) for who, env in envs.items()}, repeats=2)
    peers = {"NumPy loop": numpy_loop(TASKS[0], STEPS)}
    if find_spec("mushroom_rl"):
        from baselines.mushroom import mushroom

        peers["MushroomRL"] = mushroom(STEPS)
    compare(f"from its model, {TASKS[0]}, 1 run", {"ours": ours(TASKS[0], runs=1, steps=4_000_000), **peers})
