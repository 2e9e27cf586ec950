"""Small tasks on which the general defaults do not learn."""

import numpy as np

import torch_sarsa as ts
from torch_sarsa.envs.model.grids import grid_model

LAKE = ["S.*.....", "........", ".*...*..", "...*....", "#.....*.", ".*..*...", "...*..*.", "*......G"]
SMALL_MAZE = grid_model(
    ["S....#....", ".###.#.##.", ".#...#.#..", ".#.###.#.#", ".#.....#.G"], step_reward=0, goal_reward=1
)


def lake(rows, slip=0.0):
    return grid_model(rows, step_reward=0, goal_reward=1, hole_reward=-1, slip=slip)


def chain(length, scale=1.0, offset=0.0):
    """Action 0 goes home and pays 0.1 there. Action 1 goes on and pays 10 at the end."""
    state, on = np.divmod(np.arange(2 * length), 2)
    reward = np.where(on, 10.0 * (state == length - 1), 0.1 * (state == 0))
    there = on * np.minimum(state + 1, length - 1)
    return ts.MDP.from_rows(state, on, there, 1.0, scale * reward + offset, start=0)


def corridor(moves, step_reward=0):
    return grid_model(["S" + "." * (moves - 1) + "G"], step_reward=step_reward, goal_reward=1)


def bridge(moves):
    """One cell wide, with holes on both sides."""
    holes = "*" * (moves + 1)
    return lake([holes, "S" + "." * (moves - 1) + "G", holes])


def tangle(states, ending=0.0):
    """Four actions, each with a reward of its own and two random next states. A share of those end the episode."""
    random, pair = np.random.default_rng(0), np.arange(4 * states).repeat(2)
    there, reward = random.integers(states, size=len(pair)), random.random(4 * states)[pair]
    return ts.MDP.from_rows(
        pair // 4, pair % 4, there, 0.5, reward, random.random(len(pair)) < ending, start=0
    )


def room(side, leave, slip, reward):
    """A map whose edges do not stop a move: `leave` brings a coordinate back. `reward` maps last cells to their pay."""

    def step(cell, way, rng):
        move = ((0, 1), (1, 0), (0, -1), (-1, 0))[int(rng.integers(4)) if rng.random() < slip else way]
        cell = tuple(leave(x + dx, side) for x, dx in zip(cell, move, strict=True))
        return cell, reward.get(cell, reward[None]), cell in reward

    return ts.MDP.from_function(step, (0, 0), 4)


def cliff(pay):
    """The book's cliff. A step that does not fall pays `pay(arrived, rng)`."""

    def step(cell, way, rng):
        row, column = np.clip(np.add(cell, ((0, 1), (1, 0), (0, -1), (-1, 0))[way]), 0, (3, 11)).tolist()
        if row == 3 and 0 < column < 11:
            return (3, 0), -100, False
        arrived = (row, column) == (3, 11)
        return (row, column), pay(arrived, rng), arrived

    return ts.MDP.from_function(step, (3, 0), 4)


def coins(length, worth):
    """A corridor with two coins, each gone once taken. Other steps cost 0.1, and the end behind the start pays 10."""

    def step(state, right, rng):
        cell, left = min(state[0] + 2 * right - 1, length), state[1]
        if cell < 0:
            return state, 10, True
        return (cell, tuple(coin for coin in left if coin != cell)), worth if cell in left else -0.1, False

    return ts.MDP.from_function(step, (0, (length // 2, length)), 2)


def dice(most, waits=False):
    """Each roll adds to the pot, but a 1 loses it. Action 1 stops and pays it, and action 2 does nothing."""

    def step(pot, action, rng):
        if action:
            return pot, pot * (action == 1), action == 1
        die = int(rng.integers(1, 7))
        return (0, 0, True) if die == 1 else (min(pot + die, most), 0, False)

    return ts.MDP.from_function(step, 0, 2 + waits)


def gambler(goal, odds, start):
    def step(capital, stake, rng):
        capital += stake if rng.random() < odds else -stake
        return capital, capital == goal, capital in (0, goal)

    return ts.MDP.from_function(step, start, lambda capital: range(1, min(capital, goal - capital) + 1))


def tickets(ends):
    """A sure 1, or one chance in 200 of 300."""
    return ts.MDP.from_rows([0, 0, 0], [0, 1, 1], 0, [1, 0.005, 0.995], [1, 300, 0], ends)
