"""From whatever the user gives as ENV to a `Task`. Gymnasium is imported only for its own tasks."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from torch_sarsa.envs.files.readers import READERS, file_task
from torch_sarsa.envs.model.mdp import MDP
from torch_sarsa.envs.options import parse_options
from torch_sarsa.envs.task import ModelTask, Task, from_gymnasium
from torch_sarsa.envs.textbook.tasks import BUILT_INS
from torch_sarsa.errors import InputError

__all__ = ["BUILT_INS", "TRUSTED_IDS", "load_task"]

# The Gymnasium ids that become exact models.
TRUSTED_IDS = ("FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", "Taxi-v4")


def load_task(
    env: object,
    env_args: Mapping[str, object] | None = None,
    *,
    max_episode_steps: int | None = None,
    live: bool = False,
    action_mask: bool = False,
) -> Task:
    """Return the task that `env` stands for. The caller has checked the options, but not what `env_args` holds.

    Args:
        env: a built-in name, a Gymnasium id, the path of a grid map (.txt) or transition table (.csv),
            an `MDP`, a `gymnasium.Env`, a function that makes one, or a `Task`.
        env_args: its arguments, typed or as text.
        max_episode_steps: replaces its time limit.
        live: step a Gymnasium environment itself, even where it has a model.
        action_mask: obey a Gymnasium environment's `info["action_mask"]`.
    """
    task = _resolve(env, env_args or {}, live, action_mask)
    if action_mask and not from_gymnasium(task):
        raise InputError(f"action_mask needs a Gymnasium id, environment or function; {task.name} is none.")
    task = task.in_gymnasium() if live else task
    return replace(task, defaults=dict(task.defaults), limit=max_episode_steps or task.limit)


def _resolve(env: object, env_args: Mapping[str, object], live: bool, action_mask: bool) -> Task:
    if isinstance(env, Task | MDP):
        _refuse_arguments(env_args, f"a ready-made {type(env).__name__}")
        return env if isinstance(env, Task) else ModelTask.of("mdp", env)
    if isinstance(env, str) and env in BUILT_INS:
        return _built_in(env, **parse_options(env, BUILT_INS[env].options, env_args))
    if isinstance(env, os.PathLike) or (isinstance(env, str) and Path(env).suffix.lower() in READERS):
        return file_task(Path(env), env_args)

    import gymnasium

    from torch_sarsa.envs.gym import tasks as gymnasium_tasks

    if isinstance(env, str):
        if env not in gymnasium.registry and ":" not in env and Path(env).suffix:
            return file_task(Path(env), env_args)
        return gymnasium_tasks.task_from_id(env, env_args, live, action_mask, other_names=BUILT_INS)
    if isinstance(env, gymnasium.Env):
        _refuse_arguments(env_args, "an environment that is already made")
        return gymnasium_tasks.task_from_instance(env, live, action_mask)
    if callable(env):
        return gymnasium_tasks.task_from_function(env, env_args, live, action_mask)
    raise InputError(
        "env must be a built-in name, a Gymnasium id, a .txt or .csv file, an MDP, one gymnasium.Env "
        f"or a function that makes one, not {type(env).__name__}."
    )


def _refuse_arguments(env_args: Mapping[str, object], what: str) -> None:
    if env_args:
        raise InputError(f"env_args ({', '.join(map(str, env_args))}) cannot change {what}.")


@lru_cache(maxsize=16)
def _built_in(name: str, **options: object) -> Task:
    entry = BUILT_INS[name]
    built = entry.build(**options)
    task = ModelTask.of(name, built) if isinstance(built, MDP) else built
    return replace(task, limit=entry.limit, defaults=entry.defaults)
