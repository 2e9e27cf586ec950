"""The user's own simulators. Each call tries, records and compiles them anew, and that time is counted."""

import gymnasium
import torch

import torch_sarsa as ts
from baselines.numba_control import BINS, TILINGS, numba_cart_pole
from suites.timing import compare, ours
from torch_sarsa.envs.catalog import load_task
from torch_sarsa.envs.textbook.cart_pole import USUAL, CartPole

TILES = {"values": "tiles", "tilings": TILINGS, "bins": BINS, "ranges": [(-x, x) for x in USUAL]}
SIZES = {1: 20_000_000, 32: 2_000_000}


class OwnCartPole(CartPole):
    """A class from outside the package is treated as any user's is."""


class Shop(ts.Simulator):
    observation_space = gymnasium.spaces.Discrete(21)
    action_space = gymnasium.spaces.Discrete(11)
    max_episode_steps = 100

    def reset(self, rng):
        return 0

    def step(self, stock: torch.Tensor, order: torch.Tensor, rng):
        stock, demand = (stock + order).clamp(max=20), rng.poisson(4.0)
        left = (stock - demand).clamp(min=0)
        return left, -5.0 * (order > 0) - left - 9.0 * (demand - stock).clamp(min=0), False


def simulators() -> None:
    """A `Simulator`, beside a Numba loop of the same task, and beside training on its own exact model."""
    for runs, steps in SIZES.items():
        own = ours(OwnCartPole, runs=runs, steps=steps, **TILES)
        label = f"CartPole with tiles, {runs} x {steps:,} steps"
        compare(label, {"ours": own, "Numba": numba_cart_pole(runs, steps)}, repeats=3)
    model = load_task(Shop).model
    for runs, steps in SIZES.items():
        job = {"runs": runs, "steps": steps, "max_episode_steps": Shop.max_episode_steps}
        contenders = {"ours": ours(Shop, **job), "its model": ours(model, **job)}
        compare(f"the shop, {runs} x {steps:,} steps", contenders, repeats=3)
