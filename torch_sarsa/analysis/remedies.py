"""Options with which a setting should learn more. Each has a last step, so following them comes to an end."""

from typing import Any

from torch_sarsa.analysis.record import Record
from torch_sarsa.scoring.statistics import headline
from torch_sarsa.settings.combine import UNIVERSAL
from torch_sarsa.settings.methods import METHODS_OFF
from torch_sarsa.settings.options import Settings
from torch_sarsa.study.defaults import own_alpha, value_defaults
from torch_sarsa.study.survey import Survey
from torch_sarsa.study.tuning import GAMMA, LIVE, MODEL, STEPS, Tuning, far_sighted

Remedy = dict[str, Any]
# So many times the default budget is ample.
LONGEST = 5
EXPLORING = {"epsilon-greedy": "epsilon", "softmax": "temperature", "ucb": "ucb_c"}


def afresh(record: Record, **changes: Any) -> Remedy:
    """Return `changes`, and the settings that the model would then be given.

    If the setting had those, the next to try is the plain method at the usual γ, and the last is more steps.
    """
    settings = record.settings
    if settings.values != "table" or is_own(record):
        return changes | falling_alpha(settings) | longer(record)
    far = far_sighted(Survey.of(record.scorer.exact.model).path, record.study.task.limit)
    plain = METHODS_OFF | {"gamma": max(settings.gamma % 1, float(far.value) if far else GAMMA)}
    plain |= record.study.task.ending
    for tried, times in ((changes, 1), (plain | changes, 1), (changes, LONGEST)):
        steps = max(times * _chosen(record, tried).budget, settings.steps or 0)
        chosen = _chosen(record, tried | {"steps": steps}).plain()
        names = (*tried, "q_init", "rate_init", "eta", "alpha", EXPLORING.get(str(settings.policy)), "steps")
        if differing := [name for name in names if name and chosen[name] != record.described[name]]:
            return {name: "none" if chosen[name] is None else chosen[name] for name in differing}
    return {}


def _chosen(record: Record, changes: Remedy) -> Settings:
    """Return the setting with these changes, had its rates, start and budget been left out."""
    settings = record.settings
    general = {name: (UNIVERSAL | MODEL)[name] for name in (*settings.rates, "q_init", "steps")}
    general |= {"episodes": None, "ucb_c": settings.ucb_c and UNIVERSAL["ucb_c"]}
    general |= {name: UNIVERSAL[name] for name in ("eta", "rate_init") if settings.average_reward}
    tuned = Tuning(record.study.task, [settings.changed(general | changes)], {"gamma", "runs", *changes})
    chosen = tuned.settings[0].changed({name: choice.value for name, choice in tuned.choices().items()})
    return chosen.changed(own_alpha(vars(chosen)))


def longer(record: Record) -> Remedy:
    """Return five times the budget, and at least the default number of steps; or nothing, if it was ample."""
    settings, task = record.settings, record.study.task
    usual = value_defaults({"values": settings.values}, settings.ranges).get(
        "steps", LIVE["steps"] if task.live else STEPS
    )
    if headline("steps", record.score("steps")) >= LONGEST * usual:
        return {}
    return {settings.unit: max(5 * settings.budget, usual if settings.steps else 0)}


def falling_alpha(settings: Settings) -> Remedy:
    """Return a step size that falls to 0, if the setting's is constant."""
    return {"alpha": f"linear:{settings.alpha.first or 0.5:g}:0"} if settings.alpha.kind == "constant" else {}


def is_own(record: Record) -> bool:
    """Whether the user's code learns, which may keep starting values of its own."""
    return ":" in record.described["algo"]
