"""sine, cosine and atan2."""

import math

from rowcast.dialects import build as b
from rowcast.dialects.build import Operand, Tensor, fma, maximum, minimum, where
from rowcast.dialects.types import F32
from rowcast.passes.math.division import divide
from rowcast.passes.math.floats import (
    EXPONENT_BIAS,
    MANTISSA_BITS,
    SIGN_MASK,
    as_int,
    flip_sign,
    high_and_low,
    horner,
    paired_horner,
    sign_bit,
)

_SINE = (-0.16666655, 0.008332189, -0.00019518292)
_COSINE = (1.0, -0.5, 0.041666646, -0.001388731, 2.4432327e-05)
_ATAN = (
    *(-0.33333153, 0.19993769, -0.14211024, 0.10665893),
    *(-0.075519934, 0.043209426, -0.01636652, 0.0029203598),
)

_DIGIT_BITS = 31
_DIGIT_MASK = (1 << _DIGIT_BITS) - 1
_QUADRANT_SHIFT = _DIGIT_BITS - 2
_TABLE_DIGITS = 8


def _turn_digits() -> list[int]:
    """2^-24/(2π) in base 2^31: the turns in the last mantissa bit of a number in [1/2, 1)."""
    unit = 1 << 320

    def arccot(x: int) -> int:
        return sum((-1) ** k * (unit // ((2 * k + 1) * x ** (2 * k + 1))) for k in range(75))

    two_pi = 32 * arccot(5) - 8 * arccot(239)  # Machin's formula
    turns = (unit << (_TABLE_DIGITS * _DIGIT_BITS - 24)) // two_pi
    return [turns >> (_DIGIT_BITS * place) & _DIGIT_MASK for place in range(_TABLE_DIGITS)][::-1]


def _turn_window(offset: Tensor) -> list[Tensor]:
    """The three digits that start `offset` bits into the table. Those before give whole turns."""
    digits: list[Operand] = list(_turn_digits())
    chosen: list[Tensor] = []
    for places in (2, 1, 1):
        moves = offset >= places * _DIGIT_BITS
        offset = where(moves, offset - places * _DIGIT_BITS, offset)
        chosen = [
            where(moves, far, near) for near, far in zip(digits, digits[places:], strict=False)
        ]
        digits = list(chosen)
    back = _DIGIT_BITS - offset
    return [(chosen[i] << offset) & _DIGIT_MASK | (chosen[i + 1] >> back) for i in range(3)]


def _reduce(size: Tensor) -> tuple[Tensor, Tensor]:
    """r and q with size = r + q·π/2 and |r| <= π/4, for any finite size >= 0 (Payne and Hanek)."""
    bits = as_int(size)
    mantissa = bits & ((1 << MANTISSA_BITS) - 1) | (1 << MANTISSA_BITS)
    first, second, third = _turn_window((bits >> MANTISSA_BITS) - (EXPONENT_BIAS - 1))
    # The fraction of a turn is (top + low/2^31)/2^31. Overflow drops whole turns only.
    carry = b.multiply_high(mantissa, second)
    top = mantissa * first + carry
    low = mantissa * second - (carry << _DIGIT_BITS) + b.multiply_high(mantissa, third)
    quadrant = (top + (1 << (_QUADRANT_SHIFT - 1))) >> _QUADRANT_SHIFT
    rest = (top - (quadrant << _QUADRANT_SHIFT)).astype(F32)
    step = 2 * math.pi / 2**_DIGIT_BITS
    step_high, step_low = high_and_low(step)
    r = fma(rest, step_high, fma(rest, step_low, low.astype(F32) * (step / 2**_DIGIT_BITS)))
    is_small = size < math.pi / 4
    return where(is_small, size, where(size < math.inf, r, math.nan)), where(is_small, 0, quadrant)


def _sine_in_quadrant(r: Tensor, quadrant: Tensor) -> Tensor:
    square = r * r
    odd = fma(r * square, horner(square, _SINE), r)
    value = where((quadrant & 1) == 0, odd, horner(square, _COSINE))
    return flip_sign(value, (quadrant << 30) & SIGN_MASK)


def sine(x: Tensor) -> Tensor:
    return flip_sign(_sine_in_quadrant(*_reduce(abs(x))), sign_bit(x))


def cosine(x: Tensor) -> Tensor:
    r, quadrant = _reduce(abs(x))
    return _sine_in_quadrant(r, quadrant + 1)


def atan2(y: Tensor, x: Tensor) -> Tensor:
    """The angle in the first octant, mirrored into place."""
    rise, run = abs(y), abs(x)
    slope = divide(minimum(rise, run), maximum(rise, run))
    slope = where(rise == run, where(rise == 0.0, 0.0, 1.0), slope)
    square = slope * slope
    angle = fma(slope * square, paired_horner(square, _ATAN), slope)
    angle = where(rise > run, math.pi / 2 - angle, angle)
    angle = where(as_int(x) < 0, math.pi - angle, angle)
    return flip_sign(angle, sign_bit(y))
