"""The default network on the classic control tasks: its speed, and what it learns."""

import math
import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import ClassVar

import gymnasium
import numpy as np
import torch
from torch import nn

import torch_sarsa as ts
from baselines import control, jax_network, numba_network
from suites.timing import compare

GOALS = {"CartPole-v1": 490, "MountainCar-v0": -115, "Acrobot-v1": -95}
SIZES = {1: 4_000_000, 32: 250_000}
# JAX is given fewer steps, as it takes far longer.
JAX_SHARE, EPISODES = 20, 20


class Pendulum(ts.Simulator):
    """Gymnasium's Pendulum-v1 with three torques. No default was tuned on it."""

    bounds: ClassVar = np.array([1.0, 1.0, 8.0])
    observation_space = gymnasium.spaces.Box(-bounds, bounds, dtype=np.float64)
    action_space = gymnasium.spaces.Discrete(3)
    max_episode_steps = 200

    def reset(self, rng):
        return rng.uniform(-math.pi, math.pi), rng.uniform(-1.0, 1.0)

    def step(self, state, action, rng):
        (angle, speed), torque = state, 2.0 * action - 2
        cost = ((angle + math.pi) % math.tau - math.pi) ** 2 + 0.1 * speed**2 + 0.001 * torque**2
        speed = (speed + 0.05 * (15 * angle.sin() + 3 * torque)).clamp(-8, 8)
        return (angle + 0.05 * speed, speed), -cost, False

    def observe(self, state):
        return state[0].cos(), state[0].sin(), state[1]


def ours(name: str, runs: int, steps: int, values: object = "mlp") -> Callable[[], int]:
    return counted(lambda runs, steps: ts.train(name, values=values, runs=runs, steps=steps), runs, steps)


def counted(train: Callable[[int, int], object], runs: int, steps: int) -> Callable[[], int]:
    return lambda: (train(runs, steps), runs * steps)[1]


def networks() -> None:
    """The default network beside the same recipe in Numba and JAX, and a user's own module beside it."""
    for name in GOALS:
        in_numba, in_jax = numba_network.network_trainer(name), jax_network.network_trainer(name)
        for runs, steps in SIZES.items():
            contenders = {
                "ours": ours(name, runs, steps),
                "Numba": counted(in_numba, runs, steps),
                "JAX": counted(in_jax, runs, steps // JAX_SHARE),
            }
            compare(f"{name}, {runs} x {steps:,} steps", contenders, repeats=2)
    for activation in (nn.ReLU, nn.Tanh):
        own = nn.Sequential(nn.Linear(4, control.HIDDEN), activation(), nn.Linear(control.HIDDEN, 2))
        contenders = {
            "ours": ours("CartPole-v1", 16, 2_000_000, own),
            "mlp": ours("CartPole-v1", 16, 2_000_000),
        }
        compare(f"Sequential with {activation.__name__}, compiling included", contenders, repeats=1)


def network_scores() -> None:
    """What the default network earns in Gymnasium itself, and how soon beside DQN if stable-baselines3 is installed."""
    for name in GOALS:
        _print_scores(name, ts.train(name, values="mlp").evaluate(EPISODES, live=True)["return"])
    swung, env = ts.train(Pendulum, values="mlp"), gymnasium.make("Pendulum-v1")
    _print_scores(
        "Pendulum-v1", torch.tensor([_swing(env, swung.policy_of(run)) for run in range(len(swung.returns))])
    )
    for name, goal in GOALS.items():
        steps = next(
            steps
            for steps in (12_500 << i for i in range(10))
            if ts.train(name, values="mlp", steps=steps).evaluate(100)["return"].quantile(0.5) >= goal
        )
        began = time.process_time()
        ts.train(name, values="mlp", runs=1, steps=steps)
        print(
            f"  {name}: {goal} in {steps:,} steps, {time.process_time() - began:.3f} s once compiled",
            flush=True,
        )
        if find_spec("stable_baselines3"):
            from baselines.dqn import dqn_until

            print("    DQN: {:.0f} s and {:,} steps to {:.1f}".format(*dqn_until(name, goal)), flush=True)


def _swing(env: gymnasium.Env, policy: Callable[[np.ndarray], int]) -> float:
    earned = 0.0
    for seed in range(EPISODES):
        observation, _ = env.reset(seed=seed)
        for _ in range(Pendulum.max_episode_steps):
            observation, reward, *_ = env.step([2.0 * policy(observation) - 2])
            earned += float(reward)
    return earned / EPISODES


def _print_scores(name: str, returns: torch.Tensor) -> None:
    worst, median, best = np.percentile(returns, [0, 50, 100])
    print(
        f"  {name:16}{len(returns)} runs: worst {worst:.1f}, median {median:.1f}, best {best:.1f}", flush=True
    )
