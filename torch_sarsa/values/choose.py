"""The module that a setting names, new or holding what was learned."""

from collections.abc import Mapping

import torch
from torch import Tensor

from torch_sarsa.errors import InputError
from torch_sarsa.settings.options import BASES, LINEAR_VALUES, Settings
from torch_sarsa.values.bases import basis_module
from torch_sarsa.values.modules import MLP, ActionValues, Table, Tiles
from torch_sarsa.values.space import Space


def carry_gradients(parameters: Mapping[str, Tensor], settings: Settings) -> bool:
    """Return whether these were learned from an α, γ or start that requires a gradient."""
    return settings.values in LINEAR_VALUES and parameters["weight"].requires_grad


def module_with(parameters: Mapping[str, Tensor], settings: Settings, space: Space) -> ActionValues:
    """Return the module of the runs that learned these parameters, sharing their memory."""
    some = next(iter(parameters.values()))
    with torch.random.fork_rng(devices=[]):
        module = make_module(settings, space, len(some) if callable(settings.values) else 0)
    module.to(some.device, some.dtype)
    for name, tensor in parameters.items():
        owner, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(owner), attribute, torch.nn.Parameter(tensor.detach()))
    if carry_gradients(parameters, settings):
        # A parameter is a leaf, at which gradients would stop.
        del module.weight
        module.register_buffer("weight", parameters["weight"])
    return module


def table_of(parameters: Mapping[str, Tensor], settings: Settings, space: Space) -> Tensor | None:
    """Return [N, S, A] action values, or None where the states cannot be listed."""
    if settings.values == "table":
        return parameters["weight"]
    if space.n_states is None:
        return None
    some = next(iter(parameters.values()))
    with torch.set_grad_enabled(carry_gradients(parameters, settings)):
        states = torch.arange(space.n_states, device=some.device).expand(len(some), -1)
        q: Tensor = module_with(parameters, settings, space)(states)
    return q


def make_module(settings: Settings, space: Space, runs: int) -> ActionValues:
    """Return a new module of the kind that the settings name."""
    if settings.values == "table":
        return Table(space, runs, bins=settings.bins, q_init=settings.q_init)
    if settings.values == "tiles":
        sizes = {name: settings[name] for name in ("bins", "tilings", "max_tiles")}
        return Tiles(space, runs, q_init=settings.q_init, **sizes)
    if settings.values in BASES:
        return basis_module(settings, space, runs)
    if settings.values == "mlp":
        return MLP(space, runs, hidden=settings.hidden or 1, q_init=settings.q_init)
    if not callable(settings.values):
        raise InputError(f"This run used your own module {settings.values}; name it again with values=.")
    if isinstance(settings.values, torch.nn.Module):
        raise InputError(
            "values takes the class or a function of (space, runs), not a module that is already made."
        )
    module: ActionValues = settings.values(space, runs)
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"values must make a torch module from (space, runs), not {type(module).__name__}.")
    return module
