"""How a learner chooses actions: a rule of `rules.policies`, with the rate and the counts that it needs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from torch_sarsa.engine import State, keys, ordered_sum
from torch_sarsa.rules import policies
from torch_sarsa.rules.random import Stream
from torch_sarsa.rules.schedules import Clock, Rate


class Behaviour(State):
    """A behaviour policy. Its methods take [N, A] values, and the `Choice` of the state that has them."""

    saved = keys("rate")

    def __init__(self, rate: Rate) -> None:
        self.rate = rate

    @property
    def counts_visits(self) -> bool:
        return self.rate.counts_visits

    def probabilities(self, q: Tensor, at: "Choice") -> Tensor:
        raise NotImplementedError

    def draw(self, q: Tensor, at: "Choice") -> Tensor:
        return policies.draw_from(self.probabilities(q, at), at.rng)


class Choice(NamedTuple):
    """The behaviour policy in one state of each run, such as ε-greedy with its present ε among the legal actions.

    Attributes:
        legal: [N, A], or None where the task has no illegal actions.
        visits: gives [N, A], how often each action was taken here, if the policy counts that.
    """

    behaviour: Behaviour
    legal: Tensor | None
    visits: Callable[[], Tensor]
    clock: Clock
    rng: Stream
    n_actions: int

    def draw(self, q: Tensor) -> Tensor:
        """Return [N] actions, chosen by these [N, A] values."""
        return self.behaviour.draw(q, self).long()

    def probabilities(self, q: Tensor) -> Tensor:
        """Return [N, A], the chance that `draw` gives each action."""
        return self.behaviour.probabilities(q, self)

    @property
    def mask(self) -> Tensor:
        """[N, A], true at the legal actions."""
        if self.legal is not None:
            return self.legal.clone()
        return self.clock.steps.new_ones((len(self.clock.steps), self.n_actions), dtype=torch.bool)

    @property
    def rate(self) -> Tensor:
        """[N], the policy's ε, temperature or c."""
        return self.behaviour.rate.at(self.clock, lambda: ordered_sum(self.visits()) + 1).clone()


class EpsilonGreedy(Behaviour):
    def probabilities(self, q: Tensor, at: Choice) -> Tensor:
        return policies.epsilon_greedy(q, at.rate, at.legal)

    def draw(self, q: Tensor, at: Choice) -> Tensor:
        return policies.draw_epsilon_greedy(q, at.rate, at.legal, at.rng)


class Softmax(Behaviour):
    def probabilities(self, q: Tensor, at: Choice) -> Tensor:
        return policies.softmax(q, at.rate, at.legal)


class UpperBound(Behaviour):
    """Greedy in the upper confidence bounds."""

    counts_visits = True

    def probabilities(self, q: Tensor, at: Choice) -> Tensor:
        return policies.greedy(policies.upper_bound(q, at.visits(), at.rate), at.legal)

    def draw(self, q: Tensor, at: Choice) -> Tensor:
        bounds = policies.upper_bound(q, at.visits(), at.rate)
        return policies.draw_among(policies.best_actions(bounds, at.legal), at.rng)


class Custom(Behaviour):
    """The user's `weights(q, mask, rate)`, which are normalised over the legal actions.

    Where they give those no finite, positive total, all legal actions are equally likely.
    """

    def __init__(self, rate: Rate, weights: Callable[[Tensor, Tensor, Tensor], Tensor]) -> None:
        self.rate, self.weights = rate, weights

    def probabilities(self, q: Tensor, at: Choice) -> Tensor:
        mask = at.mask
        weights = self.weights(q, mask, at.rate[:, None])
        weights = torch.where(mask & (weights > 0), weights, 0.0)
        total = ordered_sum(weights)
        weights = torch.where(((total > 0) & (total < math.inf))[:, None], weights, mask.to(weights.dtype))
        return (weights / ordered_sum(weights)[:, None]).to(q.dtype)


BEHAVIOURS = {"epsilon-greedy": EpsilonGreedy, "softmax": Softmax, "ucb": UpperBound}
