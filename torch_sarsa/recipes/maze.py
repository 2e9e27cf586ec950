"""Dyna-Q in a maze: Figure 8.2 of Sutton & Barto (2018)."""

import torch_sarsa as ts
from torch_sarsa.recipes.checks import mean, median, near, single
from torch_sarsa.recipes.panels import Line, Panel
from torch_sarsa.recipes.reproduction import Reproduction

SHORTEST = 14
# The book's text: "about" so many episodes to near-optimal, by planning steps.
PUBLISHED = {0: 25, 5: 5, 50: 3}


def figure_8_2(runs: int, seed: int = 0, progress: bool = False) -> Reproduction:
    results = ts.sweep(
        "maze", algo="q-learning", planning_steps=list(PUBLISHED), alpha=0.1, epsilon=0.1, gamma=0.95,
        episodes=50, max_episode_steps=10**6, curve_points="all", runs=runs, seed=seed, progress=progress,
    )  # fmt: skip
    lines, checks = [], []
    for (planning, episodes), result in zip(PUBLISHED.items(), results, strict=True):
        label = f"{planning} planning steps"
        # As in the book, the first episode is not drawn: it is a random walk whatever the planning.
        lines.append(Line(label, dict(enumerate(map(mean, result.lengths.T[1:]), 2))))
        good = (result.lengths.mean(0) < 2 * SHORTEST).nonzero()
        first = single(int(good[0]) + 1) if len(good) else None
        checks.append(near(f"{label}, episodes to near-optimal", first, episodes, episodes / 5))
    path = median(results[-1].scores["greedy_steps"])
    return Reproduction(
        "maze, Q-learning, α 0.1, ε 0.1, γ 0.95",
        [Panel("", "episodes", "steps per episode", (0, 850), lines, level=(SHORTEST, "shortest path"))],
        [*checks, near(f"{lines[-1].label}, median greedy path", path, SHORTEST, 0)],
        [f"Near-optimal is the first episode whose mean length is under {2 * SHORTEST}, twice the shortest."],
        [results[-1].view("median")],
    )
