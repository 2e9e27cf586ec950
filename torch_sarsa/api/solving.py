"""The exact answer to a task that has a model, and the safe one to a log."""

from collections.abc import Mapping
from threading import Thread
from typing import Any

import numpy as np
import torch

from torch_sarsa.api.answers import GIVEN, OPTIMAL, Answer, GainAnswer, LogAnswer, best_return_of
from torch_sarsa.api.sources import policy_source
from torch_sarsa.envs.logs.task import LogTask
from torch_sarsa.envs.model.mdp import Floats, Ints
from torch_sarsa.envs.policy.reading import probabilities
from torch_sarsa.errors import InputError
from torch_sarsa.exact.evaluate import fixed_point, policy_values
from torch_sarsa.exact.gain import best_long_run, long_run
from torch_sarsa.exact.horizon import backward, exploring, following
from torch_sarsa.exact.solve import optimal
from torch_sarsa.machine.limits import free_memory
from torch_sarsa.machine.torch_defaults import with_own_defaults
from torch_sarsa.offline.improvement import improve
from torch_sarsa.rules.policies import epsilon_greedy
from torch_sarsa.settings.combine import NO_DISCOUNT
from torch_sarsa.settings.options import checked
from torch_sarsa.settings.parsers import number, whole
from torch_sarsa.study.defaults import default_gamma
from torch_sarsa.study.plan import amount
from torch_sarsa.study.study import open_task

# Of one step of a horizon: its values and probabilities, and what is worked out from them.
BYTES_A_PAIR = 48


@with_own_defaults
def solve(
    env: Any = "cliff",
    gamma: float | None = None,
    *,
    epsilon: float | None = None,
    policy: Any = None,
    min_count: int | None = None,
    env_args: Mapping[str, Any] | None = None,
    max_episode_steps: int | None = None,
    action_mask: bool | None = None,
    horizon: int | None = None,
    average_reward: bool | None = None,
) -> Answer:
    """Return the `Answer` with the optimal policy and its values, found by dynamic programming.

    Args:
        env: a task that has a model, or a log.
        gamma: the discount. By default, the one that `train` uses on this task.
        epsilon: find instead the values that SARSA approaches while it explores with this ε.
        policy: find instead the values of this policy, in any form that `evaluate` takes.
        min_count: the steps that a log needs of an action in a state to trust it. By default it is chosen from the log.
        horizon: the task ends after so many steps. The policy may differ from step to step.
        average_reward: find the gain and bias, for a task that never ends.
    """
    options = {"env_args": env_args, "max_episode_steps": max_episode_steps, "action_mask": action_mask}
    task = open_task(env, options | {"horizon": horizon, "average_reward": average_reward, "gamma": gamma})
    gamma = checked("gamma", default_gamma(task) if gamma is None else gamma)
    if isinstance(task, LogTask):
        if epsilon is not None or policy is not None:
            raise InputError(
                f"epsilon and policy need a model. To judge a policy by {task.name}, use evaluate."
            )
        min_count = None if min_count is None else checked("min_count", min_count, whole(1))
        return LogAnswer(task, gamma, improve(task.log, gamma, min_count))
    if min_count is not None:
        raise InputError(f"min_count would have no effect: {task.name} is not a log.")
    if (model := task.unwrapped.model) is None:
        problem = f"{task.name} has no model that can be trusted, so no exact answer."
        # The notes of a task that is not live say why it has no model.
        reasons = task.notes if task.notes and not task.live else (problem, *task.notes)
        route = ["Or record a log of it with collect, and solve that."] * (task.states is not None)
        raise InputError(" ".join([*reasons, "train can still learn it.", *route]))
    if policy is not None and epsilon is not None:
        raise InputError("Give epsilon or policy, not both.")
    policy = None if policy is None else probabilities(policy_source(policy), task)
    epsilon = checked("epsilon", 0 if epsilon is None else epsilon, number(0, 1))
    kind = f"ε-greedy fixed point (ε {epsilon:g})" if epsilon else OPTIMAL if policy is None else GIVEN
    if steps := task.ending.get("horizon"):
        if (size := BYTES_A_PAIR * steps * model.mask.size) > free_memory():
            raise InputError(
                f"The values of every step would take {amount(size)}, more memory than is free. "
                "Over so long a time, try average_reward in place of horizon."
            )
        rule = exploring(model, epsilon) if policy is None else following(policy, model)
        return Answer(task, kind, gamma, *backward(model, steps, gamma, rule))
    if task.ending:
        if gamma != 1:
            raise InputError(NO_DISCOUNT)
        return GainAnswer(
            task, kind, best_long_run(model, epsilon) if policy is None else long_run(model, policy)
        )
    if policy is not None:
        given = policy_values(model, policy, gamma)
        return Answer(task, kind, gamma, given.q, given.values, policy)
    if not epsilon:
        best = optimal(model, gamma)
        # `optimal` keeps its latest answer, which must not change with this one.
        q, values = np.array(best.q), np.array(best.values)
        return Answer(task, kind, gamma, q, values, _one_hot(best.policy, model.n_actions))
    q = fixed_point(model, gamma, epsilon=epsilon)
    finite = torch.from_numpy(np.nan_to_num(q))
    chances = epsilon_greedy(finite, epsilon, torch.tensor(model.mask)).numpy() * model.mask
    values = (chances * np.where(model.mask, q, 0)).sum(-1)
    return Answer(task, kind, gamma, q, values, chances)


def solve_with_returns(env: Any, options: Mapping[str, Any]) -> Answer:
    """Return `solve`'s answer with its `best_return`, which takes as long and so is found on another core."""
    task, found = open_task(env, options), []
    rest = {name: options.get(name) for name in ("gamma", "epsilon", "policy", "min_count")}
    if task.ending:
        return solve(task, **rest)
    beside = Thread(target=lambda: found.append(best_return_of(task)), daemon=True)
    beside.start()
    answer = solve(task, **rest)
    _ = answer.policy_return
    beside.join()
    (answer.best_return,) = found
    return answer


def _one_hot(actions: Ints, count: int) -> Floats:
    return np.asarray(np.arange(count) == actions[:, None], np.float64)
