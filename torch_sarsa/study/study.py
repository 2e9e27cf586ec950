"""A study: one task, and every combination of settings to train on it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from torch_sarsa.envs.catalog import BUILT_INS, load_task
from torch_sarsa.envs.logs.task import LogTask
from torch_sarsa.envs.model.mdp import Ints
from torch_sarsa.envs.model_file import is_model_file, read_model
from torch_sarsa.envs.policy.start import like_the_start, with_fitted_start
from torch_sarsa.envs.task import LiveTask, SimulatedTask, Task, from_gymnasium
from torch_sarsa.settings.options import CODE_OPTIONS, OPTIONS, Settings, checked, plain
from torch_sarsa.settings.stored import Stored
from torch_sarsa.study.bins import bin_edges
from torch_sarsa.study.checks import (
    check_device,
    check_finite,
    check_fit,
    check_tensors,
    take_tensors,
    wants_numbers,
)
from torch_sarsa.study.defaults import settings_for
from torch_sarsa.study.endings import with_ending
from torch_sarsa.study.prediction import check_learnable, read_policy_options
from torch_sarsa.study.replaying import check_replay, for_replay
from torch_sarsa.study.tuning import Choice
from torch_sarsa.values.choose import make_module
from torch_sarsa.values.probes import probe
from torch_sarsa.values.space import Space

TASK_OPTIONS = ("env_args", "max_episode_steps", "live", "action_mask", "max_states")
VALUE_CODE = ("values", "features")


@dataclass(frozen=True, eq=False)
class Study:
    """What a job trains, already checked.

    Attributes:
        source: the built-in name, Gymnasium id or name of code that gives the task again, if there is one.
        swept: the options that the user set, which a study file must list even where they vary.
        edges: for each setting, where the bins of its curves end.
        tensors: given in place of numbers, so that gradients reach them.
        grid_width: of a grid whose model has been set aside, to play it live.
        choices: the defaults that were chosen from the model, by option.
    """

    task: Task
    source: str | None
    settings: list[Settings]
    swept: list[str]
    edges: list[Ints]
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    grid_width: int | None = None
    choices: Mapping[str, Choice] = field(default_factory=dict)

    @cached_property
    def space(self) -> Space:
        task, grid = self.task, self.task.grid
        n_states = None if task.states is None else len(task.states)
        return Space(
            len(task.actions),
            n_states,
            self.settings[0].ranges,
            len(grid.rows[0]) if grid else self.grid_width,
        )

    @property
    def own_env(self) -> bool:
        """Whether the task is stepped by the user's own code, which a saved run never imports."""
        return isinstance(self.task.unwrapped, LiveTask | SimulatedTask) and ":" in (self.source or ":")

    @property
    def replays(self) -> bool:
        """Whether the task is a log, on which no policy can be tried."""
        return isinstance(self.task, LogTask)

    @property
    def falls(self) -> bool:
        return self.task.model is not None and self.task.model.fall is not None

    @cached_property
    def described(self) -> list[dict[str, Any]]:
        """The settings as JSON holds them, with the user's own code by name."""
        names = {option: code_names(option, [s[option] for s in self.settings]) for option in CODE_OPTIONS}
        return [
            s.plain() | {key: names[key].get(s[key], plain(s[key])) for key in names} for s in self.settings
        ]

    def includes(self, options: Mapping[str, Any]) -> bool:
        """Say whether some setting has all these values, as `described` gives them."""
        if (names := tuple(options)) not in self._combinations:
            self._combinations[names] = {tuple(map(row.get, names)) for row in self.described}
        return tuple(options.values()) in self._combinations[names]

    @cached_property
    def _combinations(self) -> dict[tuple[str, ...], set[tuple[Any, ...]]]:
        return {}

    @property
    def stored(self) -> list[Stored]:
        """The arrays that the settings hold, each once."""
        return list({x: x for each in self.settings for x in vars(each).values() if isinstance(x, Stored)})

    @cached_property
    def varied(self) -> dict[str, list[Any]]:
        """Each setting's value of every option, or number of the user's rule, that the user varied."""
        rows = [{name: row[name] for name in self.swept if OPTIONS[name].swept} for row in self.described]
        rows = [row | settings["algo_args"] for row, settings in zip(rows, self.described, strict=True)]
        columns = {
            name: [row.get(name) for row in rows] for name in dict.fromkeys(k for row in rows for k in row)
        }
        return {
            name: values
            for name, values in columns.items()
            if len(set(values) - ({None} if name != "lam" else set())) > 1
        }

    @cached_property
    def labels(self) -> list[str]:
        """A short name for each setting: its algorithm, and whatever else sets it apart."""
        labels, kinds = [], len({row["values"] for row in self.described})
        # A default can follow a swept option, as a network's α follows λ. Each kind of values has its own anyway.
        following = [
            name for name in ("alpha", "lam") if len({(r["values"], r[name]) for r in self.described}) > kinds
        ]
        for index, row in enumerate(self.described):
            own = {name: values[index] for name, values in self.varied.items() if name != "algo"}
            own |= {name: row[name] for name in following if name not in own}
            words = [f"{name}={short(value)}" for name, value in own.items() if value is not None]
            labels.append(" ".join([short(row["algo"], code=True), *words]))
        repeated = {label for label, count in Counter(labels).items() if count > 1}
        return [f"{label} #{i + 1}" if label in repeated else label for i, label in enumerate(labels)]

    def probes(self) -> dict[str, list[float]]:
        """Return what each of the user's values and features that are at hand computes, by its name."""
        own = {
            row[option]: settings
            for settings, row in zip(self.settings, self.described, strict=True)
            for option in VALUE_CODE
            if callable(settings[option])
        }
        return {
            name: probe(make_module(settings, self.space, 1), self.space, getattr(torch, settings.dtype))
            for name, settings in own.items()
        }

    def only(self, settings: list[Settings]) -> "Study":
        """Return a study of other settings on the same task, with one bin to a curve."""
        settings = [
            replace(each, curve_points=1, exact_points=None, snapshots=None, metrics=None)
            for each in settings
        ]
        return replace(self, settings=settings, edges=[bin_edges(each, 1) for each in settings], tensors={})


