"""One update worked out for the three algorithms side by side, or what each step of a run did."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from rich.console import RenderableType
from torch import Tensor

from torch_sarsa.analysis.steps import watched_steps
from torch_sarsa.api.sources import with_arrays
from torch_sarsa.api.targets import expected_sarsa_target, q_learning_target, sarsa_target
from torch_sarsa.errors import InputError
from torch_sarsa.learners.build import LearnerFactory
from torch_sarsa.machine.torch_defaults import with_own_defaults
from torch_sarsa.reports.explanation import steps_text, update_text
from torch_sarsa.reports.notebook import html
from torch_sarsa.rules.policies import epsilon_greedy
from torch_sarsa.rules.targets import moved_toward
from torch_sarsa.settings.options import ALGORITHMS, Settings, checked
from torch_sarsa.settings.parsers import number, whole
from torch_sarsa.settings.wording import typed
from torch_sarsa.study.plan import Slice, learner_factories
from torch_sarsa.study.study import Study, make_study
from torch_sarsa.training.session import Session

LOOK_AHEAD, COMPILED_FROM = 3000, 300


class Update(dict[str, Any]):
    """The numbers of one update, which a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return html(update_text(self))


class Steps(list[dict[str, Any]]):
    """Steps of a run with these `settings`, which a notebook shows as a table.

    Attributes:
        next_update: if none of them changes a value, the next step that does, where one comes soon.
    """

    settings: Settings
    next_update: int | None = None

    def text(self) -> Iterator[RenderableType]:
        return steps_text(self, self.settings, self.next_update)

    def _repr_html_(self) -> str:
        return html(self.text())


@with_own_defaults
def explain_update(
    q: float | None = None,
    reward: float | None = None,
    q_next: Sequence[float] = (),
    *,
    next_action: int | None = 0,
    alpha: float = 0.5,
    gamma: float = 1.0,
    epsilon: float | None = None,
    pi_next: Sequence[float] | None = None,
    mask: Sequence[int] | None = None,
    terminated: bool = False,
) -> Update:
    """Return the numbers given and, under `updates`, each algorithm's `next_value`, `target`, `td_error` and `new_q`.

    Args:
        q: Q(S, A) before the update. Without it there are only the targets, and the last two are None.
        epsilon, pi_next: Expected SARSA's policy in the next state: ε-greedy (0.1), or these probabilities.
    """
    if reward is None or not (len(q_next) or terminated):
        raise InputError(
            f"One update needs a reward, and the next state's values as q_next, or else {typed(terminated=True)}."
        )
    q, reward = None if q is None else checked("q", q, number()), checked("reward", reward, number())
    alpha, gamma = checked("alpha", alpha, number(0, 1)), checked("gamma", gamma)
    values = [checked("q_next", value, number()) for value in q_next] or [0.0]
    flags = (
        [1] * len(values) if mask is None else [int(x) if isinstance(x, bool | np.bool_) else x for x in mask]
    )
    legal = [bool(checked("mask", flag, whole(0, 1))) for flag in flags]
    if len(legal) != len(values) or not any(legal):
        raise InputError(f"mask must have {len(values)} entries, like q_next, and allow an action.")
    targets = {"q-learning": partial(q_learning_target, q_next=values, mask=legal)}
    if pi_next is None:
        epsilon = checked("epsilon", 0.1 if epsilon is None else epsilon, number(0, 1))
        pi_next = epsilon_greedy(
            torch.tensor(values, dtype=torch.float64), epsilon, torch.tensor(legal)
        ).tolist()
    elif epsilon is not None:
        raise InputError("Give epsilon or pi_next, not both.")
    pi_next = [checked("pi_next", chance, number(0, 1)) for chance in pi_next]
    targets["expected-sarsa"] = partial(expected_sarsa_target, pi_next=pi_next, q_next=values)
    if next_action is not None:
        next_action = checked("next_action", next_action, whole(0, len(values) - 1))
        if not legal[next_action]:
            raise InputError(f"next_action {next_action} is not legal under the mask.")
    if next_action is not None or terminated:
        targets["sarsa"] = partial(sarsa_target, q_next=values, next_action=next_action or 0)

    def worked(rule: Callable[..., float]) -> dict[str, float | None]:
        next_value, target = rule(0, 1, terminated=terminated), rule(reward, gamma, terminated=terminated)
        error = None if q is None else target - q
        new = (
            None if q is None else float(moved_toward(*torch.tensor([q, error, alpha], dtype=torch.float64)))
        )
        return {"next_value": next_value, "target": target, "td_error": error, "new_q": new}

    given = {"q": q, "reward": reward, "alpha": alpha, "gamma": gamma, "terminated": terminated}
    following = {
        "q_next": values,
        "pi_next": pi_next,
        "epsilon": epsilon,
        "mask": legal,
        "next_action": next_action,
    }
    updates = {name: worked(targets[name]) for name in ALGORITHMS if name in targets}
    return Update(given | following | {"updates": updates})


