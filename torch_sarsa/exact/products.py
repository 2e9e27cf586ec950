"""A sparse matrix times a vector, by the library that is quickest for its size."""

import warnings
from collections.abc import Callable
from functools import partial
from operator import matmul
from threading import Lock

import torch
from scipy.sparse import csr_array

from torch_sarsa.envs.model.mdp import Floats

# From so many entries, torch's use of SIMD and of every core pays for waking the threads.
MANY_ENTRIES = 400_000

_filtering = Lock()


def times(matrix: csr_array, often: bool = False) -> Callable[[Floats], Floats]:
    """Return the function x ↦ `matrix` x. If it is to be called `often`, a change of format may pay."""
    # Twice as fast as short rows of uneven length, whose ends the processor mispredicts.
    short = often and 5000 < matrix.nnz < 6 * matrix.shape[0]
    if matrix.nnz < MANY_ENTRIES:
        return partial(matmul, matrix.tocoo(copy=False) if short else matrix)
    indptr, indices, data = map(_shared, (matrix.indptr, matrix.indices, matrix.data))
    with _filtering, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        tensor = torch.sparse_csr_tensor(
            indptr, indices, data, matrix.shape, device="cpu", check_invariants=False
        )
    return lambda vector: torch.mv(tensor, _shared(vector)).numpy()


def _shared(array: Floats) -> torch.Tensor:
    if array.flags.writeable:
        return torch.from_numpy(array)
    with _filtering, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)
