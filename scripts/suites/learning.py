"""Tasks that try the settings chosen from a model, each trained with no options but those listed."""

import runpy
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

import torch_sarsa as ts
from suites import gambles
from suites.problems import random_mdp
from torch_sarsa.envs.model.grids import grid_model


def _grid(cells: np.ndarray, **rules: float) -> ts.MDP:
    return grid_model(["".join(row) for row in cells], **{"step_reward": 0, "goal_reward": 1, **rules})


def maze(rooms: int, seed: int = 0, **rules: float) -> ts.MDP:
    """A maze with one way between any two of its `rooms` × `rooms` places, from corner to corner."""
    random, cells, trail = np.random.default_rng(seed), np.full((2 * rooms - 1,) * 2, "#"), [(0, 0)]
    cells[0, 0] = "S"
    while trail:
        row, column = trail[-1]
        near = [(row + 2, column), (row - 2, column), (row, column + 2), (row, column - 2)]
        if new := [cell for cell in near if min(cell) >= 0 and max(cell) < len(cells) and cells[cell] == "#"]:
            trail.append(there := new[random.integers(len(new))])
            cells[there] = cells[(row + there[0]) // 2, (column + there[1]) // 2] = "."
        else:
            trail.pop()
    cells[-1, -1] = "G"
    return _grid(cells, **rules)


def field(side: int, obstacle: str = "*", share: float = 0.0, seed: int = 0, **rules: float) -> ts.MDP:
    """A square with obstacles scattered on it, but not along one winding way from corner to corner."""
    random = np.random.default_rng(seed)
    cells = np.where(random.random((side, side)) < share, obstacle, ".")
    down = random.permutation(2 * side - 2) % 2
    cells[np.cumsum(down), np.cumsum(1 - down)] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    return _grid(cells, **rules)


def chain(length: int, home: float = 0.1, end: float = 10.0, slip: float = 0.0) -> ts.MDP:
    """Action 0 goes home and pays a little there. Action 1 goes on, or slips back, and pays well at the end."""
    rows = []
    for state in range(length):
        rows += [
            (state, 0, 0, 1.0, home * (state == 0)),
            (state, 1, min(state + 1, length - 1), 1 - slip, end * (state == length - 1)),
            (state, 1, max(state - 1, 0), slip, 0.0),
        ]
    return ts.MDP.from_rows(*zip(*rows, strict=True), start=0)


def lock(digits: int, choices: int) -> ts.MDP:
    """One wrong digit ends the episode, and only the last right one pays."""
    state, action = np.divmod(np.arange(digits * choices), choices)
    right, last = action == state * 7 % choices, state == digits - 1
    return ts.MDP.from_rows(state, action, state + ~last, 1.0, 1.0 * (right & last), last | ~right, start=0)


def coins(side: int, worth: float, slip: float) -> ts.MDP:
    """Three coins lie in a room, and each is gone once taken. A step costs 0.1, and the far corner pays 10."""
    far = side - 1

    def step(state: tuple[tuple[int, ...], tuple[object, ...]], way: int, rng: Generator) -> gambles.Step:
        cell, left = state
        move = ((0, 1), (1, 0), (0, -1), (-1, 0))[int(rng.integers(4)) if rng.random() < slip else way]
        cell = tuple(min(far, max(0, x + dx)) for x, dx in zip(cell, move, strict=True))
        if cell == (far, far):
            return state, 10, True
        return (cell, tuple(coin for coin in left if coin != cell)), worth if cell in left else -0.1, False

    return ts.MDP.from_function(step, ((0, 0), ((0, far), (far, 0), (side // 2, side // 2))), 4)


def example(name: str) -> object:
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))[name]()


def drawn(rows: str, **rules: float) -> ts.MDP:
    return grid_model(rows.split(), **{"step_reward": 0, "goal_reward": 1, "hole_reward": -1, **rules})


SMALL_MAZE = "S....#.... .###.#.##. .#...#.#.. .#.###.#.# .#.....#.G"
LAKE = "S.*..... ........ .*...*.. ...*.... #.....*. .*..*... ...*..*. *......G"
CLIFF = "............ ............ ............ S**********G"

Case = tuple[Callable[[], object], dict[str, object]]
# The defaults were tuned on these.
TUNED: dict[str, Case] = {
    "maze, 200 moves": (partial(maze, 15, 1), {}),
    "dry lake 30x30": (partial(field, 30, "*", 0.2, hole_reward=-1), {}),
    "dry lake 100x100, free holes": (partial(field, 100, "*", 0.2), {}),
    "lake 20x20, slip 0.1": (partial(field, 20, "*", 0.1, slip=0.1), {}),
    "chain of 12": (partial(chain, 12), {}),
    "chain of 20, slip 0.2": (partial(chain, 20, slip=0.2), {}),
    "map 100x100, -1 a step, slip 0.1": (partial(field, 100, step_reward=-1, slip=0.1), {}),
    "map 300x300, -1 a step, slip 0.1": (partial(field, 300, step_reward=-1, slip=0.1), {}),
    "random, 10,000 states": (partial(random_mdp, 10_000, 4), {}),
    "random, 100,000 states": (partial(random_mdp, 100_000, 4), {}),
    "FrozenLake, softmax": (lambda: "FrozenLake-v1", {"policy": "softmax"}),
    "FrozenLake, ucb": (lambda: "FrozenLake-v1", {"policy": "ucb"}),
    "Taxi, softmax": (lambda: "Taxi-v4", {"policy": "softmax"}),
    "Taxi, ucb": (lambda: "Taxi-v4", {"policy": "ucb"}),
    "CliffWalking": (lambda: "CliffWalking-v1", {}),
    "CliffWalkingSlippery": (lambda: "CliffWalkingSlippery-v1", {}),
    "cliff as a map": (partial(drawn, CLIFF, hole_reward=-100, hole_restarts=True, step_reward=-1), {}),
    "room 3x5": (partial(drawn, "S.... .##*. ...*G"), {}),
    "corridor, 151 moves": (partial(drawn, "S" + "." * 150 + "G"), {}),
    "lake 6x6, slip 0.1": (partial(field, 6, "*", 0.2, 1, hole_reward=-1, slip=0.1), {}),
    "lake 8x8": (partial(drawn, LAKE), {}),
    "lake 8x8, slip 0.2": (partial(drawn, LAKE, slip=0.2), {}),
    "lake 8x8, 500 episodes": (partial(drawn, LAKE), {"episodes": 500, "alpha": 0.1, "epsilon": 0.1}),
    "lake 8x8, 500 episodes, Q-learning": (partial(drawn, LAKE), {"episodes": 500, "algo": "q-learning"}),
    "maze 5x10, 200 episodes": (partial(drawn, SMALL_MAZE), {"episodes": 200}),
    "random, 20 states": (partial(random_mdp, 20, 4), {}),
    "random, 50 states": (partial(random_mdp, 50, 4), {}),
    "random, 100 states": (partial(random_mdp, 100, 4), {}),
    "random, 200 states, 20% ends": (partial(random_mdp, 200, 4, ending=0.2), {}),
    "three coins, slip 0.1": (partial(coins, 10, 6, 0.1), {}),
    "shop": (partial(example, "shop"), {}),
    "racetrack": (partial(example, "racetrack"), {}),
    "dice, stop or roll again": (partial(gambles.dice, 40), {}),
    "gambler, odds 0.25": (partial(gambles.gambler, 64, 0.25, 21), {}),
    "lottery, 10 rounds": (partial(gambles.lottery, 0.01, 10), {}),
    "slot machine": (partial(gambles.slots, 0.01), {}),
    "Pig to 50": (partial(gambles.pig, 50), {}),
    "quiz, double or nothing": (partial(gambles.quiz, 12), {}),
    "house selling": (partial(gambles.house, 40, 0.1), {}),
    "secretary": (partial(gambles.secretary, 50), {}),
    "put option, 30 days": (partial(gambles.option, 30), {}),
    "dice of 10 sides": (partial(gambles.dice, 100, 10), {}),
    "gambler, odds 0.35": (partial(gambles.gambler, 100, 0.35, 37), {}),
    "one lottery ticket": (partial(gambles.lottery, 0.001), {}),
    "pontoon to 31": (partial(gambles.pontoon, 31), {}),
    "parking": (partial(gambles.parking, 40), {}),
    "mine": (partial(gambles.mine, 15), {}),
    "auction": (partial(gambles.auction, 6), {}),
    "burglar": (partial(gambles.burglar, 80), {}),
    "red and black cards": (partial(gambles.cards, 13), {}),
    "pricing 8 seats": (partial(gambles.seats, 8, 30), {}),
}
# These played no part in the tuning.
HELD_OUT: dict[str, Case] = {
    "large maze, goal pays 1,000": (partial(maze, 40, 1, goal_reward=1000), {}),
    "maze, -1 a step, slip 0.2": (partial(maze, 25, 2, step_reward=-1, slip=0.2), {}),
    "dry lake 50x50, holes cost": (partial(field, 50, "*", 0.25, 5, hole_reward=-1), {}),
    "map 200x200 with walls": (partial(field, 200, "#", 0.25, 4), {}),
    "chain of 40, in thousandths": (partial(chain, 40, 0.001, 0.02), {}),
    "lock of 30 digits": (partial(lock, 30, 10), {}),
    "FrozenLake 8x8, softmax": (lambda: "FrozenLake8x8-v1", {"policy": "softmax"}),
    "chain of 12, in thousands, ucb": (partial(chain, 12, 100, 10_000), {"policy": "ucb"}),
    "chess match": (partial(gambles.chess, 10), {}),
    "balloon": (partial(gambles.balloon, 32), {}),
}


def learning() -> None:
    """The median run's greedy return beside the exact policy's. The time covers training and scoring."""
    for title, cases in (("tuned on", TUNED), ("held out", HELD_OUT)):
        print(f"  {title:40}{'median':>10}{'exact':>10}{'short':>8}{'seconds':>9}{'CPU':>7}")
        for name, (make, options) in cases.items():
            report(name, make(), **options)


def report(name: str, task: object, **options: object) -> None:
    began, used = time.perf_counter(), time.process_time()
    median = ts.train(task, **options).stat("greedy_return").median
    seconds, used = time.perf_counter() - began, time.process_time() - used
    exact = ts.solve(task).policy_return
    short = (exact - median) / abs(exact)
    print(f"    {name:38}{median:10.4g}{exact:10.4g}{short:8.1%}{seconds:9.1f}{used:7.1f}", flush=True)
