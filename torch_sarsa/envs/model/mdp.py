"""A finite Markov decision process, as a list of outcomes for each state and action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torch_sarsa.envs.model.arrays import Flags, Floats, Ints, as_floats, as_ints, read_only
from torch_sarsa.envs.model.checks import check_model
from torch_sarsa.envs.model.labels import as_labels, labels_from_json, labels_to_json
from torch_sarsa.envs.model.layouts import (
    OUTCOME_FIELDS,
    fields_from_rows,
    rows_from_matrices,
    rows_from_padded,
)
from torch_sarsa.errors import InputError

__all__ = ["MDP", "Flags", "Floats", "Grid", "Ints"]

Labels = int | Sequence[object] | None

_ARRAYS = {"offsets": as_ints, **OUTCOME_FIELDS, "start": as_floats}
_OPTIONAL = ("fall", "noise")
_REQUIRED_FIELDS = 8


@dataclass(frozen=True)
class Grid:
    """How to draw a model whose state `row * width + column` is a cell.

    Attributes:
        rows: one character a cell: `S` start, `G` goal, `.` floor, `#` wall, `*` hole or cliff.
        moves: the (row, column) direction of each action.
    """

    rows: tuple[str, ...]
    moves: tuple[tuple[int, int], ...]


@dataclass(frozen=True, eq=False)
class MDP:
    """A model with S states, A actions and M outcomes in all.

    The outcomes of (s, a) are entries `offsets[s * A + a]` up to `offsets[s * A + a + 1]` of the [M] arrays.
    A pair with none is an illegal action. Every outcome has a positive probability, and a state with no legal
    action is entered only by outcomes that terminate.

    Make one with `from_arrays`, `from_outcomes` or `from_rows`, which take lists, arrays and tensors.
    However it is made, it is checked, and its arrays are its own and read-only.

    Attributes:
        offsets: [S * A + 1].
        probability, next_state, reward, terminated: [M].
        fall: [M], the outcomes that count as falls; None where the task has none.
        noise: [M], the standard deviation of normal noise on the reward; None where there is none.
        start: [S] probabilities.
        states, actions: labels.
    """

    offsets: Ints
    probability: Floats
    next_state: Ints
    reward: Floats
    terminated: Flags
    start: Floats
    states: Sequence[str]
    actions: Sequence[str]
    fall: Flags | None = None
    noise: Floats | None = None
    grid: Grid | None = None

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        # Pickle and copy pass nothing.
        if 0 < len(args) + len(kwargs) < _REQUIRED_FIELDS:
            raise InputError(
                "Make a model with MDP.from_arrays(P, R), MDP.from_outcomes(...) or MDP.from_rows(...)."
            )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, convert in _ARRAYS.items():
            if getattr(self, name) is not None or name not in _OPTIONAL:
                array = convert(getattr(self, name), name)
                shared = array.flags.writeable or not array.flags.owndata
                object.__setattr__(self, name, read_only(array.copy() if shared else array))
        for name in ("states", "actions"):
            object.__setattr__(self, name, as_labels(getattr(self, name), name))
        if not isinstance(self.grid, Grid | None):
            raise InputError(f"grid must be a Grid, not {type(self.grid).__name__}.")
        check_model(self)

    def __repr__(self) -> str:
        return f"MDP({self.n_states} states, {self.n_actions} actions, {len(self.reward)} outcomes)"

    @property
    def n_states(self) -> int:
        return len(self.states)

    @property
    def n_actions(self) -> int:
        return len(self.actions)

    @cached_property
    def mask(self) -> Flags:
        """[S, A], the legal actions."""
        return read_only((np.diff(self.offsets) > 0).reshape(self.n_states, self.n_actions))

    @cached_property
    def pair(self) -> Ints:
        """[M], the `s * A + a` that each outcome belongs to."""
        return read_only(np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets)))

    @classmethod
    def from_rows(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
        terminated: ArrayLike | None = None,
        *,
        start: ArrayLike | None = None,
        states: Labels = None,
        actions: Labels = None,
        fall: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        grid: Grid | None = None,
    ) -> Self:
        """Make a model from [M] columns, one row an outcome, in any order.

        Rows of probability 0 are dropped, and a pair with no rows is illegal. After `state` and `action`,
        a single value stands for a whole column.

        Args:
            start: [S] probabilities, or one state's index or label. By default, every state that has a legal
                action, equally likely.
            states, actions: labels, or a count. By default, as many as the rows mention.
        """
        outcomes = _outcomes(probability, next_state, reward, terminated, fall, noise)
        return cls(**fields_from_rows(state, action, outcomes, start, states, actions), grid=grid)

    @classmethod
    def from_outcomes(
        cls,
        probability: ArrayLike,
        next_state: ArrayLike,
        reward: ArrayLike,
        terminated: ArrayLike | None = None,
        *,
        start: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        states: Labels = None,
        actions: Labels = None,
        fall: ArrayLike | None = None,
        noise: ArrayLike | None = None,
        grid: Grid | None = None,
    ) -> Self:
        """Make a model from [S, A, K] lists of outcomes, padded with probability 0.

        `mask` is [S, A], the legal actions. The other arguments are those of `from_rows`.
        """
        outcomes = _outcomes(probability, next_state, reward, terminated, fall, noise)
        return cls.from_rows(**rows_from_padded(outcomes, mask, states, actions), start=start, grid=grid)

    @classmethod
    def from_arrays(
        cls,
        P: Any,
        R: Any,
        *,
        start: ArrayLike | None = None,
        terminal: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        states: Labels = None,
        actions: Labels = None,
    ) -> Self:
        """Make a model from transition matrices, laid out as in pymdptoolbox.

        Args:
            P: [A, S, S], dense or a list of SciPy sparse matrices.
            R: [S], paid on leaving a state; [S, A]; or [A, S, S], dense or sparse.
            start, states, actions: as in `from_rows`.
            terminal: the states whose entry ends an episode, as indices, labels or [S] booleans.
                Their own rows of P are ignored.
            mask: [S, A], the legal actions.
        """
        return cls.from_rows(**rows_from_matrices(P, R, terminal, mask, states, actions), start=start)

    def to_saved(self) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
        """Return the model as named arrays and a description that JSON can hold."""
        arrays = {name: getattr(self, name) for name in _ARRAYS if getattr(self, name) is not None}
        grid = self.grid and {"rows": list(self.grid.rows), "moves": list(map(list, self.grid.moves))}
        labels = {"states": labels_to_json(self.states), "actions": labels_to_json(self.actions)}
        return arrays, {**labels, "grid": grid}

    @classmethod
    def from_saved(cls, arrays: Mapping[str, Any], description: Mapping[str, Any]) -> Self:
        """Return the model that `to_saved` stored, checked again."""
        try:
            fields = {name: arrays[name] for name in _ARRAYS if name in arrays or name not in _OPTIONAL}
            fields |= {name: labels_from_json(description[name]) for name in ("states", "actions")}
            if grid := description["grid"]:
                moves = tuple((int(down), int(right)) for down, right in grid["moves"])
                fields["grid"] = Grid(tuple(grid["rows"]), moves)
            return cls(**fields)
        except KeyError as error:
            raise InputError(f"The saved model is damaged: it lacks {error}.") from None
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"The saved model is damaged: {error}") from None


def _outcomes(*columns: ArrayLike | None) -> dict[str, ArrayLike | None]:
    return dict(zip(OUTCOME_FIELDS, columns, strict=True))
