"""The fixed policies of a setting on its task: their exact values, and the refusal of what cannot be learned."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.envs.model.mdp import MDP, Flags
from torch_sarsa.envs.policy.acting import chances_of
from torch_sarsa.envs.policy.reading import Pairs, probabilities, read_policies
from torch_sarsa.envs.task import ModelTask, Task
from torch_sarsa.errors import InputError
from torch_sarsa.exact.errors import TooLarge, remembered
from torch_sarsa.rules.policies import greedy
from torch_sarsa.settings.options import EXPLORING, Settings
from torch_sarsa.settings.prediction import BEHAVIOUR, is_fixed, is_off_policy
from torch_sarsa.settings.stored import Stored
from torch_sarsa.settings.wording import typed
from torch_sarsa.study.tuning import ALL_STEPS, ALPHA, LEAST_ALPHA, RUNS, SETTLING, Choice, rounded

if TYPE_CHECKING:
    from torch_sarsa.exact.prediction import Prediction


def read_policy_options(given: Mapping[str, Any], task: Task) -> dict[str, list[Any]]:
    """Return the values of `policy` and `target_policy`, with each fixed policy in the task's own terms."""
    names = {"policy": EXPLORING, "target_policy": (BEHAVIOUR,)}
    read = {
        option: read_policies(given[option], task, names[option]) for option in names.keys() & given.keys()
    }
    for target in read.get("target_policy", ()):
        if target in ("greedy", *EXPLORING) or (callable(target) and not is_fixed(target)):
            raise InputError(
                "A target_policy must be fixed: it goes by the state alone. To learn about the greedy policy, "
                f"use {typed(algo='q-learning')}."
            )
    return read


def exact_prediction(settings: Settings, task: Task) -> "Prediction | None":
    """Return what the setting should learn, if it is about a fixed policy whose values can be worked out."""
    if not (settings.predicted and task.model):
        return None
    behaviour = settings.policy if is_fixed(settings.policy) else "random"
    limit = None if settings.average_reward else task.limit
    with suppress(TooLarge):
        return _prediction(task.model, settings.predicted, behaviour, settings.gamma, limit)
    return None


@remembered
def _prediction(model: MDP, target: str, behaviour: str, gamma: float, limit: int | None) -> "Prediction":
    """Without a `limit` the task never ends, and the values are those of the average reward."""
    from torch_sarsa.exact.gain_prediction import GainPrediction
    from torch_sarsa.exact.prediction import Prediction

    task = ModelTask.of("", model)
    policy, takes = probabilities(target, task), probabilities(behaviour, task) > 0
    if limit is None:
        return GainPrediction.in_long_run(model, policy, takes)
    return Prediction.of(model, policy, takes, gamma, limit)


def prediction_choices(task: Task, settings: Sequence[Settings], given: Collection[str]) -> dict[str, Choice]:
    """Return α and a budget in which TD settles on the values of fixed policies, however far ahead those look."""
    bootstraps = [each for each in settings if each.algo != "monte-carlo"]
    if not (
        task.model and bootstraps and all(each.predicted and each.values == "table" for each in settings)
    ):
        return {}
    if not (exact := [found for each in bootstraps if (found := exact_prediction(each, task))]):
        return {}
    slowest = max(exact, key=lambda each: each.pairs.sum() * each.horizon)
    needed = 2 * SETTLING * slowest.pairs.sum() * slowest.horizon
    why, choices = f"the policy's values look about {slowest.horizon:,.0f} steps ahead", {}
    steps = min(each.steps or each.budget * slowest.horizon for each in settings)
    if not {"steps", "episodes"} & set(given) and needed / ALPHA > steps:
        steps = int(rounded(min(needed / ALPHA, max(steps, ALL_STEPS / 8))))
        choices = {"steps": Choice(steps, why), "runs": Choice(max(2, min(RUNS, ALL_STEPS // steps)), why)}
    # A fixed policy comes to some pairs far more seldom than to others, so each needs an α by its own visits.
    slow = rounded(max(1, 1.5 * slowest.horizon / min(map(_reach, bootstraps))))
    falling = f"linear:{rounded(min(ALPHA, max(LEAST_ALPHA, needed / steps)), 1):g}:0"
    by_visits = all(map(_bears_alpha_1, bootstraps))
    choices["alpha"] = Choice(f"{slow:.0f}/({slow:.0f}+visits)" if by_visits else falling, why)
    return {name: choice for name, choice in choices.items() if name not in given}


def _reach(settings: Settings) -> float:
    """Return about how many steps one update looks ahead. A correction may cut that to one."""
    return 1 if settings.correction else settings.n_step / (1 - min(settings.lam or 0, 0.9))


def _bears_alpha_1(settings: Settings) -> bool:
    """Say whether an update at α 1 stays among the values. Ratios π / μ and piled-up traces make it overshoot."""
    ratios = is_off_policy(settings) and (
        settings.algo != "expected-sarsa" or settings.correction == "importance"
    )
    return not (
        ratios or settings.trace == "accumulating" or (settings.average_reward and settings.n_step > 1)
    )


def predicted_policy(settings: Settings) -> Any:
    """Return the fixed policy whose values are learned, or None. A saved run has only the name of the user's own."""
    if (policy := settings.predicted) and not is_fixed(policy):
        again = typed(**{"policy" if settings.target_policy == BEHAVIOUR else "target_policy": policy})
        raise InputError(f"These are the values of your own {policy}. Name it again, with {again}.")
    return policy


def state_values(q: Tensor, legal: Flags, settings: Settings, task: Task) -> tuple[Tensor, Tensor]:
    """Return π and V(s) = Σₐ π(a|s) Q(s, a), for [..., S, A] `q`. π is the policy predicted, or else greedy."""
    mask, policy = torch.tensor(legal), predicted_policy(settings)
    some = mask | ~mask.any(-1, keepdim=True)
    if policy:
        chances = chances_of(policy, task.frozen(), q.dtype)(torch.arange(len(mask)), some) * mask
    else:
        chances = greedy(q, some) * mask
    return chances, (chances * q).sum(-1)


def check_learnable(settings: Settings, task: Task) -> None:
    """Refuse a behaviour that never takes an action that the target needs, and values without a bound."""
    if is_off_policy(settings) and isinstance(settings.policy, Stored) and task.model:
        from torch_sarsa.exact.prediction import pairs_taken

        takes = probabilities(settings.policy, task) > 0
        _check_covered(settings.target_policy, task, takes, np.any(pairs_taken(task.model, takes), axis=1))
    if settings.gamma == 1 and (exact := exact_prediction(settings, task)):
        for state, _ in np.argwhere(exact.pairs & ~np.isfinite(exact.q))[:1]:
            raise InputError(
                f"From state {exact.model.states[state]}, the policy {settings.predicted} may never end an episode "
                f"while its rewards go on, so at gamma 1 it has no finite value. Try {typed(gamma=0.99)}."
            )


def _check_covered(target: Any, task: Task, takes: Flags, reached: Flags) -> None:
    pairs = Pairs.of(task)
    needed = pairs.mask if target is None else probabilities(target, task) > 0
    for state, action in np.argwhere(needed & ~takes & reached[:, None])[:1]:
        raise InputError(
            f"In state {pairs.states[state]} the behaviour never takes action {pairs.actions[action]}, which "
            f"{'q-learning must compare with the others' if target is None else 'the target policy takes'}. "
            f"Give every such action some chance, as {typed(policy='random')} does."
        )
