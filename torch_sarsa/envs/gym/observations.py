"""Observations as a state index, or as a flat list of floats. One outside its space raises an `UNREADABLE`."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from torch_sarsa.envs.observed.forms import flattener
from torch_sarsa.envs.observed.spaces import Numbers

# How far, relatively, rounding to float32 may carry an observation past its bound.
ROUNDING = 1e-6


def state_encoder(numbers: Numbers) -> Callable[[Any], int]:
    """Return the function that checks one observation and gives its index. It runs on every step."""
    states = numbers.labels()
    flatten, axes = flattener(numbers.form), list(zip(states.first, states.shape, strict=True))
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

    return encode if numbers.form else encode_one


def point_encoder(numbers: Numbers, margin: float = 0) -> Callable[[Any], list[float]]:
    """Return the same for numbers, which may lie outside their ranges by `margin` times their widths."""
    largest, bounds = sys.float_info.max, []
    for low, high in numbers.ranges:
        spare = margin and margin * (high - low)
        bounds.append(
            (
                max(low - spare - ROUNDING * (1 + abs(low)), -largest),
                min(high + spare + ROUNDING * (1 + abs(high)), largest),
            )
        )
    flatten = None if "shape" in (numbers.form or ()) else flattener(numbers.form)

    def encode(observation: Any) -> list[float]:
        flat = flatten(observation) if flatten else observation
        point: list[float] = np.asarray(flat, np.float64).ravel().tolist()
        for number, (low, high) in zip(point, bounds, strict=True):
            if not low <= number <= high:
                raise ValueError
        return point

    return encode
