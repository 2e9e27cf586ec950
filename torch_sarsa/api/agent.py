"""A learner for the user's own loop."""

from collections.abc import Callable
from functools import partial
from math import inf, isfinite, nan
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.analysis.divergence import divergence
from torch_sarsa.api.agent_spaces import Listed, actions_of, bare_task, observations_of
from torch_sarsa.api.sources import with_arrays
from torch_sarsa.engine import Memory
from torch_sarsa.engine.runner import eager, fused
from torch_sarsa.envs.policy.start import like_the_start, with_fitted_start
from torch_sarsa.errors import InputError, brief, unknown
from torch_sarsa.learners.build import LearnerFactory
from torch_sarsa.learners.columns import Members
from torch_sarsa.learners.exchange import (
    ACTION,
    NEXT_ACTION,
    NEXT_STATE,
    REWARD,
    STATE,
    TD_ERROR,
    TERMINATED,
    TRUNCATED,
    Exchange,
)
from torch_sarsa.machine.limits import free_memory
from torch_sarsa.machine.torch_defaults import with_own_defaults
from torch_sarsa.settings.combine import combinations
from torch_sarsa.settings.options import OPTIONS, Settings
from torch_sarsa.settings.prediction import spreads_credit
from torch_sarsa.settings.schedule import Schedule
from torch_sarsa.settings.stored import STORED_OPTIONS
from torch_sarsa.study.checks import check_observations, check_tensors, take_tensors
from torch_sarsa.study.defaults import own_alpha, value_defaults
from torch_sarsa.study.plan import amount
from torch_sarsa.study.prediction import read_policy_options, state_values
from torch_sarsa.training.session import DIVERGED
from torch_sarsa.values.choose import module_of_one, table_of
from torch_sarsa.values.features import Ranges
from torch_sarsa.values.linear import Linear
from torch_sarsa.values.ordinary import OneRun
from torch_sarsa.values.space import Space
from torch_sarsa.values.traced import Traced

DEFAULTS = {"alpha": 0.1, "gamma": 0.99, "epsilon": 0.1}
GROUPS = ("Learning", "Exploring", "Methods", "Values")
ACCEPTED = [
    *(name for name, option in OPTIONS.items() if option.group in GROUPS),
    *("seed", "episodes", "steps", "engine", "dtype"),
]
# Continuous observations kept at once: where the last step ended, and the two of the next.
KEPT_POINTS = 3
# A pickle leaves out the zeros of a tensor with so many entries.
PACKED_FROM = 10_000


