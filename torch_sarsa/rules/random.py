"""A random stream for each run, in integer tensor operations, so that every engine and device draws alike."""

import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from torch_sarsa.engine import State, keys, ordered_sum, passing, pick, repeat, small_cosine
from torch_sarsa.rules.draws import Draws, Number

# ln k! - (k ln k - k), for the k at which Stirling's series is not yet exact enough.
STIRLING_GAPS = [0.0, *(math.lgamma(k + 1) - k * math.log(k) + k for k in range(1, 10))]
NEGLIGIBLE = 1e-15


class Stream(State, Draws):
    """xoshiro128++ (Blackman & Vigna, 2021), with four int32 words a run.

    Args:
        seeds: [N], each below 2⁶³.
        indices: [N], which run of that seed each one is.
        dtype: of the real numbers drawn.
    """

    saved = keys("a b c d", search=None)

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
        self.search = _Search(len(seeds), dtype)

    def bits(self) -> Tensor:
        """Return [N] int32 with all 32 bits random."""
        a, b, c, d = self.a, self.b, self.c ^ self.a, self.d ^ self.b
        result = _rotate(a + self.d, 7) + a
        self.a, self.b, self.c, self.d = a ^ d, b ^ c, c ^ (b << 9), _rotate(d, 11)
        return result

    def top_bits(self, count: int) -> Tensor:
        """Return [N] int32 below 2 ** count, for a count up to 31."""
        return _high(self.bits(), count)

    def below(self, count: Tensor | int) -> Tensor:
        wide = _unsigned(count) if isinstance(count, Tensor) else count
        return ((_unsigned(self.bits()) * wide) >> 32).int()

    def _zeros(self) -> Tensor:
        return torch.zeros_like(self.a, dtype=self.dtype)

    def _random(self) -> Tensor:
        """In steps of 2⁻³¹ (float32: 2⁻²⁴)."""
        count = 31 if self.dtype == torch.float64 else 24
        return self.top_bits(count).to(self.dtype) * 2.0**-count

    def _uniform(self, low: Number, high: Number) -> Tensor:
        return self._random() * (high - low) + low

    def _normal(self) -> Tensor:
        """The Box-Muller transform."""
        radius = torch.sqrt(-2 * torch.log(1 - self._random()))
        return -radius * small_cosine(2 * math.pi * (self._random() - 0.5))

    def _weighted(self, weights: Tensor) -> Tensor:
        return passing(weights, self._random() * ordered_sum(weights)).long()

    def _binomial(self, n: Tensor, p: Tensor) -> Tensor:
        """Count the rarer result. P(k) is that of two Poisson counts being k and n - k, given that they sum to n."""
        rare = torch.minimum(p, 1 - p)
        mode, mean = ((n + 1) * rare).floor().minimum(n), n * rare
        chance = (_log_poisson(mode, mean) + _log_poisson(n - mode, n - mean) - _log_poisson(n, n)).exp()
        count = self.search(self._random(), mode, chance, lambda k: ((n - k + 1) * rare, k * (1 - rare)))
        return torch.where(p > 0.5, n.long() - count, count)

    def _poisson(self, lam: Tensor) -> Tensor:
        mode = lam.floor()
        return self.search(self._random(), mode, _log_poisson(mode, lam).exp(), lambda k: (lam, k))

    def _geometric(self, p: Tensor) -> Tensor:
        return ((1 - self._random()).log() / (-p).log1p()).clamp(max=2.0**62).long() + 1


class _Search(State):
    """Draws a count by going through the values outward from the likeliest, so that none underflows on the way.

    Attributes:
        level: [N], the uniform number less the probabilities passed so far.
        above, below: [N], the probabilities of the values at `distance` from the mode.
    """

    def __init__(self, runs: int, dtype: torch.dtype) -> None:
        self.level, self.above, self.below, self.distance = torch.zeros(4, runs, dtype=dtype)

    def __call__(
        self, level: Tensor, mode: Tensor, chance: Tensor, ratio: Callable[[Tensor], tuple[Tensor, Tensor]]
    ) -> Tensor:
        """`chance` is that of the mode, and `ratio(k)` is P(k) / P(k - 1), as a numerator and a denominator."""

        def widen() -> None:
            (top, bottom), (earlier, later) = ratio(mode + self.distance + 1), ratio(mode - self.distance)
            self.above = self.above * (top / bottom)
            self.below = self.below * (later / earlier)
            self.level, self.distance = self.level - self.above - self.below, self.distance + 1

        self.level, self.above, self.below = level - chance, chance, chance
        self.zero("distance")
        repeat(lambda: (self.level >= 0) & (self.above + self.below > NEGLIGIBLE), widen)
        offset = torch.where(self.level + self.below >= 0, -self.distance, self.distance)
        # Rounding can leave the probabilities short of the level. That sliver goes to the mode.
        return mode.long() + torch.where(self.level < 0, offset, 0).long()


def _log_poisson(k: Tensor, mean: Tensor) -> Tensor:
    """Return ln P(k) for a k near the mean, in a form in which no large terms cancel."""
    excess, gaps = k - mean, torch.tensor(STIRLING_GAPS, dtype=k.dtype, device=k.device)
    inverse = 1 / (k * k)
    series = 0.5 * (2 * math.pi * k).log() + (1 / 12 - (1 / 360 - inverse / 1260) * inverse) / k
    listed = pick(gaps.expand(len(k), -1), k.nan_to_num().clamp(0, len(gaps) - 1).int())
    surprise = torch.where(k == 0, 0, k * (excess / mean).log1p()) - excess
    return -torch.where(k < len(gaps), listed, series) - surprise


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
