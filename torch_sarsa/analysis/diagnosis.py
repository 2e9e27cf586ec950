"""Plain reasons why a setting may not have learned, each with the options to try."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from torch_sarsa.analysis.divergence import Diagnosis, divergence, instability
from torch_sarsa.analysis.prediction import diagnose_prediction
from torch_sarsa.analysis.record import Record
from torch_sarsa.analysis.remedies import Remedy, afresh, falling_alpha, is_own, longer
from torch_sarsa.analysis.shortfall import LARGE, Shortfall
from torch_sarsa.analysis.signs import late_rise, one_return, stuck_when_greedy, untried
from torch_sarsa.learners.experience import USUAL_ROOM
from torch_sarsa.scoring.aims import GAIN, REPLAY, RETURN
from torch_sarsa.settings.options import LINEAR_VALUES, Settings
from torch_sarsa.study.bins import last_tenth
from torch_sarsa.study.defaults import network_alpha
from torch_sarsa.study.survey import Survey
from torch_sarsa.study.tuning import GAMMA, far_sighted, rounded

# None is 1, at which a task may have no finite values.
GAMMAS = (0.9, 0.99, 0.999, 0.9999)
BY_DESIGN = "That is by design: this method allows for its own exploring, which never stops."
BONUS = Diagnosis(
    "The values hold planning's bonus, which favours what has not been tried for long.",
    {"planning": "uniform"},
    "If the task does not change, try",
)


def diagnose(record: Record) -> list[str]:
    """Return the diagnoses in words, without advice that another setting of the job already follows."""
    said = []
    for each in diagnoses(record):
        if each.remedy and record.study.includes(each.remedy):
            if BY_DESIGN not in each.finding:
                said.append(each.finding)
        elif "steps" in each.remedy and record.settings.episodes:
            said.append(str(each._replace(lead_in="In place of a number of episodes, try")))
        else:
            said.append(str(each))
    return said


def diagnoses(record: Record) -> Iterator[Diagnosis]:
    scores, settings, limit = record.scores, record.settings, record.study.task.limit
    if scores["diverged"].any():
        cause, calmer, _ = divergence(settings)
        finding = f"The values diverged in {_runs(scores['diverged'])}, so there is no result. {cause}"
        yield Diagnosis(finding, calmer)
        return
    if unstable := instability(record):
        yield unstable
        return
    if "model_full" in scores and (full := scores["model_full"] > 0).any():
        finding = f"Planning's model ran out of room in {_runs(full)}, so its counts are noisier than they could be."
        yield Diagnosis(finding, {"extra_outcomes": 10 * (settings.extra_outcomes or USUAL_ROOM)})
    if record.aim is REPLAY:
        return
    if (unseen := _without_late_episodes(record)).any():
        where = "in" if (scores["episodes"][unseen] == 0).all() else "in the last 10% of"
        yield Diagnosis(f"No episode finished {where} {_runs(unseen)}.", {"steps": 10 * limit})
    if record.aim.controls and (beyond := record.scorer.out_of_reach):
        yield Diagnosis(
            f"{beyond:,} states lie beyond the time limit of {limit:,} steps, so they were never learned.",
            {"max_episode_steps": limit + min(beyond, 9 * limit)},
        )
    yield from {RETURN: _of_return, GAIN: _of_gain}.get(record.aim, diagnose_prediction)(record)


def _of_return(record: Record) -> Iterator[Diagnosis]:
    best = Shortfall.of(record.scorer).best(record.settings) if "greedy_return" in record.scores else np.nan
    yield from _from_curves(record) if np.isnan(best) else _against_best(record, best)


def small_alpha(settings: Settings) -> Diagnosis | None:
    """Blame an α of the size that suits RMSProp, if the normalised step was given it."""
    usual, alpha = network_alpha("normalised", settings.lam), settings.alpha.largest
    if not (settings.values == "mlp" and settings.optimizer == "normalised" and 0 < alpha <= usual / 4):
        return None
    return Diagnosis(
        f"With the normalised step, α {alpha:g} learns slowly; it usually starts at {usual:g}.",
        {"activation": "relu", "optimizer": "rmsprop"},
        "If this α was meant for RMSProp, add",
    )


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
    median, cause = float(np.median(returns)), Diagnosis("", {})
    if shortfall.is_large(median, best):
        cause = _cause(record, median, best)
        digits = max(5, 2 + int(np.log10(max(abs(best), abs(median)) / (best - median))))
        earned, possible = f"{median:,.{digits}g}", f"{best:,.{digits}g}"
        if record.loops.double().mean() >= 0.5:
            stuck = _runs(record.scores["finished"] == 0)
            finding = f"The greedy policy loops in {stuck}, where a return of {possible} is possible."
        elif cause.finding == BY_DESIGN:
            finding = f"The median greedy policy earns {earned}, where {possible} is possible."
        else:
            finding = f"The median greedy return, {earned}, is well short of the best possible, {possible}."
        yield cause._replace(finding=f"{finding} {cause.finding}")
        if cause.finding != BY_DESIGN:
            return
    trapped = np.asarray(record.scores.get("unfinished", 0)) * (returns < median)
    # Where never ending pays best, a loop is no fault.
    loops = [bool(loop) and shortfall.is_large(x, best) for loop, x in zip(trapped, returns, strict=True)]
    if np.mean(loops) >= 0.05:
        noisy = Diagnosis("A constant step size keeps the values noisy.", falling_alpha(settings))
        cause = (
            BONUS
            if settings.kappa
            else _free_loops(record, best) or (noisy if noisy.remedy else _unsettled(record))
        )
        yield cause._replace(
            finding=f"The greedy policy can loop for ever in {_runs(loops)}. {cause.finding}"
        )


def _of_gain(record: Record) -> Iterator[Diagnosis]:
    best = GAIN.best(record.scorer.best_return, record.study.task.limit)
    if best is None or "greedy_gain" not in record.scores:
        yield from _from_curves(record)
        return
    median, survey = float(np.median(record.scores["greedy_gain"])), Survey.of(record.scorer.exact.model)
    if best - median > max(LARGE * abs(best), 1e-9 * survey.largest):
        finding = f"The median greedy gain, {median:,.5g}, is well short of the best possible, {best:,.5g}."
        yield Diagnosis(finding, afresh(record))


def _cause(record: Record, median: float, best: float) -> Diagnosis:
    """Blame what would lose a third as much even with endless learning, and otherwise the learning itself."""
    shortfall, settings = Shortfall.of(record.scorer), record.settings
    if small := small_alpha(settings):
        return small
    third = (best - median) / 3
    changes: Remedy = {}
    if shortfall.is_large(optimal := shortfall.optimal_at(settings.gamma), best) or best - optimal >= third:
        for gamma in (each for each in GAMMAS if each > settings.gamma % 1):
            if shortfall.optimal_at(gamma) > (optimal + best) / 2:
                changes = {"gamma": gamma}
                if not shortfall.is_large(shortfall.optimal_at(gamma), best):
                    break
    if best - optimal >= third:
        finding = f"At γ {settings.gamma:g}, even the exact policy earns only {optimal:,.5g}."
        if changes:
            return Diagnosis(finding, afresh(record, **changes) if optimal - median >= third else changes)
        if optimal - median < third:
            return Diagnosis(f"{finding} A larger γ does little better.", {})
    if free := _free_loops(record, best):
        return free
    if optimal - shortfall.while_exploring(settings) >= third:
        greedy = {"algo": "q-learning"} | ({"trace": "replacing"} if settings.trace == "true-online" else {})
        return Diagnosis(BY_DESIGN, greedy | changes, "If only the greedy policy matters, try")
    if settings.kappa:
        return BONUS
    if settings.planning_model == "last" and Survey.of(record.scorer.exact.model).random:
        return Diagnosis(
            "This model keeps only the last outcome of each pair, and this task is random.",
            afresh(record, planning_model="counted", **changes),
        )
    return _unsettled(record, **changes)


def _free_loops(record: Record, best: float) -> Diagnosis | None:
    """Blame γ 1 where steps can be free, if a smaller γ loses little."""
    survey, shortfall = Survey.of(record.scorer.exact.model), Shortfall.of(record.scorer)
    if record.settings.gamma < 1 or record.settings.horizon or survey.best_midway != 0:
        return None
    if np.min(np.asarray(record.scores.get("ending", 0))) > 0.99:  # No run goes round.
        return None
    far = far_sighted(survey.path, record.study.task.limit)
    if shortfall.is_large(shortfall.optimal_at(gamma := float(far.value) if far else GAMMA), best):
        return None
    return Diagnosis(
        "At γ 1 a wasted step costs nothing, so going round looks as good as going on.",
        afresh(record, gamma=gamma),
    )


def _unsettled(record: Record, **changes: float) -> Diagnosis:
    if small := small_alpha(record.settings):
        return small
    scores, remedy = record.scores, afresh(record, **changes)
    if "+visits" in str(remedy.get("alpha")):
        return Diagnosis("An action that had bad luck is passed over, so its value stays too low.", remedy)
    if record.settings.start_value < remedy.get("q_init", -np.inf):
        return Diagnosis(
            "The starting values are too low to draw the agent to what it has not tried.", remedy
        )
    if np.median(scores["rewarded"].numpy()) == 0:
        return Diagnosis(f"No reward was ever seen in {_runs(scores['rewarded'] == 0)}.", remedy)
    if "pairs_tried" in scores and (tried := np.median(scores["pairs_tried"].numpy())) < 0.5:
        return Diagnosis(f"The median run never tried {1 - tried:.0%} of the state-action pairs.", remedy)
    if not remedy:
        return Diagnosis("The budget was ample, so this way of learning may not suit the task.", {})
    if record.settings.values != "table":
        return Diagnosis("The values have not settled, or this kind of values cannot fit the task.", remedy)
    return Diagnosis("These settings did not bring the values close enough to the exact ones.", remedy)


def _from_curves(record: Record) -> Iterator[Diagnosis]:
    """Yield what can be told without knowing the best return."""
    scores, settings, task = record.scores, record.settings, record.study.task
    if small := small_alpha(settings):
        yield small
    never_ends = "finished" in scores and not scores["finished"].any()
    if never_ends and (scores["greedy_steps"] >= task.limit).all():
        # The environment cuts nothing short, so a shorter episode while learning must have terminated.
        never_ends = not (scores["episode_length"] < task.limit).any()
    hopeful = settings.values in LINEAR_VALUES and settings.start_value <= 0 and not is_own(record)
    if settings.gamma == 1 and task.model is None and never_ends:
        yield Diagnosis(
            "No episode ended by itself. If this task never ends, its values at γ 1 have no bound.",
            {"gamma": GAMMA},
        )
    if np.median(scores["rewarded"].numpy()) == 0:
        remedy = {"q_init": 1} if hopeful else longer(record)
        yield Diagnosis(f"No reward was ever seen in {_runs(scores['rewarded'] == 0)}.", remedy)
    elif never_ends and (flat := one_return(record)) is not None:
        finding = (
            f"Every episode earned {flat:,.5g} and was cut short, so nothing showed which actions are better."
        )
        yield Diagnosis(finding, longer(record))
    elif (stuck := stuck_when_greedy(record)).double().mean() > 0.5:
        finding = f"The greedy policy ended no episode in {_runs(stuck)}, and earns less than exploring did."
        yield Diagnosis(finding, falling_alpha(settings) | longer(record))
    elif hopeful and (gap := untried(record)):
        finding = (
            f"The median run reached {gap.reached:,} of {gap.states:,} states, and left {gap.share:.0%} of their "
            f"actions untried. The values that it learned are above the starting value, so those look worst."
        )
        yield Diagnosis(finding, {"q_init": rounded(10 * gap.top_value, 1)})
    if rise := late_rise(record):
        finding = f"Returns were still improving at the end, from {rise[0]:,.5g} to {rise[1]:,.5g}."
        yield Diagnosis(finding, {settings.unit: 5 * settings.budget})


def _runs(flags: ArrayLike) -> str:
    flags = np.asarray(flags)
    return "the run" if len(flags) == 1 else f"{np.count_nonzero(flags):,} of {len(flags):,} runs"
