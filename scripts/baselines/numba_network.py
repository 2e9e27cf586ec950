"""The network's recipe as one Numba loop for each run, in float32 with fast-math and a gradient written by hand.

It saves a forward pass: the gradient at S comes from the pass that chose A, before the last update.
"""

import math
from collections.abc import Callable

import numba
import numpy as np

from baselines.control import ALPHA, EPSILON, GAMMA, HIDDEN, HIDDEN_SHARE, LAM, SPREAD, controls

fast = numba.njit(fastmath=True, error_model="numpy")
TASKS = controls(math.sin, math.cos, min, max, fast)
f32 = np.float32


def network_trainer(name: str) -> Callable[[int, int], np.ndarray]:
    """Return `train(runs, steps)`, which gives each run's mean return in the last tenth."""
    start, step, inputs, n_inputs, n_actions, limit = TASKS[name]

    @fast
    def choose(state, first, last, x, active, slopes, q, epsilon):
        for i, number in enumerate(inputs(state)):
            x[i] = number
        for j in range(HIDDEN):
            u = first[n_inputs, j]
            for i in range(n_inputs):
                u += first[i, j] * x[i]
            h = active[j] = f32(1) / (f32(1) + (u * u) * (u * u))
            slopes[j] = f32(-4) * u * (u * h) * (u * h)
        best = 0
        for a in range(n_actions):
            total = f32(0)
            for j in range(HIDDEN):
                total += last[a, j] * active[j]
            q[a] = total
            best = a if total > q[best] else best
        return np.random.randint(n_actions) if np.random.random() < epsilon else best

    @fast
    def run(seed, steps):
        np.random.seed(seed)
        first = np.random.normal(0, SPREAD / math.sqrt(n_inputs), (n_inputs + 1, HIDDEN)).astype(f32)
        first[n_inputs] = np.random.uniform(-SPREAD, SPREAD, HIDDEN)
        last, last_trace = np.zeros((n_actions, HIDDEN), f32), np.zeros((n_actions, HIDDEN), f32)
        first_trace, x, q = np.zeros_like(first), np.ones(n_inputs + 1, f32), np.zeros(n_actions, f32)
        active, slopes = np.zeros(HIDDEN, f32), np.zeros(HIDDEN, f32)
        state, action, length, size = (0.0, 0.0, 0.0, 0.0), 0, 0, f32(0)
        earned = late = episodes = 0.0
        for t in range(steps):
            left = 1 - t / steps
            if length == 0:
                draws = np.random.uniform(-1, 1, 4)
                state = start(draws[0], draws[1], draws[2], draws[3])
                action = choose(state, first, last, x, active, slopes, q, EPSILON * left)
            value = outer = inner = reach = f32(0)
            for j in range(HIDDEN):
                slopes[j] *= last[action, j]
                value += last[action, j] * active[j]
                outer, inner = outer + active[j] * active[j], inner + slopes[j] * slopes[j]
            for i in range(n_inputs + 1):
                reach += x[i] * x[i]
            share = f32(HIDDEN_SHARE * HIDDEN * n_actions) / (size + f32(1e-6))
            scale = f32(1) / (outer + share * inner * reach + f32(1e-12))
            for j in range(HIDDEN):
                last_trace[action, j] += scale * active[j]
            for i in range(n_inputs + 1):
                factor = scale * share * x[i]
                for j in range(HIDDEN):
                    first_trace[i, j] += factor * slopes[j]
            state, reward, terminated = step(state, action)
            action = choose(state, first, last, x, active, slopes, q, EPSILON * left)
            earned, length = earned + reward, length + 1
            move = f32(ALPHA * left * (reward + (0.0 if terminated else GAMMA * q[action]) - value))
            ended = terminated or length == limit
            decay, size = f32(0 if ended else GAMMA * LAM), f32(0)
            for a in range(n_actions):
                for j in range(HIDDEN):
                    trace = last_trace[a, j]
                    last[a, j] += move * trace
                    last_trace[a, j] = trace * decay if abs(trace) > f32(1e-20) else f32(0)
                    size += last[a, j] * last[a, j]
            for i in range(n_inputs + 1):
                for j in range(HIDDEN):
                    first[i, j] += move * first_trace[i, j]
                    first_trace[i, j] *= decay
            if ended:
                late, episodes = late + earned * (left < 0.1), episodes + (left < 0.1)
                earned, length = 0.0, 0
        return late / episodes

    @numba.njit(parallel=True)
    def train(runs, steps):
        returns = np.zeros(runs)
        for seed in numba.prange(runs):
            returns[seed] = run(seed, steps)
        return returns

    return train
