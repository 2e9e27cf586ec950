"""Observations as a state index, or as a flat list of floats."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torch_sarsa.envs.gym.forms import Form, flattener
from torch_sarsa.envs.model.labels import Numbered

# How far, relatively, rounding to float32 may carry an observation past its bound.
ROUNDING = 1e-6
# What an encoder raises for an observation outside its space.
UNREADABLE = (ValueError, TypeError, LookupError, OverflowError)


def state_encoder(form: Form, states: Numbered) -> Callable[[Any], int]:
    """Return the function that checks one observation and gives its index. It runs on every step."""
    flatten, axes = flattener(form), list(zip(states.first, states.shape, strict=True))
    first, end = states.first[0], states.first[0] + states.shape[0]

    def encode_one(observation: Any) -> int:
        number = int(observation)
        if number != observation or not first <= number < end:
            raise ValueError
        return number - first

    def encode(observation: Any) -> int:
        state = 0
        for value, (first, size) in zip(flatten(observation), axes, strict=True):
            digit = int(value)
            if digit != value or not 0 <= digit - first < size:
                raise ValueError
            state = state * size + digit - first
        return state

    return encode if form else encode_one


def point_encoder(
    form: Form, ranges: Sequence[tuple[float, float]], margin: float = 0
) -> Callable[[Any], list[float]]:
    """Return the same for numbers, which may lie outside their ranges by `margin` times their widths."""
    largest, bounds = sys.float_info.max, []
    for low, high in ranges:
        spare = margin and margin * (high - low)
        bounds.append(
            (
                max(low - spare - ROUNDING * (1 + abs(low)), -largest),
                min(high + spare + ROUNDING * (1 + abs(high)), largest),
            )
        )
    flatten = None if form and "shape" in form else flattener(form)

    def encode(observation: Any) -> list[float]:
        flat = flatten(observation) if flatten else observation
        numbers: list[float] = np.asarray(flat, np.float64).ravel().tolist()
        for number, (low, high) in zip(numbers, bounds, strict=True):
            if not low <= number <= high:
                raise ValueError
        return numbers

    return encode
