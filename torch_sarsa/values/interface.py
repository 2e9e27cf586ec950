"""What a learner needs of a value function, whether that is a table, tiles or a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch
from torch import Tensor

from torch_sarsa.engine import State, keys, pick


class Values(State, ABC):
    """Q for N runs. A `state` here is what `encode` makes of an observation, and `action` is [N]."""

    n_actions: int
    # The shape and type of one run's state.
    state_form: tuple[tuple[int, ...], torch.dtype]

    @abstractmethod
    def encode(self, observation: Tensor) -> Tensor:
        """Return [N, ...] features of [N] states or [N, D] numbers."""

    @abstractmethod
    def __call__(self, state: Tensor) -> Tensor:
        """Return Q(S, ·), [N, A]."""

    def at(self, state: Tensor, action: Tensor) -> Tensor:
        """Return Q(S, A), [N]."""
        return pick(self(state), action)

    @abstractmethod
    def move(self, state: Tensor, action: Tensor, target: Tensor, alpha: Tensor) -> Tensor:
        """Q(S, A) ← Q(S, A) + α [target - Q(S, A)], or the gradient step to that end. Return the bracket."""

    @abstractmethod
    def parameters(self) -> dict[str, Tensor]:
        """Return what has been learned, by the names that the matching module gives it."""

    def adopt(self, parameters: Mapping[str, Tensor]) -> None:
        """Take the place of whoever learned these `parameters`. For plain values that have not yet learned."""
        for name, own in self.parameters().items():
            own.copy_(parameters[name])

    def chooser_and_valuer(self, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the [N, A] values by which a target picks actions, and those by which it values them."""
        q = self(state)
        return q, q


class DoubledValues(Values):
    """Two estimates that act as their mean.

    Attributes:
        side: [N], which of them is updated and picks the actions of a target. The other values those actions.
    """

    saved = keys(side=None)
    side: Tensor


class TracedValues(Values):
    """Values with eligibility traces. A pair has T of them: one for each active tile, or one in a network.

    Attributes:
        scale: [N], a factor of every eligibility. Setting it to 0 cuts the traces.
    """

    scale: Tensor

    @abstractmethod
    def eligibility(self, state: Tensor, action: Tensor) -> Tensor:
        """Return [N, T]."""

    @abstractmethod
    def raise_traces(self, state: Tensor, action: Tensor, by: Tensor, shift: Tensor | None = None) -> None:
        """Add `by` [N, 1] or [N, T] to the pair's eligibilities, and `shift` [N] to its weights alone. Once a step."""

    @abstractmethod
    def move_traced(self, error: Tensor, alpha: Tensor, decay: Tensor) -> None:
        """Move every weight by α times the error times its eligibility, then decay every eligibility."""

    def share(self, alpha: Tensor) -> Tensor:
        """Return the step size of one of a pair's T traces, so that α is that of their sum."""
        return alpha

    def settle_if_due(self) -> None:
        """Do any bookkeeping that must come before a step's values are read."""
