"""Exact scores of learned Q-tables and policies, many runs at a time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats, Ints
from torch_sarsa.envs.model.policies import checked
from torch_sarsa.errors import InputError
from torch_sarsa.exact.best_return import best_return, check_limit
from torch_sarsa.exact.chains import Budget, Followed
from torch_sarsa.exact.dynamics import Dynamics
from torch_sarsa.exact.errors import TooLarge, Unbounded
from torch_sarsa.exact.evaluate import fixed_point
from torch_sarsa.exact.graph import distances, traps
from torch_sarsa.exact.policies import greedy_actions
from torch_sarsa.exact.standard import Standard, standard_of
from torch_sarsa.exact.visits import expected_visits

Entry = TypeVar("Entry", np.bool_, np.float64)

# Outcomes of the model, times runs, that are scored at once. It bounds the working memory.
BATCH = 2**19
# Work that each run may take however many there are, so that a larger job is not refused for its size.
WORK_PER_RUN = 2e7


class Scorer:
    """Scores policies on one model and time limit. A run's scores do not depend on the other runs.

    Args:
        max_work: transitions that one call may follow, at about a nanosecond each, or 2e7 for each run if
            that is more. A call raises `TooLarge` as soon as the runs so far have spent their share.

    Attributes:
        reachable: [S, A], the legal pairs of the states in which some policy may have to act within the limit.
        out_of_reach: [S], the states in which some policy would have to act, but for the limit.
        can_end: whether any policy can terminate within the limit.
    """

    def __init__(self, model: MDP, limit: int, max_work: float = 5e9) -> None:
        check_limit(limit)
        self.model, self.limit, self.max_work = model, int(limit), max_work
        self.work_per_run, self._dynamics = WORK_PER_RUN, Dynamics.of(model)
        self._standards: dict[float, list[Standard]] = {}
        near = ever = self._dynamics.reachable(model.start)
        if ever.sum() > limit:
            near = distances(self._dynamics.graph(self._dynamics.legal), model.start > 0) < limit
        self.reachable: Flags = model.mask & near[:, None]
        self.out_of_reach: Flags = ever & ~near
        self.can_end = bool(self._dynamics.ending.T[self.reachable].any())

    def within_reach(self, worth: float) -> MDP:
        """Return the model in which entering a state that is out of reach ends the episode, and adds `worth`.

        It is the one that a learner solves: it never acts in such a state, so the value there never changes.
        """
        model = self.model
        if not self.out_of_reach.any():
            return model
        leaves = self.out_of_reach[model.next_state] & ~model.terminated
        return replace(model, reward=model.reward + worth * leaves, terminated=model.terminated | leaves)

    def best_return(self, max_work: float) -> float:
        return best_return(self.model, self.limit, max_work)

    def fixed_point(self, gamma: float, beyond: float, **exploring: float) -> Floats | None:
        """Return the [S, A] values that SARSA approaches, where the states out of reach are worth `beyond`."""
        return fixed_point(self.within_reach(beyond), gamma, **exploring)

    def returns(self, policies: ArrayLike) -> tuple[Floats, Floats]:
        """Return the expected undiscounted return and the chance of terminating within the limit, [N] each.

        Args:
            policies: [N, S, A] probabilities.
        """
        tables = self._tables(policies, "policies")
        earned, ended = np.empty((2, len(tables)))
        for runs, batch, budget in self._batches(tables):
            distinct, which = _distinct(checked(self.model, batch))
            followed = Followed.of(self._dynamics, self.model.start, distinct, budget)
            visits, total = expected_visits(followed.chains, self.limit, budget), followed.chains.total
            earned[runs] = total(visits * followed.mean(self._dynamics.reward))[which]
            ended[runs] = total(visits * followed.mean(self._dynamics.ending))[which]
        return earned, np.minimum(ended, 1)

    def score(self, q: ArrayLike, gamma: float, target_q: ArrayLike | None = None) -> dict[str, Floats]:
        """Return [N] scores of the [N, S, A] tables `q`, whose greedy policies split exact ties evenly.

        A table with NaN or inf at a legal action scores NaN throughout. The keys:

        - `greedy_return`, `greedy_steps`: the expected undiscounted return and length within the limit.
        - `optimal`: 1 if it takes only optimal actions wherever it can get to within the limit, and at γ = 1
          also collects the value instead of putting that off for ever. Where states are out of reach, it may be
          optimal for the whole model or for `within_reach(0)`: no learner can tell what lies beyond, and a
          policy that is right about it is no worse for that. Absent if the optimum is unbounded or cannot be found.
        - `unfinished`: 1 if it has any chance of being trapped for ever. Absent if no policy can end.
        - `ending`: its chance of ending within the limit. Absent likewise.
        - `value_error`: the RMS of `q - target_q` over the reachable pairs whose [S, A] target is finite.
          Absent without a target.
        """
        tables = self._tables(q, "Q-tables")
        keys = ["greedy_return", "greedy_steps"] + ["optimal"] * self._knows_optimum(gamma)
        keys += ["unfinished", "ending"] * self.can_end + ["value_error"] * (target_q is not None)
        scores = {key: np.full(len(tables), np.nan) for key in keys}
        target = None if target_q is None else self._tables(np.asarray(target_q)[None], "target values")[0]
        for runs, batch, budget in self._batches(tables):
            sound = (np.isfinite(batch) | ~self.model.mask).all((1, 2))
            if not sound.all():
                runs, batch = runs[sound], batch[sound]
            if not len(runs):
                continue
            distinct, which = _distinct(greedy_actions(self.model, batch))
            for key, values in self._score_greedy(distinct, gamma, budget).items():
                scores[key][runs] = values[which]
            if target is not None:
                scores["value_error"][runs] = _rms_error(batch, target, self.reachable & np.isfinite(target))
        return scores

    def _knows_optimum(self, gamma: float) -> bool:
        return bool(self._standards_at(gamma))

    def _score_greedy(self, policies: Flags, gamma: float, budget: Budget) -> dict[str, Floats | Flags]:
        followed = Followed.of(self._dynamics, self.model.start, policies, budget)
        chains = followed.chains
        visits = expected_visits(chains, self.limit, budget)
        ending = followed.mean(self._dynamics.ending)
        trapped = traps(chains.transition, ending > 0) >= 0
        scores: dict[str, Floats | Flags] = {
            "greedy_return": chains.total(visits * followed.mean(self._dynamics.reward)),
            "greedy_steps": chains.total(visits),
        }
        in_time = followed.depth < self.limit
        for standard in self._standards_at(gamma):
            mistaken = (followed.mean(standard.worse) > 0) | (trapped & standard.unpaid[followed.state])
            scores["optimal"] = np.logical_or(
                scores.get("optimal", False), ~chains.anywhere(mistaken & in_time)
            )
        if self.can_end:
            scores["unfinished"] = chains.anywhere(trapped)
            scores["ending"] = np.minimum(chains.total(visits * ending), 1)
        return scores

    def _standards_at(self, gamma: float) -> list[Standard]:
        if gamma not in self._standards:
            standards = []
            for model in {self.model, self.within_reach(0)}:
                with suppress(TooLarge, Unbounded):
                    standards.append(standard_of(model, gamma))
            self._standards[gamma] = standards
        return self._standards[gamma]

    def _tables(self, given: ArrayLike, name: str) -> Floats:
        tables = np.asarray(given)
        if tables.shape[1:] != self.model.mask.shape:
            raise InputError(
                f"The {name} must each have shape {list(self.model.mask.shape)}, the model's states and "
                f"actions, not {list(tables.shape[1:])}."
            )
        return tables

    def _batches(self, tables: Floats) -> Iterator[tuple[Ints, Floats, Budget]]:
        size = max(1, BATCH // max(len(self.model.reward), self.model.mask.size))
        budget = Budget(0)
        for first in range(0, len(tables), size):
            batch = np.ascontiguousarray(tables[first : first + size], dtype=np.float64)
            budget.left += len(batch) * max(self.max_work / len(tables), self.work_per_run)
            yield first + np.arange(len(batch)), batch, budget


def greedy_path(model: MDP, q: ArrayLike, limit: int) -> list[int]:
    """Return the states that the greedy policy on the [S, A] `q` visits when the likeliest thing happens.

    It runs from the likeliest start to the end, the first state that repeats (included), or `limit` steps.
    It waits out moves that stay put, if there are others. Of equally likely moves it takes one to a new
    state, and then the one that `q` thinks best.
    """
    table = np.asarray(q, dtype=np.float64)
    greedy = greedy_actions(model, table)
    path = [int(model.start.argmax())]
    seen = set(path)
    while len(path) <= limit and greedy[path[-1]].any():
        chance: dict[tuple[int, bool], float] = {}
        worth: dict[tuple[int, bool], float] = {}
        for pair in path[-1] * model.n_actions + np.flatnonzero(greedy[path[-1]]):
            for outcome in range(model.offsets[pair], model.offsets[pair + 1]):
                move = state, ends = int(model.next_state[outcome]), bool(model.terminated[outcome])
                chance[move] = chance.get(move, 0.0) + model.probability[outcome]
                worth[move] = model.reward[outcome] + (0 if ends else table[state, greedy[state].argmax()])
        if len(chance) > 1:
            chance.pop((path[-1], False), None)
        state, ends = max(
            (round(chance[move], 9), move[0] not in seen, worth[move], move) for move in chance
        )[-1]
        path.append(state)
        if ends or state in seen:
            break
        seen.add(state)
    return path


def _distinct(policies: NDArray[Entry]) -> tuple[NDArray[Entry], Ints]:
    """Return the different ones among [N, S, A] policies, and which of those each run has."""
    flat = policies.reshape(len(policies), -1)
    packed = np.packbits(flat > 0, axis=1) if flat.dtype == bool else flat
    keys = packed.view(np.dtype((np.void, packed[0].nbytes)))[:, 0]
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return policies[first], which


def _rms_error(q: Floats, target: Floats, counted: Flags) -> Floats:
    error = q.reshape(len(q), -1).take(np.flatnonzero(counted), axis=1)
    error -= target[counted]
    with np.errstate(over="ignore", invalid="ignore"):
        rms: Floats = np.sqrt(np.einsum("np,np->n", error, error) / error.shape[1])
    return rms