class Agent:
    """One learner for a loop of your own: call `act`, step your environment, and call `update`.

    It learns by the same code as `train`. It can be copied and pickled. Its settings are fixed, so use a schedule to
    make α or ε fall.

    Args:
        n_states, n_actions: counts, or Gymnasium's observation space and action space.
        options: the learning, exploring, methods and values options of `train`, and `seed`, `engine` and `dtype`.
            α, γ and ε default to 0.1, 0.99 and 0.1. `steps` or `episodes` says how long a `linear` schedule lasts.

    Attributes:
        n_states, n_actions: the counts. `n_states` is None if observations are continuous.
        settings: the options in use, as attributes.
        engine: the engine that runs: `fused` (compiled) or `eager`.
    """

    # Setting `agent.epsilon` would change nothing, so it is an error.
    __slots__ = (
        *("n_states", "n_actions", "settings", "engine", "_given", "_spaces", "_space", "_exchange", "_act"),
        *(
            "_update",
            "_row",
            "_legal",
            "_samples",
            "_remembers",
            "_reached",
            "_promised",
            "_state",
            "_action",
        ),
        *("_action_at", "_points", "_largest_reward", "_sound_below", "_task"),
    )

    @with_own_defaults
    def __init__(
        self,
        n_states: Any = None,
        n_actions: Any = None,
        algo: Any = None,
        alpha: Any = None,
        gamma: Any = None,
        epsilon: Any = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        self._spaces = options.pop("observation_space", n_states), options.pop("action_space", n_actions)
        named = {"algo": algo, "alpha": alpha, "gamma": gamma, "epsilon": epsilon, "seed": seed}
        self._given = named | options
        given = {name: value for name, value in self._given.items() if value is not None}
        seen, actions = observations_of(self._spaces[0], given), actions_of(self._spaces[1])
        self.n_states = seen.count if isinstance(seen, Listed) else None
        ranges = None if isinstance(seen, Listed) else seen.ranges
        self.n_actions, self._action, self._action_at = actions.count, actions.read, actions.at
        self._task = task = bare_task(seen, actions)
        # What was read is kept, so that a pickle needs no file or result.
        given = with_arrays(given)
        given |= like_the_start(given) | read_policy_options(given, task)
        self._given |= {name: given[name] for name in STORED_OPTIONS if name in given}
        tensors, self.settings = take_tensors(given), _settings(given, ranges)
        check_observations(self.settings, "this agent", ranges, grid=False)
        self._space = Space(self.n_actions, self.n_states, self.settings.ranges)
        if tensors:
            check_tensors(tensors, self.settings, self._space)
        self.settings = with_fitted_start(self.settings, task, self._space)
        factory = LearnerFactory(self.settings, self._space, tensors, task=task)
        if factory.bytes_per_run > free_memory():
            raise InputError(f"This agent needs {amount(factory.bytes_per_run)}, more memory than is free.")
        legal = Memory(torch.ones(1, self.n_states or KEPT_POINTS, self.n_actions, dtype=torch.bool))
        self._legal, points = legal.tensor[0].numpy(), None
        if isinstance(seen, Listed):
            self._state = seen.read
        else:
            points = Memory(torch.full((1, KEPT_POINTS, len(seen.ranges)), nan, dtype=torch.float64))
            self._state, self._points = partial(self._place_of, seen.read), points.tensor[0].numpy()
        agent = factory.agent([Members(self.settings, range(1))], None if points else legal)
        self._exchange = exchange = Exchange(agent, legal, points)
        self.engine = factory.engine
        kernels = (
            fused(exchange, "act", "update")
            if self.engine == "fused"
            else [with_own_defaults(eager(step)) for step in (exchange.act, exchange.update)]
        )
        self._act: Callable[[], None] = kernels[0]
        self._update: Callable[[], None] = kernels[1]
        self._row: Any = exchange.row.tensor.view(-1).numpy().data
        self._legal = legal.tensor[0].numpy()
        self._samples = exchange.agent.draws_ahead
        self._remembers = spreads_credit(self.settings)
        # The state that the last update reached, unless the episode ended, and the action promised there.
        self._reached: int | None = None
        self._promised: int | None = None
        self._largest_reward = self._sound_below = 0.0

    @property
    @with_own_defaults
    def q(self) -> Tensor:
        """[states, actions]. A plain table can be written to. With other values or methods, this is a copy.

        A table with `double` can be replaced whole, by assigning to `q`.
        """
        if not self.n_states:
            raise InputError(
                "The observations are continuous, so there is no table. Use action_values(state)."
            )
        values = self._linear()
        if isinstance(values, Traced) and not values.gain.requires_grad:
            values.fold()
            return values.weight.tensor[0]
        tables = table_of(self._exchange.agent.learner.parameters(), self.settings, self._space)
        assert tables is not None
        q = tables[0]
        if (values is None or self.settings.double) and not q.requires_grad:
            # Torch refuses a write to such a copy, where it would otherwise be lost.
            with torch.inference_mode():
                return q.clone()
        return q

    @q.setter
    @with_own_defaults
    def q(self, table: Any) -> None:
        values, given = self._linear(), torch.as_tensor(table, dtype=self.q.dtype).clone()
        if values is None:
            raise InputError("Only a table of the built-in learner can be set. This agent works its q out.")
        if given.shape != self.q.shape or not given.isfinite().all():
            raise InputError(f"q must be {self.n_states} by {self.n_actions} finite numbers.")
        values.weight.tensor.view(-1, *given.shape).copy_(given)

    @property
    def reward_rate(self) -> float:
        """Its estimate R̄ of the reward per step, with `average_reward=True`."""
        if not self.settings.average_reward:
            raise AttributeError("Only an agent with average_reward=True learns a reward_rate.")
        return float(dict(self._exchange.checkpoint())["reward_rate"].detach())

    @property
    @with_own_defaults
    def state_values(self) -> Tensor:
        """[states], V of the greedy policy, or of the fixed policy that is learned about."""
        return state_values(self.q, self._legal, self.settings, self._task)[1]

    @property
    @with_own_defaults
    def values(self) -> OneRun:
        """A copy of what has been learned, as a plain module from a batch of observations to [batch, actions]."""
        return module_of_one(self._exchange.agent.learner.parameters(), self.settings, self._space)

    @with_own_defaults
    def action_values(self, state: Any) -> Tensor:
        """Return Q(state, ·), [actions]."""
        place = torch.tensor([self._state("state", state)], dtype=torch.int32)
        return self._exchange.agent.learner.action_values(self._exchange.encode(place))[0].clone()

    def _linear(self) -> Linear | None:
        values = getattr(self._exchange.agent.learner, "q", None)
        return values if isinstance(values, Linear) else None

    @with_own_defaults
    def __getstate__(self) -> tuple[Any, ...]:
        recent = self._reached, self._promised, self._largest_reward
        tensors = {path: _packed(tensor) for path, tensor in self._exchange.checkpoint()}
        return *self._spaces, self._given, tensors, *recent

    @with_own_defaults
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        n_states, n_actions, given, tensors, *recent = state
        if "experience.arrival" in tensors:  # The first release planned so without being asked.
            given = given | {"planning_model": "last"}
        Agent.__init__(self, n_states, n_actions, **given)
        for path, tensor in self._exchange.checkpoint():
            if isinstance(saved := tensors[path], Tensor):
                tensor.copy_(saved)
            else:
                tensor.zero_().index_put_(*saved)
        self._reached, self._promised, *rest = recent
        self._largest_reward = max(rest, default=0.0)

    def act(self, state: Any, mask: Any = None) -> Any:
        """Return an action from the behaviour policy. If `update` has just drawn SARSA's A′ here, it is that action.

        A state's `mask` of legal actions holds until it is given another.
        """
        read_state, action_at = self._state, self._action_at  # Python calls a local faster than an attribute.
        state = read_state("state", state)
        if mask is not None:
            self._set_mask(state, mask)
        promised, self._promised = self._promised, None
        if promised is not None and state == self._reached and (mask is None or self._legal[state, promised]):
            return action_at(promised)
        self._row[STATE] = state
        self._act()
        return action_at(self._row[NEXT_ACTION])

    def update(
        self,
        state: Any,
        action: Any,
        reward: float,
        next_state: Any,
        next_action: Any = None,
        terminated: bool = False,
        truncated: bool = False,
        next_mask: Any = None,
    ) -> float:
        """Learn from one step, and return its one-step TD error.

        If it needs A′ and has no `next_action`, it draws one. At termination, `next_state` may be None. Schedules,
        n-step returns and traces rely on `terminated` and `truncated` to tell episodes apart.
        """
        row, read_state, read_action = self._row, self._state, self._action
        if terminated:
            if self.settings.average_reward:
                raise InputError(
                    "With average_reward nothing terminates. Reset first, give the first state of the next "
                    "episode as next_state, and leave out terminated."
                )
            next_state, next_action, next_mask = state if next_state is None else next_state, None, None
        row[STATE] = state = read_state("state", state)
        row[ACTION] = read_action("action", action)
        row[NEXT_STATE] = next_state = read_state("next_state", next_state)
        if next_action is not None:
            next_action = read_action("next_action", next_action)
        row[NEXT_ACTION] = -1 if next_action is None else next_action
        try:
            row[REWARD] = reward
        except (TypeError, ValueError):
            row[REWARD] = np.nan
        if not abs(row[REWARD]) <= self._largest_reward:
            if not isfinite(row[REWARD]):
                raise InputError(f"reward must be a finite number, not {brief(reward)}.")
            self._largest_reward = abs(row[REWARD])
        if self._remembers and self._reached not in (None, state):
            raise InputError(
                "This step does not start from the state that the last one reached. With n_step, lam or "
                "monte-carlo, the last step of an episode must say terminated=True or truncated=True."
            )
        row[TERMINATED], row[TRUNCATED] = bool(terminated), bool(truncated)
        if next_mask is not None:
            self._set_mask(next_state, next_mask, next_action)
        self._update()
        self._reached = None if terminated or truncated else next_state
        self._promised = int(row[NEXT_ACTION]) if self._samples else None
        td_error: float = row[TD_ERROR]
        if not abs(td_error) < self._sound_below:
            self._check_sound(td_error)
        return td_error

    def __repr__(self) -> str:
        seen = f"{self._space.n_inputs:,} {'states' if self.n_states else 'numbers'}"
        return f"<Agent {self.settings.plain()['algo']}: {seen}, {self.n_actions:,} actions>"

    def _check_sound(self, td_error: float) -> None:
        """Judge as training does. Anything may have been written into a table, so there only infinity tells."""
        settings, steps = self.settings, int(self._exchange.agent.clock.steps)
        largest = 1 + abs(settings.start_value) + self._largest_reward / max(1 - settings.gamma, 1 / steps)
        self._sound_below = inf if self.n_states and settings.values == "table" else DIVERGED * largest
        if not abs(td_error) < self._sound_below:
            raise InputError(f"The agent's values have diverged. {divergence(settings)}")

    def _place_of(self, read: Callable[[str, Any], list[float]], name: str, observation: Any) -> int:
        """Return where a continuous observation is kept, giving a new one the place of one that is done with."""
        point, kept = read(name, observation), self._points.tolist()
        if point in kept:
            return int(kept.index(point))
        in_use = self._reached, self._row[STATE]
        place = next(place for place in range(KEPT_POINTS) if place not in in_use)
        self._points[place], self._legal[place] = point, True
        return place

    def _set_mask(self, state: int, mask: Any, chosen: int | None = None) -> None:
        """Note a state's legal actions, which hold until it is given others."""
        legal, settings = np.asarray(mask, bool), self.settings
        if not self.n_states and (
            settings.planning_steps or (settings.n_step > 1 and settings.algo == "q-learning")
        ):
            raise InputError("Planning and Tree Backup cannot obey masks where observations are continuous.")
        if legal.shape != (self.n_actions,):
            raise InputError(f"A mask must have {self.n_actions} entries, not shape {list(legal.shape)}.")
        if chosen is not None and not legal[chosen]:
            raise InputError("next_action is not legal under next_mask.")
        if not np.count_nonzero(legal):
            raise InputError("The mask allows no action, and the episode has not terminated.")
        self._legal[state] = legal


def _packed(tensor: Tensor) -> Tensor | tuple[tuple[Tensor, ...], Tensor]:
    """Return a tensor, or if it is nearly all 0, as the room for a model is, the places and values of the rest."""
    if tensor.requires_grad or tensor.numel() < PACKED_FROM or 32 * tensor.count_nonzero() > tensor.numel():
        return tensor
    places = tensor.nonzero(as_tuple=True)
    return places, tensor[places]


def _settings(given: dict[str, Any], ranges: Ranges | None) -> Settings:
    for name in given.keys() - ACCEPTED:
        raise unknown("option of Agent", name, ACCEPTED)

    def defaults(chosen: dict[str, Any]) -> dict[str, Any]:
        """With no budget to fall over, a rate stays where it starts."""
        usual = DEFAULTS | value_defaults(chosen, ranges) | {"steps": None, "runs": 1}
        usual |= {"gamma": 1.0} if chosen.get("average_reward") else {}
        usual |= own_alpha(usual | chosen)
        rates = {name: Schedule.parse(usual[name]) for name in ("alpha", "epsilon")}
        return usual | {name: rate.first for name, rate in rates.items() if rate.spans_budget}

    settings, *others = combinations(given, defaults)
    if others:
        raise InputError("An Agent takes one value of each option, not a list.")
    lengths = [len(rate.numbers) for rate in settings.rates.values() if rate.kind == "linear"]
    if 2 in lengths and not settings.budget:
        raise InputError("An Agent has no budget, so state the horizon of linear: with steps= or episodes=.")
    if settings.budget and not lengths:
        raise InputError(
            f"{settings.unit} would have no effect: for an Agent it is the horizon of a linear schedule."
        )
    return settings
