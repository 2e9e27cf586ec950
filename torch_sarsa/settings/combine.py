"""Expands the options given into settings: every combination, with defaults filled in and nonsense refused."""

import math
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import product
from typing import Any

from torch_sarsa.errors import InputError
from torch_sarsa.settings.code import extra_parameters, imported
from torch_sarsa.settings.options import CODE_OPTIONS, LINEAR_VALUES, OPTIONS, SIZE_OPTIONS, Settings, checked
from torch_sarsa.settings.parsers import MAX_SWEEP, Schedule, alternatives, number

Options = dict[str, Any]

UNIVERSAL: Options = {
    "algo": "sarsa",
    "q_init": 0.0,
    "first_reward_reset": False,
    "policy": "epsilon-greedy",
    "temperature": 1.0,
    "ucb_c": 1.0,
    "double": False,
    "n_step": 1,
    "trace": "replacing",
    "planning_steps": 0,
    "values": "table",
    "tilings": 8,
    "seed": 0,
    "env_args": {},
    "live": False,
    "device": "cpu",
    "engine": "auto",
}
# Options that mean something only beside another: when they do, and how to say it.
CONDITIONS: dict[str, tuple[Callable[[Options], bool], str]] = {
    "epsilon": (lambda o: o["policy"] == "epsilon-greedy" or _takes(o, "epsilon"), "policy epsilon-greedy"),
    "temperature": (lambda o: o["policy"] == "softmax" or _takes(o, "temperature"), "policy softmax"),
    "ucb_c": (lambda o: o["policy"] == "ucb", "policy ucb"),
    "trace": (lambda o: o.get("lam") is not None, "lam"),
    "tilings": (lambda o: o["values"] == "tiles", "values tiles"),
    "hidden": (lambda o: o["values"] == "mlp", "values mlp"),
    "bins": (
        lambda o: o["values"] == "tiles" or (o["values"] == "table" and o.get("ranges") is not None),
        "values tiles, or a table of continuous observations",
    ),
}


def combinations(
    given: Mapping[str, Any], defaults: Callable[[Options], Mapping[str, Any]], optional: Collection[str] = ()
) -> list[Settings]:
    """Return the settings for each combination, the options declared first changing slowest.

    An option applies to the combinations in which it means something, and is refused if there are none.

    Args:
        defaults: gives those that depend on the task, from the options chosen for one combination.
        optional: options that are not refused for that.
    """
    axes = {name: _values(name, value) for name, value in given.items() if value is not None}
    if "episodes" in axes and "steps" in axes:
        raise InputError("Give the budget as episodes or as steps, not both.")
    names = [name for name in OPTIONS if name in axes]
    if (count := math.prod(map(len, axes.values()))) > MAX_SWEEP:
        raise InputError(f"That is {count:,} combinations; the most is {MAX_SWEEP:,}.")
    found: dict[str, Settings] = {}
    for values in product(*(axes[name] for name in names)):
        settings = _filled(dict(zip(names, values, strict=True)), defaults)
        found.setdefault(repr(settings), settings)
    for name in (CONDITIONS.keys() & axes.keys()) - set(optional):
        if all(settings[name] is None for settings in found.values()):
            raise InputError(f"{name} would have no effect: it needs {CONDITIONS[name][1]}.")
    for name in () if "algo_args" in optional else axes.get("algo_args", [{}])[0]:
        if not any(name in settings.algo_args for settings in found.values()):
            raise InputError(f"algo_args {name} would have no effect: no rule or policy here takes it.")
    return list(found.values())


def _values(name: str, value: Any) -> list[Any]:
    if name == "algo_args":
        swept = {
            key: [checked(key, each, number()) for each in checked(key, values, alternatives)]
            for key, values in checked(name, value).items()
        }
        return [dict(zip(swept, values, strict=True)) for values in product(*swept.values())]
    if name not in OPTIONS or not OPTIONS[name].swept:
        return [checked(name, value)]
    listed = checked(name, value, partial(alternatives, tuples=name in SIZE_OPTIONS))
    parsed = [None if name == "lam" and each in (None, "none") else checked(name, each) for each in listed]
    return [imported(each) for each in parsed] if name in CODE_OPTIONS else parsed


