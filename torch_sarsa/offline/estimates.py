"""What a log says of a policy's value at the start, with a 95% interval.

A policy is [S, A] probabilities, or None for the logged behaviour. What a row lacks of 1 is unknown. With `minus`,
the estimate is of the difference between two policies, and its interval is paired.
"""

import math
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from torch_sarsa.envs.logs.log import Log
from torch_sarsa.envs.model.mdp import Floats, Ints
from torch_sarsa.offline.counts import Chain, Counts, Rule

# With this chance of leaving what the log knows, an estimate is in doubt. With the second, it has no interval.
DOUBTFUL, HOPELESS = 0.1, 0.5
FEWEST_EPISODES = 10
# The steps that a pair needs to show that its outcomes go with its propensities.
FEWEST_STEPS = 30
CONFOUNDED = (
    "within one state and action, outcomes go with the propensities. So the behaviour went by "
    "something that the state leaves out. Add that to the state, or judge policies by importance sampling"
)

Absent = Enum("Absent", "ABSENT")
ABSENT = Absent.ABSENT


@dataclass(frozen=True)
class LogEstimate:
    """A value, and an interval that holds the true one 95 times in 100.

    Attributes:
        effective_size: of importance sampling: how many episodes of the policy itself would say as much.
        doubt: why the log cannot tell, if it cannot.
    """

    mean: float
    low: float
    high: float
    effective_size: float | None = None
    doubt: str | None = None


class Spread(NamedTuple):
    """An estimate, with the parts of its error kept apart so that two can be subtracted.

    Attributes:
        errors: independent terms whose sum is its error: one for each block of the log, and then some more.
        unknown: [S], the discounted chance of leaving what the log knows, from each state.
        span: by how much a value can be wrong where that happens.
        blocks: how many the log has.
    """

    mean: float
    errors: Floats
    unknown: Floats
    span: float
    blocks: int

    def __sub__(self, other: Self) -> "Spread":
        errors, unknown = self.errors - other.errors, np.abs(self.unknown - other.unknown)
        return Spread(self.mean - other.mean, errors, unknown, max(self.span, other.span), self.blocks)

    @property
    def noise(self) -> float:
        """Half the width of Student's interval. It has few degrees of freedom if a few terms outweigh the rest."""
        from scipy.special import stdtrit

        if self.blocks < 2 or not (largest := np.abs(self.errors).max()):
            return math.inf if self.blocks < 2 else 0.0
        squares = (self.errors / largest) ** 2
        freedom = min(self.blocks - 1, 3 * squares.sum() ** 2 / (squares @ squares))
        return float(stdtrit(freedom, 0.975) * largest * np.sqrt(squares.sum()))

    @property
    def slack(self) -> float:
        """How far what the log does not know can move the mean."""
        return float(self.unknown.sum() * self.span)


class Sample:
    """Some rows of a log, and the values of rules in the model that is counted from them."""

    def __init__(self, log: Log, gamma: float, rows: Ints | slice = slice(None)) -> None:
        log.check_ends(gamma)
        self.gamma, self.counts, self.pair, self.reward = (
            gamma,
            Counts.of(log, rows),
            log.pair[rows],
            log.reward[rows],
        )
        # A step that terminates leads to one more state, which is worth 0.
        self.reached = np.where(log.terminated[rows], len(log.states), log.next_state[rows])
        self.blocks = np.flatnonzero(np.diff(log.block[rows], prepend=-1))
        self.start, self.starts = log.start, math.inf if log.given_start is not None else len(log.first)
        if log.in_whole_episodes:
            first = self.pair[self.blocks] // len(log.actions)
            self.start, self.starts = np.bincount(first, minlength=len(log.start)) / len(first), len(first)

    def spread(self, rule: Rule) -> Spread:
        """Return the rule's value, with its error to first order (the delta method).

        A step's part in the error is its TD error, times how often the rule takes its pair over how often the log did.
        """
        pair, counts, gamma = self.pair, self.counts, self.gamma
        chain, typical = Chain(counts, rule, gamma), counts.typical_value(gamma)
        values = chain.values(typical, error=1e-8)
        q, occupancy, seen = counts.backup(values, gamma), chain.occupancy(self.start), counts.visits > 0
        steps, td_errors = occupancy * ~chain.unknown, self.td_errors(values, q)
        weights = steps[:, None] * chain.policy / counts.visits.clip(1)
        # How often the log took the kept pairs is counted too.
        per_visit = (steps / counts.totals.clip(1))[:, None]
        chosen = np.einsum("sa,sa->s", chain.policy - counts.behaviour * rule.kept, q) / chain.free.clip(
            1e-300
        )
        gains = per_visit * (np.where(rule.kept, q, chosen[:, None]) - values[:, None])
        errors = np.add.reduceat(weights.take(pair) * td_errors + gains.take(pair), self.blocks)
        # A pair's own mean hides one step's worth of its spread, which is all of it if it has only one step.
        pooled = np.einsum("t,t", td_errors, td_errors) / max(1, len(pair) - int(seen.sum()))
        hidden = (weights - per_visit * rule.kept)[seen] * math.sqrt(pooled)
        mean = float(self.start @ values)
        of_starts = np.sqrt(self.start / self.starts) * (values - mean)
        unknown = occupancy * np.where(chain.unknown, 1, chain.unseen)
        span = float(np.ptp(np.append(q[seen], typical)))
        return Spread(mean, np.concatenate([errors, hidden, of_starts]), unknown, span, len(errors))

    def td_errors(self, values: Floats, q: Floats) -> Floats:
        td_errors: Floats = (
            np.append(self.gamma * values, 0).take(self.reached) + self.reward - q.take(self.pair)
        )
        return td_errors


