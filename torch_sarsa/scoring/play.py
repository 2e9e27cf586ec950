"""Plays learned policies without learning, in the task's simulator or its real environment."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.envs.model.mdp import Flags
from torch_sarsa.envs.stepping.model import ModelEnvironment
from torch_sarsa.envs.task import Task
from torch_sarsa.errors import InputError
from torch_sarsa.learners.build import LearnerFactory
from torch_sarsa.rules.policies import best_actions
from torch_sarsa.settings.methods import METHODS_OFF
from torch_sarsa.settings.options import Settings
from torch_sarsa.settings.prediction import is_fixed
from torch_sarsa.study.plan import MOST_LIVE, Slice
from torch_sarsa.study.study import Study
from torch_sarsa.training.loop import Loop
from torch_sarsa.training.session import Session

# Keeps the episodes played apart from those that any seed trains on.
PLAY_SEED = 0x5EED_0000_0000_0000
PLAYED = ("return", "length", "falls")


def frozen(settings: Settings, explore: bool, episodes_learned: float = 0) -> Settings:
    """Return settings that learn nothing, and act greedily or explore as they did at the end of learning."""
    still = replace(
        settings.changed(METHODS_OFF | {"alpha": 0.0}),
        algo="expected-sarsa" if is_fixed(settings.policy) and explore else "q-learning",
        target_policy=None,
        correction=None,
        trace=None,
        engine="auto",
        device="cpu",
    )
    greedy = still.changed({"policy": "epsilon-greedy", "epsilon": 0.0, "temperature": None, "ucb_c": None})
    if not explore:
        return greedy
    rates = {name: rate for name, rate in settings.rates.items() if name != "alpha"}
    if settings.policy == "ucb" or any(rate.kind == "visits" for rate in rates.values()):
        raise InputError(
            "This policy explores by its visit counts, which playing does not keep. Play it greedily."
        )
    if ":" in str(settings.policy) and not callable(settings.policy):
        raise InputError(f"This run explored with your own {settings.policy}; name it again with policy=.")
    return still.changed({name: rate.last(settings.budget, episodes_learned) for name, rate in rates.items()})


def play(
    study: Study,
    settings: Settings,
    parameters: Mapping[str, Tensor],
    first_run: int,
    seed: int,
    episodes: Sequence[int],
    max_steps: int = 0,
) -> dict[str, Tensor]:
    """Return the `episodes` that each run played, and its mean `return`, `length` and `falls` in them, [N] each.

    `finished` is 1 if any of them terminated. One that is cut short, by us or by the environment, does not count.

    Args:
        settings: from `frozen`.
        first_run: the index of the first of these runs, so that each plays the same episodes in any company.
        episodes: rising counts. A run goes on to the next only while it has taken fewer than `max_steps`. One whose
            episodes must all be the same plays only the first.
    """
    if study.replays:
        raise InputError(
            f"{study.task.name} is a log, so nothing can be played. Give the policy and the log to evaluate, "
            "as in eval LOG --policy RUN_DIR."
        )
    runs = len(next(iter(parameters.values())))
    most = min(study.task.max_copies, MOST_LIVE) if study.task.live else runs
    sums, terminated = [], []
    if certain := len(episodes) == 1 and episodes[0] > 1 and _is_certain(study.task.frozen(), settings):
        episodes = [1, *episodes]
    for start in range(0, runs, most):
        part = {name: tensor[start : start + most] for name, tensor in parameters.items()}
        with closing(_session(study, settings, part, first_run + start, episodes, seed)) as session:
            goal = np.ones(session.runs, np.int32)
            for _ in episodes:
                while (session.closed() < goal).any():
                    session.advance(goal)
                goal += _met_a_tie(session) & (goal == 1) if certain else session.steps() < max_steps
        sums.append(session.loop.tally.episode_bins.tensor.sum(1))
        terminated.append(session.loop.tally.terminated)
    count, *totals = torch.cat(sums).unbind(-1)
    means = {name: total / count for name, total in zip(PLAYED, totals, strict=True)}
    return {"episodes": count, **means, "finished": torch.cat(terminated).to(count.dtype)}


def _is_certain(task: Task, settings: Settings) -> bool:
    """Say whether nothing is left to chance, unless the best actions of a state tie."""
    greedy = settings.policy == "epsilon-greedy" and not settings.rates["epsilon"].first
    if (model := task.model) is None or model.noise is not None or not greedy or settings.values != "table":
        return False
    certain = np.diff(model.offsets).max() == np.count_nonzero(model.start) == 1
    return bool(certain) and isinstance(task.environment(1, torch.float64), ModelEnvironment)


def _met_a_tie(session: Session) -> Flags:
    """Return [N], whether each run has acted in a state with several best actions."""
    assert session.loop.tried is not None and session.study.task.model is not None
    run, state = session.loop.tried.tensor.any(-1).nonzero(as_tuple=True)
    mask = torch.tensor(session.study.task.model.mask)[state]
    tied = best_actions(session.parameters()["weight"][run, state], mask).sum(-1) != 1
    return np.bincount(run[tied], minlength=session.runs) > 0


def trajectory(
    study: Study, settings: Settings, parameters: Mapping[str, Tensor], run: int, seed: int, most: int
) -> list[Any]:
    """Return up to `most` observations of the first episode that `play` gives one run: states, or lists."""
    seen: list[Any] = []
    eagerly = replace(settings, engine="eager")
    with closing(
        _session(study, eagerly, parameters, run, [1], seed, lambda x: seen.append(x[0].tolist()))
    ) as session:
        while session.closed().min() < 1 and len(seen) < most:
            session.advance(1, steps=1)
        return seen[: 1 + int(session.steps()[0])]


def _session(
    study: Study,
    settings: Settings,
    parameters: Mapping[str, Tensor],
    first_run: int,
    episodes: Sequence[int],
    seed: int,
    on_arrival: Callable[[Tensor], None] | None = None,
) -> Session:
    def adopt(loop: Loop) -> None:
        loop.on_arrival = on_arrival
        loop.agent.learner.q.adopt({name: tensor.detach() for name, tensor in parameters.items()})

    study = study.only([replace(settings, episodes=episodes[-1], steps=None, seed=seed ^ PLAY_SEED)])
    study = replace(study, edges=[np.array(episodes)], task=study.task.frozen())
    batch = [Slice(0, first_run, first_run + len(next(iter(parameters.values()))))]
    return Session(
        study, LearnerFactory(study.settings[0], study.space, task=study.task), batch, prepare=adopt
    )
