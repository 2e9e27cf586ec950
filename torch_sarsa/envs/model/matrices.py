"""Models written as one transition matrix for each action."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torch_sarsa.envs.model.arrays import Floats, Ints, as_floats, as_numbers, check_shape
from torch_sarsa.envs.model.layouts import check_listed, legal_and_labels, state_indices
from torch_sarsa.errors import InputError


def rows_from_matrices(
    P: Any, R: Any, terminal: Any, mask: Any, start: Any, states: Any, actions: Any
) -> dict[str, Any]:
    """Return the arguments of `MDP.from_rows` from P[A, S, S] and R[S], R[S, A] or R[A, S, S]."""
    matrices = _matrices(P, "P")
    n_states, n_actions = matrices[0].shape[0], len(matrices)
    allowed, labels = legal_and_labels(mask, states, actions, n_states, n_actions)
    states, R = labels["states"], _checked_rewards(R, n_states, n_actions)
    ends = _terminal_states(terminal, states)
    goes_on = ~np.isin(np.arange(n_states), ends)
    legal = allowed & goes_on[:, None]
    if not legal.any():
        raise InputError("No state has an action to take: each is terminal, or masked out.")

    parts = []
    for action, matrix in enumerate(matrices):
        state, next_state = matrix.nonzero()
        keep = legal[state, action]
        state, next_state = state[keep], next_state[keep]
        probability, reward = _entries(matrix, state, next_state), _rewards(R, state, action, next_state)
        parts.append((state, np.full(len(state), action), next_state, probability, reward))
    state, taken, next_state, probability, reward = map(np.concatenate, zip(*parts, strict=True))
    check_listed(legal, state, taken, labels)

    # An exit's reward comes one step after its entry, and is discounted so: it needs a step of its own.
    paid = _exit_rewards(R, terminal, ends, reward, states)
    exits, paid = ends[paid != 0], paid[paid != 0]
    goes_on[exits] = True
    can_start, notes = legal.any(-1), []
    if exits.size:
        notes.append(f"Terminal states with a reward of their own ({exits.size:,}) pay it in one last step.")
    if n_states == n_actions > 1:
        notes.append("P is read as [action, state, next state], and an R of two axes as [state, action].")
    return {
        "state": np.append(state, exits),
        "action": np.append(taken, allowed[exits].argmax(-1)),
        "next_state": np.append(next_state, exits),
        "probability": np.append(probability, np.ones(exits.size)),
        "reward": np.append(reward, paid),
        "terminated": np.append(~goes_on[next_state], np.ones(exits.size, np.bool_)),
        "start": can_start / can_start.sum() if start is None else start,
        "notes": notes,
        **labels,
    }


def _terminal_states(terminal: Any, states: Sequence[str]) -> Ints:
    """Return their indices, each once; a mapping's are in its own order."""
    if isinstance(terminal, Mapping):
        return np.array([state_indices([key], states, "terminal").item() for key in terminal], np.int64)
    named = [] if terminal is None else list(terminal) if isinstance(terminal, set | frozenset) else terminal
    labelled = isinstance(named, str | list | tuple) and any(isinstance(each, str | tuple) for each in named)
    if not labelled and (flags := as_numbers(named, "terminal")).dtype == np.bool_:
        check_shape(flags, (len(states),), "terminal", "one flag a state")
        return np.flatnonzero(flags)
    return np.unique(state_indices(named, states, "terminal"))


def _exit_rewards(R: Any, terminal: Any, ends: Ints, elsewhere: Floats, states: Sequence[str]) -> Floats:
    """Return what each terminal state pays of its own. `elsewhere` is the rewards of the other states' moves."""
    if isinstance(terminal, Mapping):
        paid = as_floats(list(terminal.values()), "terminal")
        check_shape(paid, ends.shape, "terminal", "one reward a state")
        return paid
    if not isinstance(R, list) and R.ndim == 1:
        return np.asarray(R[ends])
    # These rows pay for moves that are never made. A row that holds one number, which no real move pays,
    # may mean a reward for getting there instead, and nothing tells which.
    for end in ends:
        rows = [matrix[[end]] for matrix in R] if isinstance(R, list) else [R[end]]
        own = max(row.max() for row in rows)
        if own and own == min(row.min() for row in rows) and own not in elsewhere:
            raise InputError(
                f"R pays {own:g} for every move from terminal state {states[end]!r}, where no move is made. "
                f"To pay that once, on ending there, give terminal={{{states[end]!r}: {own:g}, ...}}. "
                "To pay nothing, set the terminal states' rows of R to 0."
            )
    return np.zeros(len(ends))


def _checked_rewards(R: Any, n_states: int, n_actions: int) -> Any:
    """Return R as an [S] or [S, A] array, or as a list of [S, S] matrices."""
    if _is_matrix_list(R):
        R = _matrices(R, "R")
        shape = (len(R), *R[0].shape)
    else:
        R = as_floats(R.toarray() if _is_sparse(R) else R, "R")
        shape = R.shape
    if shape not in ((n_states,), (n_states, n_actions), (n_actions, n_states, n_states)):
        raise InputError(
            f"R must have shape [{n_states}] (states), [{n_states}, {n_actions}] (states, actions) or "
            f"[{n_actions}, {n_states}, {n_states}] (actions, states, states), not {list(shape)}."
        )
    return list(R) if len(shape) == 3 else R


def _rewards(R: Any, state: Ints, action: int, next_state: Ints) -> Floats:
    if isinstance(R, list):
        return _entries(R[action], state, next_state)
    return np.asarray(R[state] if R.ndim == 1 else R[state, action])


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
