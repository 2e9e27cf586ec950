"""What a model's rewards and connections say about learning it. No value is solved for."""

from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, ref

import numpy as np

from torch_sarsa.envs.model.mdp import MDP, Flags, Floats, Ints

if TYPE_CHECKING:
    from torch_sarsa.exact.dynamics import Dynamics

# A random walk is followed for so many steps, or until it has this chance of having met a best reward.
WALK_STEPS, OFTEN = 1000, 1e-3
# In a large model it stops sooner, having followed at most so many outcomes.
WALK_WORK = 10_000_000
# An agent that has found a lesser reward returns to it, and goes on only as often as it explores.
GOES_ON = 0.3
# The longest episodes are followed for the horizon of the usual γ.
LONGEST = 100
# An action that cannot end the episode waits, if it has this chance of staying put.
WAITS = 0.9

_surveys: WeakKeyDictionary[MDP, "Survey"] = WeakKeyDictionary()


class Survey:
    """Each fact is worked out when first asked for. Those that every job needs do without SciPy's slow import.

    Attributes:
        largest: a size that no reward exceeds.
    """

    def __init__(self, model: MDP) -> None:
        self._model = ref(model)
        size = np.abs(model.reward) + (0 if model.noise is None else 7 * model.noise)
        self.largest = float(size.max())
        self.pairs = int(np.count_nonzero(model.mask))
        self._ceilings: dict[float, float] = {}
        self._largest_midway = float(size.max(where=~model.terminated, initial=0))

    @classmethod
    def of(cls, model: MDP) -> "Survey":
        return _surveys.get(model) or _surveys.setdefault(model, cls(model))

    @property
    def model(self) -> MDP:
        model = self._model()
        assert model is not None
        return model

    def value_bound(self, horizon: float) -> float:
        """Return a size that no sum of so many rewards exceeds."""
        return self.largest + self._largest_midway * (horizon - 1)

    @cached_property
    def reward(self) -> Floats:
        """[S * A] expected rewards, -inf where the action is illegal."""
        return np.where(self.model.mask.ravel(), self._expected(self.model.reward), -np.inf)

    @cached_property
    def ending(self) -> Floats:
        """[S * A], the chance of terminating."""
        return self._expected(self.model.terminated)

    @cached_property
    def best(self) -> Flags:
        """[S * A], the pairs that pay within a tenth of the most. Where none gains, only those that can end count."""
        reward = self.reward
        if reward.max() <= 0 and self.ending.any():
            reward = np.where(self.ending > 0, reward, -np.inf)
        best: Flags = reward >= reward.max() - 0.1 * min(abs(reward.max()), self.spread)
        return best

    @cached_property
    def recurring(self) -> bool:
        """Whether an action pays half of the largest gain and seldom ends. Where none gains, whether ends are rare."""
        if (most := self.reward.max()) > 0:
            return bool((self.ending[self.reward >= most / 2] < 0.1).any())
        return bool(self.ending[self.best].mean() < 0.1)

    @cached_property
    def best_midway(self) -> float:
        """The most that an action pays on average, when it does not end the episode."""
        goes_on = ~self.model.terminated
        chance, reward = self._expected(goes_on), self._expected(self.model.reward * goes_on)
        best = float((reward[chance > 0] / chance[chance > 0]).max(initial=-np.inf))
        return best if abs(best) > 1e-12 * self._largest_midway else 0.0  # A fair bet, but for rounding.

    @cached_property
    def spread(self) -> float:
        """How far the expected rewards lie apart. If they are all alike, their size, or else 1."""
        reward = self.reward[self.model.mask.ravel()]
        size = float(np.abs(reward).max())
        return float(np.ptp(reward)) if np.ptp(reward) > 1e-12 * size else size or 1.0

    @property
    def random(self) -> bool:
        """Whether some action has more than one outcome, or noise in its reward."""
        return self.model.noise is not None or len(self.model.reward) > self.pairs

    @cached_property
    def luck(self) -> float:
        """The largest standard deviation of a pair's reward, in spreads, and at least 1."""
        model, unit = self.model, self.spread
        square = ((model.reward - self.reward[model.pair]) / unit) ** 2
        square += 0 if model.noise is None else (model.noise / unit) ** 2
        return max(1.0, float(self._expected(square).max()) ** 0.5)

    @cached_property
    def arrivals(self) -> int:
        """How many outcomes differ in more than their reward."""
        model = self.model
        arrival = 2 * model.next_state + model.terminated
        return len(np.unique(model.pair.astype(np.int64) * 2 * model.n_states + arrival))

    @cached_property
    def restarts(self) -> int:
        """How many more outcomes there would be if each end led on to any start."""
        return int(np.count_nonzero(self.ending)) * (int(np.count_nonzero(self.model.start)) - 1)

    @cached_property
    def safer_to_wait(self) -> bool:
        """Whether an episode can end in a gain or a loss, while an action that stays put costs nothing."""
        last = self.model.reward[self.model.terminated]
        return bool(last.min(initial=0) < 0 < last.max(initial=0) and self._waits_free)

    @cached_property
    def pitfall(self) -> bool:
        """Whether a mostly sure way leads to a prize, past actions that are sure to lose much, and waiting is free."""
        if self.recurring or self.reward.max() <= 0 or not self._waits_free:
            return False
        loses = self._expected(self.model.reward <= -self.spread / 10) > 1 - 1e-9
        return bool(loses.any()) and self.throws < self.path / 2

    @cached_property
    def can_cash_in(self) -> bool:
        """Whether a quarter of the states have an action that is sure to end the episode with a gain."""
        mask = self.model.mask
        stops = ((self.ending > 1 - 1e-9) & (self.reward > 0)).reshape(mask.shape)
        return bool(4 * stops.any(1).sum() >= mask.any(1).sum())

    @cached_property
    def endless(self) -> bool:
        """Whether the agent can draw an episode out for long, by waiting or by going round."""
        return bool(self._staying.max() > WAITS or self.goes_round)

    @cached_property
    def goes_round(self) -> bool:
        """Whether the agent can come back to a state, and can make an episode long without waiting."""
        return self.longest > LONGEST / 2 and bool(self._returns.any())

    @cached_property
    def slippery(self) -> bool:
        """Whether some action that cannot end the episode mostly stays put, but not always, as against a wall."""
        return bool(((self._staying > 0.5) & (self._staying < 1 - 1e-9)).any())

    @cached_property
    def free_loop(self) -> bool:
        """Whether an episode might go on for ever at no cost. A gain on the way may make up for the costs."""
        if self.best_midway < 0:
            return False
        dynamics = self._dynamics
        loops = dynamics.sustainable(
            dynamics.legal & (dynamics.ending == 0) & dynamics.reachable(self.model.start)
        )
        return bool(
            (dynamics.reward[loops] > 0).any() or dynamics.sustainable(loops & (dynamics.reward == 0)).any()
        )

    @cached_property
    def longest(self) -> float:
        """How many steps an episode lasts on average, if the agent draws it out but never waits."""
        return self._most(self.model.mask.ravel())

    @cached_property
    def throws(self) -> float:
        """The longest episode, counting only steps that are left to chance. So a sure detour adds nothing."""
        outcomes = np.diff(self.model.offsets)
        noisy = self.model.noise is not None and self._expected(self.model.noise) > 0
        return self._most((outcomes > 1) | noisy)

    @cached_property
    def loot(self) -> float:
        """The most that an episode can gain, if it can loop but every gain is gone once taken. Otherwise inf."""
        model, gain = self.model, np.maximum(self.model.reward, 0)
        if not gain[~model.terminated].any() or not self._returns.any() or gain[self._returns].any():
            return np.inf
        leaves, total = ~self._returns, np.zeros(self._groups.max() + 1)
        here, there = (
            self._groups[model.pair[leaves] // model.n_actions],
            self._groups[model.next_state[leaves]],
        )
        gain, goes_on = gain[leaves], ~model.terminated[leaves]
        for _ in range(LONGEST):
            before = total.copy()
            np.maximum.at(total, here, gain + goes_on * before[there])
            if np.array_equal(total, before):
                return float(total.max())
        return np.inf

    def ceiling(self, gamma: float) -> float:
        """Return max r / (1 - γ · chance of going on). If that is positive, no value exceeds it."""
        if gamma not in self._ceilings:
            with np.errstate(over="ignore", divide="ignore"):
                self._ceilings[gamma] = float((self.reward / (1 - gamma * (1 - self.ending))).max())
        return self._ceilings[gamma]

    @cached_property
    def path(self) -> int:
        """The fewest moves that can earn a best reward, from the start that is farthest from one."""
        from scipy.sparse import csgraph, csr_array

        model, goes_on = self.model, ~self.model.terminated
        moves = model.next_state[goes_on], model.pair[goes_on] // model.n_actions
        backward = csr_array((model.probability[goes_on], moves), shape=(model.n_states,) * 2)
        goals = np.flatnonzero(self.best) // model.n_actions
        distance = csgraph.dijkstra(backward, indices=goals, unweighted=True, min_only=True)
        return 1 + int(distance.max(where=(model.start > 0) & (distance < np.inf), initial=0))

    @cached_property
    def search(self) -> float:
        """The steps after which random actions have a fair chance of a best reward; inf if that takes long."""
        if self.reward.max() <= 0:
            return 0
        model, best = self.model, self.best.reshape(self.model.mask.shape)
        choices = np.maximum(model.mask.sum(-1), 1)
        finds = best.sum(-1) / choices
        lures = (self.reward > 0).reshape(best.shape).any(-1) & (finds == 0)
        first = model.offsets[:: model.n_actions]
        chance, found, lured = model.start, 0.0, False
        for step in range(min(WALK_STEPS, 30 + WALK_WORK // len(model.reward))):
            states = np.flatnonzero(chance > OFTEN**3)
            found += chance[states] @ finds[states]
            if found >= OFTEN:
                return step + 1
            if not len(states):
                break
            lured = lured or chance[states] @ lures[states] >= OFTEN
            counts = first[states + 1] - first[states]
            outcomes = np.repeat(first[states + 1] - np.cumsum(counts), counts) + np.arange(counts.sum())
            flow = np.repeat(chance[states] / choices[states] * (GOES_ON if lured else 1), counts)
            flow *= model.probability[outcomes] * ~model.terminated[outcomes]
            chance = np.asarray(np.bincount(model.next_state[outcomes], flow, model.n_states), np.float64)
        return np.inf

    def _most(self, counted: Flags) -> float:
        """Return how often an episode can take the counted pairs on average, in `LONGEST` steps without waiting."""
        if not self.ending.any():
            return LONGEST
        dynamics, steps, shape = self._dynamics, np.zeros(self.model.n_states), self.model.mask.shape
        moves, counts = self._staying.reshape(shape).T <= WAITS, counted.reshape(shape).T
        for _ in range(LONGEST):
            steps = (counts + dynamics.ahead(steps) * moves).max(0)
        return float(steps @ self.model.start)

    @property
    def _stays(self) -> Flags:
        model = self.model
        stays: Flags = (model.next_state == model.pair // model.n_actions) & ~model.terminated
        return stays

    @property
    def _waits_free(self) -> bool:
        return bool((self.model.reward[self._stays] == 0).any())

    @cached_property
    def _groups(self) -> Ints:
        """[S], a number shared by the states that can reach each other."""
        from scipy.sparse import csgraph

        graph = self._dynamics.graph(self._dynamics.legal).copy()
        graph.sum_duplicates()  # SciPy's search may not end if an entry is repeated.
        groups: Ints = csgraph.connected_components(graph, connection="strong")[1]
        return groups

    @cached_property
    def _returns(self) -> Flags:
        """The outcomes after which the agent can come back to where it was."""
        model, groups = self.model, self._groups
        returns: Flags = (
            groups[model.pair // model.n_actions] == groups[model.next_state]
        ) & ~model.terminated
        return returns

    @cached_property
    def _staying(self) -> Floats:
        """[S * A], the chance of staying put, or 0 if the action can end the episode."""
        return np.where(self.ending > 0, 0, self._expected(self._stays))

    @property
    def _dynamics(self) -> "Dynamics":
        from torch_sarsa.exact.dynamics import Dynamics

        return Dynamics.of(self.model)

    def _expected(self, outcome: Floats | Flags) -> Floats:
        model = self.model
        return np.asarray(np.bincount(model.pair, model.probability * outcome, model.mask.size), np.float64)
