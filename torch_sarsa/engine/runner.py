"""Makes a step callable on the engine asked for."""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from torch_sarsa.engine.interpreter import Eager, Violated, interpreting
from torch_sarsa.engine.llvm.compile import CpuKernel, choose_lanes
from torch_sarsa.engine.memory import Memory
from torch_sarsa.engine.program import Unsupported
from torch_sarsa.engine.state import State, is_ours
from torch_sarsa.engine.trace.private import MISSING
from torch_sarsa.engine.trace.record import LONG, arguments, record
from torch_sarsa.engine.waiting import noted_if_slow
from torch_sarsa.engine.weights import Weights
from torch_sarsa.machine.torch_defaults import kernel_threads, torch_threads

MAX_KERNELS = 64
NEEDS_GRADIENTS = "gradients pass only through the eager engine"
# By its lanes, 0 on a GPU: the length from which a kernel does better to work along a row than across runs.
LONG_ROWS, LONG_IN_LANES = {0: 33, 1: LONG}, 257


class Kernel(Protocol):
    def bind(self, tensors: Sequence[Tensor], runs: int, threads: int) -> Callable[[], None]: ...


_kernels: dict[tuple[object, ...], tuple[Kernel, list[str]]] = {}


def eager(step: Callable[[], object], threads: int | None = None) -> Callable[[], None]:
    """Return `step`, run one torch operation at a time, on torch's own number of threads by default."""

    def run() -> None:
        with torch_threads(threads), interpreting(Eager()):
            step()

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
    state.own_variables()
    tensors = arguments(state)
    per_run = list(state.tensors().values())
    runs, device = len(per_run[0]), per_run[0].device
    if any(tensor.requires_grad for tensor in tensors):
        raise Unsupported(NEEDS_GRADIENTS)
    # A kernel trusts these, so they are checked even though the package builds the states itself.
    assert all(len(tensor) == runs for tensor in per_run)
    assert all(tensor.is_contiguous() and tensor.device == device for tensor in tensors)
    parts = {path: value for path, _, _, value in state.walk()}
    lanes = 1 if any(isinstance(value, Weights) for value in parts.values()) else lanes
    lanes = choose_lanes(runs, lanes) if device.type == "cpu" else 0
    threads = threads or kernel_threads()
    # Other people's code may read a global that has changed, so it is recorded again every time.
    reusable = is_ours(state) and all(map(is_ours, parts.values()))
    signature = reusable and (type(state), device.type, lanes, torch.get_default_dtype(), _signature(parts))

    def bound(method: str) -> Callable[[], None]:
        if not reusable or (method, signature) not in _kernels:
            if len(_kernels) >= MAX_KERNELS:
                _kernels.clear()
            with noted_if_slow():
                _kernels[method, signature] = _compile(state, method, device, lanes)
        kernel, problems = _kernels[method, signature]
        if not problems:
            return kernel.bind(tensors, runs, threads)
        met = torch.zeros(runs, dtype=torch.int32, device=device)
        run = kernel.bind([*tensors, met], runs, threads)

        def checked() -> None:
            run()
            if first := max(met.tolist()):
                met.zero_()
                raise Violated(problems[first - 1])

        return checked

    return [bound(method) for method in methods]


def device_obstacle(device: torch.device) -> str | None:
    """Return why no kernel can run on the device, if none can."""
    if MISSING or device.type == "cpu":
        return MISSING
    if device.type != "cuda":
        return f"A step is compiled only for the CPU and for CUDA, not for {device.type}"
    try:
        from torch_sarsa.engine.triton.compile import launch_obstacle
    except (ImportError, OSError) as error:
        return f"Compiling for CUDA needs the triton package, which cannot be imported ({error})"
    return launch_obstacle()


def _compile(state: State, method: str, device: torch.device, lanes: int) -> tuple[Kernel, list[str]]:
    if obstacle := device_obstacle(device):
        raise Unsupported(obstacle)
    step = getattr(state, method)
    try:
        program = record(state, step, long=LONG_ROWS.get(lanes, LONG_IN_LANES), limited=lanes != 1)
    except Unsupported:
        # Too much to take entry by entry. Whether it is too much altogether was settled by its trial.
        program = record(state, step, limited=False)
    if device.type == "cpu":
        return CpuKernel(program, lanes), program.problems
    from torch_sarsa.engine.triton.compile import GpuKernel

    return GpuKernel(program), program.problems


def _signature(parts: dict[str, object]) -> object:
    """Return all that the recorded program can depend on: classes, shapes and constants."""

    def describe(value: object) -> object:
        if isinstance(value, Memory):
            return value.tensor.dtype, value.shape, value.shared
        if isinstance(value, Tensor):
            return value.dtype, value.shape[1:]
        if type(value) is tuple:  # The states and memories in it are among the parts.
            return tuple(None if isinstance(item, State | Memory) else item for item in value)
        return type(value) if isinstance(value, State) else (type(value), value)

    return tuple((path, describe(value)) for path, value in parts.items())
