"""Curves over runs, from each run's bins."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from torch_sarsa.envs.model.mdp import Floats
from torch_sarsa.scoring.statistics import half_width
from torch_sarsa.settings.options import Settings
from torch_sarsa.training.tally import STEP_COLUMNS

TOTALS = (*STEP_COLUMNS, "runs", "diverged", "finishers", "return_sum", "return_square", "lengths", "falls")
TD_MAX = TOTALS.index("td_max")


def totals(episode_bins: Floats, step_bins: NDArray[np.float32], sound: NDArray[np.bool_]) -> Floats:
    """Return [bins, len(TOTALS)], summed over runs, from [N, bins, ...] and which of those bins are `sound`."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps = step_bins.sum(0, dtype=np.float64)
        steps[:, TD_MAX] = step_bins[..., TD_MAX].max(0)
        finished = episode_bins[..., 0] > 0
        each = np.maximum(episode_bins[..., 0], 1)
        returns, lengths, falls = (episode_bins[..., column] / each for column in (1, 2, 3))
        parts = [np.ones_like(sound), ~sound, finished, returns, returns * returns, lengths, falls]
        return np.column_stack([steps, *(_down(part) for part in parts)])


def _down(values: NDArray[np.generic]) -> Floats:
    """Add up the runs in order. NumPy would pair them up where there is one bin, and round differently."""
    if values.shape[1] == 1:
        return np.asarray(values.cumsum(0, dtype=np.float64)[-1])
    return np.asarray(values.sum(0, dtype=np.float64))


def combined(parts: Sequence[Floats]) -> Floats:
    """Return the totals of several groups of runs together."""
    with np.errstate(invalid="ignore"):
        total: Floats = np.sum(parts, 0)
    total[:, TD_MAX] = np.max([part[:, TD_MAX] for part in parts], 0)
    return total


def curves(total: Floats, settings: Settings, falls: bool) -> dict[str, Floats]:
    """Return each curve by its TensorBoard tag. A point is NaN where no run finished an episode, or one diverged."""
    t = dict(zip(TOTALS, total.T, strict=True))
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        count, steps = t["finishers"], t["steps"]
        mean, td_mean = t["return_sum"] / count, t["td_sum"] / steps
        half = half_width((t["return_square"] - mean * t["return_sum"]).clip(0) / (count - 1), count)
        # One run has no interval; its band is the curve itself.
        half[count == 1] = 0 if settings.runs == 1 else np.nan
        learned = {
            "return/mean": mean,
            "return/low": mean - half,
            "return/high": mean + half,
            "episode_length/mean": t["lengths"] / count,
            **({"falls/mean": t["falls"] / count} if falls else {}),
            "td_error/mean": td_mean,
            "td_error/abs_mean": t["td_abs"] / steps,
            "td_error/std": np.sqrt((t["td_square"] / steps - td_mean**2).clip(0)),
            "td_error/max_abs": t["td_max"],
        }
    result = {tag: np.where((t["diverged"] == 0) & np.isfinite(y), y, np.nan) for tag, y in learned.items()}
    result["diverged/runs"] = np.where(t["diverged"] > 0, t["diverged"], np.nan)
    result["rates/alpha"] = t["alpha"] / t["runs"]
    for name in ("epsilon", "temperature"):
        if settings[name] is not None:
            result[f"rates/{name}"] = t["exploration"] / t["runs"]
    return result
