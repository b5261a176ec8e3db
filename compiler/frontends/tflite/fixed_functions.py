"""Elementary functions in fixed point, step for step as LiteRT's kernels compute them.

Qm stands for a number with m integer bits. The product of a Qm and a Qn is a Q(m + n).
"""

import math
from dataclasses import dataclass

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.tflite.fixed_point import ONE, rounding_shift, top_bit

_LAST_POWER = 4
"""Below -2^(this + 1), an exponential is 0."""


@dataclass(frozen=True)
class Arithmetic:
    """On numbers of 16 or 32 bits, which are held in i32."""

    bits: int

    @property
    def one(self) -> int:
        """The Q0 that is nearest to 1."""
        return (1 << self.bits - 1) - 1

    def constant(self, number: float, integer_bits: int = 0) -> int:
        """It is rounded to 32 bits first."""
        spare = 32 - self.bits
        wide = round(abs(number) * (ONE >> integer_bits))
        return int(math.copysign((wide + (1 << spare >> 1)) >> spare, number))

    def multiply(self, x: Tensor, y: Tensor | int) -> Tensor:
        return b.multiply_high(x, y << 32 - self.bits if self.bits < 32 else y)

    def shift_left(self, x: Tensor, count: int) -> Tensor:
        """It saturates."""
        if self.bits < 32:
            return b.clip(x << count, -self.one - 1, self.one)
        largest = self.one >> count
        return b.where(x > largest, self.one, b.where(x < -largest, -ONE, x << count))

    def exp(self, x: Tensor, integer_bits: int) -> Tensor:
        """From a Qm of at most 0, to Q0: a series about -1/8, then a factor for each higher bit."""
        fraction, multiply = self.bits - 1 - integer_bits, self.multiply
        quarter = 1 << (fraction - 2)
        low = (x & (quarter - 1)) - quarter
        offset = (low << integer_bits) + self.constant(1 / 8)
        square = multiply(offset, offset)
        fourth = rounding_shift(multiply(square, square), 2, signed=False)
        higher = fourth + multiply(square, offset)
        series = offset + rounding_shift(multiply(higher, self.constant(1 / 3)) + square, 1)
        centre = self.constant(math.exp(-1 / 8))
        result = multiply(series, centre) + centre
        result = b.minimum(result, self.one) if self.bits < 32 else result
        high = low - x
        for power in range(-2, min(integer_bits, _LAST_POWER + 1)):
            is_set = (high & (1 << (fraction + power))) != 0
            factor = self.constant(math.exp(-(2.0**power)))
            result = b.where(is_set, multiply(result, factor), result)
        if integer_bits > _LAST_POWER + 1:
            result = b.where(x < -(1 << fraction + _LAST_POWER + 1), 0, result)
        return b.where(x == 0, self.one, result)

    def reciprocal(self, half: Tensor) -> Tensor:
        """From a Q0 between 1/2 and 1, to Q2, by three Newton steps."""
        estimate = self.multiply(half, self.constant(-32 / 17, 2)) + self.constant(48 / 17, 2)
        for _ in range(3):
            error = self.constant(1, 2) - self.multiply(half, estimate)
            estimate += self.multiply(estimate, error) << 2
        return estimate


SHORT, LONG = Arithmetic(16), Arithmetic(32)


def _two_over_one_plus_exp(x: Tensor, integer_bits: int) -> Tensor:
    """Of -|x|, as a Q2 of 16 bits."""
    return SHORT.reciprocal((SHORT.exp(-abs(x), integer_bits) + SHORT.one + 1) >> 1)


def logistic(x: Tensor) -> Tensor:
    """From Q3 to Q0, in 16 bits."""
    upper = b.minimum(_two_over_one_plus_exp(x, 3) << 1, SHORT.one)
    return b.where(x == 0, SHORT.constant(1 / 2), b.where(x > 0, upper, SHORT.one - upper))


def tanh(x: Tensor, integer_bits: int) -> Tensor:
    """From Qm to Q0, in 16 bits."""
    size = SHORT.shift_left(_two_over_one_plus_exp(x, integer_bits + 1) - SHORT.constant(1, 2), 2)
    return b.where(x == 0, 0, b.where(x < 0, -size, size))


def inverse_root(x: Tensor) -> tuple[Tensor, Tensor]:
    """For a positive i32: a multiplier m and a count n, with 1/sqrt(x) = m/2^(31 + n)."""
    multiply, is_large = LONG.multiply, x >= 1 << 29
    reduced = b.where(is_large, x >> 2, x)
    pairs = ((30 - top_bit(reduced)) >> 1) - 1
    count = b.where(is_large, 12, 11) - pairs
    half = rounding_shift((reduced << 2 * pairs) >> 1, 1, signed=False)
    root = b.full(x.shape, LONG.constant(1, 3), x.dtype)
    for _ in range(5):
        cube = LONG.shift_left(multiply(multiply(root, root), root), 6)
        root = LONG.shift_left(multiply(root, LONG.constant(1.5, 3)) - multiply(half, cube), 3)
    root = multiply(root, LONG.constant(math.sqrt(0.5))) << b.maximum(-count, 0)
    return b.where(x > 1, root, LONG.one), b.where(x > 1, b.maximum(count, 0), 0)
