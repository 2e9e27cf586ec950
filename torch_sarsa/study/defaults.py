"""The defaults that depend on the task and on the kind of values. None depends on a Gymnasium id."""

from collections.abc import Mapping
from typing import Any

from torch_sarsa.envs.task import Task
from torch_sarsa.settings.code import learner_kind
from torch_sarsa.settings.options import LINEAR_VALUES
from torch_sarsa.study.tuning import GAMMA, RUNS, STEPS, Tuning

# Rates that fall to 0 first explore and then average out the noise, whatever the budget is.
MODEL: dict[str, Any] = {
    "gamma": GAMMA,
    "alpha": "linear:0.5:0",
    "epsilon": "linear:0.3:0",
    "steps": STEPS,
    "runs": RUNS,
}
LIVE = {**MODEL, "steps": 200_000, "runs": 3}
NETWORK = {
    "alpha": "linear:0.01:0",
    "epsilon": "linear:0.3:0",
    "episodes": None,
    "steps": 20_000,
    "hidden": 32,
}
CONTINUOUS_NETWORK = {"hidden": 128, "steps": 30_000}
# Tiles in one tiling, or cells in a table, by default.
MOST_CELLS = 10_000


def defaults_for(task: Task, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the general defaults of one combination, given the options chosen for it."""
    general = LIVE if task.live else MODEL
    defaults: dict[str, Any] = {**general, **task.defaults, "max_episode_steps": task.limit}
    tabular = learner_kind(options.get("algo")) == "table"
    values = defaults["values"] = options.get("values", "tiles" if task.ranges and not tabular else "table")
    if "episodes" in task.defaults:
        defaults["steps"] = None
    if values not in LINEAR_VALUES:
        defaults |= NETWORK | {"runs": min(defaults["runs"], 16)}
        if task.ranges:
            defaults |= CONTINUOUS_NETWORK
    defaults["runs"] = min(defaults["runs"], task.max_copies)
    if task.ranges:
        defaults.setdefault("ranges", task.ranges)
        most = 8 if values == "tiles" else 20
        if values != "tiles" or "bins" not in defaults:
            defaults["bins"] = max(2, min(most, int(MOST_CELLS ** (1 / len(task.ranges)) + 1e-9) - 1))
    elif task.grid:
        rows = task.grid.rows
        defaults["bins"] = max(2, max(len(rows), len(rows[0])) // 2)
    return defaults


def default_gamma(task: Task) -> float:
    """Return the γ at which the task is solved, where none is given."""
    tuning = tuning_of(task, {})
    far = tuning and tuning.far_sighted()
    return float(far.value if far else {**MODEL, **task.defaults}["gamma"])


def tuning_of(task: Task, options: Mapping[str, Any]) -> Tuning | None:
    """A task that brings its own settings keeps them."""
    return Tuning(task.model, task.limit, options) if task.model and not task.defaults else None
