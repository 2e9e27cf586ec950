"""Functions as plain arithmetic, which runs in SIMD lanes where a call to the C library would not."""

import math
from typing import Any

import torch
from numpy.polynomial import Polynomial
from torch import Tensor

from torch_sarsa.engine.interpreter import interpreter

# ln 2 in two parts, the first short enough that its product with an exponent is exact.
LN2_HIGH = float.fromhex("0x1.62e42feep-1")
LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")
# π/2 in three parts, of which the first two have an exact product with any count of quarter turns below 2²⁶.
QUARTER_TURN = [
    float.fromhex(part) for part in ("0x1.921fb54000000p+0", "0x1.10b4600000000p-30", "0x1.1a62633145c07p-54")
]
# Beyond this an angle goes to the C library, which a kernel skips while no run needs it.
FAR_ANGLE = 1e8
# Adding this rounds to a whole number, and leaves that number in the low bits.
ROUNDER = 1.5 * 2.0**52


def exp(x: Tensor) -> Tensor:
    """Return 2ᵏ·eʳ with |r| ≤ ½ ln 2."""
    wide = x.double()
    wide = torch.where(wide < -746.0, -746.0, torch.where(wide > 710.0, 710.0, wide))
    shifted = wide * (1 / math.log(2)) + ROUNDER
    k = shifted - ROUNDER
    series = _polynomial(wide - k * LN2_HIGH - k * LN2_LOW, [1 / math.factorial(i) for i in range(14)])
    # 2ᵏ comes as two factors, each a normal number, so that underflow is gradual.
    half = k * 0.5 + ROUNDER
    first, second = (((s.view(torch.int64) + 1023) << 52) for s in (half, shifted - (half - ROUNDER)))
    return (series * first.view(torch.float64) * second.view(torch.float64)).to(x.dtype)


def log(x: Tensor) -> Tensor:
    """Return k ln 2 + 2 artanh((m - 1) / (m + 1)), where x = 2ᵏ·m and m is within √2 of 1."""
    wide = x.double()
    tiny = wide < 2.0**-1000
    bits = torch.where(tiny, wide * 2.0**100, wide).view(torch.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    mantissa = (bits - (exponent << 52)).view(torch.float64)
    k = exponent.int().double()
    k = torch.where(tiny, k - 100, k)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / (2 * i + 1) for i in range(11)])
    finite = k * LN2_HIGH + (series + k * LN2_LOW)
    edge = torch.where(wide == 0, -math.inf, torch.where(wide < 0, math.nan, wide))
    return torch.where((wide > 0) & (wide < math.inf), finite, edge).to(x.dtype)


def sine(x: Tensor, quarter_turns: int = 0) -> Tensor:
    """Return sin x, or with one quarter turn cos x, by the series of what whole quarter turns leave."""
    far = x.abs() > FAR_ANGLE
    rest = x.double()
    shifted = rest * (2 / math.pi) + ROUNDER
    for part in QUARTER_TURN:
        rest = rest - (shifted - ROUNDER) * part
    terms = [(-1) ** (k // 2) / math.factorial(k) for k in range(18 if x.dtype == torch.float64 else 10)]
    square, quadrant = rest * rest, shifted.view(torch.int64) + quarter_turns
    cos, sin = (1 + square * _polynomial(square, terms[first::2]) for first in (2, 3))
    size = torch.where(quadrant & 1 == 0, rest * sin, cos)
    near = torch.where(quadrant & 2 == 0, size, -size).to(x.dtype)
    exact = interpreter().reduce(("sin", "cos")[quarter_turns], torch.where(far, x, 0)[..., None])
    assert exact is not None
    return torch.where(far, exact, near)


def tanh(x: Tensor) -> Tensor:
    """Return Lambert's continued fraction x / (1 + x² / (3 + x² / (5 + …))), as a ratio of two polynomials."""
    depth, reach = (30, 19.5) if x.dtype == torch.float64 else (13, 9.1)
    above, below = Polynomial([0.0]), Polynomial([1.0])
    for odd in range(2 * depth - 1, 1, -2):
        above, below = Polynomial([0, 1 / odd / (odd - 2)]) * below, below + above
    near = torch.where(x.abs() > reach, reach, x)
    top, bottom = (_polynomial(near * near, [*map(float, each.coef)]) for each in (below, below + above))
    ratio = x * top / bottom
    return torch.where(ratio > 1, 1.0, torch.where(ratio < -1, -1.0, ratio))


def small_cosine(x: Tensor) -> Tensor:
    """Return cos x for |x| ≤ 3.7, to within 2e-15, by its Taylor series."""
    return _polynomial(x * x, [(-1) ** k / math.factorial(2 * k) for k in range(16)])


def _polynomial(x: Tensor, coefficients: list[float]) -> Tensor:
    """Estrin's scheme, whose chain of dependent operations is a third as long as Horner's."""
    terms: list[Any] = coefficients
    while len(terms) > 1:
        odd = terms[-1:] if len(terms) % 2 else []
        terms = [low + x * high for low, high in zip(terms[::2], terms[1::2], strict=False)] + odd
        x = x * x
    result: Tensor = terms[0]
    return result
