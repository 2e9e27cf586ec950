"""Models of walking on a map."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from torch_sarsa.envs.model.labels import Numbered
from torch_sarsa.envs.model.mdp import MDP, Grid
from torch_sarsa.errors import InputError

MAX_CELLS = 2_000_000
MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
KING_MOVES = MOVES | {"up-right": (-1, 1), "down-right": (1, 1), "down-left": (1, -1), "up-left": (-1, -1)}


def cells_of(rows: Sequence[str]) -> NDArray[np.uint8]:
    """Return the character code of each cell, [S]."""
    return np.frombuffer("".join(rows).encode("ascii"), dtype=np.uint8)


def grid_model(
    rows: Sequence[str],
    *,
    step_reward: float,
    goal_reward: float,
    hole_reward: float = 0.0,
    hole_restarts: bool = False,
    slip: float = 0.0,
    moves: Mapping[str, tuple[int, int]] = MOVES,
    wind: Sequence[int] | None = None,
    stochastic_wind: bool = False,
) -> MDP:
    """Return the model of a map in `Grid`'s characters. The edge stops a move, and a wall cancels it.

    Args:
        step_reward, goal_reward, hole_reward: a move pays one of these, by the cell where it lands.
        hole_restarts: whether a hole leads back to the start, instead of ending the episode.
        slip: the chance of moving at a right angle to the chosen direction, half to each side.
        wind: for each column, how many cells up it blows a move that leaves it.
        stochastic_wind: whether any wind is, equally often, one weaker, as given or one stronger.
    """
    height, width, cells = len(rows), len(rows[0]), cells_of(rows)
    is_start, is_goal, is_wall, is_hole = (cells == ord(character) for character in "SG#*")
    if hole_restarts and is_start.sum() != 1:
        raise InputError(f"hole_restarts needs a single start, and the map has {is_start.sum()}.")

    # Axes: the cell left, the action, and the way that the move goes.
    here = np.flatnonzero(~(is_goal | is_wall | is_hole)).astype(np.int32)[:, None, None]
    row, column = np.divmod(here, width)
    down, right = np.array(list(moves.values()), dtype=np.int32).T[:, :, None]
    chance = np.ones(1)
    if slip:
        down, right = np.hstack([down, right, -right]), np.hstack([right, -down, down])
        chance = np.array([1 - slip, slip / 2, slip / 2])
    if wind is not None:
        strength = np.array(wind)[column]
        if stochastic_wind:
            strength = strength + (strength > 0) * np.tile([-1, 0, 1], len(chance))
            down, right, chance = down.repeat(3, axis=1), right.repeat(3, axis=1), chance.repeat(3) / 3
        row = row - strength
    there = (row + down).clip(0, height - 1) * width + (column + right).clip(0, width - 1)
    state, action, probability = (
        np.broadcast_to(axis, there.shape).ravel() for axis in (here, np.arange(len(moves))[:, None], chance)
    )
    there = np.where(is_wall[there], here, there).ravel().astype(np.int64)

    fall = is_hole[there]
    return MDP.from_rows(
        state,
        action,
        np.where(fall, is_start.argmax(), there) if hole_restarts else there,
        probability,
        np.select([is_goal, is_hole], [goal_reward, hole_reward], float(step_reward))[there],
        (is_goal if hole_restarts else is_goal | is_hole)[there],
        start=is_start / is_start.sum(),
        states=Numbered((height, width)),
        actions=tuple(moves),
        fall=fall if is_hole.any() else None,
        grid=Grid(tuple(rows), tuple(moves.values())),
    )
