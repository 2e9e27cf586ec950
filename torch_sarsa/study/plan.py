"""Packs the runs of a study into batches under a memory budget, and refuses a study that cannot fit."""

import shutil
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from torch_sarsa.errors import InputError
from torch_sarsa.learners.build import LearnerFactory, structure
from torch_sarsa.learners.metrics import metrics_obstacle
from torch_sarsa.machine.limits import free_memory
from torch_sarsa.machine.torch_defaults import kernel_threads
from torch_sarsa.settings.options import Settings
from torch_sarsa.settings.wording import typed
from torch_sarsa.study.bins import MARKS
from torch_sarsa.study.study import Study

BATCH_BYTES = 256 * 2**20
MOST_LIVE = 256
# A run's variables and scores, and each bin of its curves: while it trains, and once it is done.
RUN_BYTES, BIN_BYTES = 500, 90
KEPT_RUN_BYTES, KEPT_BIN_BYTES, SCORES_BYTES = 100, 56, 56


class Slice(NamedTuple):
    """Runs `start` up to `stop` of the setting with this index."""

    setting: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


Batch = list[Slice]


def learner_factories(study: Study) -> list[LearnerFactory]:
    """Return each setting's learner factory. Settings that can share a batch share one."""
    structures = [structure(settings) for settings in study.settings]
    groups: dict[Hashable, list[Settings]] = defaultdict(list)
    for key, settings in zip(structures, study.settings, strict=True):
        groups[key].append(settings)
    obstacle = study.task.obstacle or metrics_obstacle(study.settings[0], study.space)
    made = {
        key: LearnerFactory(
            replace(group[0], runs=sum(each.runs for each in group)),
            study.space,
            study.tensors,
            obstacle,
            study.task,
        )
        for key, group in groups.items()
    }
    return [made[key] for key in structures]


