"""Conversions between the ways in which a model is written down: matrices, padded lists and rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from torch_sarsa.envs.model.arrays import (
    Flags,
    Floats,
    Ints,
    as_flags,
    as_floats,
    as_ints,
    as_numbers,
    check_indices,
    check_shape,
    read_only,
)
from torch_sarsa.envs.model.labels import as_labels
from torch_sarsa.errors import InputError, unknown

MAX_PAIRS = 100_000_000
# Sums this close to 1 are put down to float32 and rescaled.
ROUNDING = 1e-5
OUTCOME_FIELDS = {
    "probability": as_floats,
    "next_state": as_ints,
    "reward": as_floats,
    "terminated": as_flags,
    "fall": as_flags,
    "noise": as_floats,
}


def fields_from_rows(
    state: Any, action: Any, outcomes: dict[str, Any], start: Any, states: Any, actions: Any
) -> dict[str, Any]:
    """Return the fields of an `MDP` from outcome rows in any order."""
    state, action = as_ints(state, "state"), as_ints(action, "action")
    if state.ndim != 1 or not state.size:
        raise InputError(f"state must list one state for each row, but its shape is {list(state.shape)}.")
    check_shape(action, state.shape, "action", "one entry a row")
    columns = _columns({**outcomes, "terminated": _or(outcomes["terminated"], False)}, state.shape)
    states = as_labels(_or(states, max(state.max(), columns["next_state"].max(), 0) + 1), "states")
    actions = as_labels(_or(actions, max(action.max(), 0) + 1), "actions")
    n_states, n_actions = len(states), len(actions)
    if n_states * n_actions > MAX_PAIRS:
        raise InputError(
            f"{n_states:,} states x {n_actions:,} actions is more than the limit of {MAX_PAIRS:,} pairs."
        )
    check_indices(state, n_states, "state")
    check_indices(action, n_actions, "action")

    pair = state * n_actions + action
    possible = columns["probability"] != 0
    if possible.all() and (pair[1:] >= pair[:-1]).all():
        columns = {name: column.copy() for name, column in columns.items()}
    else:
        order = np.flatnonzero(possible)[np.argsort(pair[possible], kind="stable")]
        pair, columns = pair[order], {name: column[order] for name, column in columns.items()}

    counts = np.bincount(pair, minlength=n_states * n_actions)
    offsets = np.concatenate([[0], np.cumsum(counts)])
    totals = np.bincount(pair, columns["probability"], minlength=len(counts)).astype(np.float64, copy=False)
    if (rounded := _is_rounded(totals)).any():
        columns["probability"] /= np.where(rounded, totals, 1.0)[pair]
    start = _start_distribution(start, states, np.diff(offsets[::n_actions]) > 0)
    arrays = {name: read_only(array) for name, array in {**columns, "offsets": offsets}.items()}
    return {**arrays, "start": start, "states": states, "actions": actions}


def rows_from_padded(outcomes: dict[str, Any], mask: Any, states: Any, actions: Any) -> dict[str, Any]:
    """Return the arguments of `MDP.from_rows` from [S, A, K] outcome lists."""
    probability = as_floats(outcomes["probability"], "probability")
    if probability.ndim != 3 or not probability.size:
        shape = list(probability.shape)
        raise InputError(f"probability must have shape [states, actions, outcomes], not {shape}.")
    legal, labels = _legal_and_labels(mask, states, actions, *probability.shape[:2])
    listed = (probability != 0) & legal[:, :, None]
    state, action, _ = np.nonzero(listed)
    _check_listed(legal, state, action, labels)
    columns = {name: column[listed] for name, column in _columns(outcomes, probability.shape).items()}
    return {"state": state, "action": action, **columns, **labels}


def rows_from_matrices(P: Any, R: Any, terminal: Any, mask: Any, states: Any, actions: Any) -> dict[str, Any]:
    """Return the arguments of `MDP.from_rows` from P[A, S, S] and R[S], R[S, A] or R[A, S, S]."""
    matrices = _matrices(P, "P")
    n_states, n_actions = matrices[0].shape[0], len(matrices)
    legal, labels = _legal_and_labels(mask, states, actions, n_states, n_actions)
    ends = _terminal_flags(terminal, labels["states"])
    legal = legal & ~ends[:, None]

    parts = []
    for action, matrix in enumerate(matrices):
        state, next_state = matrix.nonzero()
        keep = legal[state, action]
        state, next_state = state[keep], next_state[keep]
        parts.append((state, np.full(len(state), action), next_state, _entries(matrix, state, next_state)))
    state, taken, next_state, probability = map(np.concatenate, zip(*parts, strict=True))
    _check_listed(legal, state, taken, labels)
    reward = _rewards(R, state, taken, next_state, n_states, n_actions)
    outcomes = {"probability": probability, "reward": reward, "terminated": ends[next_state]}
    return {"state": state, "action": taken, "next_state": next_state, **outcomes, **labels}


def _or(given: Any, default: Any) -> Any:
    return default if given is None else given


def _columns(outcomes: dict[str, Any], shape: tuple[int, ...]) -> dict[str, Any]:
    """Convert the fields that were given; a single value stands for every outcome."""
    columns = {}
    for name, given in outcomes.items():
        if given is None and name in ("terminated", "fall", "noise"):
            continue
        column = OUTCOME_FIELDS[name](given, name)
        if column.ndim:
            check_shape(column, shape, name, "one entry an outcome")
        columns[name] = np.broadcast_to(column, shape)
    return columns


def _is_rounded(totals: Floats) -> Flags:
    gap = np.abs(totals - 1)
    return (gap > 1e-13) & (gap <= ROUNDING)


def _start_distribution(start: Any, states: Sequence[str], can_act: Flags) -> Floats:
    if start is None:
        return can_act / max(int(can_act.sum()), 1)
    if isinstance(start, str) or as_numbers(start, "start").ndim == 0:
        return _named_states(start, states, "start").astype(np.float64)
    weights = as_floats(start, "start")
    check_shape(weights, can_act.shape, "start", "one probability a state; or give a single state")
    return weights / weights.sum() if _is_rounded(weights.sum(keepdims=True)).all() else weights


def _terminal_flags(terminal: Any, states: Sequence[str]) -> Flags:
    named = list(terminal) if isinstance(terminal, set | frozenset) else _or(terminal, [])
    if not _are_labels(named) and (flags := as_numbers(named, "terminal")).dtype == np.bool_:
        check_shape(flags, (len(states),), "terminal", "one flag a state")
        return flags
    return _named_states(named, states, "terminal")


def _are_labels(named: Any) -> bool:
    return isinstance(named, str | list | tuple) and any(isinstance(name, str) for name in named)


def _named_states(named: Any, states: Sequence[str], name: str) -> Flags:
    """Return [S] flags from one or several states, given by index or by label."""
    if _are_labels(named):
        index = {label: position for position, label in enumerate(states)}
        try:
            named = [index[label] for label in ([named] if isinstance(named, str) else named)]
        except KeyError as error:
            raise unknown(f"{name} state", error.args[0], states[:10_000]) from None
    indices = as_ints(named, name)
    check_indices(indices, len(states), name)
    if indices.size == len(states) > 2 and indices.max() <= 1:
        raise InputError(f"{name} looks like a flag for each state: give it as booleans, or list the states.")
    flags = np.zeros(len(states), dtype=np.bool_)
    flags[indices] = True
    return flags


def _legal_and_labels(
    mask: Any, states: Any, actions: Any, n_states: int, n_actions: int
) -> tuple[Flags, dict[str, Sequence[str]]]:
    labels = {}
    for kind, given, count in (("states", states, n_states), ("actions", actions, n_actions)):
        labels[kind] = as_labels(_or(given, count), kind)
        if len(labels[kind]) != count:
            raise InputError(f"The arrays have {count} {kind}, but {len(labels[kind])} labels were given.")
    legal = np.ones((n_states, n_actions), np.bool_) if mask is None else as_flags(mask, "mask")
    check_shape(legal, (n_states, n_actions), "mask", "states, actions")
    return legal, labels


def _check_listed(legal: Flags, state: Ints, action: Ints, labels: dict[str, Sequence[str]]) -> None:
    """Refuse a row of zeros, which would otherwise make its action illegal unnoticed."""
    empty = legal.copy()
    empty[state, action] = False
    if empty.any():
        s, a = np.argwhere(empty)[0]
        raise InputError(
            f"The probabilities of state {labels['states'][s]!r}, action {labels['actions'][a]!r} add up "
            "to 0, not 1. If the action is illegal there, say so with mask."
        )


def _is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def _is_matrix_list(given: Any) -> bool:
    if isinstance(given, np.ndarray):
        return given.dtype == object and given.ndim == 1
    return isinstance(given, list | tuple) and any(map(_is_sparse, given))


def _matrices(given: Any, name: str) -> list[Any]:
    """Return one [S, S] matrix an action, each a float array or in SciPy's CSR form."""
    wanted = f"{name} must have shape [actions, states, states]"
    if _is_matrix_list(given):
        matrices = [part.tocsr() if _is_sparse(part) else as_floats(part, name) for part in given]
        shapes = sorted({matrix.shape for matrix in matrices})
        if len(shapes) != 1 or len(shapes[0]) != 2 or shapes[0][0] != shapes[0][1]:
            raise InputError(f"{wanted}, but its matrices have shapes {shapes}.")
        return matrices
    if _is_sparse(given):
        raise InputError(f"{wanted}: give a list with one sparse matrix for each action.")
    array = as_floats(given, name)
    if array.ndim != 3 or array.shape[1] != array.shape[2] or not array.size:
        swapped = array.ndim == 3 and array.shape[0] == array.shape[2]
        hint = f" For [states, actions, states], pass {name}.swapaxes(0, 1)." if swapped else ""
        raise InputError(f"{wanted}, not {list(array.shape)}.{hint}")
    return list(array)


def _entries(matrix: Any, rows: Ints, columns: Ints) -> Floats:
    return as_floats(matrix[rows, columns], "A matrix").ravel() if len(rows) else np.zeros(0)


def _rewards(R: Any, state: Ints, action: Ints, next_state: Ints, n_states: int, n_actions: int) -> Floats:
    """Return the reward of each row; the rows are in order of action."""
    if _is_matrix_list(R):
        matrices = _matrices(R, "R")
        shape = (len(matrices), *matrices[0].shape)
    else:
        matrices = R = as_floats(R.toarray() if _is_sparse(R) else R, "R")  # type: ignore[assignment]
        shape = R.shape
    if shape == (n_states,):
        return np.asarray(R[state])
    if shape == (n_states, n_actions):
        return np.asarray(R[state, action])
    if shape == (n_actions, n_states, n_states):
        cuts = np.searchsorted(action, np.arange(1, n_actions))
        return np.concatenate(
            list(map(_entries, matrices, np.split(state, cuts), np.split(next_state, cuts)))
        )
    raise InputError(
        f"R must have shape [{n_states}] (states), [{n_states}, {n_actions}] (states, actions) or "
        f"[{n_actions}, {n_states}, {n_states}] (actions, states, states), not {list(shape)}."
    )
