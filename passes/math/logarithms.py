"""log, log1p and power. Each splits x into m·2^k, with m between √½ and √2."""

import math

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor, fma, where
from rowcast.dialects.types import F32
from rowcast.passes.math.division import quick_reciprocal, reciprocal, rsqrt, sqrt
from rowcast.passes.math.exponentials import ROUNDER, reduced_expm1, scale_in_two_steps
from rowcast.passes.math.floats import (
    EXPONENT_BIAS,
    LOG2_E,
    MANTISSA_BITS,
    as_int,
    flip_sign,
    high_and_low,
    horner,
    paired_horner,
    power_of_two,
    sign_bit,
    split,
    split_normal,
)

_LOG1P = (
    *(-0.4999999, 0.33333945, -0.25001776, 0.1996224),
    *(-0.16570312, 0.14916353, -0.14307742, 0.08738832),
)
_ATANH = (0.6666666, 0.40000975, 0.28498492, 0.24285984)
_ROOT_HALF = math.sqrt(0.5)
_LARGEST_MULTIPLIED_POWER = 8


def _log_of_parts(fraction: Tensor, exponent: Tensor) -> Tensor:
    """log((1 + fraction)·2^exponent)."""
    small = fma(fraction * fraction, paired_horner(fraction, _LOG1P), fraction)
    return fma(exponent.astype(F32), math.log(2), small)


def _with_log_limits(x: Tensor, result: Tensor) -> Tensor:
    """`result` where x is positive and finite, and elsewhere what log(x) is there."""
    limit = where(x == 0.0, -math.inf, where(x < 0.0, math.nan, x))
    return where((x > 0.0) & (x < math.inf), result, limit)


def log(x: Tensor) -> Tensor:
    mantissa, exponent = split(x, _ROOT_HALF)
    return _with_log_limits(x, _log_of_parts(mantissa - 1.0, exponent))


def log_plus_one(x: Tensor) -> Tensor:
    """The rounded 1 + x gives k alone: m - 1 = x·2^-k + (2^-k - 1) keeps the low bits of x."""
    total = x + 1.0
    mantissa, exponent = split_normal(total, _ROOT_HALF)
    scale = power_of_two(-exponent)
    fraction = where(x < 2.0**24, fma(x, scale, scale - 1.0), mantissa - 1.0)
    return where(x == 0.0, x, _with_log_limits(total, _log_of_parts(fraction, exponent)))


def power(x: Tensor, y: Tensor) -> Tensor:
    """C's pow: 2^(y·log2|x|), with the logarithm in two floats, since y magnifies its error."""
    known = y.splat
    if known is not None and (result := _constant_power(x, known)) is not None:
        return result
    size = abs(x)
    is_regular = (size > 0.0) & (size < math.inf)
    high, low = _wide_log2(size)
    high = where(is_regular, high, where(size == 0.0, -math.inf, size))
    product = high * y
    tail = where(abs(product) < 200.0, fma(low, y, fma(high, y, -product)), 0.0)
    result = where(size == 1.0, 1.0, _wide_exp2(b.clip(product, -152.0, 129.0), tail))

    is_whole = b.floor(y) == y
    is_odd = is_whole & (b.floor(y * 0.5) != y * 0.5)
    result = where(is_odd, flip_sign(result, sign_bit(x)), result)
    result = where((x < 0.0) & is_regular & ~is_whole, math.nan, result)
    return where(y == 0.0, 1.0, result)


def _constant_power(x: Tensor, y: float) -> Tensor | None:
    if y == -1:
        return reciprocal(x)
    if abs(y) == 0.5:
        # Unlike a root, pow takes -0 as 0 and -inf as inf.
        base = where((x == -math.inf) | (x == 0.0), abs(x), x)
        return sqrt(base) if y > 0 else rsqrt(base)
    if y in range(1, _LARGEST_MULTIPLIED_POWER + 1):
        return _repeated_product(x, int(y))
    return None


def _repeated_product(x: Tensor, count: int) -> Tensor:
    if count == 1:
        return x
    half = _repeated_product(x, count // 2)
    return half * half * x if count % 2 else half * half


def _wide_log2(x: Tensor) -> tuple[Tensor, Tensor]:
    """log2(x) as high + low, by log(m) = 2·atanh(s) with s = (m - 1)/(m + 1)."""
    mantissa, exponent = split(x, _ROOT_HALF)
    above = mantissa - 1.0
    inverse = quick_reciprocal(mantissa + 1.0)
    s = above * inverse
    # m + 1 is rounded, so the residual of s uses m + 1 = above + 2.
    s_low = fma(-s, above, fma(s, -2.0, above)) * inverse
    square = s * s
    series = fma(s * square, horner(square, _ATANH), s_low * fma(square, 2.0, 2.0))
    factor_high, factor_low = high_and_low(2 * LOG2_E)
    head = s * factor_high
    tail = fma(series, LOG2_E, fma(s, factor_low, fma(s, factor_high, -head)))
    rough, lost = _sum_and_error(exponent.astype(F32), head)
    return _sum_and_error(rough, lost + tail)


def _sum_and_error(large: Tensor, small: Tensor) -> tuple[Tensor, Tensor]:
    total = large + small
    return total, small - (total - large)


def _wide_exp2(high: Tensor, low: Tensor) -> Tensor:
    rounder = ROUNDER + 2 * EXPONENT_BIAS
    shifted = high + rounder
    r = (high - (shifted - rounder) + low) * math.log(2)
    field = as_int(shifted) << MANTISSA_BITS
    return scale_in_two_steps(reduced_expm1(r) + 1.0, field, high < 0.0)
