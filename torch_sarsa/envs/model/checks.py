"""What must hold of every model. Compiled code and the exact solvers rely on it."""

import numpy as np

from torch_sarsa.envs.model.arrays import Flags, check_indices, check_shape
from torch_sarsa.envs.model.fields import Grid, ModelFields
from torch_sarsa.errors import InputError

SUM_TOLERANCE = 1e-9
CELLS = "SG.#*"


def check_model(model: ModelFields) -> None:
    """Raise `InputError` unless the fields of `model` agree with its docstring and with each other."""
    _check_shapes(model)
    _check_outcomes(model)
    can_act = np.diff(model.offsets[:: model.n_actions]) > 0
    _check_dead_ends(model, can_act)
    _check_start(model, can_act)
    if model.grid is not None:
        _check_grid(model.grid, model.n_states, model.n_actions)


def _check_shapes(model: ModelFields) -> None:
    offsets, count = model.offsets, model.probability.size
    if not (count and model.n_states and model.n_actions):
        raise InputError("A model needs at least one state, one action and one outcome.")
    check_shape(offsets, (model.n_states * model.n_actions + 1,), "offsets", "states x actions + 1")
    if offsets[0] != 0 or offsets[-1] != count or (offsets[1:] < offsets[:-1]).any():
        raise InputError(f"offsets must rise from 0 to the number of outcomes, {count}.")
    for name in ("probability", "next_state", "reward", "terminated", "fall", "noise"):
        if (array := getattr(model, name)) is not None:
            check_shape(array, (count,), name, "one entry an outcome")
    check_shape(model.start, (model.n_states,), "start", "one probability a state")
    check_indices(model.next_state, model.n_states, "next_state")


def _check_outcomes(model: ModelFields) -> None:
    rules = [
        ("probability", model.probability > 0, "from 0 to 1, with impossible outcomes left out"),
        ("reward", np.isfinite(model.reward), "finite"),
    ]
    if model.noise is not None:
        rules.append(("noise", np.isfinite(model.noise) & (model.noise >= 0), "finite and at least 0"))
    for name, holds, wanted in rules:
        if not holds.all():
            outcome = int(holds.argmin())
            value = getattr(model, name)[outcome]
            raise InputError(f"The {name} of {_owner(model, outcome)} is {value:g}; it must be {wanted}.")

    firsts = model.offsets[:-1][model.mask.ravel()]
    totals = np.add.reduceat(model.probability, firsts)
    wrong = np.abs(totals - 1) > SUM_TOLERANCE
    if wrong.any():
        owner, total = _owner(model, firsts[wrong][0]), totals[wrong][0]
        raise InputError(f"The probabilities of {owner} add up to {total:.10g}, not 1.")


def _check_dead_ends(model: ModelFields, can_act: Flags) -> None:
    goes_on = model.terminated | can_act[model.next_state]
    if not goes_on.all():
        outcome = int(goes_on.argmin())
        raise InputError(
            f"State {model.states[model.next_state[outcome]]!r} has no legal action, but "
            f"{_owner(model, outcome)} leads there without terminating."
        )


def _check_start(model: ModelFields, can_act: Flags) -> None:
    if not (model.start >= 0).all() or abs(model.start.sum() - 1) > SUM_TOLERANCE:
        raise InputError("start must hold probabilities that are at least 0 and add up to 1.")
    stuck = (model.start > 0) & ~can_act
    if stuck.any():
        label = model.states[int(stuck.argmax())]
        raise InputError(f"An episode cannot start in state {label!r}, which has no legal action.")


def _check_grid(grid: Grid, n_states: int, n_actions: int) -> None:
    cells = "".join(grid.rows)
    if len(cells) != n_states or len(set(map(len, grid.rows))) != 1 or not set(cells) <= set(CELLS):
        raise InputError(f"The grid must be a rectangle of {n_states} cells, each one of {' '.join(CELLS)}.")
    if len(grid.moves) != n_actions or any(len(move) != 2 for move in grid.moves):
        raise InputError(f"The grid must have a (row, column) move for each of the {n_actions} actions.")


def _owner(model: ModelFields, outcome: int) -> str:
    state, action = divmod(int(model.pair[outcome]), model.n_actions)
    return f"state {model.states[state]!r}, action {model.actions[action]!r}"
