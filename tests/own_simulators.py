"""Simulators as users write them."""

from dataclasses import dataclass

import torch
from gymnasium import spaces

import torch_sarsa as ts

SALES = torch.arange(3)


@dataclass
class Shop(ts.Simulator):
    holding: float = 1.0

    observation_space, action_space, max_episode_steps = spaces.Discrete(21), spaces.Discrete(11), 100

    def reset(self, rng):
        return 0

    def step(self, stock, order, rng):
        stock, demand = (stock + order).clamp(max=20), rng.poisson(4.0)
        left = (stock - demand).clamp(min=0)
        return left, -5.0 * (order > 0) - self.holding * left - 9.0 * (demand - stock).clamp(min=0), False


class Gambler(ts.Simulator):
    """Example 4.3, with a goal of 20."""

    observation_space, action_space = spaces.Discrete(21), spaces.Discrete(10, start=1)

    def reset(self, rng):
        return rng.integers(1, 20)

    def mask(self, capital):
        return torch.arange(1, 11) <= torch.minimum(capital, 20 - capital)[:, None]

    def step(self, capital, stake, rng):
        capital += torch.where(rng.random() < 0.4, stake, -stake)
        return capital, capital == 20, (capital == 0) | (capital == 20)


class Stall(Shop):
    """A mask, a constant table and a draw with a loop, in little enough code to compile quickly for a GPU."""

    action_space = spaces.Discrete(3)

    def mask(self, stock):
        return stock[:, None] + SALES <= 3

    def step(self, stock, order, rng):
        sold = rng.poisson(1.5).minimum(stock + order)
        return stock + order - sold, sold - 0.4 * SALES[order], rng.bernoulli(0.1)


class Herd(ts.Simulator):
    """Uses every kind of draw, with parameters that differ by run. The weather is hidden."""

    observation_space, action_space = spaces.Discrete(12), spaces.Discrete(3)

    def reset(self, rng):
        return {"length": rng.integers(3, 9), "weather": 0}

    def mask(self, state):
        return state["length"][:, None] >= SALES

    def step(self, state, sold, rng):
        weather = 0.5 * state["weather"] + rng.normal(0, 0.3)
        size = rng.binomial(state["length"] - sold, weather.sigmoid()) + rng.poisson(0.5 * state["length"])
        price = rng.choice([1.0, 2.5], p=[0.7, 0.3]) + rng.exponential(0.1) - rng.geometric(0.8)
        return {"weather": weather, "length": size.clamp(max=11)}, price * sold, rng.bernoulli(0.1)

    def observe(self, state):
        return state["length"]
