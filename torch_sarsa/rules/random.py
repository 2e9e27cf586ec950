"""A random stream for each run, in integer tensor operations, so that every engine and device draws alike."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torch_sarsa.engine import State, keys, small_cosine


class Stream(State):
    """xoshiro128++ (Blackman & Vigna, 2021), with four int32 words a run.

    Args:
        seeds: [N], each below 2⁶³.
        indices: [N], which run of that seed each one is.
        dtype: of the real numbers drawn.
    """

    saved = keys("a b c d")

    def __init__(
        self, seeds: NDArray[np.int64], indices: NDArray[np.int64], dtype: torch.dtype = torch.float64
    ) -> None:
        self.dtype = dtype
        # Each step is a bijection, so no two (seed, index) pairs start from the same state.
        key = _split_mix(seeds.astype(np.uint64))
        low = _split_mix(key + indices.astype(np.uint64))
        high = _split_mix(low ^ _split_mix(key))
        words = [half.astype(np.uint32).view(np.int32) for w in (low, high) for half in (w, w >> 32)]
        self.a, self.b, self.c, self.d = (torch.from_numpy(word) for word in words)

    def bits(self) -> Tensor:
        """Return [N] int32 with all 32 bits random."""
        a, b, c, d = self.a, self.b, self.c ^ self.a, self.d ^ self.b
        result = _rotate(a + self.d, 7) + a
        self.a, self.b, self.c, self.d = a ^ d, b ^ c, c ^ (b << 9), _rotate(d, 11)
        return result

    def top_bits(self, count: int) -> Tensor:
        """Return [N] int32 below 2 ** count, for a count up to 31."""
        return _high(self.bits(), count)

    def random(self) -> Tensor:
        """Return [N] numbers in [0, 1), in steps of 2⁻³¹ (float32: 2⁻²⁴)."""
        count = 31 if self.dtype == torch.float64 else 24
        return self.top_bits(count).to(self.dtype) * 2.0**-count

    def below(self, count: Tensor | int) -> Tensor:
        """Return [N] int32, equally likely among 0 to count - 1."""
        wide = _unsigned(count) if isinstance(count, Tensor) else count
        return ((_unsigned(self.bits()) * wide) >> 32).int()

    def integers(self, low: Tensor | int, high: Tensor | int | None = None) -> Tensor:
        """Return [N] int64, equally likely from `low` to `high` - 1, or from 0 to `low` - 1."""
        return self.below(low).long() if high is None else low + self.below(high - low).long()

    def normal(self) -> Tensor:
        """Return [N] standard normal numbers, by the Box-Muller transform."""
        radius = torch.sqrt(-2 * torch.log(1 - self.random()))
        return -radius * small_cosine(2 * math.pi * (self.random() - 0.5))


def _unsigned(word: Tensor) -> Tensor:
    return word.long() & 0xFFFFFFFF


def _high(word: Tensor, count: int) -> Tensor:
    return (word >> (32 - count)) & ((1 << count) - 1)


def _rotate(word: Tensor, by: int) -> Tensor:
    return (word << by) | _high(word, by)


def _split_mix(word: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return SplitMix64's next output (Steele, Lea & Flood, 2014) for each state."""
    word = word + np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(word ^ (word >> 31), np.uint64)
