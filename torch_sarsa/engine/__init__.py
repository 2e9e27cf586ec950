"""Runs batched torch code eagerly, or records it and compiles it into one loop."""

from torch_sarsa.engine.interpreter import repeat, require, when
from torch_sarsa.engine.memory import Memory
from torch_sarsa.engine.program import MixesRuns, Unsupported
from torch_sarsa.engine.rows import largest, ordered_sum, passing, pick
from torch_sarsa.engine.series import small_cosine
from torch_sarsa.engine.state import State, keys

__all__ = [
    "Memory", "MixesRuns", "State", "Unsupported", "keys", "largest", "ordered_sum", "passing", "pick", "repeat",
    "require", "small_cosine", "when",
]  # fmt: skip
