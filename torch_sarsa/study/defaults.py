"""The defaults that depend on the task and on the kind of values. None depends on a Gymnasium id."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from torch_sarsa.envs.task import SimulatedTask, Task
from torch_sarsa.settings.code import learner_kind
from torch_sarsa.settings.combine import combinations
from torch_sarsa.settings.methods import METHODS_OFF
from torch_sarsa.settings.options import LINEAR_VALUES, Settings
from torch_sarsa.study.prediction import prediction_choices
from torch_sarsa.study.replaying import replay_defaults
from torch_sarsa.study.survey import Survey
from torch_sarsa.study.tuning import LIVE, MODEL, Choice, Tuning, far_sighted
from torch_sarsa.values.features import Ranges
from torch_sarsa.values.modules import LinearValues
from torch_sarsa.values.ordinary import takes_runs

# A whole return is far noisier than a TD target.
MONTE_CARLO_ALPHA = "linear:0.05:0"
NETWORK = {
    "activation": "bump",
    "optimizer": "normalised",
    "trace": "accumulating",
    "epsilon": "linear:0.3:0",
    "episodes": None,
    "steps": 100_000,
    "hidden": 32,
    "dtype": "float32",
}
CONTINUOUS_NETWORK = {"hidden": 128, "epsilon": "linear:0.1:0", "gamma": 0.99, "steps": 2_000_000}
NETWORK_ALPHAS, NETWORK_LAM = {"normalised": 0.2, "sgd": 0.001, "rmsprop": 0.01, "adam": 0.001}, 0.8
PLANNING_STEPS, MOST_RESTARTS = 10, 2**17
# Cells in a table, and terms in a Fourier basis, by default.
MOST_CELLS, USUAL_TERMS = 10_000, 256


def settings_for(
    task: Task, given: Mapping[str, Any], optional: Collection[str]
) -> tuple[list[Settings], dict[str, Choice]]:
    """Return every combination of the options given, and the defaults that were chosen for them from the model."""
    shared = {**(LIVE if task.live else MODEL), **task.defaults}

    def expanded(chosen: Mapping[str, Any]) -> list[Settings]:
        return combinations(given, lambda each: _defaults_for(task, each, shared, chosen), optional)

    settings = expanded({})
    if unlike_control := _unlike_control(task, settings):
        shared |= unlike_control
        settings = expanded({})
    choices = _choices_for(task, settings, given)
    return expanded(
        {name: choice.value for name, choice in choices.items()}
    ) if choices else settings, choices


def _unlike_control(task: Task, settings: Sequence[Settings]) -> dict[str, Any]:
    """Return what a job with prediction or Monte Carlo changes, for all its settings so that they can be compared."""
    changes = {}
    if task.model and not task.obstacle and any(x.predicted or x.algo == "monte-carlo" for x in settings):
        # A task's own settings are for TD control. These may take far longer over an episode.
        changes = {name: MODEL.get(name) for name in ("alpha", "epsilon", "steps", "episodes", "runs")}
    # A behaviour that stopped exploring would stop taking the target's actions.
    return changes | ({"epsilon": 0.3} if any(x.predicted and x.epsilon for x in settings) else {})


def _defaults_for(
    task: Task, options: Mapping[str, Any], shared: Mapping[str, Any], chosen: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the defaults of one combination. Each layer overrides those before it."""
    defaults = {**shared, "max_episode_steps": task.limit, **replay_defaults(task, options)}
    if defaults.get("episodes"):
        defaults["steps"] = None
    defaults |= value_defaults(options, defaults.get("ranges", task.ranges))
    if defaults["values"] == "tiles":
        defaults |= {name: task.defaults[name] for name in task.defaults.keys() & {"bins", "tilings"}}
    if defaults["values"] not in LINEAR_VALUES:
        defaults["runs"] = min(defaults["runs"], 16)
        defaults["steps"] = min(defaults["steps"], LIVE["steps"]) if task.live else defaults["steps"]
    defaults["runs"] = min(defaults["runs"], task.max_copies)
    if {**defaults, **options}.get("planning_steps"):
        defaults |= _learned_model(task, options.get("planning"))
    if task.grid:
        rows = task.grid.rows
        defaults["bins"] = max(2, max(len(rows), len(rows[0])) // 2)
    defaults |= {**task.ending, **chosen}
    return defaults | own_alpha({**defaults, **options})


def own_alpha(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the α of a method whose updates are not TD's samples. It holds on every task and in every sweep."""
    if options.get("planning") == "prioritised" and options["planning_steps"]:
        return {"alpha": 1.0}  # An expected update has no noise to average out.
    if options.get("algo") != "monte-carlo" or options["values"] not in LINEAR_VALUES:
        return {}
    # Under a fixed policy all of a pair's returns are alike, so their mean is best.
    averages = options["values"] == "table" and options.get("target_policy")
    return {"alpha": "1/visits" if averages else MONTE_CARLO_ALPHA}


def _learned_model(task: Task, planning: str | None) -> dict[str, Any]:
    """Return the kind and size of model that planning needs, as far as the task's exact model shows them."""
    if not (model := task.model):
        return {}
    survey = Survey.of(model)
    # With the average reward, an end leads on to any of the starts.
    restarts = survey.restarts if task.ending.get("average_reward") else 0
    # On a certain task counting would learn the same, more slowly.
    certain = not (survey.random or restarts or model.estimated) and planning != "prioritised"
    # A simulator may change, or do what was not sampled, and so have outcomes that its model lacks.
    spare = survey.pairs if isinstance(task.unwrapped, SimulatedTask) else 0
    room = survey.arrivals - survey.pairs + min(restarts, MOST_RESTARTS) + spare
    return {"extra_outcomes": room, "planning_model": "last" if certain else "counted"}


def value_defaults(options: Mapping[str, Any], ranges: Ranges | None) -> dict[str, Any]:
    """Return the kind of values and what suits it. `ranges` are those of the numbers observed, if any are."""
    usual = "tiles" if ranges and learner_kind(options.get("algo")) != "table" else "table"
    values = options.get("values", "linear" if "features" in options else usual)
    count = len(ranges) if ranges else 2
    defaults = {"values": values, "ranges": ranges, "order": _most_along(count, USUAL_TERMS, 15)}
    if "planning" in options:
        defaults["planning_steps"] = PLANNING_STEPS
    if values == "tiles":
        # With more numbers, fewer and wider tiles spread each step further, and more tilings keep the detail.
        defaults |= {"bins": 8} if count <= 4 else {"bins": max(2, 30 // count), "tilings": 32}
    elif values == "table":
        defaults["bins"] = _most_along(count, MOST_CELLS, 20)
    else:
        defaults |= NETWORK | (CONTINUOUS_NETWORK if ranges else {})
        if takes_runs(values):
            defaults |= {"optimizer": "rmsprop", "dtype": "float64"}
        optimizer = options.get("optimizer", defaults["optimizer"])
        defaults["alpha"] = f"linear:{network_alpha(optimizer, options.get('lam')):g}:0"
        other_method = any(
            options.get(name, off) != off for name, off in METHODS_OFF.items() if name != "average_reward"
        )
        other_method |= options.get("algo") == "monte-carlo"
        # A learned table or tiles go on as they began, without traces.
        untraced = learner_kind(options.get("algo")) or isinstance(
            getattr(values, "module", None), LinearValues
        )
        if optimizer == "normalised" and not other_method and not untraced:
            defaults["lam"] = NETWORK_LAM
    return defaults


def network_alpha(optimizer: str, lam: float | None) -> float:
    """Return where α starts. Longer traces pile more updates on each weight, so they get a smaller one."""
    share = min(1, max(0.05, (1 - (lam or 0)) / (1 - NETWORK_LAM)))
    return float(f"{NETWORK_ALPHAS[optimizer] * share:.2g}")


def _most_along(count: int, total: int, most: int) -> int:
    """Return the largest n, from 2 to `most`, for which (n + 1)^count is within `total`."""
    return max(2, min(most, int(total ** (1 / count) + 1e-9) - 1))


def default_gamma(task: Task) -> float:
    """Return the γ at which the task is solved, where none is given."""
    if task.ending:
        return 1.0
    far = far_sighted(Survey.of(task.model).path, task.limit) if task.model and not task.defaults else None
    return float(far.value if far else {**MODEL, **task.defaults}["gamma"])


def _choices_for(task: Task, settings: Sequence[Settings], given: Collection[str]) -> dict[str, Choice]:
    """Return what is chosen from the model in place of the general defaults. A task's own settings are kept."""
    tuned = Tuning(task, settings, given).choices() if task.model and not task.defaults else {}
    settings = [each.changed({name: choice.value for name, choice in tuned.items()}) for each in settings]
    choices = tuned | prediction_choices(task, settings, given)
    if all(own_alpha(vars(each)) for each in settings):
        choices.pop("alpha", None)
    return choices
