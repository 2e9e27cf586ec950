"""Plain reasons why a setting may not have learned, each with the options to try."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from torch_sarsa.analysis.divergence import Diagnosis, divergence
from torch_sarsa.analysis.record import Record
from torch_sarsa.analysis.shortfall import Shortfall
from torch_sarsa.settings.options import LINEAR_VALUES, Settings
from torch_sarsa.study.bins import last_tenth
from torch_sarsa.study.tuning import GAMMA, STEPS, Tuning

# None is 1, at which a task may have no finite values.
GAMMAS = (0.9, 0.99, 0.999, 0.9999)
BY_DESIGN = "That is by design: this method allows for its own exploring, which never stops."


def diagnose(record: Record) -> list[str]:
    return [str(each) for each in diagnoses(record)]


def diagnoses(record: Record) -> Iterator[Diagnosis]:
    scores, settings, limit = record.scores, record.settings, record.study.task.limit
    if scores["diverged"].any():
        cause, calmer, _ = divergence(settings)
        finding = f"The values diverged in {_runs(scores['diverged'])}, so there is no result. {cause}"
        yield Diagnosis(finding, calmer)
        return
    if (unseen := _without_late_episodes(record)).any():
        where = "in" if (scores["episodes"][unseen] == 0).all() else "in the last tenth of"
        yield Diagnosis(f"No episode finished {where} {_runs(unseen)}.", {"steps": 10 * limit})
    if beyond := record.scorer.out_of_reach:
        yield Diagnosis(
            f"{beyond:,} states lie beyond the time limit of {limit:,} steps, so they were never learned.",
            {"max_episode_steps": limit + min(beyond, 9 * limit)},
        )
    best = Shortfall.of(record.scorer).best(settings) if "greedy_return" in scores else np.nan
    yield from _from_curves(record) if np.isnan(best) else _against_best(record, best)


def _without_late_episodes(record: Record) -> Tensor:
    """Return [N] flags. The bins must agree, since an extended run's final return may merely be unknown."""
    unseen = record.scores["final_return"].isnan()
    if not (record.settings.steps and unseen.any()):
        return unseen & False
    first_late = 1 + int((record.edges <= last_tenth(record.settings.steps)).sum())
    return unseen & (record.gathered("episode_bins")[""][:, first_late:, 0].sum(1) == 0)


def _against_best(record: Record, best: float) -> Iterator[Diagnosis]:
    shortfall, settings = Shortfall.of(record.scorer), record.settings
    returns = record.scores["greedy_return"].numpy()
    median = float(np.median(returns))
    remedy: dict[str, Any] = {}
    if shortfall.is_large(median, best):
        cause, remedy, _ = _cause(record, median, best)
        digits = max(5, 2 + int(np.log10(max(abs(best), abs(median)) / (best - median))))
        earned, possible = f"{median:,.{digits}g}", f"{best:,.{digits}g}"
        if cause == BY_DESIGN:
            finding = f"The median greedy policy earns {earned}, where {possible} is possible. {cause}"
            yield Diagnosis(finding, remedy, "If only the greedy policy matters, try")
        else:
            finding = f"The median greedy return, {earned}, is well short of the best possible, {possible}."
            yield Diagnosis(f"{finding} {cause}", remedy)
    trapped = np.asarray(record.scores.get("unfinished", 0)) * (returns < median)
    # Where never ending pays best, a loop is no fault.
    loops = [bool(stuck) and shortfall.is_large(x, best) for stuck, x in zip(trapped, returns, strict=True)]
    if np.mean(loops) >= 0.05:
        finding = f"The greedy policy can loop for ever in {_runs(loops)}."
        cure: dict[str, Any] = _falling_alpha(settings) or _longer(settings)
        finding += " A constant step size keeps the values noisy." * ("alpha" in cure)
        yield Diagnosis(finding, {} if cure.keys() <= remedy.keys() else cure)


def _cause(record: Record, median: float, best: float) -> Diagnosis:
    """Blame what would lose a third as much even with endless learning, and otherwise the learning itself."""
    shortfall, settings, model = Shortfall.of(record.scorer), record.settings, record.scorer.exact.model
    third = (best - median) / 3
    if best - (optimal := shortfall.optimal_at(settings, settings.gamma)) >= third:
        finding = f"At γ {settings.gamma:g}, even the exact policy earns only {optimal:,.5g}."
        for gamma in (each for each in GAMMAS if each > settings.gamma % 1):
            if shortfall.optimal_at(settings, gamma) > (optimal + best) / 2:
                return Diagnosis(finding, {"gamma": gamma})
        if optimal - median < third:
            return Diagnosis(f"{finding} A larger γ does little better.", {})
    if optimal - shortfall.once_settled(settings) >= third:
        greedy = {"algo": "q-learning"} | ({"trace": "replacing"} if settings.trace == "true-online" else {})
        return Diagnosis(BY_DESIGN, greedy)
    if settings.planning_steps and (model.noise is not None or len(model.reward) > model.mask.sum()):
        return Diagnosis(
            "Dyna remembers only the last outcome of each pair, and this task is random.",
            {"planning_steps": 0} | _longer(settings),
        )
    return _unsettled(record)


