"""Finds how a TFLite operator gets from its i32 sums to bytes."""

from dataclasses import dataclass, replace

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import I8, I32, Array
from rowcast.passes.kernels.lazy_tensor import LazyTensor, viewing
from rowcast.targets.dsp.library.operators.elementwise import apply, binary
from rowcast.targets.dsp.library.operators.patterns import (
    Match,
    Pattern,
    anything,
    constant,
    match,
    op,
)
from rowcast.targets.dsp.library.operators.site import Operator, Site
from rowcast.targets.dsp.library.routines.lanewise import Lanewise

WHOLE_RANGE = (-128, 127)
LOW, HIGH = constant(), constant()


def stored(x: Pattern) -> Pattern:
    return op("convert", op("minimum", op("maximum", x, LOW), HIGH))


def range_of(found: Match) -> tuple[int, int] | None:
    low, high = found.number(LOW), found.number(HIGH)
    if low is None or high is None or not WHOLE_RANGE[0] <= low <= high <= WHOLE_RANGE[1]:
        return None
    return low, high


_SUMS, _LEFT, _MULTIPLIER = anything(), constant(), constant()
_ADDEND, _SHIFT, _ZERO_POINT, _SHIFTS_AT_ALL = constant(), constant(), constant(), constant()
_OTHER_ZERO_POINT = constant()


def _shifted(x: Pattern) -> Pattern:
    return (x + _ADDEND) >> _SHIFT


def _truncated(x: Pattern) -> Pattern:
    return op("multiply_high", x, _MULTIPLIER) - ((x * _MULTIPLIER) >> 30 & 1)


_HIGH_HALF = op("multiply_high", (_SUMS << _LEFT) | _SUMS, _MULTIPLIER)
_BORROW = _HIGH_HALF >> 31
_ROUNDED = _shifted(_HIGH_HALF + (_BORROW | (_BORROW & _SHIFTS_AT_ALL)) | _HIGH_HALF) | _HIGH_HALF
_TWICE = stored((_ROUNDED + _ZERO_POINT) | _ROUNDED)

_SIZE = _shifted(_truncated(op("abs", _SUMS)))
_IS_NEGATIVE = op("compare", _SUMS, 0)
_NEGATED, _POSITIVE = op("subtract", _OTHER_ZERO_POINT, _SIZE), _SIZE + _ZERO_POINT
_ONCE = stored(op("select", _IS_NEGATIVE, _NEGATED | op("negate", _SIZE), _POSITIVE | _SIZE))
_ONCE_UPWARD = stored(_shifted(_truncated(_SUMS)))


@dataclass(frozen=True)
class Requantisation:
    """clamp((sums << left) * multiplier / 2^(31 + shift) + zero point). Its arrays broadcast."""

    found: Match
    left: Array
    multiplier: Array
    shift: Array
    zero_point: int
    bounds: tuple[int, int]
    rounds_once: bool
    is_signed: bool
    """Ties go away from zero, and not up."""

    @property
    def sums(self) -> Value:
        return self.found.values[_SUMS]

    def apply(self, site: Site, sums: LazyTensor, value: Value) -> LazyTensor:
        """By elementwise routines, where the product's own cannot do it."""
        shape = read.shape_of(value)

        def spread(array: Array) -> LazyTensor:
            small = viewing(site.storage.constant(array), I32, array.shape)
            return small.broadcast(shape, range(len(shape)))

        x = site.storage.reshaped(sums, shape)
        if self.left.any():
            x = apply(site, binary("shift_left_i32"), [x, spread(self.left)], I32, None)
        scale = Lanewise("multiply_truncating_i32", group_cycles=48)
        scale = scale if self.rounds_once else binary("multiply_high_i32")
        x = apply(site, scale, [x, spread(self.multiplier)], I32, None)
        narrow = Lanewise("narrow_s8", (*self.bounds, self.zero_point, self.is_signed), 48)
        return apply(site, narrow, [x, spread(self.shift)], I8, value)


def requantisation(root: Op) -> Requantisation | None:
    if root.name != "dsp.convert" or read.dtype_of(root.result) != I8:
        return None
    found = match(_ONCE | _ONCE_UPWARD | _TWICE, root)
    bounds = found and range_of(found)
    if not (found and bounds) or read.dtype_of(found.values[_SUMS]) != I32:
        return None
    shape = read.shape_of(root.result)

    def array(pattern: Pattern) -> Array:
        whole = found.array(pattern).reshape(shape) if pattern in found else I32.type(0)
        return compact(np.broadcast_to(whole, shape))

    shift, addend = array(_SHIFT), array(_ADDEND).astype(np.int64)
    if shift.min() < 0 or shift.max() > 31:
        return None
    rest = addend - ((1 << shift.astype(np.int64)) >> 1)
    zero_points = (rest >> shift) + array(_ZERO_POINT)
    zero_point = int(zero_points.flat[0])
    is_regular = not (rest & ((1 << shift.astype(np.int64)) - 1)).any() and not np.ptp(zero_points)
    result = Requantisation(
        found, array(_LEFT), array(_MULTIPLIER), shift, zero_point, bounds, True, True
    )
    if _ONCE in found:
        is_sign_test = read.attribute(found.op(_IS_NEGATIVE), "direction") == "LT"
        is_even = is_sign_test and found.number(_OTHER_ZERO_POINT) == zero_point and not rest.any()
        return result if is_regular and is_even and result.multiplier.min() >= 0 else None
    if _ONCE_UPWARD in found:
        # Negative sums round otherwise, but are all clamped.
        is_clamped = bounds[0] >= zero_point and result.multiplier.min() >= 0
        return result if is_regular and is_clamped else None
    borrows = array(_SHIFTS_AT_ALL) if _SHIFTS_AT_ALL in found else -1
    if not is_regular or (_BORROW in found and np.any(borrows != -np.sign(shift))):
        return None
    return replace(result, rounds_once=False, is_signed=_BORROW in found)


def rescaling(root: Op) -> Operator | None:
    """A requantisation of sums that no product has taken in."""
    tail = requantisation(root)
    if tail is None:
        return None
    return tail.found.operator(
        root, lambda site: tail.apply(site, site.operand(tail.sums), root.result)
    )
