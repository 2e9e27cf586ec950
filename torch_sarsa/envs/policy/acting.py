"""A fixed policy as part of a step."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from torch_sarsa.engine import Memory, State, ordered_sum, require
from torch_sarsa.engine.calls import called, name_of
from torch_sarsa.engine.interpreter import interpreter
from torch_sarsa.engine.program import Unsupported
from torch_sarsa.engine.weights import Weights, size_obstacle
from torch_sarsa.envs.observed.forms import nested
from torch_sarsa.envs.policy.files import tiling_of
from torch_sarsa.envs.policy.matching import Finder, state_value
from torch_sarsa.envs.policy.reading import Fixed, row_of
from torch_sarsa.envs.task import Task, with_spaces
from torch_sarsa.errors import InputError
from torch_sarsa.rules.policies import greedy, normalised
from torch_sarsa.settings.options import Settings
from torch_sarsa.settings.stored import Stored
from torch_sarsa.values.bases import Fourier
from torch_sarsa.values.choose import module_of_one
from torch_sarsa.values.features import Features, OneHot
from torch_sarsa.values.layout import Layout
from torch_sarsa.values.modules import MLP
from torch_sarsa.values.ordinary import Copies, OneRun
from torch_sarsa.values.space import Space


class Chances(State):
    """A fixed policy for N runs. This one acts at random.

    Attributes:
        function: the user's code in it, which must be tried before it is compiled.
        obstacle: why it cannot be compiled, where that is known without a trial.
    """

    function: Any = None
    obstacle: str | None = None

    def __init__(self, n_actions: int, dtype: torch.dtype) -> None:
        self.n_actions, self.dtype = n_actions, dtype

    def __call__(self, observation: Tensor, mask: Tensor | None) -> Tensor:
        """Return π(a|S), [N, A], for [N] states or [N, D] numbers. Where it likes no legal action, all are alike."""
        return self.among_legal(self.weights(observation, mask), mask)

    def among_legal(self, weights: Tensor, mask: Tensor | None) -> Tensor:
        weights = weights.to(self.dtype)
        return weights if mask is None else normalised(weights, mask)

    def weights(self, observation: Tensor, mask: Tensor | None) -> Tensor:
        return observation.new_full((len(observation), self.n_actions), 1 / self.n_actions, dtype=self.dtype)


class Listed(Chances):
    """Looks its probabilities up, by state or by cell."""

    def __init__(self, table: Tensor, features: Features) -> None:
        super().__init__(table.shape[-1], table.dtype)
        self.table, self.features = Memory(table, shared=True), features

    def weights(self, observation: Tensor, mask: Tensor | None) -> Tensor:
        return self.table[self.features(observation)[:, 0]]


class GreedyOnTiles(Listed):
    def weights(self, observation: Tensor, mask: Tensor | None) -> Tensor:
        return greedy(ordered_sum(self.table[self.features(observation)].transpose(1, 2)), mask)


class GreedyOnModule(Chances):
    """All runs read the same weights."""

    def __init__(self, module: OneRun, dtype: torch.dtype) -> None:
        super().__init__(module.space.n_actions, dtype)
        make = partial(Copies, module)
        self.layout = Layout(make, 1, module.space, key=None, plain=False)
        self.weight = Weights(self.layout.row_of(dict(make(1).named_parameters()))[0], shared=True)
        self.obstacle = size_obstacle(sum(part.size for part in self.layout.parts))
        if not isinstance(module.module, Fourier | MLP):
            self.function = module.module

    def weights(self, observation: Tensor, mask: Tensor | None) -> Tensor:
        # A network that learned without a horizon is not shown the step, which comes last.
        numbers = len(self.layout.space.ranges or ())
        seen = observation[:, :numbers] if numbers else observation
        if not interpreter().runs:
            with torch.no_grad():
                return greedy(self.layout.values_of_one(self.weight.tensor, seen), mask)
        if self.obstacle:
            raise Unsupported(self.obstacle)
        return greedy(self.layout.values(self.weight[...], seen[:, None]), mask)


class Batched(Chances):
    """The user's function from [N, D] numbers to [N] actions or [N, A] probabilities."""

    def __init__(self, function: Callable[..., Any], n_actions: int, dtype: torch.dtype) -> None:
        super().__init__(n_actions, dtype)
        self.function = function

    def weights(self, observation: Tensor, mask: Tensor | None) -> Tensor:
        given = self.given(observation)
        if given.ndim == 1:
            given = given[:, None] == torch.arange(self.n_actions, device=given.device)
        given = given.to(self.dtype)
        require(
            ((ordered_sum(given) - 1).abs() < 1e-4) & (given >= 0).all(-1),
            f"{name_of(self.function)} must give an action from 0 to {self.n_actions - 1}, "
            "or probabilities that sum to 1",
        )
        return given

    def given(self, observation: Tensor) -> Tensor:
        found: Tensor = called(self.function, observation.clone())
        return found


