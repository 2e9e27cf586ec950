"""Undiscounted answers in long decimals, for chains that mix or end too slowly for float64.

A walk may need 1e100 steps to get from one valley to the next. The biases of the two then differ by about as much,
while the choice of an action in either rests on differences near 1.
"""

import heapq
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal, localcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_array, csr_array

from torch_sarsa.envs.model.mdp import Floats, Ints
from torch_sarsa.exact.chains import Budget
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.errors import TooLarge
from torch_sarsa.exact.graph import traps

Decimals = NDArray[Any]

# Enough digits to see a reward's last place beside the largest bias that float64 can hold.
DIGITS = Context(prec=380, Emin=MIN_EMIN, Emax=MAX_EMAX, flags=[])
ROUNDING = Decimal("1e-350")
# The cost of one multiply-add, in a `Budget`'s units, and how many a whole answer may take.
TERM, MOST_TERMS = 2000, 5e6
# A state that is visited this much more often than its class's home makes a better home.
BUSIER = 10**6
TOO_SLOW = (
    "Some of these states take so many steps to leave that, without discounting, their values cannot be found "
    "reliably. Try a gamma below 1, or a horizon."
)


def precise_gains(transition: csr_array, rewards: Floats, duration: Floats, budget: Budget) -> Floats:
    """Return a chain's gains for each of [K, S] rewards."""
    with localcontext(DIGITS):
        chain = _Chain(transition, duration, budget)
        return np.array([_floats(chain.average(reward)) for reward in _rewards(rewards)])


def precise_split(transition: csr_array, reward: Floats, duration: Floats) -> tuple[Floats, Floats]:
    """Return the gains and the bias of a chain, [S] each."""
    with localcontext(DIGITS):
        gains, bias = _Chain(transition, duration, _budget()).split(_rewards(reward))
        return _floats(gains), _floats(bias)


def precise_totals(dynamics: Dynamics, policy: Ints) -> tuple[Ints, Floats]:
    """Return the best [S] actions at γ = 1 and their values, from a `policy` that is sure to end.

    Where the end is a state that is never left, the bias is the total reward.
    """
    to_end, stays = csr_array(dynamics.ending.T.reshape(-1, 1)), csr_array(np.ones((dynamics.n_actions, 1)))
    moves = block_array([[dynamics.transition, to_end], [None, stays]], format="csr")
    reward = np.pad(dynamics.reward, [(0, 0), (0, 1)])
    policy, gains, bias = precise_search(
        Dynamics(moves, reward, np.zeros(reward.shape)),
        np.ones(moves.shape[1]),
        np.append(policy, 0),
        levels=2,
    )
    if gains.any():
        raise TooLarge(TOO_SLOW)
    return policy[:-1], bias[:-1]