def confounded(log: Log, gamma: float) -> bool:
    """Whether the propensities show that the behaviour knew more of a step's outcome than its state says.

    Otherwise a pair's TD errors are unrelated to them, and each pair's z² is about 1.
    """
    if log.propensity is None:
        return False
    total = partial(np.bincount, log.pair, minlength=log.visits.size)
    visits = log.visits.ravel()
    x = log.propensity - (total(log.propensity) / visits.clip(1))[log.pair]
    if not (tested := (visits >= FEWEST_STEPS) & (total(x**2) > 1e-6 * visits)).any():
        return False
    counts = (sample := Sample(log, gamma)).counts
    values = Chain(counts, as_rule(log, None), gamma).values(counts.typical_value(gamma), error=1e-8)
    y = sample.td_errors(values, counts.backup(values, gamma))
    variance = np.maximum(total((x * y) ** 2), total(x**2) * total(y**2) / visits.clip(1))
    # The margin is wide, as a behaviour that learned from the outcomes raises z² a little.
    return bool((total(x * y) ** 2 / variance.clip(1e-300))[tested].sum() > 3 * tested.sum() + 20)


def untold(mean: float, reason: str) -> LogEstimate:
    return LogEstimate(mean, -math.inf, math.inf, doubt=_doubt(reason))


def fitted_value(
    log: Log, policy: Floats | None, gamma: float, minus: Floats | Absent | None = ABSENT
) -> LogEstimate:
    """Return the policy's value in the model that is counted from the log."""
    sample = Sample(log, gamma)
    spread = sample.spread(as_rule(log, policy))
    found = together([spread if isinstance(minus, Absent) else spread - sample.spread(as_rule(log, minus))])
    another = policy is not None or isinstance(minus, np.ndarray)
    return untold(found.mean, CONFOUNDED) if another and confounded(log, gamma) else found


def as_rule(log: Log, policy: Floats | None) -> Rule:
    return Rule(np.full(log.visits.shape, policy is None), log.behaviour if policy is None else policy)


def together(spreads: list[Spread]) -> LogEstimate:
    """Return the mean of estimates from different folds.

    Each fold helps to fit the policies that the others judge, so a pair of folds can count one piece of luck twice.
    The variance is therefore taken to be twice that of independent estimates.
    """
    mean = float(np.mean([each.mean for each in spreads]))
    unknown = min(1.0, float(np.mean([each.unknown.sum() for each in spreads])))
    share = min(1, math.sqrt(2 / len(spreads)))
    width = float(np.mean([share * each.noise + each.slack for each in spreads]))
    width = math.inf if unknown > HOPELESS else width
    doubt = None
    if unknown > DOUBTFUL:
        doubt = (
            f"The log cannot tell: about {unknown:.0%} of the time, the policy comes to a state or action "
            "whose outcome is not among the steps that judge it."
        )
    elif (blocks := sum(each.blocks for each in spreads)) < FEWEST_EPISODES:
        doubt = f"The log cannot tell: it has only {blocks} independent parts."
    return LogEstimate(mean, mean - width, mean + width, doubt=doubt)


def weighted_value(
    log: Log, policy: Floats | None, gamma: float, minus: Floats | Absent | None = ABSENT
) -> LogEstimate:
    """Return Σ ρ G / Σ ρ over the episodes: weighted importance sampling. Sutton & Barto (2018), eq. 5.6.

    The chances of the logged actions are the log's propensities, or else counted.
    """
    policies = [policy] if isinstance(minus, Absent) else [policy, minus]
    discount = gamma ** (np.arange(len(log)) - log.first[log.episode])
    returns = np.add.reduceat(discount * log.reward, log.first)
    weights = np.array([_weights(log, each) for each in policies])
    if not weights.any(1).all():
        reason = "every episode has an action that the policy would not take"
        return replace(untold(math.nan, reason), effective_size=0.0)
    size, means, signs = (
        float(1 / (weights**2).sum(1).max()),
        weights @ returns,
        np.array([1, -1][: len(weights)]),
    )
    errors = signs @ (weights * (returns - means[:, None]))
    spread = Spread(float(signs @ means), errors, np.zeros(0), 0.0, round(size))
    unseen = max(
        0 if each is None else np.mean(1 - (each * (log.visits > 0)).sum(1)[log.state]) for each in policies
    )
    missing = gamma * np.mean((discount * log.cut)[np.append(log.first[1:], len(log)) - 1])
    doubt = None
    if size < FEWEST_EPISODES:
        doubt = f"the episodes count for as much as {size:.1f} of the policy's own"
    elif unseen > 0.01:
        doubt = f"in {unseen:.0%} of its steps the policy would take an action that was never taken there"
    elif missing > 0.01:
        doubt = "episodes were cut off while their rewards still counted, and these returns stop there"
    return LogEstimate(
        spread.mean, spread.mean - spread.noise, spread.mean + spread.noise, size, _doubt(doubt)
    )


def _doubt(reason: str | None) -> str | None:
    return reason and f"The log cannot tell: {reason}."


def _weights(log: Log, policy: Floats | None) -> Floats:
    """Return [E], each episode's ρ = Π π(a|s) / μ(a|s) as a share of their sum; all 0 if that is 0."""
    if policy is None:
        return np.full(len(log.first), 1 / len(log.first))
    taken = log.behaviour.ravel()[log.pair] if log.propensity is None else log.propensity
    with np.errstate(divide="ignore"):
        logarithms = np.add.reduceat(np.log(policy.ravel()[log.pair] / taken), log.first)
    ratios: Floats = np.exp(logarithms - np.nan_to_num(logarithms.max(), neginf=0))
    return ratios / max(ratios.sum(), 1.0)
