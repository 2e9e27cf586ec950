"""Tasks from Gymnasium ids, environments, and functions that make environments."""

import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, find_highest_version, load_env_creator, parse_env_id

from torch_sarsa.envs.gym.arguments import parse_arguments
from torch_sarsa.envs.gym.calls import (
    Env,
    close,
    is_environment,
    is_patched,
    layers,
    timers,
    without_bookkeeping,
)
from torch_sarsa.envs.gym.live import made
from torch_sarsa.envs.gym.reading import live_task
from torch_sarsa.envs.gym.request import Request
from torch_sarsa.envs.gym.stand_ins import stand_in_for, task_of
from torch_sarsa.envs.gym.toy_text import ACTIONS, is_trusted, same_model, toy_text_model
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.envs.simulator.protocol import Simulator
from torch_sarsa.envs.simulator.tasks import simulated_task
from torch_sarsa.envs.task import DEFAULT_LIMIT, ModelTask, StandIn, Task
from torch_sarsa.errors import InputError, unknown
from torch_sarsa.settings.code import extra_parameters, imported_module, named_object


def find_spec(env_id: str) -> EnvSpec | None:
    """Return the spec of an id. Without a version, that is the newest, as in `gymnasium.make`."""
    if env_id not in gymnasium.registry:
        with suppress(gymnasium.error.Error):
            namespace, name, version = parse_env_id(env_id)
            if version is None:
                env_id += f"-v{find_highest_version(namespace, name)}"
    return gymnasium.registry.get(env_id)


def named_code(text: str) -> object:
    """Return what `module:name` or `file.py:name` names, or None if that is an id which importing it registers."""
    where, _, name = text.rpartition(":")
    module = imported_module(where)
    if name in gymnasium.registry or (
        not hasattr(module, name) and (find_spec(name) or not name.isidentifier())
    ):
        return None
    return named_object(text)


def creator_of(spec: EnvSpec) -> Callable[..., Any]:
    try:
        return spec.entry_point if callable(spec.entry_point) else load_env_creator(str(spec.entry_point))
    except (ImportError, AttributeError, gymnasium.error.Error) as error:
        raise InputError(f"Cannot load {spec.id}: {error}") from error


def task_from_id(name: str, env_args: Mapping[str, object], request: Request, others: Iterable[str]) -> Task:
    """Return the task of a registered id. `others` are also suggested for one that is unknown."""
    module, colon, env_id = name.rpartition(":")
    if (spec := find_spec(env_id)) is None:
        raise unknown("environment", env_id, [*others, *gymnasium.registry])
    name, creator = module + colon + spec.id, creator_of(spec)
    arguments = parse_arguments(name, creator, env_args)
    if "map_name" in arguments and arguments["map_name"] is None and arguments.get("desc") is None:
        raise InputError("Without map_name or desc, every copy of the lake would have its own random map.")
    toy_text = isinstance(creator, type) and creator in ACTIONS and not spec.additional_wrappers
    if toy_text and request.options is None and not is_patched(creator):
        return _cached_task(name, _Same(id(spec), spec), tuple(sorted(arguments.items())), request)
    return _spec_task(name, spec, arguments, request)


def task_from_instance(env: Env, request: Request) -> Task:
    """Return the task of the user's own environment, which is stepped itself and never closed."""
    return _task(_name(env), env, None, request)


def task_from_function(
    function: Callable[..., Any], env_args: Mapping[str, object], request: Request
) -> Task:
    """Return the task of a function that makes a model, a simulator or, when called twice, two environments."""
    called = getattr(function, "__name__", "the function")
    arguments = parse_arguments(called, function, env_args)
    if missing := [
        key for key, needed in extra_parameters(function, 0).items() if needed and key not in arguments
    ]:
        raise InputError(
            f"{called} needs {', '.join(missing)}: give each as an environment argument. "
            "For a step function, pass ts.MDP.from_function(step, start=..., actions=...)."
        )

    def make(_: int) -> Any:
        return function(**arguments)

    env, notes = made(called, make, 0)
    if isinstance(env, MDP):
        return ModelTask.of(called, env, notes)
    if isinstance(env, Simulator):
        return simulated_task(env, request.as_numbers)
    if not is_environment(env):
        raise InputError(
            f"{called} must return one gymnasium.Env, a Simulator or an MDP, not {type(env).__name__}."
        )
    other, _ = made(called, make, 0)
    if layers(other)[-1] is layers(env)[-1]:
        return task_from_instance(env, request)
    try:
        if is_trusted(env):
            repeats = is_trusted(other) and same_model(env, other)
        else:
            repeats = stand_in_for(env) == stand_in_for(other)
        return _task(_name(env), env, make, replace(request, live=request.live or not repeats), notes)
    finally:
        close(env)
        close(other)


@dataclass(frozen=True)
class _Same:
    """Makes a spec a cache key by its identity, so that registering its id anew is noticed."""

    identity: int
    spec: EnvSpec = field(compare=False)


@lru_cache(maxsize=16)
def _cached_task(name: str, key: _Same, arguments: tuple[tuple[str, Any], ...], request: Request) -> Task:
    return _spec_task(name, key.spec, dict(arguments), request)


def _from_spec(spec: EnvSpec, arguments: dict[str, Any], limit: int) -> Env:
    # The spec's additional wrappers go round this TimeLimit, and so see truncation.
    return gymnasium.make(spec, max_episode_steps=limit, disable_env_checker=True, **arguments)


def _spec_task(name: str, spec: EnvSpec, arguments: dict[str, Any], request: Request) -> Task:
    make = partial(_from_spec, spec, arguments)
    limit = request.limit or spec.max_episode_steps or DEFAULT_LIMIT
    env, notes = made(name, make, limit)
    try:
        return _task(name, env, make, request, notes, ours=limit)
    finally:
        close(env)


def _name(env: Env) -> str:
    core = layers(env)[-1]
    return str(getattr(getattr(core, "spec", None), "id", type(core).__name__))


def _task(
    name: str,
    env: Env,
    make: Callable[[int], Env] | None,
    request: Request,
    notes: tuple[str, ...] = (),
    ours: int | None = None,
) -> Task:
    """Return the task that `env` is a copy of. `ours` is the limit of a TimeLimit that `make` adds."""
    limits = [timer._max_episode_steps for timer in timers(env)]
    fixed = [timer._max_episode_steps for timer in timers(without_bookkeeping(env))]
    if ours in fixed and len(fixed) == len(limits):
        fixed.remove(ours)
    task = live_task(name, env, make, min(limits, default=DEFAULT_LIMIT), request)
    task = replace(task, longest=min(fixed, default=sys.maxsize), notes=notes + task.notes)
    if request.live or request.options is not None:
        return task
    if is_trusted(env):
        return StandIn.of(ModelTask.of(name, toy_text_model(env, task.masked)), task)
    simulator = None if task.masked else stand_in_for(env)
    return StandIn.of(task_of(simulator), task) if simulator else task
