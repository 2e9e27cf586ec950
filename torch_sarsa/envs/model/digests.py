"""Short texts by which a value is known again, in another process too."""

import re
from array import array
from collections.abc import Mapping, Set
from enum import Enum
from hashlib import sha256
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from torch_sarsa.engine import Memory
from torch_sarsa.engine.trace.python_data import is_users


def digest(value: Any) -> str:
    return sha256(_written(value, ()).encode()).hexdigest()[:12]


def _written(value: Any, within: tuple[int, ...]) -> str:
    """Return the contents as text, without the addresses and the order of sets that differ between processes."""
    if id(value) in within:
        return "..."
    within = (*within, id(value))
    if isinstance(value, torch.Tensor):
        value = value.double().numpy(force=True)
    if hasattr(type(value), "__array__") or isinstance(value, array):
        numbers = np.asarray(value)
        if numbers.dtype != object:
            return f"{numbers.shape}{numbers.dtype}{sha256(numbers.tobytes()).hexdigest()}"
        value = numbers.tolist()
    if isinstance(value, Mapping | Set | list | tuple):
        parts = [_written(part, within) for part in (value.items() if isinstance(value, Mapping) else value)]
        return f"[{','.join(sorted(parts) if isinstance(value, Mapping | Set) else parts)}]"
    if isinstance(value, torch.nn.Module):
        return _written(value.state_dict(), within)
    holder = isinstance(value, Memory | SimpleNamespace) or is_users(type(value))
    if holder and hasattr(value, "__dict__") and not isinstance(value, Enum):
        return _written(vars(value), within)
    return re.sub(r" at 0x\w+", "", repr(value))
