"""Calls an environment in the way that it was written: for Gymnasium, for the older `gym`, or for neither."""

import inspect
import random
import sys
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics, TimeLimit

from torch_sarsa.errors import InputError, failure

# Anything with `reset`, `step` and two spaces.
Env = Any
# np.random.seed, to which many environments hand their seed, takes no more.
SHORT_SEEDS = 2**32
HARMLESS = (TimeLimit, OrderEnforcing, PassiveEnvChecker, RecordEpisodeStatistics)


def is_environment(thing: object) -> bool:
    methods = (getattr(thing, name, None) for name in ("reset", "step"))
    return all(map(callable, methods)) and not isinstance(thing, type | gymnasium.vector.VectorEnv)


def layers(env: Env) -> list[Env]:
    """Return the wrappers of `env`, outermost first, and then the environment that they wrap."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def is_unaltered(env: Env) -> bool:
    """Say whether `env` steps as Gymnasium wrote it: no wrapper that matters, and no replaced method."""
    parts = layers(env)
    harmless = all(type(wrapper) in HARMLESS for wrapper in parts[:-1])
    replaced = any({"step", "reset"} & vars(part).keys() for part in parts)
    return harmless and not (replaced or is_patched(type(parts[-1])))


def is_patched(kind: Any) -> bool:
    """Say whether a method of one of Gymnasium's classes, or a function of its module, is somebody else's."""
    methods = [getattr(member, "__func__", member) for member in vars(kind).values() if callable(member)]
    functions = filter(inspect.isfunction, vars(sys.modules[kind.__module__]).values())
    homes = (getattr(each, "__globals__", {}).get("__name__", "") for each in (*methods, *functions))
    return any(home.partition(".")[0] not in ("gymnasium", *sys.stdlib_module_names) for home in homes)


def timers(env: Env) -> list[Any]:
    """Return every `TimeLimit` among the wrappers. The spec has only the outermost, and may be absent."""
    return [part for part in layers(env) if isinstance(part, TimeLimit)]


def without_bookkeeping(env: Env) -> Env:
    """Return what lies under the wrappers that `gymnasium.make` adds, whose work `GymnasiumLive` does."""
    while type(env) in (TimeLimit, OrderEnforcing, PassiveEnvChecker):
        env = env.env
    return env


def mask_method(env: Env) -> Callable[[], Any] | None:
    return next(filter(callable, (getattr(part, "action_masks", None) for part in layers(env))), None)


def own_generators(env: Env) -> list[object]:
    """Return the random generators that an environment keeps, other than Gymnasium's `np_random`."""
    kinds = np.random.Generator | np.random.RandomState | random.Random
    attributes = getattr(layers(env)[-1], "__dict__", {})
    return [value for name, value in attributes.items() if isinstance(value, kinds) and name != "_np_random"]


def close(env: Env) -> None:
    if hasattr(env, "close"):
        env.close()


class Resetter:
    """Gives `reset` the arguments that it takes, and returns (observation, info) even where that gives no info."""

    def __init__(self, name: str, env: Env, options: Mapping[str, Any] | None) -> None:
        self._name, self._env, self._options = name, without_bookkeeping(env), options
        parameters = inspect.signature(self._env.reset).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        self._takes_seed = takes_any or "seed" in parameters
        self._required = {
            key: None
            for key in ("seed", "options")
            if key in parameters and parameters[key].default is inspect.Parameter.empty
        }
        if options is not None and not (takes_any or "options" in parameters):
            raise InputError(f"reset_options would have no effect: reset() of {name} takes no options.")

    def __call__(self, seed: int | None) -> tuple[Any, Any]:
        try:
            returned = self._reset() if seed is None else self._seeded(seed)
        except Exception as error:
            raise failure(f"reset() of {self._name}", error) from error
        if isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], dict):
            return returned
        if returned is None:
            raise InputError(f"reset() of {self._name} must return (observation, info).")
        return returned, {}

    def _reset(self, **seed: int) -> Any:
        options = {} if self._options is None else {"options": dict(self._options)}
        return self._env.reset(**self._required | options | seed)

    def _seeded(self, seed: int) -> Any:
        # Many a reset drops its seed, and none passes it to the spaces, which a random opponent samples.
        if isinstance(core := layers(self._env)[-1], gymnasium.Env):
            core.np_random = np.random.default_rng(seed)
        for offset, name in enumerate(("action_space", "observation_space"), 1):
            if seed_space := getattr(getattr(core, name, None), "seed", None):
                seed_space((seed + offset) % SHORT_SEEDS)
        if not self._takes_seed:
            if callable(getattr(core, "seed", None)):
                core.seed(seed % SHORT_SEEDS)
            return self._reset()
        try:
            return self._reset(seed=seed)
        except ValueError:
            return self._reset(seed=seed % SHORT_SEEDS)
