"""What a learner needs of a value function, whether that is a table, tiles or a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from torch import Tensor

from torch_sarsa.engine import State, pick


class Values(State, ABC):
    """Q for N runs. A `state` here is what `encode` makes of an observation, and `action` is [N]."""

    n_actions: int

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
