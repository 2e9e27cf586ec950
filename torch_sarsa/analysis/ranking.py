"""Puts settings in order of merit."""

import numpy as np
from torch import Tensor

from torch_sarsa.analysis.record import Record
from torch_sarsa.errors import InputError, unknown
from torch_sarsa.scoring.statistics import Stat, best_first, stat


def score_of(record: Record, name: str) -> Tensor:
    scores = record.learning_scores if name in record.learning_scores else record.greedy_scores
    if name not in scores:
        if not record.scored and name.startswith("greedy"):
            raise InputError(f"There is no {name}, since these runs were trained with score=False.")
        raise unknown("score", name, record.learning_scores | scores)
    return scores[name]


def paired_difference(first: Tensor, second: Tensor) -> Stat | None:
    """Return the statistics of first - second, run by run, over the runs that both have."""
    runs = min(len(first), len(second))
    return stat(first[:runs] - second[:runs])


def ranking(records: list[Record], by: str) -> list[int]:
    """Return the indices of the settings, best first. Those without a score, as after divergence, come last."""
    length = "greedy_steps" if by == "greedy_return" else "episode_length"
    returns, steps = (np.array([float(score_of(r, name).mean()) for r in records]) for name in (by, length))
    return best_first(returns, steps)


def contenders(records: list[Record], by: str) -> tuple[list[int], bool]:
    """Return the best setting of each algorithm, best first, and whether any was picked from several."""
    best: dict[str, int] = {}
    for index in ranking(records, by):
        best.setdefault(records[index].study.described[index]["algo"], index)
    return list(best.values()), len(best) < len(records)
