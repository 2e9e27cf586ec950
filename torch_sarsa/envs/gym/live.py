"""A Gymnasium environment behind the `Live` interface."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from torch_sarsa.envs.gym.observations import encoder
from torch_sarsa.envs.stepping.live import Mask, Observation
from torch_sarsa.errors import InputError, failure

Env = gymnasium.Env[Any, Any]

_UNREADABLE = (ValueError, TypeError, LookupError, OverflowError)


def layers(env: Env) -> list[Env]:
    """Return the wrappers of `env`, outermost first, and then the environment that they wrap."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def time_limit(env: Env) -> int | None:
    """Return the tightest limit among the wrappers. The spec has only the outermost, and may be absent."""
    return min((part._max_episode_steps for part in layers(env) if isinstance(part, TimeLimit)), default=None)


def without_bookkeeping(env: Env) -> Env:
    """Return what lies under the wrappers that `gymnasium.make` adds, whose work `GymnasiumLive` does."""
    while isinstance(env, gymnasium.Wrapper) and type(env) in (TimeLimit, OrderEnforcing, PassiveEnvChecker):
        env = env.env
    return env


@dataclass(frozen=True)
class LiveMaker:
    """A live task's `make`.

    Attributes:
        owned: whether `make` gives a new environment, which is then ours to close.
    """

    name: str
    make: Callable[[], Env]
    masked: bool
    owned: bool

    def __call__(self, limit: int) -> "GymnasiumLive":
        try:
            env = self.make()
        except Exception as error:
            raise failure(f"Making {self.name}", error) from error
        return GymnasiumLive(env, self, limit)


class GymnasiumLive:
    """Counts states and actions from 0, applies the time limit, and lets nothing unchecked through."""

    def __init__(self, env: Env, maker: LiveMaker, limit: int) -> None:
        assert isinstance(env.action_space, gymnasium.spaces.Discrete)
        self.env = env
        self._maker = maker
        self._inner = without_bookkeeping(env)
        self._step = self._inner.step
        self._encode = encoder(env.observation_space)
        self._first_action = int(env.action_space.start)
        self._n_actions = int(env.action_space.n)
        self._masked = maker.masked
        self._steps_left = self._limit = limit

    def reset(self, seed: int | None = None) -> tuple[Observation, Mask]:
        try:
            returned = self._inner.reset() if seed is None else self._inner.reset(seed=int(seed))
        except Exception as error:
            raise failure(f"reset() of {self._maker.name}", error) from error
        if not (isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], dict)):
            raise InputError(f"reset() of {self._maker.name} must return (observation, info).")
        observation, info = returned
        self._steps_left = self._limit
        try:
            state = self._encode(observation)
        except _UNREADABLE:
            raise self._outside(observation) from None
        return state, self._mask(info, terminated=False) if self._masked else None

    def step(self, action: int) -> tuple[Observation, float, bool, bool, Mask]:
        try:
            returned = self._step(action + self._first_action)
        except Exception as error:
            raise failure(f"step() of {self._maker.name}", error) from error
        try:
            observation, paid, terminated, truncated, info = returned
            state = self._encode(observation)
            reward = float(paid)
        except _UNREADABLE:
            raise self._bad_step(returned) from None
        if not isfinite(reward):
            raise self._bad_step(returned)
        self._steps_left -= 1
        mask = self._mask(info, terminated) if self._masked else None
        return state, reward, bool(terminated), self._steps_left <= 0 or bool(truncated), mask

    def close(self) -> None:
        if self._maker.owned:
            self.env.close()

    def _mask(self, info: dict[str, Any], terminated: bool) -> list[bool]:
        name, count = self._maker.name, self._n_actions
        if "action_mask" not in info:
            if terminated:
                return [True] * count
            raise InputError(f"action_mask was asked for, but {name} gives no info['action_mask'].")
        given = np.asarray(info["action_mask"], np.bool_)
        if given.shape != (count,):
            raise InputError(f"The action mask of {name} must have {count} entries, not shape {given.shape}.")
        mask: list[bool] = given.tolist()
        if True in mask:
            return mask
        if terminated:
            # Nothing is chosen there, and a policy over no actions would divide by zero.
            return [True] * count
        raise InputError(f"The action mask of {name} allows no action, in a state that is not terminal.")

    def _outside(self, observation: object) -> InputError:
        space = self.env.observation_space
        return InputError(
            f"{self._maker.name} gave the observation {observation!r}, which is outside {space}."
        )

    def _bad_step(self, returned: Any) -> InputError:
        name = self._maker.name
        if not isinstance(returned, tuple | list) or len(returned) != 5:
            return InputError(
                f"step() of {name} must return (observation, reward, terminated, truncated, info)."
            )
        try:
            self._encode(returned[0])
        except _UNREADABLE:
            return self._outside(returned[0])
        return InputError(f"{name} gave the reward {returned[1]!r}, which is not a finite number.")
