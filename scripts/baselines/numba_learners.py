"""The learners of `examples/` as plain loops under `@njit(parallel=True)`, one run an iteration."""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from baselines.model import ALPHA, GAMMA, RECORDED, Model
from baselines.numba_parts import epsilon_greedy, highest, inline, outcome_of, start_of


@cache
def _kernel(name: str):
    """Each learner keeps two tables. Which learner it is, is a constant to Numba."""
    maxmin, speedy = name == "Maxmin", name == "Speedy"

    @inline
    def acted_on(first, second, scratch, state):
        for action in range(len(scratch)):
            value, other = first[state, action], second[state, action]
            scratch[action] = min(value, other) if maxmin else value + 1 / np.sqrt(other + 1)
        return scratch

    @numba.njit(parallel=True)
    def kernel(tables, returns, steps, upper, successor, reward, terminal, starts, limit):
        for run in numba.prange(len(tables)):
            np.random.seed(run)
            first, second, scratch = tables[run, 0], tables[run, 1], np.empty(reward.shape[1])
            state, earned, length, episode = start_of(starts), 0.0, 0, 0
            for _ in range(steps):
                action = epsilon_greedy(first[state] if speedy else acted_on(first, second, scratch, state))
                k = outcome_of(upper, state, action)
                reached, r = successor[state, action, k], reward[state, action, k]
                discount = 0.0 if terminal[state, action, k] else GAMMA
                if maxmin:
                    target = r + discount * highest(acted_on(first, second, scratch, reached))
                    which = np.random.randint(2)
                    tables[run, which, state, action] += ALPHA * (target - tables[run, which, state, action])
                elif speedy:
                    old, new = r + discount * highest(second[reached]), r + discount * highest(first[reached])
                    value = second[state, action] = first[state, action]
                    first[state, action] = value + ALPHA * (old - value) + (1 - ALPHA) * (new - old)
                else:
                    first[state, action] += ALPHA * (
                        r + discount * highest(first[reached]) - first[state, action]
                    )
                    second[state, action] += 1
                state, earned, length = reached, earned + r, length + 1
                if discount == 0 or length >= limit:
                    if episode < RECORDED:
                        returns[run, episode] = earned
                    state, earned, length, episode = start_of(starts), 0.0, 0, episode + 1

    return kernel


def numba_learner(name: str, model: Model, runs: int, steps: int) -> Callable[[], int]:
    """Return a function that trains, and returns its number of steps."""

    def train() -> int:
        _kernel(name)(np.zeros((runs, 2, *model.reward.shape[:2])), np.zeros((runs, RECORDED)), steps, *model)
        return runs * steps

    return train