def _filled(chosen: Options, defaults: Callable[[Options], Mapping[str, Any]]) -> Settings:
    fallback = dict(defaults(chosen))
    if "episodes" in chosen or "steps" in chosen:
        fallback |= {"episodes": None, "steps": None}
    options = UNIVERSAL | fallback | chosen
    options |= {name: None for name, (applies, _) in CONDITIONS.items() if not applies(options)}
    options.setdefault("dtype", "float32" if options["device"].startswith("mps") else "float64")
    taken = extra_parameters(options["algo"], 1) | {
        name: required
        for name, required in extra_parameters(options["policy"], 2).items()
        if name not in CONDITIONS
    }
    options["algo_args"] = {key: value for key, value in chosen.get("algo_args", {}).items() if key in taken}
    for name, required in taken.items():
        if required and name not in options["algo_args"]:
            raise InputError(
                f"Your function needs a value for {name}: give it with --algo-arg {name}=NUMBER."
            )
    return refuse_unsound(Settings(**options))


def refuse_unsound(settings: Settings) -> Settings:
    if reason := _unsound(settings):
        raise InputError(reason)
    return settings


def _takes(options: Options, name: str) -> bool:
    return name in extra_parameters(options["policy"], 2)


def _unsound(s: Settings) -> str | None:
    """Return why the combination has no sound meaning, if it has none."""
    traces, alpha = s.lam is not None, Schedule.parse(s.alpha)
    most_alpha = 2 if s.values == "tiles" else 1
    by_visits = any(str(rate).startswith("1/visits") for rate in (s.alpha, s.epsilon, s.temperature))
    tabular = {
        "a 1/visits schedule": by_visits,
        "policy ucb": s.policy == "ucb",
        "first_reward_reset": s.first_reward_reset,
        "planning_steps": s.planning_steps > 0,
    }
    linear = {"double": s.double, "n_step": s.n_step > 1, "lam": traces}
    reasons = {
        "n_step and lam are two ways to spread credit over many steps; choose one.": traces and s.n_step > 1,
        "double cannot go with lam: a trace belongs to one table, and each step updates either.": traces
        and s.double,
        "alpha 1/visits cannot go with lam: one step moves every traced pair by the same α.": traces
        and alpha.kind == "visits",
        "first_reward_reset needs one-step updates: with n_step or lam, no one reward is the target.": (
            s.first_reward_reset and (traces or s.n_step > 1)
        ),
        "true-online traces are derived for sarsa; use replacing or accumulating.": s.trace == "true-online"
        and s.algo != "sarsa",
        "true-online traces cannot go with planning_steps, which changes the values that they correct for.": (
            s.trace == "true-online" and s.planning_steps > 0
        ),
        f"alpha cannot be {s.alpha}: above {most_alpha} it overshoots. It must be at most {most_alpha}.": (
            alpha.kind in ("constant", "linear", "exp") and max(alpha.numbers[:2]) > most_alpha
        ),
        "mps has no float64; use dtype float32.": s.device.startswith("mps") and s.dtype == "float64",
        "q_init cannot be set for your own module, which makes its own starting values.": callable(s.values)
        and s.q_init != 0,
    }
    for name in ("q_init", "temperature", "ucb_c"):
        reasons[f"{name} {s[name]} is too large for float32."] = (
            s.dtype == "float32" and abs(Schedule.parse(s[name] or 0).numbers[0]) > 3e38
        )
    for name, used in tabular.items():
        reasons[f"{name} keeps a record for each state, so it needs values table."] = (
            used and s.values != "table"
        )
    for name, used in linear.items():
        reasons[f"{name} needs values table or tiles: a network learns by plain one-step updates."] = (
            used and s.values not in LINEAR_VALUES
        )
    return next((reason for reason, holds in reasons.items() if holds), None)
