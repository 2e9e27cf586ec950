"""The JSON document that a job prints and saves, from which the other reports take their numbers."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from torch_sarsa.analysis.diagnosis import diagnose
from torch_sarsa.analysis.evaluation import evaluate, played_stats
from torch_sarsa.analysis.pooling import pooled, seed_groups
from torch_sarsa.analysis.record import Record
from torch_sarsa.scoring.statistics import SHARES, as_json
from torch_sarsa.storage.manifest import Manifest

SCORES = (
    "mean_return",
    "final_return",
    "episode_length",
    "falls",
    "greedy_return",
    "greedy_steps",
    "value_error",
    "pairs_tried",
    *SHARES,
)


def summary_of(record: Record) -> dict[str, Any]:
    scores = record.scores
    played = scores.get("greedy_episodes")
    return {
        "label": record.label,
        "settings": deepcopy(record.described),
        "engine": record.engine,
        **{name: as_json(record.stat(name)) if name in scores else None for name in SCORES},
        "greedy_episodes": None if played is None else int(played.nan_to_num(0).min()),
        "diverged": int(scores["diverged"].sum()),
        "diagnoses": list(diagnose(record)),
    }


def played_summary(record: Record, episodes: int, explore: bool, live: bool, seed: int) -> dict[str, Any]:
    """Play a setting's runs, and return its entry of what `eval` prints."""
    found = played_stats(record, evaluate(record, episodes, explore, live, seed))
    return {"label": record.label, "settings": record.described} | {k: as_json(x) for k, x in found.items()}


def task_summary(record: Record) -> dict[str, Any]:
    """Return what a reader must know of the task, beside any number that comes from it."""
    task = record.study.task
    return {"notes": list(task.notes), "estimated": bool(task.model and task.model.estimated)}


def summary(manifest: Manifest, records: list[Record], out: Path | None) -> dict[str, Any]:
    assert manifest.findings is not None
    groups = seed_groups(records)
    pools = zip(pooled(records), groups, strict=True) if len(groups) < len(records) else ()
    return {
        "out": out and str(out),
        "env": manifest.study.task.name,
        **task_summary(records[0]),
        "progress": manifest.findings.get("progress"),
        "engine": "+".join(sorted({entry.engine for entry in manifest.entries}, reverse=True)),
        "device": manifest.study.settings[0].device,
        "updates": sum(int(record.learning_scores["steps"].sum()) for record in records),
        "train_seconds": sum(entry.seconds for entry in manifest.entries),
        "best_return": manifest.findings["best_return"],
        "states_out_of_reach": records[0].scorer.out_of_reach,
        "results": [summary_of(record) for record in records],
        "pooled": [summary_of(pool) | {"results": group} for pool, group in pools] or None,
        "comparison": deepcopy(manifest.findings["comparison"]),
    }
