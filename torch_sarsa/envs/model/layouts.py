"""Conversions between the ways in which a model is written down: padded lists and rows."""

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
from torch_sarsa.envs.model.labels import Numbered, as_labels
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
    legal, labels = legal_and_labels(mask, states, actions, *probability.shape[:2])
    listed = (probability != 0) & legal[:, :, None]
    state, action, _ = np.nonzero(listed)
    check_listed(legal, state, action, labels)
    columns = {name: column[listed] for name, column in _columns(outcomes, probability.shape).items()}
    return {"state": state, "action": action, **columns, **labels}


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
    if isinstance(start, str) or _is_label(start, states) or as_numbers(start, "start").ndim == 0:
        return np.bincount(state_indices(start, states, "start"), minlength=len(states)).astype(np.float64)
    weights = as_floats(start, "start")
    check_shape(weights, can_act.shape, "start", "one probability a state; or give a single state")
    return weights / weights.sum() if _is_rounded(weights.sum(keepdims=True)).all() else weights


def state_indices(named: Any, states: Sequence[str], name: str) -> Ints:
    """Return the indices of one or several states, each given by index or by label."""
    if isinstance(named, str) or _is_label(named, states):
        named = [named]
    if isinstance(named, list | tuple) and any(isinstance(each, str | tuple) for each in named):
        index = {label: position for position, label in enumerate(states)}
        try:
            return np.array([index[str(each)] for each in named])
        except KeyError as error:
            raise unknown(f"{name} state", error.args[0], states[:10_000]) from None
    indices = as_ints(named, name)
    if indices.squeeze().ndim > 1:
        raise InputError(f"{name} must list states one by one, but its shape is {list(indices.shape)}.")
    indices = indices.ravel()
    if indices.size == len(states) > 1 and indices.max() <= 1:
        raise InputError(f"{name} looks like a flag for each state: give it as booleans, or list the states.")
    labels = () if isinstance(states, Numbered) else set(states)
    for number in indices.tolist():
        if str(number) in labels and (str(number),) != states[number : number + 1]:
            raise InputError(
                f"{name} {number} may be an index or a label, and those are different states. "
                f"Give the label as text, such as '{number}'."
            )
    check_indices(indices, len(states), name)
    return indices


def _is_label(named: Any, states: Sequence[str]) -> bool:
    return isinstance(named, tuple) and str(named) in states


def legal_and_labels(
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


def check_listed(legal: Flags, state: Ints, action: Ints, labels: dict[str, Sequence[str]]) -> None:
    """Refuse a row of zeros, which would otherwise make its action illegal unnoticed."""
    empty = legal.copy()
    empty[state, action] = False
    if empty.any():
        s, a = np.argwhere(empty)[0]
        raise InputError(
            f"The probabilities of state {labels['states'][s]!r}, action {labels['actions'][a]!r} add up "
            "to 0, not 1. If the action is illegal there, say so with mask."
        )
