"""Floating division, roots and remainder, from the machine's 12-bit estimates."""

import math

from rowcast.dialects import build as b
from rowcast.dialects.build import Operand, Tensor, fma, maximum, minimum, where
from rowcast.passes.math.floats import flip_sign, power_of_two, sign_bit, split

_UNDERESTIMATE = 1 - 2.0**-11
"""More than the estimate's error, so that a rough quotient overflows only if the true one does."""
_LARGEST_SPLIT_DIVISOR = 2.0**64
"""Up to here, the low half of a reciprocal is a normal number."""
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
    if known is not None and 1 / _LARGEST_SPLIT_DIVISOR <= abs(known) <= _LARGEST_SPLIT_DIVISOR:
        return _divide_by_constant(x, known)
    # This keeps the reciprocal and the residual normal, unless the quotient is 0 or infinite.
    scale = where(maximum(abs(x), abs(y)) < 2.0**32, 2.0**32, 0.25)
    x, y = x * scale, y * scale
    rough = x * (b.reciprocal_estimate(y) * _UNDERESTIMATE)
    quotient = fma(fma(-rough, y, x), quick_reciprocal(y), rough)
    # At zeros, infinities and NaN the rough quotient is the answer.
    return where(abs(quotient) > 0.0, quotient, rough)


def _divide_by_constant(x: Tensor, y: float) -> Tensor:
    """x times a reciprocal of 48 bits. Its halves have one sign, so an infinite x gives no NaN."""
    mantissa, exponent = math.frexp(1 / y)
    high = math.ldexp(math.trunc(math.ldexp(mantissa, 24)), exponent - 24)
    return x * high if high == 1 / y else fma(x, high, x * (1 / y - high))


def quick_reciprocal(y: Tensor) -> Tensor:
    """1/y after one Newton step, for a `y` of moderate size."""
    estimate = b.reciprocal_estimate(y)
    return fma(estimate, fma(-y, estimate, 1.0), estimate)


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
