"""Linear values with eligibility traces."""

import torch
from torch import Tensor

from torch_sarsa.engine import Memory, keys, repeat, when
from torch_sarsa.values.features import Features
from torch_sarsa.values.interface import TracedValues
from torch_sarsa.values.linear import Linear

# For each precision: the scale below which the sums are settled, and the trace below which a pair is dropped.
# Digits lost to cancellation grow as the scale shrinks, so float32 must settle sooner.
LIMITS = {torch.float64: (1e-4, 1e-14), torch.float32: (0.1, 1e-8)}


class Traced(Linear, TracedValues):
    """Weights with eligibility traces, kept lazily so that a step costs the same whatever the table's size.

    After Wiering & Schmidhuber (1998), "Fast online Q(λ)". A weight is `weight + gain * trace`, and its
    eligibility is `scale * trace`. Moving or decaying every traced weight then changes one number.
    """

    saved = keys("trace gain scale listed n_listed", cursor=None, kept=None)

    def __init__(self, features: Features, weight: Tensor) -> None:
        super().__init__(features, weight)
        runs = len(weight)
        self.trace = Memory.zeros(*weight.shape, dtype=weight.dtype)
        self.gain, self.scale = weight.new_zeros(runs), weight.new_ones(runs)
        # The pairs whose trace is not 0.
        self.listed = Memory.zeros(runs, weight[0].numel(), dtype=torch.int32)
        self.n_listed, self.cursor, self.kept = torch.zeros(3, runs, dtype=torch.int32)

    def weights(self, *index: Tensor) -> Tensor:
        trace = self.trace[index]
        return self.weight[index] + self.gain.view(-1, *[1] * (trace.ndim - 1)) * trace

    def eligibility(self, state: Tensor, action: Tensor) -> Tensor:
        return self.scale[:, None] * self.trace[self.pair(state, action)]

    def raise_traces(self, state: Tensor, action: Tensor, by: Tensor, shift: Tensor | None = None) -> None:
        pair = self.pair(state, action)
        old, rise = self.trace[pair], by * (1 / self.scale)[:, None]
        weight = self.weight[pair] - self.gain[:, None] * rise
        self.weight[pair] = weight if shift is None else weight + shift[:, None]
        # A trace that came to exactly 0 would be listed a second time.
        self.trace[pair] = torch.where(old + rise == 0, 1e-30, old + rise)
        for index, is_new in zip(
            (state * self.n_actions + pair[1]).unbind(-1), (old == 0).unbind(-1), strict=True
        ):
            when(is_new, lambda index=index: self._list(index))  # type: ignore[misc]

    def move_traced(self, error: Tensor, alpha: Tensor, decay: Tensor) -> None:
        self.gain, self.scale = self.gain + alpha * error * self.scale, self.scale * decay

    def settle_if_due(self) -> None:
        """Fold gain and scale into the listed pairs before the scale gets small enough to cost precision."""
        smallest_scale, smallest_trace = LIMITS[self.scale.dtype]

        def settle_one() -> None:
            index = self.listed[self.cursor]
            # `Memory` flattens its indices, so feature 0 with the flat index reaches any pair.
            pair = (torch.zeros_like(index), index)
            trace = self.trace[pair]
            self.weight[pair] += self.gain * trace
            keep = (trace * self.scale).abs() >= smallest_trace
            self.trace[pair] = torch.where(keep, trace * self.scale, 0.0)
            self.listed[self.kept] = index
            self.cursor, self.kept = self.cursor + 1, self.kept + keep

        def settle() -> None:
            self.zero("cursor", "kept")
            repeat(lambda: self.cursor < self.n_listed, settle_one)
            self.n_listed, self.scale = self.kept, torch.ones_like(self.scale)
            self.zero("gain")

        when(self.scale < smallest_scale, settle, rare=True)

    def fold(self) -> None:
        """Between steps, make `weight` hold the weights themselves. In place, since a kernel may be bound."""
        weight, trace = self.weight.tensor.flatten(1), self.trace.tensor.flatten(1)
        pairs = self.listed.tensor[:, : int(self.n_listed.max())].long()
        weight.scatter_(1, pairs, weight.gather(1, pairs) + self.gain[:, None] * trace.gather(1, pairs))
        self.gain.zero_()

    def parameters(self) -> dict[str, Tensor]:
        return {"weight": self.weight.tensor + self.gain[:, None, None] * self.trace.tensor}

    def _list(self, index: Tensor) -> None:
        self.listed[self.n_listed] = index
        self.n_listed = self.n_listed + 1
