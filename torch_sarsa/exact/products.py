"""A sparse matrix times a vector, by the library that is quickest for its size."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from multiprocessing import parent_process
from operator import matmul
from threading import Lock

import torch
from scipy.sparse import csr_array

from torch_sarsa.envs.model.mdp import Floats

# From so many entries, torch's use of SIMD and of every core pays for waking the threads.
MANY_ENTRIES = 400_000

_filtering, _imported_by = Lock(), os.getpid()


def times(matrix: csr_array, often: bool = False) -> Callable[[Floats], Floats]:
    """Return the function x ↦ `matrix` x. If it is to be called `often`, a change of format may pay."""
    # Twice as fast as short rows of uneven length, whose ends the processor mispredicts.
    short = often and 5000 < matrix.nnz < 6 * matrix.shape[0]
    if matrix.nnz < MANY_ENTRIES or _is_child():
        return partial(matmul, matrix.tocoo(copy=False) if short else matrix)
    indptr, indices, data = map(_shared, (matrix.indptr, matrix.indices, matrix.data))
    with _filtering, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        tensor = torch.sparse_csr_tensor(
            indptr, indices, data, matrix.shape, device="cpu", check_invariants=False
        )
    return lambda vector: matrix @ vector if _is_child() else torch.mv(tensor, _shared(vector)).numpy()


def _is_child() -> bool:
    """A forked process would wait for ever for torch's threads, which stay with its parent."""
    return parent_process() is not None or os.getpid() != _imported_by


def _shared(array: Floats) -> torch.Tensor:
    if array.flags.writeable:
        return torch.from_numpy(array)
    with _filtering, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)