@with_own_defaults
def explain_run(env: Any = "cliff", steps: int = 5, skip: int = 0, **options: Any) -> Steps:
    """Return what happened in some steps of the first run that `train` makes with these options.

    Each has its `step`, the labels `state`, `action`, `next_state` and `actions`, its `reward`, whether the action
    `explores`, the one-step `td_error`, and `learned`, what the table then held for the pair. `changes` lists each
    value that moved: its `state`, `action`, `old` and `new` value, `alpha`, and its `target` or its `trace`.
    A step of a one-step algorithm with no other method also has what `explain_update` returns for its numbers.
    """
    return explain_study(env, steps, skip, **options)[1]


def explain_study(env: Any, steps: int = 5, skip: int = 0, **options: Any) -> tuple[Study, Steps]:
    """Return the study that `explain_run` follows, and its steps."""
    steps, skip = checked("steps", steps, whole(1, 1000)), checked("skip", skip, whole(0, 100_000))
    study = make_study(env, with_arrays({**options, "runs": 1}))
    settings, task = replace(study.settings[0], engine="eager"), study.task
    if len(study.settings) > 1:
        raise InputError("explain follows one setting, so give each option one value.")
    if isinstance(settings.algo, type) or settings.first_reward_reset:
        raise InputError("explain cannot see the updates of a learner class, or of first_reward_reset.")
    if task.states is None or settings.values != "table":
        raise InputError(f"explain needs a table of discrete states, which {task.name} does not have.")
    factory = LearnerFactory(settings, study.space, task=task)
    with closing(Session(study, factory, [Slice(0, 0, 1)], _run_ahead(study, skip - 1))) as session:
        watched = watched_steps(session, skip)
        found = Steps(map(_side_by_side, islice(watched, steps)))
        if not any(step["changes"] for step in found):
            found.next_update = next((x["step"] for x in islice(watched, LOOK_AHEAD) if x["changes"]), None)
    if not found:
        raise InputError(f"skip cannot be {skip}: the run ends after {session.steps()[0]:,} steps.")
    found.settings = settings
    return study, found


def _run_ahead(study: Study, steps: int) -> dict[str, Tensor] | None:
    """Return a checkpoint after so many compiled steps, if they are enough to repay compiling."""
    if steps < COMPILED_FROM or study.task.live:
        return None
    with closing(Session(study, learner_factories(study)[0], [Slice(0, 0, 1)])) as session:
        session.advance(len(session.edges), steps=steps)
        return session.state()


def _side_by_side(step: dict[str, Any]) -> dict[str, Any]:
    if "pi_next" not in step:
        return step
    names = ("q", "reward", "q_next", "next_action", "alpha", "gamma", "pi_next", "mask", "terminated")
    return step | explain_update(**{name: step[name] for name in names})
