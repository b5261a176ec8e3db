"""exp, expm1 and the saturating activations.

exp(x) = 2^n·exp(r), where n is x/ln 2 rounded and r = x - n·ln 2. The coefficients come from
benchmarks/fit_polynomials.py.
"""

import math

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor, fma, where
from rowcast.passes.math.division import quick_divide
from rowcast.passes.math.floats import (
    EXPONENT_BIAS,
    LOG2_E,
    MANTISSA_BITS,
    as_float,
    as_int,
    high_and_low,
    horner,
    paired_horner,
)

_EXP = (1.0, 0.9999997, 0.49999148, 0.16667649, 0.0418982, 0.008289652)
_EXPM1 = (0.49999997, 0.16666546, 0.041667435, 0.008366265, 0.0013870675)
_TANH_ABOVE = (0.13377495, 0.003491285, 2.053401e-05, 1.3242758e-08)
_TANH_BELOW = (1.0, 0.46710816, 0.025860893, 0.00032784126, 7.732417e-07)
_ERF_ABOVE = (1.1283791, 0.20556188, 0.05455803, 0.004354735, 0.0002877602, 1.8035639e-06)
_ERF_BELOW = (1.0, 0.51550615, 0.12019442, 0.016166909, 0.0012854119, 3.567306e-05)

ROUNDER = 1.5 * 2.0**MANTISSA_BITS
"""Adding this rounds a small number to an integer, which then stands in the sum's low bits."""
EXP_RANGE = (-104.5, 89.0)
"""Beyond these, exp is 0 or infinite in fp32."""
_LN2_HIGH, _LN2_LOW = high_and_low(math.log(2))


def _reduce(x: Tensor, direction: float, bias: int) -> tuple[Tensor, Tensor]:
    """For direction·x = n·ln 2 + direction·r: r, and n + bias in a float's exponent field."""
    shifted = fma(x, direction * LOG2_E, ROUNDER + bias)
    n = shifted - (ROUNDER + bias)
    r = fma(n, -direction * _LN2_LOW, fma(n, -direction * _LN2_HIGH, x))
    return r, as_int(shifted) << MANTISSA_BITS


def scale_in_two_steps(value: Tensor, field: Tensor, is_small: Tensor) -> Tensor:
    """value·2^n, where `field` holds n + 254: 2^n itself may lie outside fp32."""
    second = where(is_small, 2.0**-64, 2.0**64)
    return value * as_float(field - as_int(second)) * second


def reduced_expm1(r: Tensor) -> Tensor:
    """exp(r) - 1 for |r| <= ln(2)/2."""
    return fma(r * r, paired_horner(r, _EXPM1), r)


def exponential(x: Tensor) -> Tensor:
    r, field = _reduce(b.clip(x, *EXP_RANGE), 1.0, 2 * EXPONENT_BIAS)
    return scale_in_two_steps(paired_horner(r, _EXP), field, x < 0.0)


def exponential_minus_one(x: Tensor) -> Tensor:
    """2^n·expm1(r) + (2^n - 1), at half scale because n reaches 128."""
    r, field = _reduce(b.clip(x, -18.0, EXP_RANGE[1]), 1.0, EXPONENT_BIAS - 1)
    half_scale = as_float(field)
    half = fma(half_scale, reduced_expm1(r), half_scale - 0.5)
    return where(abs(x) < 2.0**-25, x, half + half)


def logistic(x: Tensor) -> Tensor:
    """c/(c + c·exp(-x)). With c = 2^-30 nothing overflows before the result has underflowed."""
    headroom = 30
    r, field = _reduce(b.clip(x, EXP_RANGE[0], 18.0), -1.0, EXPONENT_BIAS - headroom)
    mirrored = [coefficient * (-1) ** power for power, coefficient in enumerate(_EXP)]
    denominator = fma(paired_horner(r, mirrored), as_float(field), 2.0**-headroom)
    return quick_divide(2.0**-headroom, denominator)


def tanh(x: Tensor) -> Tensor:
    """A ratio of polynomials, which has reached 1 at the point where x is clamped."""
    x = b.clip(x, -9.1, 9.1)
    square = x * x
    above = x * horner(square, (1.0, *_TANH_ABOVE))
    return b.clip(quick_divide(above, horner(square, _TANH_BELOW)), -1.0, 1.0)


def erf(x: Tensor) -> Tensor:
    """As `tanh`."""
    x = b.clip(x, -4.0, 4.0)
    square = x * x
    above = x * horner(square, _ERF_ABOVE)
    return b.clip(quick_divide(above, horner(square, _ERF_BELOW)), -1.0, 1.0)
