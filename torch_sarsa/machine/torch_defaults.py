"""Keeps the public functions and classes apart from torch's global defaults, which are the caller's."""

import ctypes
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property, wraps
from multiprocessing import get_start_method, parent_process
from typing import ParamSpec, TypeVar

import torch
from torch.overrides import has_torch_function

from torch_sarsa.machine.limits import core_limit

P = ParamSpec("P")
T = TypeVar("T")
C = TypeVar("C", bound=type)

_imported_by, _before_fork = os.getpid(), ContextVar("threads", default=0)


def with_own_defaults(function: Callable[P, T]) -> Callable[P, T]:
    """Let the function make tensors on the CPU, in float32 or better, on no more threads than can run at once."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        # A default device is a torch function mode. Asking for it by name takes far longer.
        changed = has_torch_function((None,)) or torch.get_default_dtype().itemsize < 4
        if not (changed or _extra_threads() or _may_have_lost_threads()):
            return function(*args, **kwargs)
        with _own_defaults():
            return function(*args, **kwargs)

    return call


def methods_with_own_defaults(cls: C) -> C:
    """Apply `with_own_defaults` to the public methods and properties that the class itself defines."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_") and name not in ("__call__", "__repr__"):
            continue
        if isinstance(member, cached_property):
            member.func = with_own_defaults(member.func)
        elif isinstance(member, property) and member.fget:
            setattr(cls, name, member.getter(with_own_defaults(member.fget)))
        elif inspect.isfunction(member):
            setattr(cls, name, with_own_defaults(member))
    return cls


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """Let torch use so many threads for a while, or as many as before. Other Python threads keep their own number."""
    before = torch.get_num_threads()
    try:
        _set_threads(count or before)
        yield
    finally:
        _set_threads(before)


def _set_threads(count: int) -> None:
    for setter in _thread_setters():
        setter(count)


@cache
def _thread_setters() -> list[Callable[[int], object]]:
    """Return OpenMP's and MKL's own functions where torch shows them, as those affect only the calling thread.

    `torch.set_num_threads` also gives its number for good to any thread that first uses torch meanwhile.
    """
    with suppress(OSError, AttributeError):
        library, before = ctypes.PyDLL(torch._C.__file__), torch.get_num_threads()
        library.omp_set_num_threads(before + 1)
        obeyed = torch.get_num_threads() != before
        library.omp_set_num_threads(before)
        if obeyed:
            mkl = [library.MKL_Set_Num_Threads_Local] if torch.backends.mkl.is_available() else []
            return [library.omp_set_num_threads, *mkl]
    return [torch.set_num_threads]


def kernel_threads() -> int:
    """Return how many threads our own kernels may use: as many as torch would, were the process not forked."""
    return _before_fork.get() or torch.get_num_threads()


def _extra_threads() -> int:
    """Return how many more threads torch would start than can run at once, unless OMP_NUM_THREADS asks for them."""
    limit = core_limit()
    return max(0, torch.get_num_threads() - limit) if limit and "OMP_NUM_THREADS" not in os.environ else 0


def _may_have_lost_threads() -> bool:
    """In a forked process, torch would wait for ever for any threads that it had started in the parent."""
    by_workers = parent_process() is not None and get_start_method(allow_none=True) == "fork"
    return (by_workers or os.getpid() != _imported_by) and torch.get_num_threads() > 1


def _own_defaults() -> ExitStack:
    """Change the defaults that need it, and return what restores them."""
    restoring, dtype = ExitStack(), torch.get_default_dtype()
    if torch.get_default_device().type != "cpu":
        restoring.enter_context(torch.device("cpu"))
    if dtype.itemsize < 4:
        restoring.callback(torch.set_default_dtype, dtype)
        torch.set_default_dtype(torch.float32)
    if _may_have_lost_threads():
        # This one stays, as a worker would otherwise hang when it hands its tensors back.
        _before_fork.set(torch.get_num_threads() - _extra_threads())
        _set_threads(1)
    if extra := _extra_threads():
        restoring.enter_context(torch_threads(torch.get_num_threads() - extra))
    return restoring
