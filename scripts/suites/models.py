"""Turning a step function into a model."""

from itertools import product

import numpy as np

import torch_sarsa as ts
from suites.timing import seconds

HEIGHT, WIDTH = 250, 400
MOVES = list(product((-1, 0, 1), repeat=2))


def slippery_step(state: tuple[int, int], move: tuple[int, int], rng: np.random.Generator) -> tuple:
    """About as little as a step can do, which leaves our own share of the time at its largest."""
    row, column = state
    if rng.random() < 0.2:
        column += 1
    there = min(max(row + move[0], 0), HEIGHT - 1), min(max(column + move[1], 0), WIDTH - 1)
    return there, -1.0, False


def own_calls() -> None:
    rng = np.random.default_rng(0)
    for state in product(range(HEIGHT), range(WIDTH)):
        for move in MOVES:
            slippery_step(state, move, rng)
            slippery_step(state, move, rng)


def models() -> None:
    """`MDP.from_function`, beside calling the step function once for each outcome."""
    ours = min(seconds(lambda: ts.MDP.from_function(slippery_step, (0, 0), MOVES)) for _ in range(3))
    own = min(seconds(own_calls) for _ in range(3))
    label = f"{HEIGHT * WIDTH:,} states x {len(MOVES)} actions x 2 outcomes"
    print(f"  {label:48}{ours:8.2f} s  {ours / own:5.2f}x the time of its own calls", flush=True)
