"""Watches one run learn a table, and notes what each step changes. Nothing here learns, or draws a number."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from torch_sarsa.learners.step import Step
from torch_sarsa.rules.policies import best_actions
from torch_sarsa.settings.methods import methods_in
from torch_sarsa.settings.options import ALGORITHMS
from torch_sarsa.settings.prediction import BEHAVIOUR
from torch_sarsa.training.session import Session
from torch_sarsa.values.linear import Doubled, Linear
from torch_sarsa.values.traced import Traced

Notes = dict[str, Any]


def watched_steps(session: Session, skip: int) -> Iterator[Notes]:
    """Yield the steps after the first `skip` of a session of one run on the eager engine, as they are taken."""
    goal = len(session.edges)
    if (behind := skip - 1 - int(session.steps()[0])) > 0:
        session.advance(goal, steps=behind)
    # A step's action may be chosen during the step before, so that one is watched too.
    watcher = _Watcher(session)
    while session.closed().min() < goal:
        if (notes := watcher.step())["step"] > skip:
            yield notes


class _Watcher:
    """Stands between the session's agent and its table."""

    def __init__(self, session: Session) -> None:
        self.session, self.loop, self.settings = session, session.loop, session.factory.like
        self.states, self.actions = session.study.task.states or (), session.study.task.actions
        agent, q = self.loop.agent, self.loop.agent.learner.q
        assert isinstance(q, Linear)
        self.q, self.notes = q, Notes()
        self.explores = self._explores_now()
        self._learn, self._move = agent.learn, q.move
        vars(agent)["learn"], vars(q)["move"] = self.learn, self.move
        if isinstance(q, Traced):
            self._move_traced, vars(q)["move_traced"] = q.move_traced, self.move_traced

    def step(self) -> Notes:
        notes: Notes = {"explores": self.explores, "changes": []}
        self.notes = notes
        self.session.advance(len(self.session.edges), steps=1)
        ended = notes["terminated"] or notes["truncated"]
        if ended or notes["next_action"] is None:
            self.explores = self._explores_now()
        else:
            self.explores = notes["next_explores"]
        if not ended:
            notes |= {"next_action": int(self.loop.action), "next_explores": self.explores}
        return notes | {"step": int(self.session.steps()[0])}

    def learn(self, step: Step) -> Tensor:
        settings, notes, q_next = self.settings, self.notes, self.q(step.next_state)
        notes |= self._pair(int(step.state), int(step.action)) | {
            "algo": settings.plain()["algo"],
            "actions": list(self.actions),
            "reward": float(step.reward),
            "next_state": self.states[int(step.next_state)],
            "next_action": None if step.drawn is None else int(step.drawn),
            "next_explores": step.drawn is not None and self._explores(q_next, step.next_mask, step.drawn),
            "terminated": bool(step.terminated),
            "truncated": bool(step.truncated & ~step.terminated),
            "gamma": settings.gamma,
            "q": float(self.q(step.state)[0, step.action]),
            "q_next": q_next[0].tolist(),
            "mask": step.next_mask[0].tolist(),
        }
        if (
            settings.algo in ALGORITHMS
            and settings.target_policy in (None, BEHAVIOUR)
            and not methods_in(settings)
        ):
            notes |= {
                "pi_next": step.next_policy.probabilities(q_next)[0].tolist(),
                "alpha": float(step.alpha),
            }
        if settings.average_reward:
            notes["reward_rate"] = float(dict(self.loop.agent.learner.checkpoint())["reward_rate"])
        self.before = self.q.parameters()["weight"][0].clone() if settings.lam is not None else torch.empty(0)
        td_error = self._learn(step)
        notes |= {"td_error": float(td_error), "learned": float(self.q(step.state)[0, step.action])}
        return td_error

    def move(self, state: Tensor, action: Tensor, target: Tensor, alpha: Tensor) -> Tensor:
        old, error = float(self.q.at(state, action)), self._move(state, action, target, alpha)
        numbers = {
            "old": old,
            "new": float(self.q.at(state, action)),
            "alpha": float(alpha),
            "target": float(target),
        }
        which = {"table": 1 + int(self.q.side)} if isinstance(self.q, Doubled) else {}
        self.notes["changes"].append(self._pair(int(state), int(action)) | numbers | which)
        return error

    def move_traced(self, error: Tensor, alpha: Tensor, decay: Tensor) -> None:
        assert isinstance(self.q, Traced)
        traces = self.q.scale * self.q.trace.tensor[0]
        self._move_traced(error, alpha, decay)
        after = self.q.parameters()["weight"][0]
        for state, action in sorted(traces.nonzero().tolist(), key=lambda pair: -float(traces[tuple(pair)])):
            tables = {"old": self.before, "new": after, "trace": traces}
            numbers = {name: float(table[state, action]) for name, table in tables.items()}
            self.notes["changes"].append(self._pair(state, action) | numbers | {"alpha": float(alpha)})

    def _pair(self, state: int, action: int) -> Notes:
        return {"state": self.states[state], "action": self.actions[action]}

    def _explores_now(self) -> bool:
        loop = self.loop
        return self._explores(self.q(loop.features), loop.env.mask(loop.state), loop.action)

    def _explores(self, q: Tensor, legal: Tensor | None, action: Tensor) -> bool:
        """Say whether an action is not among the best. Where the policy learned about is fixed, none is best."""
        return not (self.settings.predicted or best_actions(q, legal)[0, int(action)])
