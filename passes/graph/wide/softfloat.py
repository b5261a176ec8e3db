"""IEEE 754 double precision in 64-bit integer arithmetic, rounded to nearest even.

A number is taken apart into its sign, an integer mantissa and an exponent. An inexact mantissa
keeps a sticky last bit, which is set if any bit below it was, so that one rounding is correct.
"""

import math
from typing import NamedTuple

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Operand, Tensor, maximum, minimum, where
from rowcast.dialects.types import F32, F64, I32, I64, U32, U64, DType
from rowcast.passes.math.division import quick_reciprocal
from rowcast.passes.math.floats import EXPONENT_BIAS, MANTISSA_BITS, as_int, power_of_two

_SIGN = 1 << 63
_FRACTION_BITS = 52
_ONE, _HALF, _INFINITY = (int(np.float64(x).view(U64)) for x in (1, 0.5, math.inf))
_NAN = _INFINITY | 1 << (_FRACTION_BITS - 1)
_LOW_WORD = (1 << 32) - 1

_DIGIT_BITS = 14
"""Quotient bits found at a time. An fp32 estimate of so few is short by less than 1.1."""
_UNDERESTIMATE = 1 - 2.0**-20


class Unpacked(NamedTuple):
    """±mantissa · 2^exponent. An infinity or a NaN looks like a very large number."""

    is_negative: Tensor
    mantissa: Tensor
    exponent: Tensor


def _lowest_exponent(dtype: DType) -> int:
    """That of the smallest subnormal number."""
    limits = np.finfo(dtype)
    return int(limits.minexp - limits.nmant)


def _bits(x: Tensor) -> Tensor:
    return b.bitcast(x, f"u{x.dtype.itemsize}").astype(U64)


def _magnitude(x: Tensor) -> Tensor:
    """The bits but for the sign. They are in the order of the numbers, with NaN above infinity."""
    return _bits(x) & ((1 << (8 * x.dtype.itemsize - 1)) - 1)


def _is_negative(x: Tensor) -> Tensor:
    return b.bitcast(x, f"i{x.dtype.itemsize}") < 0


def _signed(is_negative: Tensor, magnitude: Tensor, dtype: DType = F64) -> Tensor:
    bits = magnitude | (is_negative.astype(U64) << (8 * dtype.itemsize - 1))
    return b.bitcast(bits.astype(f"u{dtype.itemsize}"), dtype)


def _is_nan(x: Tensor) -> Tensor:
    return _magnitude(x) > _INFINITY


def unpack(x: Tensor) -> Unpacked:
    fraction_bits, magnitude = np.finfo(x.dtype).nmant, _magnitude(x)
    above_lowest = maximum((magnitude >> fraction_bits).astype(I32) - 1, 0)
    mantissa = magnitude - (above_lowest.astype(U32).astype(U64) << fraction_bits)
    return Unpacked(_is_negative(x), mantissa, above_lowest + _lowest_exponent(x.dtype))


def _count(amount: Tensor) -> Tensor:
    """A shift's count, from an i32 that is not negative."""
    return b.bitcast(amount, U32).astype(U64)


def _bit_length(x: Tensor) -> Tensor:
    high = (x >> 32).astype(U32)
    word = where(high == 0, x.astype(U32), high)
    # With the bit below the top one cleared, the conversion cannot round up to a power of two.
    field = as_int((word & ~(word >> 1)).astype(F32)) >> MANTISSA_BITS
    return maximum(field - (EXPONENT_BIAS - 1), 0) + where(high == 0, 0, 32)


def normalised(x: Unpacked, bits: int = _FRACTION_BITS + 1) -> Unpacked:
    """The same number with a mantissa of exactly so many bits, or of 0. It must not have more."""
    missing = bits - _bit_length(x.mantissa)
    return Unpacked(x.is_negative, x.mantissa << _count(missing), x.exponent - missing)


def _shift_right_sticky(x: Tensor, count: Operand) -> Tensor:
    kept = x >> count
    return kept | ((kept << count) != x).astype(U64)


def _rounded(x: Unpacked, dtype: DType = F64) -> Tensor:
    """The magnitude's bits in a floating type, for a mantissa below 2^63."""
    limits = np.finfo(dtype)
    dropped, top_field = 62 - limits.nmant, (1 << limits.nexp) - 1
    x = normalised(x, 63)
    above_lowest = x.exponent + (dropped - _lowest_exponent(dtype))
    mantissa = _shift_right_sticky(x.mantissa, _count(maximum(-above_lowest, 0)))
    is_odd = (mantissa >> dropped) & 1
    mantissa = (mantissa + ((1 << (dropped - 1)) - 1) + is_odd) >> dropped
    # The mantissa's top bit adds 1 to the exponent's field, and so does a carry out of it.
    bits = (_count(b.clip(above_lowest, 0, top_field)) << limits.nmant) + mantissa
    return where(mantissa == 0, 0, minimum(bits, top_field << limits.nmant))


