"""Tasks from Gymnasium ids, environments, and functions that make environments."""

import importlib
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.envs.registration import EnvSpec, load_env_creator

from torch_sarsa.envs.gym.arguments import parse_arguments
from torch_sarsa.envs.gym.live import Env, LiveMaker, layers, time_limit, without_bookkeeping
from torch_sarsa.envs.gym.observations import box_ranges, state_labels
from torch_sarsa.envs.gym.toy_text import ACTIONS, is_trusted, same_model, toy_text_model
from torch_sarsa.envs.model.labels import Numbered
from torch_sarsa.envs.task import DEFAULT_LIMIT, Continuous, LiveTask, ModelTask, StandIn, Task
from torch_sarsa.envs.textbook.tasks import CAR_ACTIONS
from torch_sarsa.errors import InputError, unknown

# CartPole's space leaves these unbounded; a pole that has not yet fallen seldom exceeds them.
CART_SPEED, POLE_SPEED = 3.0, 3.5
_ACTION_LABELS = {known.__name__: labels for known, labels in ACTIONS.items()} | {
    "BlackjackEnv": ("stick", "hit"),
    "CartPoleEnv": ("left", "right"),
    "MountainCarEnv": CAR_ACTIONS,
}


def task_from_id(
    name: str, env_args: Mapping[str, object], live: bool, action_mask: bool, other_names: Iterable[str]
) -> Task:
    """Return the task of a registered id. `other_names` are also suggested for one that is unknown."""
    spec = _find_spec(name, other_names)
    try:
        creator = spec.entry_point if callable(spec.entry_point) else load_env_creator(str(spec.entry_point))
    except (ImportError, AttributeError, gymnasium.error.Error) as error:
        raise InputError(f"Cannot load {name}: {error}") from error
    arguments = parse_arguments(name, creator, env_args)
    if "map_name" in arguments and arguments["map_name"] is None and arguments.get("desc") is None:
        raise InputError("Without map_name or desc, every copy of the lake would have its own random map.")
    if isinstance(creator, type) and creator in ACTIONS:
        return _cached_task(name, _Same(spec), tuple(sorted(arguments.items())), live, action_mask)
    return _spec_task(name, spec, arguments, live, action_mask)


def task_from_instance(env: Env, live: bool, action_mask: bool) -> Task:
    """Return the task of the user's own environment, which is stepped itself and never closed."""
    return replace(_describe(_name(env), env, lambda: env, False, None, live, action_mask), max_copies=1)


def task_from_function(
    function: Callable[..., Any], env_args: Mapping[str, object], live: bool, action_mask: bool
) -> Task:
    """Return the task of a function that makes environments. It is called twice, to see what it does."""
    called = getattr(function, "__name__", "the function")
    make = partial(function, **parse_arguments(called, function, env_args))
    if not isinstance(env := make(), gymnasium.Env):
        raise InputError(f"{called} must return one gymnasium.Env, not {type(env).__name__}.")
    other = make()
    if other.unwrapped is env.unwrapped:
        return task_from_instance(env, live, action_mask)
    with closing(env), closing(other):
        repeats = is_trusted(env) and is_trusted(other) and same_model(env, other)
        return _describe(_name(env), env, make, True, None, live or not repeats, action_mask)


class _Same:
    """Makes a spec a cache key, so that registering its id anew is noticed."""

    def __init__(self, spec: EnvSpec) -> None:
        self.spec = spec

    def __hash__(self) -> int:
        return id(self.spec)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.spec is self.spec


@lru_cache(maxsize=16)
def _cached_task(
    name: str, key: _Same, arguments: tuple[tuple[str, Any], ...], live: bool, action_mask: bool
) -> Task:
    return _spec_task(name, key.spec, dict(arguments), live, action_mask)


def _spec_task(name: str, spec: EnvSpec, arguments: dict[str, Any], live: bool, action_mask: bool) -> Task:
    make = partial(gymnasium.make, spec, max_episode_steps=-1, disable_env_checker=True, **arguments)
    try:
        env = make()
    except Exception as error:
        raise InputError(f"Cannot make {name}: {type(error).__name__}: {error}") from error
    with closing(env):
        return _describe(name, env, make, True, spec.max_episode_steps, live, action_mask)


def _find_spec(name: str, other_names: Iterable[str]) -> EnvSpec:
    module, colon, env_id = name.rpartition(":")
    if colon:
        # An installed command lacks the current folder on its path. It stays there for the id's entry point.
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        try:
            importlib.import_module(module)
        except Exception as error:
            raise InputError(
                f"Cannot import {module!r} for {name}: {type(error).__name__}: {error}"
            ) from error
    if env_id not in gymnasium.registry:
        raise unknown("environment", env_id, [*other_names, *gymnasium.registry])
    return gymnasium.registry[env_id]


def _name(env: Env) -> str:
    spec = env.unwrapped.spec
    return spec.id if spec else type(env.unwrapped).__name__


def _describe(
    name: str,
    env: Env,
    make: Callable[[], Env],
    owned: bool,
    limit: int | None,
    live: bool,
    action_mask: bool,
) -> Task:
    """Return the task that `env` is a copy of."""
    for space in ("action_space", "observation_space"):
        if not isinstance(getattr(env, space, None), gymnasium.Space):
            raise InputError(f"{name} must set {space} to a Gymnasium space.")
    actions, states = _action_labels(name, env), state_labels(env.observation_space)
    limit = min(filter(None, (limit, time_limit(env))), default=DEFAULT_LIMIT)
    maker = LiveMaker(name, make, action_mask, owned)
    if action_mask:
        replace(maker, make=lambda: env)(limit).reset()
    longest = time_limit(without_bookkeeping(env)) or sys.maxsize
    task = LiveTask(
        name, actions, states or Continuous(_ranges(env) or ()), limit, maker, action_mask, longest
    )
    if live or not is_trusted(env):
        return task
    return StandIn.of(ModelTask.of(name, toy_text_model(env, action_mask)), task)


def _action_labels(name: str, env: Env) -> tuple[str, ...] | Numbered:
    space, core = env.action_space, type(env.unwrapped)
    if not isinstance(space, spaces.Discrete):
        raise InputError(
            f"{name} has the actions {space}, and TD control needs Discrete ones. "
            "gymnasium.wrappers.DiscretizeAction converts a Box."
        )
    known = core.__module__.startswith("gymnasium.") and core.__name__ in _ACTION_LABELS
    remapped = any(isinstance(part, gymnasium.ActionWrapper) for part in layers(env))
    if known and not remapped and space == spaces.Discrete(len(_ACTION_LABELS[core.__name__])):
        return _ACTION_LABELS[core.__name__]
    return Numbered((int(space.n),), (int(space.start),))


def _ranges(env: Env) -> tuple[tuple[float, float], ...] | None:
    space, core = env.observation_space, env.unwrapped
    if not isinstance(space, spaces.Box):
        return None
    transformed = any(isinstance(part, gymnasium.ObservationWrapper) for part in layers(env))
    if type(core) is CartPoleEnv and space is core.observation_space and not transformed:
        bounds = (core.x_threshold, CART_SPEED, core.theta_threshold_radians, POLE_SPEED)
        return tuple((-bound, bound) for bound in bounds)
    return box_ranges(space)