class OneByOne(Batched):
    """The user's function from one state to an action or its probabilities."""

    obstacle = "it takes one state at a time"

    def __init__(self, function: Callable[..., Any], task: Task, dtype: torch.dtype) -> None:
        super().__init__(function, len(task.actions), dtype)
        spaces, self.states, self.find = (
            with_spaces(task),
            task.unwrapped.states,
            Finder.of(task, "action"),
        )
        self.form = spaces.forms.observation if spaces and spaces.forms else None

    def given(self, observation: Tensor) -> Tensor:
        if interpreter().runs:
            raise Unsupported(self.obstacle)
        rows = [row_of(called(self.function, self._state(x)), self.find) for x in observation.tolist()]
        return torch.from_numpy(np.array(rows)).to(observation.device)

    def _state(self, observed: Any) -> Any:
        if self.states is not None:
            return state_value(self.states, observed % len(self.states))
        return nested(iter(observed), self.form) if self.form else np.array(observed)


def chances_of(policy: Fixed, task: Task, dtype: torch.dtype) -> Chances:
    """Return the part of a step that acts as a policy from `read_policy` does."""
    if isinstance(policy, Stored):
        return _of_stored(policy, task, dtype)
    if isinstance(policy, str):
        return Chances(len(task.actions), dtype)
    if isinstance(policy, OneRun):
        return GreedyOnModule(policy, dtype)
    one_by_one = OneByOne(policy, task, dtype)
    return Batched(policy, len(task.actions), dtype) if _takes_batches(one_by_one, task) else one_by_one


def _of_stored(policy: Stored, task: Task, dtype: torch.dtype) -> Chances:
    parameters = {name: torch.tensor(x) for name, x in policy.parameters.items()}
    if "settings" in policy.about:
        settings = Settings.from_plain(policy.about["settings"])
        space = Space(len(task.actions), ranges=settings.ranges)
        return GreedyOnModule(module_of_one(parameters, settings, space), dtype)
    if parameters:
        return GreedyOnTiles(parameters["weight"][0].to(dtype), tiling_of(policy.about))
    table = torch.tensor(policy.arrays["probabilities"], dtype=dtype)
    return Listed(table, tiling_of(policy.about) if "tiling" in policy.about else OneHot(len(table)))


def _takes_batches(policy: OneByOne, task: Task) -> bool:
    """Say whether a function that cannot answer for one observation does answer for several."""
    if not task.ranges:
        return False
    size = len(task.ranges) + policy.n_actions + 1
    points = torch.tensor(task.ranges, dtype=policy.dtype).clamp(-1e6, 1e6).mean(-1).repeat(size, 1)
    with suppress(InputError):
        if abs(policy.given(points[:1]).sum() - 1) < 1e-4:
            return False
    with suppress(InputError):
        given = called(policy.function, points)
        return isinstance(given, Tensor) and given.shape in ((size,), (size, policy.n_actions))
    return False
