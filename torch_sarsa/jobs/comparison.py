"""Compares algorithms without flattering the winner."""

from dataclasses import replace
from itertools import combinations, count
from typing import Any

from torch_sarsa.analysis.ranking import contenders, paired_difference, ranking, score_of
from torch_sarsa.analysis.record import Record
from torch_sarsa.jobs.ranks import Ranks
from torch_sarsa.jobs.trainer import Progress, Trainer
from torch_sarsa.scoring.statistics import as_json, stat
from torch_sarsa.storage.manifest import Entry, Manifest
from torch_sarsa.study.plan import learner_factories, plan
from torch_sarsa.study.study import Study


def fresh_seed(study: Study) -> int:
    """Return the next seed after those of the study, so that studies on other seeds are retested on others too."""
    used = {settings.seed for settings in study.settings}
    return next(seed for later in count(max(used)) if (seed := later % 2**63) not in used)


def train_afresh(
    study: Study, chosen: list[int], by: str, ranks: Ranks, progress: Progress | None = None
) -> list[Record]:
    """Train the chosen settings again, on a seed that the study has not used."""
    again = study.only([replace(study.settings[index], seed=fresh_seed(study)) for index in chosen])
    again = replace(again, tensors={name: tensor.detach() for name, tensor in study.tensors.items()})
    factories = learner_factories(again)
    batches = ranks.announce(
        lambda: plan(again, factories, keep_tables=False, out=None, memory=None, ranks=ranks.size)
    )
    entries = [Entry(batch, factories[batch[0].setting].engine) for batch in batches]
    return Trainer(
        Manifest(again, entries, False, by == "greedy_return", by), factories, ranks, progress=progress
    ).run()


def findings(
    manifest: Manifest, records: list[Record], ranks: Ranks, progress: Progress | None = None
) -> dict[str, Any]:
    """Return what is worked out once all batches have finished. Only the leader's answer is whole."""
    comparison = compare(manifest.study, records, manifest.rank_by, ranks, progress)
    return {"best_return": records[0].scorer.best_return if records else None, "comparison": comparison}


def compare(
    study: Study, records: list[Record], by: str, ranks: Ranks, progress: Progress | None = None
) -> dict[str, Any] | None:
    """Return the `comparison` of a summary, to the leader. The best of many is lucky, so it is trained again."""
    if len(study.settings) == 1:
        return None
    best, tuned = ranks.announce(lambda: contenders(records, by))
    fresh = train_afresh(study, best, by, ranks, progress) if tuned else []
    if not ranks.leads:
        return None
    scores = {
        i: score_of(record, by) for i, record in zip(best, fresh or [records[i] for i in best], strict=True)
    }
    return {
        "by": by,
        "ranking": ranking(records, by),
        "fresh_seed": fresh_seed(study) if tuned else None,
        "best": [{"result": i, "fresh": as_json(stat(scores[i])) if tuned else None} for i in best],
        "differences": [
            {"first": i, "second": j, "difference": as_json(paired_difference(scores[i], scores[j]))}
            for i, j in combinations(best, 2)
        ],
    }
