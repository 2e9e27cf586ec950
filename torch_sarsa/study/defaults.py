"""The defaults that depend on the task and on the kind of values. None depends on a Gymnasium id."""

from collections.abc import Mapping
from typing import Any

from torch_sarsa.envs.task import Task
from torch_sarsa.settings.options import LINEAR_VALUES

# Rates that fall to 0 first explore and then average out the noise, whatever the budget is.
MODEL = {"gamma": 0.99, "alpha": "linear:0.5:0", "epsilon": "linear:0.3:0", "steps": 4_000_000, "runs": 32}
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
    """Return the defaults of one combination, given the options chosen for it."""
    general = LIVE if task.live else MODEL
    defaults: dict[str, Any] = {**general, **task.defaults, "max_episode_steps": task.limit}
    values = defaults["values"] = options.get("values", "tiles" if task.ranges else "table")
    if "episodes" in task.defaults:
        defaults["steps"] = None
    if values not in LINEAR_VALUES:
        defaults |= NETWORK | {"runs": min(defaults["runs"], 16)}
        if task.ranges:
            defaults |= CONTINUOUS_NETWORK
    defaults["runs"] = min(defaults["runs"], task.max_copies)
    if task.ranges:
        defaults["ranges"] = task.ranges
        most = 8 if values == "tiles" else 20
        defaults["bins"] = max(2, min(most, int(MOST_CELLS ** (1 / len(task.ranges)) + 1e-9) - 1))
    elif task.grid:
        rows = task.grid.rows
        defaults["bins"] = max(2, max(len(rows), len(rows[0])) // 2)
    return defaults
