"""A module as a function of one row of weights for each run, and its gradient."""

import math
from collections.abc import Callable, Hashable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call

from torch_sarsa.engine.trace.record import by_run
from torch_sarsa.engine.weights import BLOCK, SHORTEST_ROW
from torch_sarsa.errors import InputError
from torch_sarsa.values.space import Space


class Part(NamedTuple):
    """One parameter of one run. It is stored with `axis` moved to the end, which gives it `shape`."""

    name: str
    shape: tuple[int, ...]
    axis: int
    learns: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Layout:
    """Equal layouts compute the same, and so share a kernel.

    Args:
        make: gives an `ActionValues` for so many runs.
        key: says all that the module computes; None for the user's own code.
        plain: keep the parameters in the module's own order, rather than in the one that compiles best.

    Attributes:
        output: the place among `parts` of the weights of the last layer, if they can be told.
    """

    def __init__(
        self, make: Callable[[int], nn.Module], runs: int, space: Space, key: Hashable, plain: bool
    ) -> None:
        self.modules, self.space, self.key = {count: make(count) for count in {1, runs}}, space, key
        self.n_actions = n_actions = space.n_actions
        parameters = dict(self.modules[runs].named_parameters())
        if not parameters or any(each.shape[:1] != (runs,) for each in parameters.values()):
            raise InputError("A value module must have parameters, each with the runs as its first axis.")
        parts = [_part(name, parameter, plain, space.n_states) for name, parameter in parameters.items()]
        matrices = [part for part in parts if n_actions in part.shape and part.size > n_actions]
        last = max(reversed(matrices), key=lambda part: part.name == "weight", default=None)
        # Blocks are loaded fastest where they start at a multiple of their length.
        self.parts = parts if plain else sorted(parts, key=lambda part: part.shape[-1] % BLOCK != 0)
        self.padding = 0 if plain else -sum(part.size for part in parts) % BLOCK
        self.output = self.parts.index(last) if last else None
        # Every call brings its own weights, and a cached kernel would keep these alive.
        for parameter in self.modules[runs].parameters():
            parameter.data = parameter.new_empty(0)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Layout) and self.key is not None and self.key == other.key)

    def __hash__(self) -> int:
        return hash(self.key)

    def split(self, weight: Tensor) -> list[Tensor]:
        """Return views of [N, P] as the parts."""
        pieces = weight.split([*(part.size for part in self.parts), self.padding], 1)
        return [piece.view(-1, *part.shape) for part, piece in zip(self.parts, pieces, strict=False)]

    def joined(self, pieces: list[Tensor]) -> Tensor:
        padding = pieces[0].new_zeros(len(pieces[0]), self.padding)
        return torch.cat([*(piece.flatten(1) for piece in pieces), padding], 1)

    def named(self, pieces: list[Tensor]) -> dict[str, Tensor]:
        """Return views of the parts as the module's parameters."""
        return {
            part.name: piece.movedim(-1, part.axis) if part.axis else piece[:, 0]
            for part, piece in zip(self.parts, pieces, strict=True)
        }

    def row_of(self, parameters: Mapping[str, Tensor]) -> Tensor:
        pieces = [parameters[part.name].movedim(part.axis, -1 if part.axis else 0) for part in self.parts]
        return self.joined([piece.detach().reshape(len(piece), -1) for piece in pieces])

    def values(self, weight: Tensor, state: Tensor) -> Tensor:
        """Return Q(S, ·), [N, A]."""
        return by_run(lambda w, x: [self._forward(self.split(w), x)], weight, state)[0]

    def values_of_one(self, weight: Tensor, states: Tensor) -> Tensor:
        """Return [batch, A] for the [P] weights of a single run."""
        return self._called(self.split(weight[None]), states[None])[0]

    def gradient(self, weight: Tensor, state: Tensor, action: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return Q(S, ·), and the gradient of Q(S, A) in each part: 0 where it is frozen or unused."""
        q, *gradient = by_run(self._differentiated, weight, state, action)
        return q, gradient

    def _differentiated(self, weight: Tensor, state: Tensor, action: Tensor) -> list[Tensor]:
        pieces = [piece.detach() for piece in self.split(weight)]
        learned = [
            piece.requires_grad_() for part, piece in zip(self.parts, pieces, strict=True) if part.learns
        ]
        with torch.enable_grad():
            q = self._forward(pieces, state)
            value = (q * (torch.arange(self.n_actions, device=q.device) == action[:, None])).sum()
            if not value.requires_grad:
                raise InputError("Your module's values do not depend on any parameter that it could learn.")
            found = iter(torch.autograd.grad(value, learned, materialize_grads=True))
        return [q.detach(), *(next(found) if x.requires_grad else torch.zeros_like(x) for x in pieces)]

    def _forward(self, pieces: list[Tensor], state: Tensor) -> Tensor:
        return self._called(pieces, state)[:, 0]

    def _called(self, pieces: list[Tensor], states: Tensor) -> Tensor:
        module = self.modules[len(states)].to(states.device, pieces[0].dtype)
        q: Tensor = functional_call(module, self.named(pieces), (states,))
        if q.shape != (*states.shape[:2], self.n_actions):
            raise InputError(f"A value module must return [runs, batch, actions], not {list(q.shape)}.")
        return q


def _part(name: str, parameter: Tensor, plain: bool, n_states: int | None) -> Part:
    """Put the longest axis last, but keep the weights of one state together. A single number gets axis 0."""
    lengths = [0 if plain else min(n, SHORTEST_ROW - 1) if n == n_states else n for n in parameter.shape]
    axis = max(reversed(range(1, parameter.ndim)), key=lengths.__getitem__, default=0)
    shape = parameter.movedim(axis, -1).shape[1:] if axis else (1,)
    return Part(name, tuple(shape), axis, parameter.requires_grad)
