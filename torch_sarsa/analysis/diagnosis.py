"""Plain reasons why a setting may not have learned, each with what to try."""

from collections.abc import Iterator

import numpy as np

from torch_sarsa.analysis.record import Record
from torch_sarsa.scoring.play import final_rate
from torch_sarsa.scoring.statistics import stat


def diagnose(record: Record) -> Iterator[str]:
    scores, settings = record.learning_scores | record.greedy_scores, record.settings
    more = f"more --{settings.unit}"

    def runs(flags: object) -> str:
        count = int(np.sum(np.asarray(flags)))
        return "the run" if settings.runs == 1 else f"{count:,} of {settings.runs:,} runs"

    if scores["diverged"].any():
        smaller = "--alpha" + (", --lam or replacing traces" if settings.trace == "accumulating" else "")
        yield f"The values diverged in {runs(scores['diverged'])}, so there is no result. Try a smaller {smaller}."
        return
    if (scores["episodes"] == 0).any():
        yield f"No episode finished in {runs(scores['episodes'] == 0)}. Try {more}, or fewer --max-episode-steps."
    elif scores["final_return"].isnan().any():
        yield f"No episode finished in the last tenth of {runs(scores['final_return'].isnan())}. Try {more}."
    if scores["rewarded"].mean() <= 0.5:
        yield (
            f"No reward was ever seen in {runs(scores['rewarded'] == 0)}. "
            f"Try {more}, an optimistic --q-init, or more --max-episode-steps."
        )
    if "pairs_tried" in scores and (tried := float(scores["pairs_tried"].median())) < 0.5:
        yield (
            f"Most reachable state-action pairs were never tried ({1 - tried:.0%} in the median run). "
            f"Try {more}, a larger --epsilon, or an optimistic --q-init."
        )
    if "unfinished" in scores and scores["unfinished"].mean() >= 0.05:
        yield (
            f"The greedy policy can loop for ever in {runs(scores['unfinished'])}, which then score up to the "
            f"time limit. Try an --alpha that decays, such as linear:0.5:0, or {more}."
        )
    elif short_of := _shortfall(record):
        yield (
            f"The median greedy return, {short_of[0]:.4g}, is well short of the best possible, {short_of[1]:.4g}. "
            f"Try {more}, a --gamma nearer 1, or another --algo."
        )
    if _still_improving(record):
        yield f"Returns were still improving at the end. Try {more}."
    model = record.scorer.model
    if (
        settings.planning_steps
        and model
        and (model.noise is not None or len(model.reward) > model.mask.sum())
    ):
        yield (
            "Dyna remembers only the last outcome of each pair, and this task is random, so the values stay "
            "noisy. Try a smaller --alpha, or no --planning-steps."
        )


def _shortfall(record: Record) -> tuple[float, float] | None:
    """Return the median greedy return and the best, if a setting that aims at the optimum is a tenth below it."""
    settings, scores, best = record.settings, record.greedy_scores, record.scorer.best_return
    stops_exploring = settings.epsilon is not None and final_rate(settings.epsilon, settings, np.inf) == 0
    if best is None or "optimal" not in scores or not (stops_exploring or settings.algo == "q-learning"):
        return None
    median = float(scores["greedy_return"].median())
    return (median, best) if scores["optimal"].mean() < 0.5 and best - median > 0.1 * abs(best) else None


def _still_improving(record: Record) -> bool:
    """Say whether the end of the budget clearly beats what came just before it.

    Returns while learning also rise merely because exploration decays, so exact scores are preferred.
    """
    settings, best = record.settings, record.scorer.best_return
    exact = [scores["greedy_return"] for _, scores in record.checkpoints if "greedy_return" in scores]
    decaying = any(isinstance(settings[rate], str) for rate in ("epsilon", "temperature"))
    if decaying and best is not None:
        final, margin = stat(record.greedy_scores.get("greedy_return", [np.nan])), 0.1 * abs(best)
        # Decaying rates settle late whatever the budget is, so a longer one helps only if there is room to gain.
        if final and best - final.median <= margin:
            return False
        if len(exact) >= 5:
            rising = exact[-4] <= exact[-2] and exact[-3] < exact[-1]
            return rising and (sum(exact[-2:]) - sum(exact[-4:-2])) / 2 > margin
    bins = record.gathered("episode_bins")[""].numpy()
    if not (fifth := bins.shape[1] // 5):
        return False
    with np.errstate(invalid="ignore"):
        parts = (bins[:, :fifth], bins[:, -2 * fifth : -fifth], bins[:, -fifth:])
        first, before, last = (part[..., 1].sum(1) / part[..., 0].sum(1) for part in parts)
    gain = stat(last - before)
    needed = max(0.05 * abs(np.mean(last)), 0.5 * decaying * abs(np.mean(last - first)))
    return bool(gain and (gain.mean if gain.low is None else gain.low) > needed)
