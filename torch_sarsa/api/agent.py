"""A learner for the user's own loop."""

from collections.abc import Callable
from math import isfinite
from operator import index
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.engine import Memory
from torch_sarsa.engine.runner import eager, fused
from torch_sarsa.errors import InputError, unknown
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
from torch_sarsa.settings.combine import combinations
from torch_sarsa.settings.options import OPTIONS, Settings, checked
from torch_sarsa.settings.parsers import whole
from torch_sarsa.study.checks import MAX_ACTIONS, check_tensors, take_tensors
from torch_sarsa.study.plan import amount, free_memory
from torch_sarsa.values.linear import Linear
from torch_sarsa.values.space import Space
from torch_sarsa.values.traced import Traced

DEFAULTS = {"alpha": 0.1, "gamma": 0.99, "epsilon": 0.1, "runs": 1}
ACCEPTED = [
    *(name for name, option in OPTIONS.items() if option.group in ("Learning", "Exploring", "Methods")),
    *("seed", "episodes", "steps", "engine", "dtype"),
]


class Agent:
    """One table, learned by the same code as in `train`, compiled for a single step.

    Args:
        options: those of `train` for learning, exploring and methods, and `seed`, `engine` and `dtype`. An agent
            has no budget: `steps` or `episodes` only states the horizon of a `linear` schedule.

    Attributes:
        engine: what really runs: fused or eager.
    """

    # Setting `agent.epsilon` would change nothing, so it is an error.
    __slots__ = (
        *("n_states", "n_actions", "settings", "engine", "_given", "_space", "_exchange", "_act", "_update"),
        *("_row", "_legal", "_samples", "_remembers", "_reached", "_promised"),
    )

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        algo: Any = None,
        alpha: Any = None,
        gamma: Any = None,
        epsilon: Any = None,
        seed: int | None = None,
        **options: Any,
    ) -> None:
        self.n_states = checked("n_states", n_states, whole(1, 2**29))
        self.n_actions = checked("n_actions", n_actions, whole(1, MAX_ACTIONS))
        self._given = {
            "algo": algo,
            "alpha": alpha,
            "gamma": gamma,
            "epsilon": epsilon,
            "seed": seed,
            **options,
        }
        given = {name: value for name, value in self._given.items() if value is not None}
        tensors, self._space = take_tensors(given), Space(self.n_actions, self.n_states)
        self.settings = _settings(given)
        check_tensors(tensors, self.settings, self._space)
        factory = LearnerFactory(self.settings, self._space, tensors)
        if factory.bytes_per_run > free_memory():
            raise InputError(f"This agent needs {amount(factory.bytes_per_run)}, more memory than is free.")
        legal = Memory(torch.ones(1, self.n_states, self.n_actions, dtype=torch.bool))
        self._exchange = exchange = Exchange(factory.agent([Members(self.settings, range(1))], legal), legal)
        self.engine = factory.engine
        kernels = (
            fused(exchange, "act", "update")
            if self.engine == "fused"
            else [eager(exchange.act), eager(exchange.update)]
        )
        self._act: Callable[[], None] = kernels[0]
        self._update: Callable[[], None] = kernels[1]
        self._row: Any = exchange.row.tensor.view(-1).numpy().data
        self._legal = legal.tensor[0].numpy()
        self._samples = exchange.agent.draws_ahead
        self._remembers = self.settings.n_step > 1 or self.settings.lam is not None
        # The state that the last update reached, unless the episode ended, and the action promised there.
        self._reached: int | None = None
        self._promised: int | None = None

    @property
    def q(self) -> Tensor:
        """[states, actions]: the table itself, which may be written to. With `double` or your own learner, a copy."""
        values = self._linear()
        if isinstance(values, Traced) and not values.gain.requires_grad:
            values.fold()
            return values.weight.tensor[0]
        q = self._exchange.agent.learner.parameters()["weight"][0]
        if (values is None or self.settings.double) and not q.requires_grad:
            # Torch refuses a write to such a copy, where it would otherwise be lost.
            with torch.inference_mode():
                return q.clone()
        return q

    @q.setter
    def q(self, table: Any) -> None:
        values, given = self._linear(), torch.as_tensor(table, dtype=self.q.dtype).clone()
        if values is None:
            raise InputError("Your own learner works out q by its action_values, so q cannot be set.")
        if given.shape != self.q.shape or not given.isfinite().all():
            raise InputError(f"q must be {self.n_states} by {self.n_actions} finite numbers.")
        values.weight.tensor.view(-1, *given.shape).copy_(given)

    def _linear(self) -> Linear | None:
        values = getattr(self._exchange.agent.learner, "q", None)
        return values if isinstance(values, Linear) else None

    def __getstate__(self) -> tuple[Any, ...]:
        arguments = self.n_states, self.n_actions, self._given
        return *arguments, dict(self._exchange.checkpoint()), self._reached, self._promised

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        n_states, n_actions, given, tensors, *recent = state
        Agent.__init__(self, n_states, n_actions, **given)
        for path, tensor in self._exchange.checkpoint():
            tensor.copy_(tensors[path])
        self._reached, self._promised = recent

    def act(self, state: int, mask: Any = None) -> int:
        """Return an action from the behaviour policy: SARSA's A′, if `update` has just settled on one here."""
        state = _checked_index("state", state, self.n_states)
        if mask is not None:
            self._set_mask(state, mask)
        promised, self._promised = self._promised, None
        if promised is not None and state == self._reached and (mask is None or self._legal[state, promised]):
            return promised
        self._row[STATE] = state
        self._act()
        return int(self._row[NEXT_ACTION])

    def update(
        self,
        state: int,
        action: int,
        reward: float,
        next_state: int | None,
        next_action: int | None = None,
        terminated: bool = False,
        truncated: bool = False,
        next_mask: Any = None,
    ) -> float:
        """Learn from one step, and return its one-step TD error. At termination, S′ may be None and A′ anything."""
        row = self._row
        if terminated:
            next_state, next_action, next_mask = state if next_state is None else next_state, None, None
        row[STATE] = state = _checked_index("state", state, self.n_states)
        row[ACTION] = _checked_index("action", action, self.n_actions)
        row[NEXT_STATE] = next_state = _checked_index("next_state", next_state, self.n_states)
        row[NEXT_ACTION] = (
            -1 if next_action is None else _checked_index("next_action", next_action, self.n_actions)
        )
        try:
            row[REWARD] = reward
        except (TypeError, ValueError):
            row[REWARD] = np.nan
        if not isfinite(row[REWARD]):
            raise InputError(f"reward must be a finite number, not {reward!r}.")
        if self._remembers and self._reached not in (None, state):
            raise InputError(
                f"The last step reached state {self._reached}, but this one starts from {state}. With n_step or "
                "lam, the last step of an episode must say terminated=True or truncated=True."
            )
        row[TERMINATED], row[TRUNCATED] = bool(terminated), bool(truncated)
        if next_mask is not None:
            self._set_mask(next_state, next_mask, next_action)
        self._update()
        self._reached = None if terminated or truncated else next_state
        self._promised = int(row[NEXT_ACTION]) if self._samples else None
        td_error: float = row[TD_ERROR]
        if not isfinite(td_error):
            raise InputError("The agent's values have diverged. Try a smaller alpha.")
        return td_error

    def __repr__(self) -> str:
        return (
            f"<Agent {self.settings.plain()['algo']}: {self.n_states:,} states, {self.n_actions:,} actions>"
        )

    def _set_mask(self, state: int, mask: Any, chosen: int | None = None) -> None:
        """Note a state's legal actions, which hold until it is given others."""
        legal = np.asarray(mask, bool)
        if legal.shape != (self.n_actions,):
            raise InputError(f"A mask must have {self.n_actions} entries, not shape {list(legal.shape)}.")
        if chosen is not None and not legal[chosen]:
            raise InputError(f"next_action {chosen} is not legal under the mask of state {state}.")
        if not np.count_nonzero(legal):
            raise InputError(
                f"The mask of state {state} allows no action, and the episode has not terminated."
            )
        self._legal[state] = legal


def _checked_index(name: str, value: Any, count: int) -> int:
    try:
        if 0 <= (position := index(value)) < count:
            return position
    except TypeError:
        pass
    raise InputError(f"{name} must be a whole number from 0 to {count - 1}, not {value!r}.")


def _settings(given: dict[str, Any]) -> Settings:
    for name in given.keys() - ACCEPTED:
        raise unknown("option of Agent", name, ACCEPTED)
    settings, *others = combinations(given, lambda _: DEFAULTS)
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
