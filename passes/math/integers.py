"""Exact integer division, remainder, power and sign, on 32 or 64 bits."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor, maximum, minimum, where
from rowcast.dialects.types import F32
from rowcast.passes.math.division import quick_reciprocal

_UNDERESTIMATE = 1 - 2.0**-20
"""More than all the rounding errors together, so that a trial quotient is never too large."""


def _unsigned_division(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """A trial quotient in fp32 for each 16 bits leaves a rest below 2·y, which is then compared."""
    known = y.splat
    if known is None:
        inverse: Tensor | float = quick_reciprocal(y.astype(F32)) * _UNDERESTIMATE
    elif (divisor := int(known)).bit_count() == 1:
        return x >> (divisor.bit_length() - 1), x & (divisor - 1)
    else:
        inverse = _UNDERESTIMATE / max(divisor, 1)
    quotient = (x.astype(F32) * inverse).astype(x.dtype)
    rest = x - quotient * y
    for _ in range(x.dtype.itemsize // 2 - 1):
        trial = (rest.astype(F32) * inverse).astype(x.dtype)
        rest, quotient = rest - trial * y, quotient + trial
    is_short = rest >= y
    return where(is_short, quotient + 1, quotient), where(is_short, rest - y, rest)


def _magnitude(x: Tensor) -> Tensor:
    return x if x.dtype.kind == "u" else b.bitcast(abs(x), f"u{x.dtype.itemsize}")


def divide(x: Tensor, y: Tensor) -> Tensor:
    """Rounds towards zero. Division by zero sets every bit, as in XLA."""
    quotient, _ = _unsigned_division(_magnitude(x), _magnitude(y))
    if x.dtype.kind == "i":
        quotient = b.bitcast(quotient, x.dtype)
        quotient = where((x ^ y) < 0, -quotient, quotient)
    if y.splat:
        return quotient
    return where(y == 0, ~b.zeros((), x.dtype), quotient)


def remainder(x: Tensor, y: Tensor) -> Tensor:
    """Has the sign of `x`. The remainder by zero is `x`."""
    _, rest = _unsigned_division(_magnitude(x), _magnitude(y))
    rest = b.bitcast(rest, x.dtype)
    return rest if x.dtype.kind == "u" else where(x < 0, -rest, rest)


def power(base: Tensor, exponent: Tensor) -> Tensor:
    """Square and multiply, wrapping. A negative exponent gives 0 unless the base is 1 or -1."""
    result, square = b.full(base.shape, 1, base.dtype), base
    known = exponent.splat
    if known is not None and known >= 0:
        for bit in reversed(f"{int(known):b}"):
            if bit == "1":
                result = result * square
            square = square * square
        return result
    for place in range(np.iinfo(base.dtype).max.bit_length()):
        result = where((exponent & (1 << place)) == 0, result, result * square)
        square = square * square
    if base.dtype.kind == "u":
        return result
    return where((exponent < 0) & (abs(base) != 1), 0, result)


def sign(x: Tensor) -> Tensor:
    return minimum(x if x.dtype.kind == "u" else maximum(x, -1), 1)
