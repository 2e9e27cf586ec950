"""Compiles a scalar program with Triton, and launches it on a CUDA device."""

import hashlib
import linecache
from collections.abc import Callable, Sequence
from subprocess import CalledProcessError
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra import libdevice

from torch_sarsa.engine.program import Program
from torch_sarsa.engine.triton.source import WARP, TritonSource

# Fusing a multiplication with an addition, or flushing denormals, would give other bits than the CPU's.
OPTIONS = {"num_warps": 1, "enable_fp_fusion": False, "enable_reflect_ftz": False}


class GpuKernel:
    """With TRITON_INTERPRET=1, Triton's interpreter runs it instead, on the CPU's tensors too."""

    def __init__(self, program: Program) -> None:
        source = TritonSource(program)
        self.slots = source.slots
        # Unspecialised, one compiled kernel serves any number of runs and any alignment.
        self.function = triton.jit(_define(source.text), do_not_specialize=range(len(self.slots) + 1))

    def bind(self, tensors: Sequence[Tensor], runs: int, threads: int) -> Callable[[], None]:
        """Compile, and return a function that runs the kernel on these tensors and waits for it to end."""
        given, grid = [*(tensors[slot] for slot in self.slots), runs], (-(-runs // WARP),)
        device = tensors[0].device
        if device.type != "cuda":
            return lambda: self.function[grid](*given, **OPTIONS)
        with torch.cuda.device(device):
            self.function.warmup(*given, grid=grid, **OPTIONS)

        def launch() -> None:
            with torch.cuda.device(device):
                self.function[grid](*given, **OPTIONS)
                torch.cuda.current_stream().synchronize()

        return launch


def launch_obstacle() -> str | None:
    """Return why Triton cannot launch these kernels here, if it cannot."""
    try:
        target = triton.runtime.driver.active.get_current_target()
    except (RuntimeError, CalledProcessError) as error:
        return f"Triton cannot start; it needs a GPU, a C compiler and Python's headers ({error})"
    return None if target.backend == "cuda" else "its GPU kernel is written for NVIDIA's warps"


def _define(text: str) -> Any:
    """Return the `kernel` of `text`. Triton reads a function's source, so that goes where `inspect` looks."""
    name = f"<torch_sarsa kernel {hashlib.sha256(text.encode()).hexdigest()[:16]}>"
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    scope = {"__name__": __name__, "tl": tl, "libdevice": libdevice}
    exec(compile(text, name, "exec"), scope)
    return scope["kernel"]
