"""64-bit integer arithmetic on pairs of unsigned 32-bit words.

A low word never depends on a high one unless the op needs it, so where only the low half of a
result is read, `dce` removes the rest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Operand, Tensor, where
from rowcast.dialects.types import F32, I32, U32, DType

_TWO_TO_32 = 2.0**32


class Words(NamedTuple):
    low: Tensor
    high: Tensor


def wordwise(function: Callable[..., Tensor], *operands: Words) -> Words:
    return Words(*map(function, *operands))


def select(mask: Tensor, x: Words, y: Words) -> Words:
    return wordwise(lambda a, c: where(mask, a, c), x, y)


def _filled(number: int, like: Tensor) -> Words:
    return Words(*(b.full(like.shape, (number >> shift) & 0xFFFFFFFF, U32) for shift in (0, 32)))


def _sign_of(word: Tensor) -> Tensor:
    """A word's top bit in every place."""
    return b.bitcast(b.bitcast(word, I32) >> 31, U32)


def add(x: Words, y: Words) -> Words:
    low, high = x.low + y.low, x.high + y.high
    return Words(low, where(low < x.low, high + 1, high))


def subtract(x: Words, y: Words) -> Words:
    high = x.high - y.high
    return Words(x.low - y.low, where(x.low < y.low, high - 1, high))


def _negated(x: Words) -> Words:
    return subtract(_filled(0, x.low), x)


def multiply(x: Words, y: Words) -> Words:
    return Words(x.low * y.low, _high_product(x.low, y.low) + x.low * y.high + x.high * y.low)


def _high_product(x: Tensor, y: Tensor) -> Tensor:
    """The upper word of a product, from 16-bit halves. No partial sum can wrap."""
    (x_low, x_high), (y_low, y_high) = ((z & 0xFFFF, z >> 16) for z in (x, y))
    first = x_high * y_low + ((x_low * y_low) >> 16)
    second = x_low * y_high + (first & 0xFFFF)
    return x_high * y_high + (first >> 16) + (second >> 16)


def compare(x: Words, y: Words, direction: str, is_signed: bool) -> Tensor:
    lows = b.compare(x.low, y.low, direction)
    if direction == "EQ":
        return lows & (x.high == y.high)
    if direction == "NE":
        return lows | (x.high != y.high)
    left, right = (b.bitcast(z.high, I32) if is_signed else z.high for z in (x, y))
    return b.compare(left, right, f"{direction[0]}T") | ((x.high == y.high) & lows)


def _shifted(shift: Callable[[Tensor, Operand], Tensor], word: Tensor, count: Tensor) -> Tensor:
    """A count that has wrapped below 0 is past 31, and shifts every bit out."""
    return b.zeros(word.shape, U32) if (count.splat or 0) >= 32 else shift(word, count)


def _places(count: Words) -> Tensor:
    return where(count.high == 0, b.minimum(count.low, 64), 64)


def _shift_across(
    source: Tensor,
    target: Tensor,
    count: Tensor,
    onwards: Callable[[Tensor, Operand], Tensor],
    back: Callable[[Tensor, Operand], Tensor],
) -> tuple[Tensor, Tensor]:
    """Shifts both words, with the bits that leave `source` entering `target`."""
    crossing = _shifted(back, source, 32 - count) | _shifted(onwards, source, count - 32)
    return _shifted(onwards, source, count), _shifted(onwards, target, count) | crossing


def shift_left(x: Words, count: Words) -> Words:
    return Words(*_shift_across(*x, _places(count), b.shift_left, b.shift_right_logical))


def shift_right_logical(x: Words, count: Words) -> Words:
    high, low = _shift_across(x.high, x.low, _places(count), b.shift_right_logical, b.shift_left)
    return Words(low, high)


def shift_right_arithmetic(x: Words, count: Words) -> Words:
    """~(~x >> n) fills with ones."""
    signs = Words(_sign_of(x.high), _sign_of(x.high))
    shifted = shift_right_logical(wordwise(b.bitwise_xor, x, signs), count)
    return wordwise(b.bitwise_xor, shifted, signs)


def from_narrow(x: Tensor, dtype: DType) -> Words:
    """A tensor of 32 bits or fewer, converted to the 64-bit integer type `dtype`."""
    if x.dtype.kind == "f":
        return _from_float(x.astype(F32), dtype)
    if x.dtype.kind != "i":
        return Words(x.astype(U32), b.zeros(x.shape, U32))
    low = b.bitcast(x.astype(I32), U32)
    return Words(low, _sign_of(low))


def _from_float(x: Tensor, dtype: DType) -> Words:
    limits, size = np.iinfo(dtype), abs(x)
    high = (size * (1 / _TWO_TO_32)).astype(U32)
    whole = Words(b.fma(high.astype(F32), -_TWO_TO_32, size).astype(U32), high)
    whole = select(x < 0, _negated(whole), whole)
    whole = select(x >= float(limits.max), _filled(limits.max, x), whole)
    return select(x <= float(limits.min), _filled(limits.min, x), whole)


def to_narrow(x: Words, is_signed: bool, dtype: DType) -> Tensor:
    """A 64-bit integer, converted to a type of 32 bits or fewer."""
    if dtype.kind == "b":
        return (x.low | x.high) != 0
    if dtype.kind != "f":
        return b.bitcast(x.low, I32).astype(dtype) if dtype.kind == "i" else x.low.astype(dtype)
    if not is_signed:
        return _to_float(x).astype(dtype)
    is_negative = b.bitcast(x.high, I32) < 0
    size = _to_float(select(is_negative, _negated(x), x))
    return where(is_negative, -size, size).astype(dtype)


def _to_float(x: Words) -> Tensor:
    """One fma rounds the top 48 bits, of which the last is set if any bit below it is."""
    is_long = x.high >= 1 << 16
    sticky = b.minimum(x.low & 0xFFFF, 1)
    top = select(is_long, Words((x.low >> 16) | (x.high << 16) | sticky, x.high >> 16), x)
    upper, lower = (top.low >> 24) | (top.high << 8), top.low & 0xFFFFFF
    rounded = b.fma(upper.astype(F32), 2.0**24, lower.astype(F32))
    return where(is_long, rounded * 2.0**16, rounded)