def plan(
    study: Study,
    factories: list[LearnerFactory],
    *,
    keep_tables: bool,
    out: Path | None,
    memory: float | None,
    ranks: int,
) -> list[Batch]:
    """Return the batches.

    Args:
        memory: megabytes that one process may give a batch.
    """
    groups: dict[tuple[int, int], list[int]] = defaultdict(list)
    for index, factory in enumerate(factories):
        groups[id(factory), len(study.edges[index])].append(index)
    free, on_gpu = free_memory(), study.settings[0].device.startswith("cuda")
    room = _room(study, free)
    budget = int(memory * 2**20) if memory else room // 4 if on_gpu else min(BATCH_BYTES, room // 2)
    sizes = {key: _Sizes.of(study, factories[group[0]], key[1], bool(out)) for key, group in groups.items()}
    runs = {key: sum(study.settings[index].runs for index in group) for key, group in groups.items()}
    working, tables, curves = (sum(runs[key] * sizes[key][part] for key in groups) for part in range(3))
    if (largest := max(size.working for size in sizes.values())) > room * 0.8:
        where = "the GPU's memory" if room < free else "memory"
        raise InputError(
            f"One run needs {amount(largest)}, and {amount(room)} of {where} is free. "
            "Try dtype float32, or fewer states, bins, tilings, snapshots or curve_points."
        )
    if out is None:
        _check_room("memory", free * 0.8, tables * keep_tables, curves, study)
        if keep_tables and not memory and working < min(2 * tables, room * 0.6):
            # The tables stay in memory anyway, and in one batch they need not be copied together.
            budget = max(budget, working)
    else:
        folder = next(parent for parent in (out, *out.absolute().parents) if parent.exists())
        _check_room(
            "disk", shutil.disk_usage(folder).free * 0.9, (working - curves) * keep_tables, curves, study
        )
        _check_room("memory", free * 0.8, 0, sum(runs.values()) * KEPT_RUN_BYTES, study)

    batches = []
    for key, group in groups.items():
        each = sizes[key].working
        # Even with tables too large for the budget, every core gets a run if memory allows.
        floor = 1 if memory else min(kernel_threads(), int(room * 0.4) // each)
        most = max(1, floor, budget // each) * ranks
        if study.task.live:
            most = min(most, study.task.max_copies, MOST_LIVE * ranks)
        whole = [Slice(index, 0, study.settings[index].runs) for index in group]
        batches += parts_of(whole, -(-runs[key] // most))
    return batches


def parts_of(batch: Batch, count: int) -> list[Batch]:
    """Return the batch's runs in so many nearly equal parts, in order."""
    total, parts, left = sum(piece.size for piece in batch), [], batch[::-1]
    for number in range(count):
        wanted, part = total * (number + 1) // count - total * number // count, []
        while wanted:
            piece = left.pop()
            if piece.size > wanted:
                left.append(piece._replace(start=piece.start + wanted))
                piece = piece._replace(stop=piece.start + wanted)
            part.append(piece)
            wanted -= piece.size
        parts.append(part)
    return parts


def rows(batch: Batch) -> list[tuple[Slice, slice]]:
    """Return each piece of a batch with the rows of the batch's tensors that hold it."""
    placed, first = [], 0
    for piece in batch:
        placed.append((piece, slice(first, first + piece.size)))
        first += piece.size
    return placed


def refit(study: Study, factory: LearnerFactory, batch: Batch, begun: bool, ranks: int) -> list[Batch]:
    """Return a saved job's batch, which was planned for another device, in parts that fit its present one."""
    each = _Sizes.of(study, factory, len(study.edges[batch[0].setting]), saved=True).working
    runs, room = sum(piece.size for piece in batch), _room(study, free_memory())
    if begun and each * runs > room * 0.8 * ranks:
        raise InputError(
            f"A batch that this job has begun needs {amount(each * runs)}, and {amount(room)} of memory is "
            "free. Resume it on a larger machine, or on several with torchrun."
        )
    count = 1 if begun else -(-runs // (max(1, room // 4 // each) * ranks))
    return parts_of(batch, count)


def _room(study: Study, free: int) -> int:
    """Return the bytes that a batch can have. One on a GPU is also copied to the host, which has `free`."""
    if (device := torch.device(study.settings[0].device)).type != "cuda":
        return free
    # torch keeps what earlier jobs have freed, and the driver counts that as taken.
    kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return min(free, torch.cuda.mem_get_info(device)[0] + kept)


def amount(size: float) -> str:
    return f"{size / 2**30:,.1f} GB" if size >= 2**30 else f"{size / 2**20:,.0f} MB"


class _Sizes(NamedTuple):
    """Bytes of one run: while it trains, of its table, and of the curves and scores that are always kept."""

    working: int
    table: int
    curves: int

    @classmethod
    def of(cls, study: Study, factory: LearnerFactory, points: int, saved: bool) -> "_Sizes":
        pairs = (study.space.n_states or 0) * study.space.n_actions
        working = factory.bytes_per_run + 2 * pairs + RUN_BYTES + BIN_BYTES * points + saved * MARKS * 4 * 8
        like, table = factory.like, factory.parameters * factory.dtype.itemsize
        snapshots = (like.snapshots or 0) * (table + 8 * pairs * callable(like.values))
        watched = snapshots + SCORES_BYTES * (like.exact_points or 0) + 8 * points * len(like.metrics or ())
        # Saving copies them.
        working += watched * (1 + saved)
        return cls(working, table + pairs, KEPT_RUN_BYTES + KEPT_BIN_BYTES * points + watched)


def _check_room(where: str, room: float, tables: int, curves: int, study: Study) -> None:
    if tables + curves <= room:
        return
    runs = max(settings.runs for settings in study.settings)
    advice = [f"About {int(runs * room / (tables + curves)):,} runs a setting would fit."]
    if curves <= room:
        advice.append(f"All of them would with {typed(keep_tables=False)}")
        advice.append(
            advice.pop() + (f", or saved to disk with {typed(out='DIR')}." if where == "memory" else ".")
        )
    elif study.settings[0].snapshots:
        advice.append("Fewer snapshots would allow more.")
    elif max(map(len, study.edges)) > 1:
        advice.append("Fewer curve_points would allow more.")
    need = f"The results would take {amount(tables + curves)} of {where}, and {amount(room)} can be had."
    raise InputError(" ".join([need, *advice]))