def _unsettled(record: Record) -> Diagnosis:
    """Advise more learning, with the settings that would be chosen for this model."""
    settings, scores = record.settings, record.scores
    kept = {
        name: settings[name] for name in ("gamma", "policy", "values", "planning_steps", "first_reward_reset")
    }
    tuning = Tuning(record.scorer.exact.model, record.study.task.limit, kept)
    remedy: dict[str, Any] = _falling_alpha(settings) | {name: each.value for name, each in tuning.choices()}
    wanted = remedy.pop("steps", STEPS if settings.values == "table" else 0)
    remedy = {
        name: value for name, value in remedy.items() if name != "runs" and value != record.described[name]
    }
    if ":" in record.described["algo"]:  # The user's own learner may keep its own starting values.
        remedy.pop("q_init", None)
    if settings.steps and settings.steps < wanted:
        remedy["steps"] = wanted
    elif not ("q_init" in remedy and settings.steps):
        remedy |= _longer(settings)

    if settings.q_init < remedy.get("q_init", -np.inf):
        return Diagnosis(f"The starting values are too low: {tuning.why_directed}.", remedy)
    if np.median(scores["rewarded"].numpy()) == 0:
        return Diagnosis(f"No reward was ever seen in {_runs(scores['rewarded'] == 0)}.", remedy)
    if "pairs_tried" in scores and (tried := np.median(scores["pairs_tried"].numpy())) < 0.5:
        return Diagnosis(f"The median run never tried {1 - tried:.0%} of the state-action pairs.", remedy)
    return Diagnosis("The values have not settled.", remedy)


def _from_curves(record: Record) -> Iterator[Diagnosis]:
    """Yield what can be told without knowing the best return."""
    scores, settings, task = record.scores, record.settings, record.study.task
    if np.median(scores["rewarded"].numpy()) == 0:
        hopeful = (
            settings.values in LINEAR_VALUES and settings.q_init <= 0 and ":" not in record.described["algo"]
        )
        remedy = {"q_init": 1} if hopeful else _longer(settings)
        yield Diagnosis(f"No reward was ever seen in {_runs(scores['rewarded'] == 0)}.", remedy)
    if settings.gamma == 1 and task.model is None and (scores["episode_length"] >= task.limit).all():
        yield Diagnosis(
            "Every episode lasted until the time limit. If this task never ends, its values at γ 1 have no bound.",
            {"gamma": GAMMA},
        )
    if rise := _late_rise(record):
        finding = f"Returns were still improving at the end, from {rise[0]:,.5g} to {rise[1]:,.5g}."
        if any(rate and rate.kind != "constant" for rate in (settings.epsilon, settings.temperature)):
            finding += " Some of that comes from exploring less."
        yield Diagnosis(finding, _longer(settings))


def _late_rise(record: Record) -> tuple[float, float] | None:
    """Return the mean returns of the last two fifths of the budget, if the last is clearly the better.

    The rise must exceed the noise between bins, and be 2% of all that was gained since the first episodes.
    """
    episodes, returns = record.gathered("episode_bins")[""].numpy()[..., :2].sum(0, dtype=np.float64).T
    fifth = len(episodes) // 5
    parts = slice(-2 * fifth, -fifth), slice(-fifth, None), slice(None)
    before, last, whole = (returns[p][episodes[p] > 0] / episodes[p][episodes[p] > 0] for p in parts)
    if min(len(before), len(last)) < 2:
        return None
    noise = np.sqrt(before.var(ddof=1) / len(before) + last.var(ddof=1) / len(last))
    gained = last.mean() - whole[: max(1, len(whole) // 20)].mean()
    rising = last.mean() - before.mean() > max(2 * noise, 0.02 * abs(gained))
    return (float(before.mean()), float(last.mean())) if rising else None


def _longer(settings: Settings) -> dict[str, int]:
    return {settings.unit: 5 * settings.budget}


def _falling_alpha(settings: Settings) -> dict[str, str]:
    """Return a step size that falls to 0, if the setting's is constant."""
    return {"alpha": f"linear:{settings.alpha.first or 0.5:g}:0"} if settings.alpha.kind == "constant" else {}


def _runs(flags: ArrayLike) -> str:
    flags = np.asarray(flags)
    return "the run" if len(flags) == 1 else f"{np.count_nonzero(flags):,} of {len(flags):,} runs"
