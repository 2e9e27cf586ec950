"""The JSON document that a job prints and saves, from which the other reports take their numbers."""

from pathlib import Path
from typing import Any

from torch_sarsa.analysis.diagnosis import diagnose
from torch_sarsa.analysis.record import Record
from torch_sarsa.scoring.statistics import as_json, share, stat
from torch_sarsa.storage.manifest import Manifest

MEANS = (
    "mean_return",
    "final_return",
    "episode_length",
    "falls",
    "greedy_return",
    "greedy_steps",
    "value_error",
    "pairs_tried",
)
SHARES = ("optimal", "unfinished")


def summary_of(record: Record) -> dict[str, Any]:
    scores = record.learning_scores | record.greedy_scores
    played = scores.get("greedy_episodes")
    return {
        "label": record.label,
        "settings": record.described,
        "engine": record.engine,
        **{name: as_json(stat(scores[name])) if name in scores else None for name in MEANS},
        **{name: as_json(share(scores[name])) if name in scores else None for name in SHARES},
        "greedy_episodes": None if played is None else int(played.nan_to_num(0).min()),
        "diverged": int(scores["diverged"].sum()),
        "diagnoses": list(diagnose(record)),
    }


def summary(manifest: Manifest, records: list[Record], out: Path | None) -> dict[str, Any]:
    assert manifest.findings is not None
    return {
        "out": out and str(out),
        "env": manifest.study.task.name,
        "engine": "+".join(sorted({entry.engine for entry in manifest.entries}, reverse=True)),
        "device": manifest.study.settings[0].device,
        "updates": sum(int(record.learning_scores["steps"].sum()) for record in records),
        "train_seconds": sum(entry.seconds for entry in manifest.entries),
        "best_return": manifest.findings["best_return"],
        "results": [summary_of(record) for record in records],
        "comparison": manifest.findings["comparison"],
    }
