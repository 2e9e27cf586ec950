"""Reads from a batch's saved state how far its runs have got, and fits that state to another budget."""

import torch
from torch import Tensor

from torch_sarsa.envs.model.mdp import Ints
from torch_sarsa.errors import InputError
from torch_sarsa.scoring.batch_results import Tensors, named
from torch_sarsa.settings.wording import typed
from torch_sarsa.storage.manifest import Manifest
from torch_sarsa.study.bins import last_tenth
from torch_sarsa.training.tally import Marks


def counts(state: Tensors, unit: str) -> Tensor:
    """Return [N], the episodes or steps that each run has finished."""
    return state[f"learner.clock.{unit}"]


def lowest_budget(manifest: Manifest, batches: list[Tensors]) -> int:
    """Return the lowest total that no run has passed. An episode that is under way counts."""
    lowest = 1
    for entry, tensors in zip(manifest.entries, batches, strict=False):
        settings, state = manifest.study.settings[entry.pieces[0].setting], named(tensors, "state.")
        if entry.finished:
            return settings.budget
        under_way = (state["env.length"] > 0) & (settings.unit == "episodes")
        lowest = max(lowest, int((counts(state, settings.unit) + under_way).max()))
    return lowest


def check_can_rank(manifest: Manifest, batches: list[Tensors]) -> None:
    """Refuse a new budget whose `final_return` is unknown, if the settings are to be ranked by it."""
    study = manifest.study
    for entry, tensors in zip(manifest.entries, batches, strict=False):
        if manifest.rank_by == "final_return" and len(study.settings) > 1 and not entry.finished:
            first = entry.pieces[0].setting
            state, unit = named(tensors, "state."), study.settings[first].unit
            if refitted(state, study.edges[first], unit)["tally.final_episodes"].isnan().any():
                enough = lowest_budget(manifest, batches) * 9 // 8 + 2
                raise InputError(
                    "This run is ranked by final_return, and did not keep the returns of that total's last "
                    f"tenth. Give {typed(**{unit: enough})}, or a larger total."
                )


def refitted(state: Tensors, edges: Ints, unit: str) -> Tensors:
    """Return the state to carry on from, under a budget that may not be the one that it was saved under."""
    tally, count, budget = named(state, "tally."), counts(state, unit), int(edges[-1])
    changed = {name: tally[name][:, : len(edges)] for name in ("episode_bins", "step_bins")}
    if "marks.next" not in tally:
        changed |= {f"marks.{name}": x for name, x in Marks(count, tally["returns"].dtype).tensors().items()}
    # A job saved by the first release did not round the start of its last tenth.
    if int(tally["final_from"][0]) not in (last_tenth(budget), budget * 9 // 10):
        start = torch.full_like(count, last_tenth(budget))
        bins = torch.nn.functional.pad(changed["episode_bins"][..., :2], (0, 0, 0, 1))
        bins[torch.arange(len(bins)), tally["closed"]] = torch.stack([tally["episodes"], tally["returns"]], 1)
        episodes, returns = sums_after(start, bins, edges, count, tally).T
        changed |= {"final_from": start, "final_episodes": episodes, "final_returns": returns}
    return state | {f"tally.{name}": tensor for name, tensor in changed.items()}


def sums_after(start: Tensor, bins: Tensor, edges: Ints, count: Tensor, tally: Tensors) -> Tensor:
    """Return [N, 2]: how many episodes of `bins` ended after `start`, and their return. NaN where that is not known.

    Args:
        start: [N], each from `last_tenth`.
        bins: [N, bins, 2], the episodes and returns of each bin, the open one included.
        count: [N], how far each run has got.
        tally: its saved state, for the marks among it.
    """
    starts = torch.tensor([0, *edges.tolist()])
    first = torch.searchsorted(starts, start, right=True) - 1
    before = torch.where(starts[first] == start, 0, torch.nan).to(bins.dtype)[:, None]
    if (marks := tally.get("marks.passed")) is not None:
        place, latest = torch.where(marks[..., 0] <= start[:, None], marks[..., 0], -1).max(1)
        mark, marked = marks[torch.arange(len(marks)), latest], before[:, 0].isnan() & (place >= 0)
        first = torch.where(marked, mark[:, 1].long(), first)
        before = torch.where(marked[:, None], mark[:, 2:], before)
    later = torch.arange(bins.shape[1]) >= first[:, None]
    sums = torch.where(later[..., None], bins, 0).sum(1) - before
    return torch.where((start >= tally.get("marks.next", count))[:, None], 0, sums)
