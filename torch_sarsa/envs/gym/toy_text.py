"""Exact models of Gymnasium's toy-text environments, where their table `P` tells the whole truth."""

from typing import Any

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from torch_sarsa.envs.gym.calls import Env, is_unaltered, layers
from torch_sarsa.envs.model.grids import MOVES, cells_of
from torch_sarsa.envs.model.mdp import MDP, Grid
from torch_sarsa.envs.textbook.tasks import CLIFF

ACTIONS: dict[type, tuple[str, ...]] = {
    FrozenLakeEnv: ("left", "down", "right", "up"),
    CliffWalkingEnv: ("up", "right", "down", "left"),
    TaxiEnv: ("south", "north", "east", "west", "pick up", "drop off"),
}
CLIFF_REWARD = -100


def is_trusted(env: Env) -> bool:
    """Whether `env` behaves as its `P` says. A subclass, another wrapper or a replaced method may not."""
    core = layers(env)[-1]
    return type(core) in ACTIONS and is_unaltered(env) and not getattr(core, "fickle_passenger", False)


def same_model(env: Env, other: Env) -> bool:
    """Whether two trusted environments are the same problem."""
    first: Any = env.unwrapped
    second: Any = other.unwrapped
    return first.P == second.P and np.array_equal(first.initial_state_distrib, second.initial_state_distrib)


def toy_text_model(env: Env, action_mask: bool) -> MDP:
    """Return the model of a trusted environment."""
    core: Any = env.unwrapped
    actions, start = ACTIONS[type(core)], core.initial_state_distrib
    table = np.array(
        [
            (s, a, *outcome)
            for s, row in core.P.items()
            for a, outcomes in row.items()
            for outcome in outcomes
        ],
        dtype=np.float64,
    )
    state, action, next_state = table[:, [0, 1, 3]].astype(np.int64).T
    probability, reward, terminated = table[:, 2], table[:, 4], table[:, 5] != 0

    legal = np.ones((len(start), len(actions)), dtype=np.bool_)
    grid = fall = None
    if isinstance(core, TaxiEnv):
        if action_mask:
            legal = np.array([core.action_mask(s) for s in range(len(start))], dtype=np.bool_)
    else:
        grid = Grid(
            _lake(core) if isinstance(core, FrozenLakeEnv) else CLIFF, tuple(map(MOVES.__getitem__, actions))
        )
        cells = cells_of(grid.rows)
        holes = cells == ord("*")
        if holes.any():
            fall = holes[next_state] if isinstance(core, FrozenLakeEnv) else reward == CLIFF_REWARD
        # P may have been edited, so ask it, not only the map, which cells can be stood on.
        stood_on = ~(holes | (cells == ord("G"))) | (start > 0)
        while not stood_on[entered := next_state[stood_on[state] & ~terminated]].all():
            stood_on[entered] = True
        legal &= stood_on[:, None]
    return MDP.from_rows(
        state,
        action,
        next_state,
        np.where(legal[state, action], probability, 0.0),
        reward,
        terminated,
        start=start,
        states=len(start),
        actions=actions,
        fall=fall,
        grid=grid,
    )


def _lake(core: FrozenLakeEnv) -> tuple[str, ...]:
    characters = {b"S": "S", b"G": "G", b"H": "*"}
    return tuple("".join(characters.get(cell, ".") for cell in row) for row in np.asarray(core.desc).tolist())
