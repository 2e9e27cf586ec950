"""Compiles a program for this processor, and runs it on all its cores."""

import ctypes
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any

from llvmlite import binding as llvm
from torch import Tensor

from torch_sarsa.engine.llvm.kernel import Lowering
from torch_sarsa.engine.llvm.lanes import Lanes
from torch_sarsa.engine.llvm.single import Single
from torch_sarsa.engine.loops import Blocks, in_blocks
from torch_sarsa.engine.program import Program
from torch_sarsa.engine.waiting import interruptibly
from torch_sarsa.machine.torch_defaults import kernel_threads

CLAIMS_A_THREAD, MOST_TILES_A_CLAIM = 64, 2
BLOCKS = Blocks(64, 128, lambda length: 64, on_one_thread=True)
# As measured: two registers at once hide the latency of a short row's sums, but crowd out others in a long row.
BLOCKS_OF_WEIGHTS = Blocks(
    64, 2048, lambda length: 16 if length % 32 or length > 256 else 32, on_one_thread=True
)
# How long one step of a tile takes, by its number of lanes, as measured with AVX-512.
STEP_COST = {1: 1.0, 4: 2.4, 8: 3.2, 16: 5.0}
# Processors on which gathers were measured to pay. On many others they are several times slower.
QUICK_GATHERS = ("znver5",)


def lower(program: Program, lanes: int) -> Lowering:
    """Return the lowering with so many lanes, or with one if SIMD is needed along rows."""
    program = in_blocks(program, BLOCKS_OF_WEIGHTS if program.rounds else BLOCKS)
    cpu = os.environ.get("TORCH_SARSA_CPU") or llvm.get_host_cpu_name()
    return (
        Single(program) if lanes == 1 or program.along_rows else Lanes(program, lanes, cpu in QUICK_GATHERS)
    )


def target_machine(triple: str | None = None, cpu: str | None = None) -> Any:
    """Return this processor, unless another is named here or in TORCH_SARSA_CPU, by LLVM's name for it."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple or llvm.get_process_triple())
    if cpu := cpu or os.environ.get("TORCH_SARSA_CPU"):
        return target.create_target_machine(cpu=cpu, jit=True)
    features = llvm.get_host_cpu_features().flatten()
    return target.create_target_machine(cpu=llvm.get_host_cpu_name(), features=features, jit=True)


def optimised(text: str, machine: Any) -> Any:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module


@lru_cache(maxsize=64)
def _compiled(text: str) -> Any:
    machine = target_machine()
    jit = llvm.create_mcjit_compiler(optimised(text, machine), machine)
    jit.finalize_object()
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(jit.get_function_address("kernel"))
    function.jit = jit  # type: ignore[attr-defined]
    return function


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's threads: a forked child inherits none."""
    return ThreadPoolExecutor(os.cpu_count())


class CpuKernel:
    def __init__(self, program: Program, lanes: int) -> None:
        lowering = lower(program, lanes)
        self.program, self.lanes, text = lowering.program, lowering.lanes, lowering.text()
        self.function = interruptibly(lambda: _compiled(text))

    def bind(self, tensors: Sequence[Tensor], runs: int, threads: int) -> Callable[[], None]:
        """Return a function that runs the kernel on these tensors, which it keeps alive."""
        tiles = -(-runs // self.lanes)
        threads = min(threads, tiles)
        grain = max(1, min(tiles // (threads * CLAIMS_A_THREAD), MOST_TILES_A_CLAIM)) * self.lanes
        tensors = [*tensors, *self.program.own_tensors(threads, tensors[0].device)]
        words = [runs, 0, grain, threads, 0, *(tensor.data_ptr() for tensor in tensors)]
        block = (ctypes.c_uint64 * len(words))(*words)
        block.tensors = tensors  # type: ignore[attr-defined]
        function, address = self.function, ctypes.addressof(block)

        def alone() -> None:
            block[1] = 0
            function(address)

        def together() -> None:
            block[1] = 0
            others = [_pool(os.getpid()).submit(function, block) for _ in range(threads - 1)]
            try:
                function(block)
            finally:
                for other in others:
                    other.result()

        return alone if threads == 1 else together


def choose_lanes(runs: int, most: int) -> int:
    """Return the number of lanes, up to `most`, with which the busiest thread finishes first."""
    threads = kernel_threads()
    allowed = [lanes for lanes in STEP_COST if lanes <= most]
    return min(allowed, key=lambda lanes: -(-runs // (lanes * threads)) * STEP_COST[lanes])
