"""Users' lists, arrays and tensors as NumPy arrays of a known type, or a message that says why not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from torch_sarsa.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


def as_numbers(given: Any, name: str) -> NDArray[Any]:
    """Return real numbers of whichever type they have."""
    if hasattr(given, "filled") and np.ma.is_masked(given):
        raise InputError(f"{name} has masked entries. Say what they are with {name}.filled(0).")
    if hasattr(given, "detach"):
        tensor = given.detach().cpu().to_dense()
        given = tensor.double() if tensor.is_floating_point() else tensor
    try:
        array = np.asarray(given)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not values of type {array.dtype}.")
    return array


def as_floats(given: Any, name: str) -> Floats:
    return as_numbers(given, name).astype(np.float64, copy=False)


def as_ints(given: Any, name: str) -> Ints:
    array = as_numbers(given, name)
    if array.dtype.kind == "f":
        whole = (array == np.floor(array)) & (np.abs(array) < 2.0**62)
        if not whole.all():
            raise InputError(f"{name} must hold whole numbers, not {array[~whole].flat[0]}.")
    return array.astype(np.int64, copy=False)


def as_flags(given: Any, name: str) -> Flags:
    array = as_numbers(given, name)
    if array.dtype.kind != "b" and not np.isin(array, (0, 1)).all():
        raise InputError(f"{name} must hold true or false (1 or 0).")
    return array.astype(np.bool_, copy=False)


def check_shape(array: NDArray[Any], shape: tuple[int, ...], name: str, meaning: str) -> None:
    if array.shape != shape:
        raise InputError(f"{name} must have shape {list(shape)} ({meaning}), not {list(array.shape)}.")


def check_indices(indices: Ints, count: int, name: str) -> None:
    if indices.size and not 0 <= indices.min() <= indices.max() < count:
        outside = indices[(indices < 0) | (indices >= count)].flat[0]
        raise InputError(f"{name} must be from 0 to {count - 1}, not {outside}.")


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array
