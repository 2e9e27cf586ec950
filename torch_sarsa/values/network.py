"""A network as a learner's values: semi-gradient steps, each run on its own."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from torch_sarsa.engine import keys, pick
from torch_sarsa.errors import InputError
from torch_sarsa.rules.loss import semi_gradient_loss
from torch_sarsa.rules.random import Stream
from torch_sarsa.values.interface import Values
from torch_sarsa.values.space import Space

MEMORY, FLOOR = 0.999, 1e-16


class Network(Values):
    """Holds all of a run's parameters as one row, so that masks and checkpoints treat them as one tensor.

    Args:
        makers: for each run, what makes its module from a number of runs.
        stream: seeds each run's starting parameters, which therefore do not depend on the batch.
    """

    saved = keys("weight power unseen")

    def __init__(
        self, makers: Sequence[Callable[[int], nn.Module]], stream: Stream, space: Space, dtype: torch.dtype
    ) -> None:
        rows = []
        with torch.random.fork_rng(devices=[]):
            self.runner = _Runner(makers[0](len(makers)), len(makers), space.n_actions, dtype)
            for make, seed in zip(makers, stream.top_bits(31).tolist(), strict=True):
                torch.default_generator.manual_seed(seed)
                rows.append(nn.utils.parameters_to_vector(make(1).parameters()).detach())
        self.n_actions, self.weight = space.n_actions, torch.stack(rows).to(dtype)
        self.power, self.unseen = torch.zeros_like(self.weight), torch.ones(len(makers), dtype=dtype)

    def encode(self, observation: Tensor) -> Tensor:
        return observation[:, None]

    def __call__(self, state: Tensor) -> Tensor:
        return self.runner.values(self.weight, state)

    def move(self, state: Tensor, action: Tensor, target: Tensor, alpha: Tensor) -> Tensor:
        with torch.enable_grad():
            value = pick(self.runner.forward(self.weight, state), action)
            gradient = self.runner.gradient(semi_gradient_loss(value, target))
        # RMSProp with Adam's correction of the first steps. torch.optim's has one α and one clock for all runs.
        self.unseen = self.unseen * MEMORY
        self.power = self.power.lerp(gradient.square().add_(FLOOR), 1 - MEMORY)
        size = alpha * (1 - self.unseen).sqrt()
        self.weight = self.weight.addcmul(gradient.mul_(self.power.rsqrt()), size[:, None], value=-1)
        return target - value.detach()

    def parameters(self) -> dict[str, Tensor]:
        return self.runner.named(self.weight)


class _Runner:
    """Runs a module whose parameters are views of a row of weights."""

    def __init__(self, module: nn.Module, runs: int, n_actions: int, dtype: torch.dtype) -> None:
        self.module, self.answer = module.to(dtype), (runs, 1, n_actions)
        self.shapes = {name: parameter.shape for name, parameter in module.named_parameters()}
        if not self.shapes or any(shape[:1] != (runs,) for shape in self.shapes.values()):
            raise InputError("A value module must have parameters, each with the runs as its first axis.")
        self.learned = list(module.parameters())
        self.weight: Tensor | None = None
        self.latest: tuple[Tensor, Tensor] | None = None

    def named(self, weight: Tensor) -> dict[str, Tensor]:
        parts = weight.split([math.prod(shape[1:]) for shape in self.shapes.values()], 1)
        return {
            name: part.view(shape) for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def values(self, weight: Tensor, x: Tensor) -> Tensor:
        """Choosing A′ and bootstrapping on it ask for the same values, one after the other."""
        if weight is not self.weight or self.latest is None or self.latest[0] is not x:
            with torch.no_grad():
                self.latest = x, self.forward(weight, x)
        return self.latest[1]

    def forward(self, weight: Tensor, x: Tensor) -> Tensor:
        if weight is not self.weight:
            if self.weight is None:
                self.learned = list(self.module.to(weight.device).parameters())
            for parameter, view in zip(self.learned, self.named(weight).values(), strict=True):
                parameter.data = view
            self.weight, self.latest = weight, None
        q: Tensor = self.module(x)
        if q.shape != self.answer:
            raise InputError(f"A value module must return [runs, batch, actions], not {list(q.shape)}.")
        return q[:, 0]

    def gradient(self, loss: Tensor) -> Tensor:
        """Return a row for each run, with 0 for parameters that are frozen or unused."""
        wanted = [parameter for parameter in self.learned if parameter.requires_grad]
        found = iter(torch.autograd.grad(loss, wanted, materialize_grads=True))
        parts = [next(found) if each.requires_grad else torch.zeros_like(each) for each in self.learned]
        return torch.cat([part.reshape(len(part), -1) for part in parts], 1)
