"""Pieces that several expansions share: polynomials, signs, and the fields of an fp32 number."""

import math
from collections.abc import Sequence

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Operand, Tensor, fma, where
from rowcast.dialects.types import F32, I32

MANTISSA_BITS = 23
EXPONENT_BIAS = 127
SIGN_MASK = -0x80000000
SMALLEST_NORMAL = 2.0**-126
LOG2_E = math.log2(math.e)


def high_and_low(number: float) -> tuple[float, float]:
    """Two fp32 numbers whose sum is `number` to 48 bits."""
    high = float(np.float32(number))
    return high, number - high


def horner(t: Tensor, coefficients: Sequence[Operand]) -> Tensor:
    """The polynomial in `t`, lowest coefficient first, in the fewest operations."""
    total = fma(t, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = fma(t, total, coefficient)
    return total


def paired_horner(t: Tensor, coefficients: Sequence[Operand]) -> Tensor:
    """Horner's rule in t², over pairs of terms: one more multiply for half the latency."""
    pairs: list[Operand] = [
        fma(t, high, low) for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)
    ]
    if len(coefficients) % 2:
        pairs.append(coefficients[-1])
    return horner(t * t, pairs)


def as_int(x: Tensor) -> Tensor:
    return b.bitcast(x, I32)


def as_float(x: Tensor) -> Tensor:
    return b.bitcast(x, F32)


def sign_bit(x: Tensor) -> Tensor:
    return as_int(x) & SIGN_MASK


def flip_sign(x: Tensor, bit: Tensor) -> Tensor:
    """`x`, negated where the top bit of `bit` is set. The other bits must be clear."""
    return as_float(as_int(x) ^ bit)


def power_of_two(exponent: Tensor) -> Tensor:
    """2 to an integer from -126 to 127."""
    return as_float((exponent + EXPONENT_BIAS) << MANTISSA_BITS)


def split(x: Tensor, lowest: float) -> tuple[Tensor, Tensor]:
    """m and the integer k with x = m·2^k and lowest <= m < 2·lowest, for a finite x > 0."""
    is_subnormal = x < SMALLEST_NORMAL
    mantissa, exponent = split_normal(where(is_subnormal, x * 2.0**MANTISSA_BITS, x), lowest)
    return mantissa, exponent - where(is_subnormal, MANTISSA_BITS, 0)


def split_normal(x: Tensor, lowest: float) -> tuple[Tensor, Tensor]:
    """`split` for a number that is not subnormal."""
    lowest_bits = int(np.float32(lowest).view(np.int32))
    distance = as_int(x) - lowest_bits
    mantissa = (distance & ((1 << MANTISSA_BITS) - 1)) + lowest_bits
    return as_float(mantissa), distance >> MANTISSA_BITS
