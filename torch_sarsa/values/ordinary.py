"""Ordinary modules, which are written for one run."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.overrides import TorchFunctionMode

from torch_sarsa.engine.calls import called, name_of
from torch_sarsa.errors import InputError
from torch_sarsa.values.modules import ActionValues
from torch_sarsa.values.probes import refuse_random
from torch_sarsa.values.space import Space


class OneRun(nn.Module):
    """The action values of one run, [batch, A], from raw observations: [batch] states or [batch, D] numbers.

    Attributes:
        module: is given `Space.inputs`, unless it has an embedding of the states or sets `takes_observations`.
    """

    def __init__(self, module: nn.Module, space: Space) -> None:
        super().__init__()
        self.module, self.space = module, space
        embeds = bool(space.n_states) and any(isinstance(each, nn.Embedding) for each in module.modules())
        self.raw = embeds or getattr(module, "takes_observations", False)

    def forward(self, observation: Tensor) -> Tensor:
        dtype = next(self.parameters()).dtype
        x = observation.long() if self.space.n_states else observation.to(dtype)
        if isinstance(self.module, ActionValues):
            return self.module.forward(x[None])[0]
        q: Tensor = called(self.module, x if self.raw else self.space.inputs(x, dtype))
        return q


class _Lookups(TorchFunctionMode):
    """Notes an embedding with an option that `torch.vmap` gets wrong, or that changes its weights."""

    special = rescales = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is nn.functional.embedding:
            self.rescales |= kwargs["max_norm"] is not None
            self.special |= kwargs["padding_idx"] is not None or kwargs["scale_grad_by_freq"]
        return func(*args, **kwargs or {})


class Copies(ActionValues):
    """An ordinary module for several runs: the parameters of `one` are given the runs as their first axis."""

    def __init__(self, one: OneRun, runs: int) -> None:
        super().__init__()
        self.one = one = deepcopy(one).cpu().eval()
        with (lookups := _Lookups()):
            _check_outputs(one)
        if lookups.rescales:
            raise InputError(
                "An embedding with max_norm changes its weights when it is called, and such changes are not kept. "
                "Leave max_norm out, and scale the embedding's output instead."
            )
        self.vectorises = not lookups.special
        # A buffer may have been drawn at random, so each run keeps its own.
        for name, tensor in one.state_dict(keep_vars=True).items():
            if tensor.is_floating_point() and not isinstance(tensor, nn.Parameter):
                owner, _, attribute = name.rpartition(".")
                setattr(one.get_submodule(owner), attribute, nn.Parameter(tensor, requires_grad=False))
        for parameter in one.parameters():
            parameter.data = parameter.data.expand(runs, *parameter.shape).clone()

    def forward(self, observation: Tensor) -> Tensor:
        parameters, call = dict(self.one.named_parameters()), partial(functional_call, self.one)
        if len(observation) > 1 and self.vectorises:
            try:
                return torch.vmap(call)(parameters, observation)  # type: ignore[no-any-return]
            except InputError:
                # As where it branches on a value. A true mistake is raised again below.
                self.vectorises = False
        return torch.stack(
            [
                call({name: each[run] for name, each in parameters.items()}, x)
                for run, x in enumerate(observation)
            ]
        )

    def only_run(self) -> OneRun:
        one = deepcopy(self.one)
        for parameter in one.parameters():
            parameter.data = parameter.data[0]
        return one


def own_module(given: Any, space: Space, runs: int) -> ActionValues:
    """Return the `ActionValues` for `values=`.

    That is a module, whose weights are kept, or what makes one from nothing, `space` or `(space, runs)`.
    """
    # The command line wraps what it finds by name.
    given = given.func if isinstance(given, partial) and isinstance(given.func, nn.Module) else given
    if isinstance(given, ActionValues):
        raise InputError(
            "values takes a module for one run, such as result.module_of(0), not one for all runs."
        )
    if isinstance(given, OneRun):
        if (given.space.n_inputs, given.space.n_actions) != (space.n_inputs, space.n_actions):
            raise InputError(f"This module was learned on {given.space}, but the task has {space}.")
        return _to_learn(given, runs)
    if isinstance(given, nn.Module):
        return _to_learn(OneRun(given, space), runs)
    for_all = takes_runs(given)
    arguments = (space, runs) if for_all else (space,) if inspect.signature(given).parameters else ()
    module: ActionValues = called(given, *arguments)
    if not isinstance(module, nn.Module):
        raise InputError(f"values must make a torch module, not {type(module).__name__}.")
    return module if for_all else _to_learn(OneRun(module, space), runs)


def _to_learn(one: OneRun, runs: int) -> Copies:
    if not any(parameter.requires_grad for parameter in one.parameters()):
        raise InputError("Your module has no parameter to learn.")
    return Copies(one, runs)


def takes_runs(make: Any) -> bool:
    """Say whether `values=` is what makes a module for all runs, from `(space, runs)`."""
    if not callable(make) or isinstance(getattr(make, "func", make), nn.Module):
        return False
    parameters = inspect.signature(make).parameters.values()
    positional = [p for p in parameters if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)]
    return any(p.name == "runs" or p.default is p.empty for p in positional[1:2]) or (
        isinstance(make, type) and issubclass(make, ActionValues)
    )


def _check_outputs(one: OneRun) -> None:
    space = one.space
    given = "[batch] states" if one.raw and space.n_states else f"[batch, {space.n_inputs}] inputs"
    rule = f"Your module must turn {given} into [batch, {space.n_actions}] values"
    batch = (
        torch.tensor(space.ranges).T[[0, 1, 1]] if space.ranges else torch.tensor([0, 0, space.n_inputs - 1])
    )
    try:
        q = one(batch)
    except InputError as error:
        raise InputError(f"{rule}, but {error}") from error
    if not isinstance(q, Tensor) or q.shape != (3, space.n_actions):
        raise InputError(
            f"{rule}. For a batch of 3 it gave {list(q.shape) if isinstance(q, Tensor) else type(q).__name__}."
        )
    refuse_random(partial(one, batch), name_of(one.module))
