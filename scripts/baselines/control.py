"""The classic control tasks and the network's recipe, for Numba and JAX alike. A state is a tuple of four numbers."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

HIDDEN, SPREAD, HIDDEN_SHARE = 128, 6, 0.3
ALPHA, EPSILON, GAMMA, LAM = 0.2, 0.1, 0.99, 0.8


class Control(NamedTuple):
    """`start` takes four numbers from -1 to 1. `step` gives S′, R and termination, and `inputs` lie within ±1."""

    start: Callable[..., tuple]
    step: Callable[..., tuple]
    inputs: Callable[..., tuple]
    n_inputs: int
    n_actions: int
    limit: int


def controls(sin: Any, cos: Any, least: Any, most: Any, compiled: Any) -> dict[str, Control]:
    """Return the tasks by their Gymnasium ids, written with these functions."""

    def pole(state, action):
        x, speed, angle, spin = state
        s, c = sin(angle), cos(angle)
        push = (2 * action - 1) * (10 / 1.1) + (0.05 / 1.1) * spin * spin * s
        turning = (9.8 * s - push * c) / (2 / 3 - (0.05 / 1.1) * c * c)
        x, speed = x + 0.02 * speed, speed + 0.02 * (push - (0.05 / 1.1) * turning * c)
        angle, spin = angle + 0.02 * spin, spin + 0.02 * turning
        return (x, speed, angle, spin), 1.0, (abs(x) > 2.4) | (abs(angle) > math.pi / 15)

    def car(state, action):
        speed = most(-0.07, least(0.07, state[1] + 0.001 * (action - 1) - 0.0025 * cos(3 * state[0])))
        x = most(-1.2, least(0.6, state[0] + speed))
        return (x, speed * ((x > -1.2) | (speed > 0)), state[2], state[3]), -1.0, (x >= 0.5) & (speed >= 0)

    @compiled
    def rates(state, torque):
        upper, lower, upper_speed, lower_speed = state
        s, c, hang = sin(lower), cos(lower), 4.9 * sin(upper + lower)
        inertia, coupling = 3.5 + c, 1.25 + 0.5 * c
        pull = 14.7 * sin(upper) + hang - (0.5 * lower_speed + upper_speed) * lower_speed * s
        share = coupling / inertia
        elbow = (torque + share * pull - 0.5 * upper_speed**2 * s - hang) / (1.25 - share * coupling)
        return upper_speed, lower_speed, -share * elbow - pull / inertia, elbow

    @compiled
    def plus(x, y, factor):
        return x[0] + factor * y[0], x[1] + factor * y[1], x[2] + factor * y[2], x[3] + factor * y[3]

    def arm(state, action):
        first = rates(state, action - 1.0)
        second = rates(plus(state, first, 0.1), action - 1.0)
        third = rates(plus(state, second, 0.1), action - 1.0)
        fourth = rates(plus(state, third, 0.2), action - 1.0)
        a, b, c, d = plus(state, plus(plus(first, fourth, 1.0), plus(second, third, 1.0), 2.0), 0.2 / 6)
        c, d = most(-4 * math.pi, least(4 * math.pi, c)), most(-9 * math.pi, least(9 * math.pi, d))
        raised = cos(a) + cos(a + b) < -1
        return (a, b, c, d), raised - 1.0, raised

    def arm_inputs(s):
        return cos(s[0]), sin(s[0]), cos(s[1]), sin(s[1]), s[2] / (4 * math.pi), s[3] / (9 * math.pi)

    def around_0(size):
        return lambda a, b, c, d: (size * a, size * b, size * c, size * d)

    tasks = {
        "CartPole-v1": (
            around_0(0.05),
            pole,
            lambda s: (s[0] / 2.4, s[1] / 3, s[2] * (15 / math.pi), s[3] / 3.5),
        ),
        "MountainCar-v0": (
            lambda a, b, c, d: (0.1 * a - 0.5, 0 * b, c, d),
            car,
            lambda s: ((s[0] + 0.3) / 0.9, s[1] / 0.07),
        ),
        "Acrobot-v1": (around_0(0.1), arm, arm_inputs),
    }
    sizes = (4, 2, 500), (2, 3, 200), (6, 3, 500)
    return {
        name: Control(*map(compiled, functions), *size)
        for (name, functions), size in zip(tasks.items(), sizes, strict=True)
    }
