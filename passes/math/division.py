"""Floating division, roots and remainder, from the machine's 12-bit estimates."""

import math

from rowcast.dialects import build as b
from rowcast.dialects.build import Operand, Tensor, fma, maximum, minimum, where
from rowcast.passes.math.floats import (
    EXPONENT_MASK,
    MANTISSA_BITS,
    as_float,
    as_int,
    flip_sign,
    power_of_two,
    sign_bit,
    split,
)

_REMAINDER_STEP_BITS = 21
"""Quotient bits found at a time. The rounded quotient is then off by less than 3/4."""
_WIDEST_EXPONENT_GAP = 127 + 149


def quick_divide(x: Operand, y: Tensor) -> Tensor:
    """x/y to about 2 ULP in three dependent steps, for a `y` of moderate size."""
    estimate = b.reciprocal_estimate(y)
    quotient = estimate * x
    return fma(quotient, fma(-y, estimate, 1.0), quotient)


def reciprocal(y: Tensor) -> Tensor:
    """With e = 1 - y·r, 1/y = r·(1 + e + e² + ...). The estimate is right at 0 and infinity."""
    estimate = b.reciprocal_estimate(y)
    error = fma(-y, estimate, 1.0)
    refined = fma(estimate, fma(error, error, error), estimate)
    return where(abs(error) < 1.0, refined, estimate)


def divide(x: Tensor, y: Tensor) -> Tensor:
    """A quotient that fp32 can hold comes out exactly, so it is safe to floor or compare."""
    if x.splat == 1:
        return reciprocal(y)
    known = y.splat
    if known is not None and 2.0**-126 <= abs(known) <= 2.0**126:
        inverse = 1 / known
        if abs(math.frexp(inverse)[0]) == 0.5:
            return x * inverse
        if abs(known) > 0.5:
            return _corrected(x * inverse, x, y, inverse)
    # Scaling y into [1/2, 1) keeps its reciprocal and the residual clear of the range's ends.
    field = (253 << MANTISSA_BITS) - (as_int(y) & EXPONENT_MASK)
    scale = as_float(maximum(field, 1 << MANTISSA_BITS))
    x, y = x * scale, y * scale
    return _corrected(x * b.reciprocal_estimate(y), x, y, quick_reciprocal(y))


def quick_reciprocal(y: Tensor) -> Tensor:
    """1/y after one Newton step, for a `y` of moderate size."""
    estimate = b.reciprocal_estimate(y)
    return fma(estimate, fma(-y, estimate, 1.0), estimate)


def _corrected(rough: Tensor, x: Tensor, y: Tensor, inverse: Operand) -> Tensor:
    """Adds the residual's share. At zeros, infinities and NaN the rough quotient is the answer."""
    quotient = fma(fma(-rough, y, x), inverse, rough)
    return where(abs(quotient) > 0.0, quotient, rough)


def rsqrt(x: Tensor) -> Tensor:
    """With e = 1 - x·r², 1/√x = r·(1 + e/2 + 3e²/8 + ...)."""
    estimate = b.rsqrt_estimate(x)
    error = fma(-(x * estimate), estimate, 1.0)
    refined = fma(estimate * error, fma(error, 0.375, 0.5), estimate)
    return where(error == error, refined, estimate)


def sqrt(x: Tensor) -> Tensor:
    """Two Newton steps. The second uses the exact residual, so squares give exact roots."""
    estimate = b.rsqrt_estimate(x)
    root, half_inverse = x * estimate, estimate * 0.5
    root = fma(root, fma(-root, half_inverse, 0.5), root)
    root = fma(fma(-root, root, x), half_inverse, root)
    return where((x == 0.0) | (x == math.inf), x, root)


def remainder(x: Tensor, y: Tensor) -> Tensor:
    """C's fmod, exactly: long division of the mantissas, with enough steps for any exponents."""
    size, modulus = abs(x), abs(y)
    rest, high_exponent = split(size, 1.0)
    divisor, low_exponent = split(modulus, 1.0)
    inverse = reciprocal(divisor)
    gap = high_exponent - low_exponent
    for _ in range(math.ceil(_WIDEST_EXPONENT_GAP / _REMAINDER_STEP_BITS)):
        step = minimum(gap, _REMAINDER_STEP_BITS)
        rest, gap = rest * power_of_two(step), gap - step
        rest = fma(-b.rint(rest * inverse), divisor, rest)
    rest = where(rest < 0.0, rest + divisor, rest)
    half = low_exponent >> 1
    rest = rest * power_of_two(half) * power_of_two(low_exponent - half)
    rest = where(size < modulus, size, abs(rest))
    return where((size < math.inf) & (modulus > 0.0), flip_sign(rest, sign_bit(x)), math.nan)


def sign(x: Tensor) -> Tensor:
    """Zeros and NaN are their own sign."""
    return where(x > 0.0, 1.0, where(x < 0.0, -1.0, x))
