"""What is kept of runs at points of their budget: snapshots of their values, and exact scores.

Each kind is a *series*: tensors [N, K, ...], among which `x` holds the K points in the budget's unit.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.envs.model.mdp import Floats, Ints
from torch_sarsa.scoring.batch_results import Tensors, joined, named
from torch_sarsa.scoring.greedy import GreedyScorer
from torch_sarsa.scoring.statistics import headlines_of
from torch_sarsa.settings.options import Settings
from torch_sarsa.study.study import Study

# The prefixes of the series in a batch. The last holds values that are scored only if somebody asks.
SNAPSHOTS, EXACT, UNSCORED = "snapshots.", "exact.", "unscored."
POINTS = (20, 10, 5, 4, 2)
# Scoring costs about as much for an outcome of the model as learning does for 8 steps, so this makes it a tenth.
STEPS_AN_OUTCOME = 80
# Outcomes that are scored however short the job. One that is saved takes seconds anyway, to draw its figures.
FREE_OUTCOMES, FREE_OUTCOMES_IF_SAVED = 7e5, 1.5e7
SHORT_EPISODE = 10

# Curves by their tags, each a number for some points of the budget.
Points = dict[str, dict[int, float]]


def exact_points(study: Study, settings: Settings, saved: bool) -> int:
    """Return at how many even points of the budget runs are scored, by default as many as cost little."""
    if (model := study.task.model) is None:
        return 0
    runs = sum(each.runs for each in study.settings)
    free = (FREE_OUTCOMES_IF_SAVED if saved else FREE_OUTCOMES) / runs
    steps = settings.steps or settings.budget * SHORT_EPISODE
    outcomes = max(len(model.reward), model.mask.size * (1 if settings.values == "table" else 8))
    affordable = (free + steps / STEPS_AN_OUTCOME) / outcomes
    return settings.exact_points or next((count for count in POINTS if count - 1 <= affordable), 1)


class Series:
    """Grows from the series that was `saved`, if any, by up to `more` points. What a point lacks is NaN."""

    def __init__(self, saved: Mapping[str, Tensor], more: int) -> None:
        self.x: list[int] = saved["x"][0].tolist() if saved else []
        self._room, self._held = len(self.x) + more, Tensors()
        self._write(0, {name: tensor for name, tensor in saved.items() if name != "x"})

    def add(self, x: Sequence[int], tensors: Mapping[str, Tensor]) -> None:
        """Copy these [N, len(x), ...] tensors. They count only once all are in, since a signal may come between."""
        self._write(len(self.x), tensors)
        self.x += x

    def tensors(self, runs: int) -> Tensors:
        held = {name: tensor[:, : len(self.x)] for name, tensor in self._held.items()}
        return held | {"x": torch.tensor(self.x).expand(runs, -1)} if self.x else {}

    def _write(self, first: int, tensors: Mapping[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            if name not in self._held:
                shape = (len(tensor), self._room, *tensor.shape[2:])
                self._held[name] = torch.empty(shape, dtype=tensor.dtype, device="cpu")
                if tensor.ndim == 2:
                    self._held[name].fill_(torch.nan)
            self._held[name][:, first : first + tensor.shape[1]] = tensor.detach()


def at_points(series: Mapping[str, Tensor], points: slice) -> Tensors:
    return {name: tensor[:, points] for name, tensor in series.items()}


def shared_points(parts: Sequence[Tensors]) -> Tensors:
    """Return the series of several groups of runs together, at the points that all of them have."""
    if not all(parts):
        return {}
    x = torch.tensor(sorted(set.intersection(*(set(part["x"][0].tolist()) for part in parts))))
    kept = [torch.isin(part["x"][0], x) for part in parts]
    cut = [
        p if k.all() else {name: t[:, k] for name, t in p.items()} for p, k in zip(parts, kept, strict=True)
    ]
    return joined(cut) if len(x) else {}


def scored(scorer: GreedyScorer, settings: Settings, values: Mapping[str, Tensor]) -> Tensors:
    """Return [N, K] exact scores of [N, K, ...] values, of which each distinct policy is followed once.

    Early policies may wander for a long time. Unless `exact_points` was given, such a point is left as NaN.
    """
    runs, count = next(iter(values.values())).shape[:2]
    together = {name: tensor.flatten(0, 1) for name, tensor in values.items()}
    scores = (scorer if settings.exact_points else scorer.hurried).exactly(settings, together)
    if scores or count == 1:
        return {name: each.view(runs, count) for name, each in scores.items()}
    series = Series({}, count)
    for point in range(count):
        series.add([point], scored(scorer, settings, at_points(values, slice(point, point + 1))))
    return {name: each for name, each in series.tensors(runs).items() if name != "x"}


def exact_series(
    scorer: GreedyScorer, settings: Settings, tensors: Tensors, runs: slice, edges: Ints
) -> Tensors:
    """Return the exact scores of these rows of a batch before its end, working them out if that was put off."""
    series = named(tensors, EXACT, runs)
    if values := named(tensors, UNSCORED, runs):
        x, whole = values.pop("x"), Series(series, next(iter(values.values())).shape[1])
        whole.add(x[0].tolist(), {} if settings.lacks_values else scored(scorer, settings, values))
        series = whole.tensors(len(x))
    return where_sound(series, tensors["sound"][runs], edges)


def where_sound(series: Tensors, sound: Tensor, edges: Ints) -> Tensors:
    """Return the scores with NaN for runs that had diverged, by the [N, bins] flags of bins that end at `edges`."""
    if not series:
        return {}
    fine = sound[:, np.searchsorted(edges, series["x"][0].numpy()).clip(max=sound.shape[1] - 1)]
    return {name: each if name == "x" else each.where(fine, torch.nan) for name, each in series.items()}


def ending_with(series: Tensors, last: Tensors, end: int) -> Tensors:
    """Return the points of a series before `end`, and there the [N] scores `last`."""
    before = at_points(series, slice(int((series["x"][0] < end).sum()) if series else 0))
    whole = Series(before, 1)
    if scores := {name: each[:, None] for name, each in last.items() if name != "pairs_tried"}:
        whole.add([end], scores)
    runs = max(map(len, (*series.values(), *last.values())), default=0)
    return {name: each for name, each in whole.tensors(runs).items() if not each.isnan().all()}


def with_snapshot(tensors: Tensors, x: int) -> Tensors:
    """Return a batch with the values of its snapshot at `x` in place of the last."""
    series = named(tensors, SNAPSHOTS)
    point = series.pop("x")[0].tolist().index(x)
    return tensors | {name: each[:, point] for name, each in series.items()}


def headlines(series: Tensors) -> Points:
    """Return the number that the terminal gives of each score, at each point. It is NaN if some run lacks it."""
    return {
        f"exact/{name}": dict(
            zip(series["x"][0].tolist(), headlines_of(name, each.numpy().T).tolist(), strict=True)
        )
        for name, each in series.items()
        if name != "x"
    }


def first_release_points(checkpoints: Sequence[tuple[int, Mapping[str, float]]]) -> Points:
    names = dict.fromkeys(name for _, scores in checkpoints for name in scores)
    return {f"first_8_runs/{name}": {x: at[name] for x, at in checkpoints if name in at} for name in names}


def on_edges(points: Points, edges: Ints) -> dict[str, Floats]:
    """Return curves with a point for each bin, which is NaN where nothing was taken."""
    curves = {tag: np.full(len(edges), np.nan) for tag in points}
    for tag, curve in points.items():
        x, y = np.array(list(curve)), np.array(list(curve.values()))
        curves[tag][np.isin(edges, x)] = y[np.isin(x, edges)]
    return curves
