"""Learners written as a user would, beside the built-in one and beside plain Numba."""

import runpy
from pathlib import Path

import torch_sarsa as ts
from baselines.model import model_of
from baselines.numba_learners import numba_learner
from suites.compiled import TASKS
from suites.timing import compare, ours, print_means

EXAMPLES = {"Maxmin": "maxmin.py", "Speedy": "speedy.py", "CountBonus": "count_bonus.py"}
RUNS, STEPS = 1024, 500_000


class Sarsa(ts.Learner):
    def __init__(self, space: ts.Space, runs: int):
        self.q = ts.Memory.zeros(runs, space.n_states, space.n_actions)

    def action_values(self, state):
        return self.q[state]

    def learn(self, step: ts.Step, rng):
        target = step.reward + step.discount * self.q[step.next_state, step.next_action]
        td_error = target - self.q[step.state, step.action]
        self.q[step.state, step.action] += step.alpha * td_error
        return td_error


def learners() -> None:
    """Users' own learners with 1,024 runs. Their time includes checking and recording them."""
    rows = []
    for task in TASKS:
        own, built_in = (ours(task, runs=RUNS, steps=STEPS, algo=algo) for algo in (Sarsa, "sarsa"))
        rows.append(compare(f"Sarsa, {task}", {"ours": own, "the built-in": built_in}, repeats=3))
    print_means("geometric mean, Sarsa", rows)
    for name, file in EXAMPLES.items():
        rows, learner = [], runpy.run_path(str(Path(__file__).parents[2] / "examples" / file))[name]
        for task in TASKS:
            contenders = {
                "ours": ours(task, runs=RUNS, steps=STEPS, algo=learner),
                "plain Numba": numba_learner(name, model_of(task), RUNS, STEPS // 25),
            }
            rows.append(compare(f"{name}, {task}", contenders, repeats=3))
        print_means(f"geometric mean, {name}", rows)