def short(value: Any, code: bool = False) -> str:
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).rpartition(":")[2] if code else str(value)


def code_names(option: str, values: list[Any]) -> dict[Callable[..., Any], str]:
    """Return a different name for each of the user's functions among `values`, even for two lambdas."""
    names: dict[Callable[..., Any], str] = {}
    seen: Counter[str] = Counter()
    for function in dict.fromkeys(filter(callable, values)):
        name = plain(function)
        if option in VALUE_CODE and isinstance(function, nn.Module):
            # As with <lambda>, the brackets say that no import finds it.
            name = f"{name.replace(':', ':<')}>"
        seen[name] += 1
        names[function] = name if seen[name] == 1 else f"{name}#{seen[name]}"
    return names


def open_task(env: Any, options: Mapping[str, Any]) -> Task:
    """Return the task of ENV and the options among `options` that shape it."""
    given = {name: checked(name, options[name]) for name in TASK_OPTIONS if options.get(name) is not None}
    task = load_task(
        read_model(env) if is_model_file(env) else env, **given, as_numbers=wants_numbers(options)
    )
    return with_ending(task, options)


def make_study(env: Any, options: Mapping[str, Any], optional: Collection[str] = ()) -> Study:
    """Return the study that these options describe, or raise an error that says what is wrong with them.

    Args:
        optional: options that are dropped, rather than refused, if they would have no effect.
    """
    given = {name: value for name, value in options.items() if value is not None}
    like = like_the_start(given)
    given, optional = like | given, {*optional, *like}
    tensors = take_tensors(given)
    task = open_task(env, given)
    if task.states is not None and "ranges" in like:
        del given["ranges"]  # So that the start is refused, and not an option that nobody gave.
    task, given = for_replay(task, given | read_policy_options(given, task))
    settings, choices = settings_for(task, given, optional)
    for each in settings:
        check_fit(each, task)
        check_finite(each, task)
        check_learnable(each, task)
        check_replay(each, task)
    check_device(settings[0].device)
    all_runs = sum(each.runs for each in settings)
    source = (
        env
        if isinstance(env, str)
        and (env in BUILT_INS or from_gymnasium(task) or isinstance(task.unwrapped, SimulatedTask))
        else None
    )
    edges = [bin_edges(each, all_runs) for each in settings]
    study = Study(
        task,
        source,
        settings,
        [name for name in OPTIONS if name in given],
        edges,
        tensors,
        choices=choices,
    )
    for place, each in enumerate(settings):
        if tensors:
            check_tensors(tensors, each, study.space)
        settings[place] = with_fitted_start(each, task, study.space)
    return study
