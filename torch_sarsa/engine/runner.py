"""Makes a step callable on the engine asked for."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Protocol

import torch
from torch import Tensor

from torch_sarsa.engine.llvm.compile import CpuKernel, choose_lanes
from torch_sarsa.engine.program import Unsupported
from torch_sarsa.engine.state import Eager, Memory, State, interpreting
from torch_sarsa.engine.trace.record import arguments, record

MAX_KERNELS = 64


class Kernel(Protocol):
    def bind(self, tensors: Sequence[Tensor], runs: int, threads: int) -> Callable[[], None]: ...


_kernels: dict[tuple[object, ...], Kernel] = {}


def eager(step: Callable[[], object], threads: int | None = None) -> Callable[[], None]:
    """Return `step`, run one torch operation at a time, on torch's own number of threads by default."""

    def run() -> None:
        before = torch.get_num_threads()
        torch.set_num_threads(threads or before)
        try:
            with interpreting(Eager()):
                step()
        finally:
            torch.set_num_threads(before)

    return run


def fused(
    state: State, *methods: str, lanes: int = 16, threads: int | None = None
) -> list[Callable[[], None]]:
    """Return each of the state's named methods as one kernel that changes the state's tensors in place.

    The tensors are bound now: change them in place from here on, as a replaced attribute is not seen.

    Args:
        lanes: the most runs that the CPU steps together.
        threads: on the CPU; torch's own number by default.

    Raises:
        Unsupported: the step, or its device, needs the eager engine.
    """
    for _, owner, name, value in state.walk():
        if isinstance(value, Tensor):
            # Eager code may have left two variables as views of one another.
            setattr(owner, name, value.clone(memory_format=torch.contiguous_format))
    tensors = arguments(state)
    per_run = list(state.tensors().values())
    runs, device = len(per_run[0]), per_run[0].device
    if any(tensor.requires_grad for tensor in tensors):
        raise Unsupported("gradients pass only through the eager engine")
    # A kernel trusts these, so they are checked even though the package builds the states itself.
    assert all(len(tensor) == runs for tensor in per_run)
    assert all(tensor.is_contiguous() and tensor.device == device for tensor in tensors)
    lanes = choose_lanes(runs, lanes) if device.type == "cpu" else 0
    signature = (type(state), device.type, lanes, torch.get_default_dtype(), _signature(state))

    def kernel(method: str) -> Kernel:
        if (method, signature) not in _kernels:
            if len(_kernels) >= MAX_KERNELS:
                _kernels.clear()
            _kernels[method, signature] = _compile(state, method, device, lanes)
        return _kernels[method, signature]

    return [kernel(method).bind(tensors, runs, threads or torch.get_num_threads()) for method in methods]


def device_obstacle(device: torch.device) -> str | None:
    """Return why no kernel can run on the device, if none can."""
    if device.type == "cpu":
        return None
    if device.type != "cuda" or not find_spec("triton"):
        return "on a GPU it needs CUDA and the triton package"
    from torch_sarsa.engine.triton.compile import launch_obstacle

    return launch_obstacle()


def _compile(state: State, method: str, device: torch.device, lanes: int) -> Kernel:
    if obstacle := device_obstacle(device):
        raise Unsupported(obstacle)
    if device.type == "cpu":
        return CpuKernel(record(state, getattr(state, method)), lanes)
    from torch_sarsa.engine.triton.compile import GpuKernel

    return GpuKernel(record(state, getattr(state, method)))


def _signature(state: State) -> object:
    """Return all that the recorded program can depend on: classes, shapes and constants."""

    def describe(value: object) -> object:
        if isinstance(value, Memory):
            return value.tensor.dtype, value.shape, value.shared
        if isinstance(value, Tensor):
            return value.dtype, value.shape[1:]
        return type(value) if isinstance(value, State) else (type(value), value)

    return tuple((path, describe(value)) for path, _, _, value in state.walk())
