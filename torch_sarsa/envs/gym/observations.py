"""Gymnasium observations as a state index, or as a flat list of floats."""

import math
import sys
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from torch_sarsa.envs.model.labels import Numbered
from torch_sarsa.envs.stepping.live import Observation
from torch_sarsa.errors import InputError

MAX_STATES = 2**31 - 1
# Environments write "unbounded" as float32's largest number as well as infinity.
UNBOUNDED = 1e38
# How far, relatively, rounding to float32 may carry an observation past its bound.
BOUND_SLACK = 1e-6

# Raises ValueError, TypeError, LookupError or OverflowError for an observation outside its space.
Encoder = Callable[[Any], Observation]


def state_labels(space: Space[Any]) -> Numbered | None:
    """Return the label of each state index, or None for a Box."""
    if isinstance(space, spaces.Box):
        return None
    axes, _ = _digits(space)
    if not axes or math.prod(map(len, axes)) > MAX_STATES:
        raise InputError(f"A table holds from 1 to {MAX_STATES:,} states, which {space} is outside.")
    return Numbered(tuple(map(len, axes)), tuple(axis.start for axis in axes))


def box_ranges(space: spaces.Box) -> tuple[tuple[float, float], ...]:
    """Return (low, high) of each number in a flattened observation."""
    return tuple(
        (-math.inf if low <= -UNBOUNDED else float(low), math.inf if high >= UNBOUNDED else float(high))
        for low, high in zip(space.low.ravel().tolist(), space.high.ravel().tolist(), strict=True)
    )


def encoder(space: Space[Any]) -> Encoder:
    """Return the function that checks and converts one observation. It runs on every step."""
    if isinstance(space, spaces.Box):
        return _box_encoder(space)
    axes, flatten = _digits(space)
    if isinstance(space, spaces.Discrete):
        return _discrete_encoder(axes[0])
    bounds = [(axis.start, len(axis)) for axis in axes]

    def encode(observation: Any) -> int:
        state = 0
        for value, (first, size) in zip(flatten(observation), bounds, strict=True):
            digit = int(value)
            if digit != value or not 0 <= digit - first < size:
                raise ValueError
            state = state * size + digit - first
        return state

    return encode


def _discrete_encoder(axis: range) -> Encoder:
    first, end = axis.start, axis.stop

    def encode(observation: Any) -> int:
        number = int(observation)
        if number != observation or not first <= number < end:
            raise ValueError
        return number - first

    return encode


def _box_encoder(space: spaces.Box) -> Encoder:
    largest = sys.float_info.max
    bounds = [
        (
            max(low - BOUND_SLACK * (1 + abs(low)), -largest),
            min(high + BOUND_SLACK * (1 + abs(high)), largest),
        )
        for low, high in box_ranges(space)
    ]

    def encode(observation: Any) -> list[float]:
        numbers: list[float] = np.asarray(observation, np.float64).ravel().tolist()
        for number, (low, high) in zip(numbers, bounds, strict=True):
            if not low <= number <= high:
                raise ValueError
        return numbers

    return encode


def _flat(observation: Any) -> Any:
    return np.asarray(observation).ravel().tolist()


def _digits(space: Space[Any]) -> tuple[list[range], Callable[[Any], Sequence[Any]]]:
    """Return the values that each integer in an observation can take, and a function that lists them."""
    if isinstance(space, spaces.Discrete):
        return [range(int(space.start), int(space.start) + int(space.n))], lambda value: (value,)
    if isinstance(space, spaces.MultiDiscrete):
        pairs = zip(_flat(space.start), _flat(space.nvec), strict=True)
        return [range(first, first + size) for first, size in pairs], _flat
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * math.prod(space.shape), _flat
    if isinstance(space, spaces.Tuple | spaces.Dict):
        keys: list[Any] = list(space.spaces if isinstance(space, spaces.Dict) else range(len(space)))
        parts = [_digits(space[key]) for key in keys]
        axes = list(chain.from_iterable(part_axes for part_axes, _ in parts))
        if isinstance(space, spaces.Tuple) and all(isinstance(part, spaces.Discrete) for part in space):
            return axes, tuple
        readers = [(key, flatten) for key, (_, flatten) in zip(keys, parts, strict=True)]
        return axes, lambda value: [digit for key, flatten in readers for digit in flatten(value[key])]
    raise InputError(
        f"Observations that hold {space} are not supported. They must be one Box, or else Discrete, "
        "MultiDiscrete, MultiBinary, or a Tuple or Dict of those. "
        "gymnasium.wrappers.FlattenObservation turns a mixture into a Box."
    )