def _pack(x: Unpacked, is_infinite: Tensor, is_nan: Tensor) -> Tensor:
    magnitude = where(is_nan, _NAN, where(is_infinite, _INFINITY, _rounded(x)))
    return _signed(x.is_negative, magnitude)


def negate(x: Tensor) -> Tensor:
    return b.bitcast(_bits(x) ^ _SIGN, F64)


def absolute(x: Tensor) -> Tensor:
    return b.bitcast(_magnitude(x), F64)


def sign(x: Tensor) -> Tensor:
    is_own_sign = (_magnitude(x) == 0) | _is_nan(x)
    return where(is_own_sign, x, b.bitcast((_bits(x) & _SIGN) | _ONE, F64))


def compare(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    left, right = (where(_is_negative(z), -_magnitude(z), _magnitude(z)) for z in (x, y))
    holds = b.compare(left.astype(I64), right.astype(I64), direction)
    is_unordered = _is_nan(x) | _is_nan(y)
    return holds | is_unordered if direction == "NE" else holds & ~is_unordered


def extreme(x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    """The larger or the smaller operand. NaN propagates."""
    return where(compare(x, y, direction=direction) | _is_nan(x), x, y)


def add(x: Tensor, y: Tensor) -> Tensor:
    in_order = _magnitude(x) >= _magnitude(y)
    larger, smaller = where(in_order, x, y), where(in_order, y, x)
    big, small, guard_bits = unpack(larger), unpack(smaller), 9
    aligned = _shift_right_sticky(
        small.mantissa << guard_bits, _count(big.exponent - small.exponent)
    )
    cancels = big.is_negative ^ small.is_negative
    total = (big.mantissa << guard_bits) + where(cancels, -aligned, aligned)
    is_negative = big.is_negative & (small.is_negative | (total != 0))
    is_nan = _is_nan(larger) | (cancels & (_magnitude(smaller) == _INFINITY))
    exact = Unpacked(is_negative, total, big.exponent - guard_bits)
    return _pack(exact, _magnitude(larger) == _INFINITY, is_nan)


def multiply(x: Tensor, y: Tensor) -> Tensor:
    left, right = normalised(unpack(x)), normalised(unpack(y))
    (left_high, left_low), (right_high, right_low) = (
        (z.mantissa >> 32, z.mantissa & _LOW_WORD) for z in (left, right)
    )
    lowest = left_low * right_low
    middle = left_high * right_low + left_low * right_high + (lowest >> 32)
    # The top 62 bits of the 106.
    top = ((left_high * right_high) << 20) + _shift_right_sticky(middle, 12)
    top |= ((lowest & _LOW_WORD) != 0).astype(U64)
    exact = Unpacked(left.is_negative ^ right.is_negative, top, left.exponent + right.exponent + 44)
    is_infinite = (_magnitude(x) == _INFINITY) | (_magnitude(y) == _INFINITY)
    has_zero = (_magnitude(x) == 0) | (_magnitude(y) == 0)
    return _pack(exact, is_infinite, _is_nan(x) | _is_nan(y) | (is_infinite & has_zero))


def _leading(mantissa: Tensor) -> Tensor:
    """A number below 2^55 in fp32, in units of 2^23."""
    return (mantissa >> 23).astype(U32).astype(F32)


def _next_digit(rest: Tensor, divisor: Tensor, bits: Tensor) -> tuple[Tensor, Tensor]:
    """One step of long division: the digit and the new rest. A rest stays below 2 · divisor."""
    inverse = quick_reciprocal(_leading(divisor)) * _UNDERESTIMATE
    digit = (_leading(rest) * inverse * power_of_two(bits)).astype(U32).astype(U64)
    return digit, (rest << _count(bits)) - digit * divisor


def divide(x: Tensor, y: Tensor) -> Tensor:
    top, bottom = normalised(unpack(x)), normalised(unpack(y))
    quotient, rest, digits = b.zeros(x.shape, U64), top.mantissa, 4
    for _ in range(digits):
        digit, rest = _next_digit(rest, bottom.mantissa, b.constant(_DIGIT_BITS))
        quotient = (quotient << _DIGIT_BITS) + digit
    is_exact = (rest == 0) | (rest == bottom.mantissa)
    quotient = (quotient + (rest >= bottom.mantissa).astype(U64)) | (~is_exact).astype(U64)
    exact = Unpacked(
        top.is_negative ^ bottom.is_negative,
        where(_magnitude(y) == _INFINITY, 0, quotient),
        top.exponent - bottom.exponent - digits * _DIGIT_BITS,
    )
    is_infinite = (_magnitude(x) == _INFINITY) | (_magnitude(y) == 0)
    is_undefined = is_infinite & (_magnitude(x) == _magnitude(y))
    return _pack(exact, is_infinite, _is_nan(x) | _is_nan(y) | is_undefined)


def remainder(x: Tensor, y: Tensor) -> Tensor:
    """C's fmod. The long division takes as many steps as the widest gap of exponents needs."""
    top, bottom = normalised(unpack(x)), normalised(unpack(y))
    is_nan = (_magnitude(x) >= _INFINITY) | (_magnitude(y) == 0) | _is_nan(y)
    is_smaller = _magnitude(x) < _magnitude(y)

    def step(carried: list[Tensor]) -> list[Tensor]:
        rest, gap = carried
        bits = minimum(gap, _DIGIT_BITS)
        return [_next_digit(rest, bottom.mantissa, bits)[1], gap - bits]

    gap = where(is_nan | is_smaller, 0, top.exponent - bottom.exponent)
    rest, _ = b.while_loop(lambda carried: (carried[1] > 0).any(), step, [top.mantissa, gap])
    rest = where(rest >= bottom.mantissa, rest - bottom.mantissa, rest)
    result = _signed(top.is_negative, _rounded(Unpacked(top.is_negative, rest, bottom.exponent)))
    return where(is_nan, math.nan, where(is_smaller, x, result))


def to_whole(x: Tensor, *, mode: str) -> Tensor:
    """`mode` is the name of the op: floor, ceil or round_nearest_even."""
    magnitude, is_negative = _magnitude(x), _is_negative(x)
    places = _count(b.clip(-unpack(x).exponent, 0, _FRACTION_BITS))
    fraction = (b.constant(1, U64) << places) - 1
    if mode == "round_nearest_even":
        nudge = ((fraction >> 1) + ((magnitude >> places) & 1)) & fraction
        becomes_one = magnitude > _HALF
    else:
        grows = is_negative if mode == "floor" else ~is_negative
        nudge, becomes_one = where(grows, fraction, 0), grows & (magnitude != 0)
    small = where(becomes_one, b.constant(_ONE, U64), 0)
    return _signed(is_negative, where(magnitude < _ONE, small, (magnitude + nudge) & ~fraction))


def widen(x: Tensor, scale: Operand = 0) -> Tensor:
    """An fp32 times 2^scale, as a float64."""
    parts = unpack(x)
    return _pack(parts._replace(exponent=parts.exponent + scale), abs(x) == math.inf, b.isnan(x))


def narrow(x: Tensor, scale: Operand = 0) -> Tensor:
    """A float64 times 2^scale, as an fp32."""
    parts = unpack(x)
    bits = _rounded(parts._replace(exponent=parts.exponent + scale), F32)
    return where(_is_nan(x), math.nan, _signed(parts.is_negative, bits, F32))


def from_integer(x: Tensor) -> Tensor:
    is_negative = x < 0 if x.dtype.kind == "i" else b.full(x.shape, False)
    magnitude = abs(x.astype(I64)).astype(U64) if x.dtype.kind == "i" else x.astype(U64)
    excess = magnitude >> 63
    exact = Unpacked(is_negative, _shift_right_sticky(magnitude, excess), excess.astype(I32))
    return _signed(is_negative, _rounded(exact))


def to_integer(x: Tensor, dtype: DType) -> Tensor:
    """Truncates and saturates, and gives 0 for NaN."""
    parts, limits = unpack(x), np.iinfo(dtype)
    whole = parts.mantissa << _count(maximum(parts.exponent, 0))
    whole >>= _count(maximum(-parts.exponent, 0))
    limit = where(parts.is_negative, b.constant(-limits.min, U64), b.constant(limits.max, U64))
    whole = where(parts.exponent > 63 - _FRACTION_BITS, limit, minimum(whole, limit))
    return where(_is_nan(x), 0, where(parts.is_negative, -whole, whole)).astype(dtype)