def precise_search(
    dynamics: Dynamics, duration: Floats, policy: Ints, levels: int = 3
) -> tuple[Ints, Floats, Floats]:
    """Return [S] bias-optimal actions, gains and bias, by Veinott's policy iteration from `policy`.

    Args:
        levels: with 2, actions that tie in gain and bias are compared no further, so no new loop is entered for a tie.
    """
    budget, moves, states = _budget(), dynamics.transition, np.arange(dynamics.n_states)
    pair = np.repeat(np.arange(moves.shape[0]), np.diff(moves.indptr))
    budget.spend(TERM * moves.nnz)
    chance, reward = _decimals(moves.data), _rewards(np.where(dynamics.legal, dynamics.reward, 0))

    def rises(values: Decimals) -> Decimals:
        """Return Σₛ′ p(s′|s, a) (v(s′) - v(s)), [A, S]."""
        budget.spend(TERM * moves.nnz)
        terms = chance * (values[moves.indices] - values[pair // dynamics.n_actions])
        return _sums(pair, terms, moves.shape[0]).reshape(len(states), -1).T

    visits = None
    with localcontext(DIGITS):
        while True:
            chain = _Chain(dynamics.chain(policy)[0], duration, budget, visits)
            (gains, bias), visits, tied = chain.split(reward[policy, states]), chain.visits, dynamics.legal
            for level in range(int((gains == gains[0]).all()), levels):
                values = (gains, bias)[level] if level < 2 else chain.split(-bias * chain.duration)[1]
                worth = np.where(tied, rises(values) + reward * (level == 1), np.array(Decimal("-inf")))
                tied = worth >= worth.max(0) - ROUNDING * (np.abs(reward).max() + np.abs(values).max())
                if not (kept := tied[policy, states]).all() or np.count_nonzero(tied) == len(states):
                    break
            if kept.all():
                return policy, _floats(gains), _floats(bias)
            policy = np.where(kept, policy, worth.argmax(0))


class _Chain:
    """A chain reduced to one home state in each recurrent class, by taking out the others one at a time.

    Grassmann, Taksar & Heyman (1985). A state's chance of moving is the sum of its moves, not 1 less its chance
    of staying, so even the tiniest keeps its digits.

    Attributes:
        visits: [S], how often each state is visited for each visit to its home. A guess at it saves time.
    """

    def __init__(
        self, transition: csr_array, duration: Floats, budget: Budget, visits: Decimals | None = None
    ) -> None:
        budget.spend(20 * TERM * len(duration))
        self.duration, self.budget = _decimals(duration), budget
        label = traps(transition, np.zeros(len(duration), bool))
        self.recurrent = np.flatnonzero(label >= 0)
        _, self.member = np.unique(label[self.recurrent], return_inverse=True)
        self.visits = self.duration if visits is None else visits
        for _ in range(2):
            order = np.argsort(self.visits[self.recurrent])[::-1]
            self.homes = self.recurrent[order[np.unique(self.member[order], return_index=True)[1]]]
            self._reduce(transition)
            if self.visits.max() < BUSIER:
                break

    def average(self, reward: Decimals) -> Decimals:
        """Return the [S] reward per step in the long run."""
        earned, steps = (
            _sums(self.member, (self.visits * each)[self.recurrent], len(self.homes))
            for each in (reward, self.duration)
        )
        rates = earned / steps
        return np.asarray(rates[0] + self._until_home(0 * reward, rates - rates[0]))

    def split(self, reward: Decimals) -> tuple[Decimals, Decimals]:
        """Return the gains and the bias, [S] each."""
        gains = self.average(reward)
        relative = self._until_home(reward - gains * self.duration, 0)
        return gains, relative - self.average(relative * self.duration)

    def _reduce(self, transition: csr_array) -> None:
        """List each state as it is taken out, with its chance of moving and the moves from it and into it."""
        size, entries = len(self.duration), transition.tocoo()
        moves: list[dict[int, Decimal]] = [{} for _ in range(size)]
        sources: list[set[int]] = [set() for _ in range(size)]

        def add(here: int, there: int, chance: Decimal) -> None:
            if here != there and chance:
                moves[here][there] = moves[here].get(there, 0) + chance
                sources[there].add(here)

        self.budget.spend(TERM * entries.nnz)
        for entry in zip(entries.row.tolist(), entries.col.tolist(), _decimals(entries.data), strict=True):
            add(*entry)
        queue, self.steps = [(0, state) for state in np.setdiff1d(np.arange(size), self.homes).tolist()], []
        while queue:
            known, state = heapq.heappop(queue)
            # The state that joins the fewest pairs of others goes first.
            if (joins := len(moves[state]) * len(sources[state])) > known:
                heapq.heappush(queue, (joins, state))
                continue
            self.budget.spend(TERM * joins)
            moving = sum(moves[state].values())
            into = {source: moves[source].pop(state) / moving for source in sources[state]}
            for there, chance in moves[state].items():
                sources[there].remove(state)
                for source, share in into.items():
                    add(source, there, share * chance)
            self.steps.append((state, moving, moves[state], into))
        visits = self.visits = 0 * self.duration
        visits[self.homes] = Decimal(1)
        for state, _, _, into in reversed(self.steps):
            visits[state] += sum(visits[source] * share for source, share in into.items())

    def _until_home(self, reward: Decimals, at_home: Decimals | int) -> Decimals:
        """Return the [S] rewards summed until a home is reached, plus what that home is worth."""
        values = reward.copy()
        for state, _, _, into in self.steps if values.any() else ():
            for source, share in into.items():
                values[source] += share * values[state]
        values[self.homes] = at_home
        for state, moving, moves, _ in reversed(self.steps) if values.any() else ():
            ahead = sum(chance * values[there] for there, chance in moves.items())
            values[state] = (values[state] + ahead) / moving
        return values


def _budget() -> Budget:
    return Budget(TERM * MOST_TERMS, TOO_SLOW)


def _sums(group: Ints, terms: Decimals, count: int) -> Decimals:
    totals = np.full(count, Decimal(0))
    np.add.at(totals, group, terms)
    return totals


def _decimals(numbers: Floats) -> Decimals:
    return np.asarray(np.frompyfunc(Decimal.from_float, 1, 1)(numbers))


def _rewards(means: Floats) -> Decimals:
    """Drop the last bits, by which means of equal rewards may differ. Over 1e100 steps that would add up."""
    fraction, exponent = np.frexp(means)
    return _decimals(np.ldexp(np.round(fraction * 2.0**46), exponent - 46))


def _floats(numbers: Decimals) -> Floats:
    if not np.isfinite(rounded := numbers.astype(np.float64)).all():
        raise TooLarge(TOO_SLOW)
    return rounded
