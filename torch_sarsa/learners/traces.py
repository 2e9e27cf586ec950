"""SARSA(λ), Expected SARSA(λ), true online SARSA(λ) and their off-policy forms. Sutton & Barto (2018), chapter 12."""

import torch
from torch import Tensor

from torch_sarsa.engine import keys, ordered_sum
from torch_sarsa.learners.columns import Columns
from torch_sarsa.learners.correction import Correction
from torch_sarsa.learners.method import Method
from torch_sarsa.learners.one_step import OneStep
from torch_sarsa.learners.step import Step
from torch_sarsa.rules.random import Stream
from torch_sarsa.rules.targets import td_target
from torch_sarsa.values.interface import TracedValues
from torch_sarsa.values.network import TracedNetwork
from torch_sarsa.values.traced import Traced


class Traces(Method):
    """Moves every traced pair by each step's TD error. Off-policy, each action also scales the traces by its c.

    Attributes:
        kind: replacing, accumulating or true-online.
        old_value: [N], Q_old of true online SARSA(λ).
    """

    saved = keys("lam old_value correction")
    values, spreads_credit = (Traced, TracedNetwork), True
    q: TracedValues

    def __init__(self, inner: OneStep, batch: Columns) -> None:
        super().__init__(inner, batch)
        self.lam, self.kind = batch.column("lam"), batch.like.trace
        self.old_value = torch.zeros_like(self.lam)
        self.correction = Correction.of(self.target, batch, "watkins")

    def forget_episode(self) -> None:
        self.q.zero("scale")
        self.zero("old_value")
        if self.correction:
            self.correction.forget_episode()

    def learn(self, step: Step, rng: Stream) -> Tensor:
        q, state, action = self.q, step.state, step.action
        if self.correction:
            q.scale = q.scale * self.correction.at(step, q)
        # Settling changes no value, and after it those of S′ would have to be read again.
        next_value = self.next_value(step, rng)
        q.settle_if_due()
        value = q.at(state, action)
        error = td_error = td_target(step.reward, step.gamma, next_value, step.terminated) - value
        alpha, one, shift = q.share(step.alpha), torch.ones_like(value), None
        # Where each pair has its own α, a visit puts that in its trace. The λ-return of the visit then moves the
        # pair by that α, as in the forward view (section 12.4), and not by the α of the pairs that come later.
        rise, size = (alpha[:, None], one) if step.agent.alpha.counts_visits else (one[:, None], alpha)
        if self.kind == "replacing":
            rise = rise - q.eligibility(state, action)
        elif self.kind == "true-online":
            # Dutch traces (eq. 12.11), and the correction for how far Q(S, A) moved since it was bootstrapped on.
            drift = value - self.old_value
            rise, shift = rise - (alpha * ordered_sum(q.eligibility(state, action)))[:, None], -alpha * drift
            error, self.old_value = td_error + drift, torch.where(step.ended, 0.0, next_value)
        q.raise_traces(state, action, rise, shift)
        q.move_traced(error, size, decay=torch.where(step.ended, 0.0, step.gamma * self.lam))
        return td_error
