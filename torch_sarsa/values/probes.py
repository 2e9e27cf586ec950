"""Tells the user's values and features apart by what they compute, as two of them can share a name."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from torch_sarsa.errors import InputError
from torch_sarsa.values.modules import ActionValues
from torch_sarsa.values.space import Space

POINTS = 16


def probe(module: ActionValues, space: Space, dtype: torch.dtype) -> list[float]:
    """Return a number for each of some fixed observations. The module, of one run, is given fixed weights."""
    for parameter in module.to(dtype).parameters():
        spread = _scattered(*parameter.shape)
        # What does not learn may be a variance, so it stays positive.
        weights = (2 * spread - 1) / math.sqrt(parameter.shape[-1]) if parameter.requires_grad else spread
        parameter.data = weights.to(dtype)
    if space.n_states:
        observations = torch.linspace(0, space.n_states - 1, POINTS, dtype=torch.float64).long()
    else:
        low, high = torch.tensor(space.ranges, dtype=torch.float64).T
        observations = (low + (high - low) * _scattered(POINTS, len(low))).to(dtype)
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        q: Tensor = module(observations[None])[0]
    return (q.double() @ _scattered(space.n_actions)).nan_to_num(0, 0, 0).tolist()


def agree(first: list[float], second: list[float]) -> bool:
    """Say whether two probes differ by no more than the rounding of two machines can."""
    return math.dist(first, second) <= 1e-4 * math.hypot(*first)


def refuse_random(call: Callable[[], object], name: str) -> None:
    before = torch.get_rng_state()
    call()
    if not torch.equal(before, torch.get_rng_state()):
        raise InputError(
            f"{name} draws random numbers on each call, so a seed would not repeat its results. "
            "Draw them once, beforehand. For F.dropout, give training=self.training."
        )


def _scattered(*shape: int) -> Tensor:
    """Return numbers between 0 and 1 without a pattern, the same in every version of torch."""
    counts = torch.arange(1, math.prod(shape) + 1) % 10_007
    return (counts**3 * 6_181 % 10_007 / 10_007).double().view(shape)
