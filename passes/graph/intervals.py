"""Integer range analysis: an interval that holds every element of each integer or boolean value.

One forward sweep, with Python's unbounded integers. A result that may wrap, an input and whatever
a loop carries have the whole range of their type.
"""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import DType


class Interval(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    @staticmethod
    def of_type(dtype: DType) -> "Interval":
        if dtype.kind == "b":
            return Interval(0, 1)
        limits = np.iinfo(dtype)
        return Interval(int(limits.min), int(limits.max))

    def fits(self, dtype: DType) -> bool:
        limits = Interval.of_type(dtype)
        return limits.low <= self.low and self.high <= limits.high

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)


class Intervals:
    """The intervals of a module's values, as it stands when they are computed."""

    def __init__(self, module: ir.Module) -> None:
        self._known: dict[Value, Interval] = {}
        for function in read.ops_in(module.body):
            for block in read.blocks_of(function):
                self._visit(block)

    def __getitem__(self, value: Value) -> Interval:
        return self._known.get(value) or Interval.of_type(read.dtype_of(value))

    def _visit(self, block: ir.Block) -> None:
        for op in read.ops_in(block):
            blocks = read.blocks_of(op)
            for inner in blocks:
                self._visit(inner)
            if op.name == "scf.if":
                yielded = [read.terminator_of(inner).operands for inner in blocks]
                for result, *choices in zip(op.results, *yielded, strict=True):
                    if is_integer(result):
                        self._known[result] = _hull(*(self[choice] for choice in choices))
            elif op.name in OPS and len(op.results) and is_integer(op.result):
                found = self._of_result(op) if all(map(is_integer, op.operands)) else None
                if found is not None and found.fits(read.dtype_of(op.result)):
                    self._known[op.result] = found

    def _of_result(self, op: Op) -> Interval | None:
        name, operands = op.name.removeprefix("dsp."), [self[each] for each in op.operands]
        if name in _ELEMENTWISE:
            return _ELEMENTWISE[name](*operands)
        match name:
            case "constant":
                stored = compact(read.attribute(op, "value"))
                return Interval(int(stored.min()), int(stored.max())) if stored.size else None
            case "iota":
                return Interval(0, read.shape_of(op.result)[read.attribute(op, "dimension")] - 1)
            case "from_scalar":
                return Interval(0, max(read.trip_count(op.parent) - 1, 0))
            case "compare":
                return _compared(read.attribute(op, "direction"), *operands)
            case "not" if read.dtype_of(op.result).kind == "b":
                return _subtract(Interval(1, 1), *operands)
            case "shift_right_arithmetic" if read.dtype_of(op.result).kind == "i":
                return _shift_right(*operands)
            case "shift_right_logical" if operands[0].low >= 0:
                return _shift_right(*operands)
            case "gather" | "dynamic_slice":
                return operands[0]
            case "dynamic_update_slice":
                return _hull(*operands[:2])
            case "scatter" if read.attribute(op, "combine") not in ("add", "multiply"):
                return _hull(operands[0], operands[2])
            case "reduce" | "reduce_window":
                return _reduced(op, *operands)
            case "dot_general":
                terms = _count(op.operands[0], read.attribute(op, "lhs_contracting"))
                return _multiply(_multiply(*operands), Interval(terms, terms))
            case "convolution":
                terms = math.prod(read.shape_of(op.operands[1])[:-1])
                return _multiply(_multiply(*operands), Interval(0, terms))
        return _hull(*operands) if OPS[op.name].group is Group.MOVEMENT else None


def is_integer(value: Value) -> bool:
    """Whether a value has an interval. Booleans count as 0 and 1."""
    return read.dtype_of(value).kind != "f"


def _count(value: Value, axes: Sequence[int]) -> int:
    return math.prod(read.shape_of(value)[axis] for axis in axes)


def _reduced(op: Op, x: Interval) -> Interval | None:
    given = read.parameters(op)
    terms = _count(op.operands[0], given.get("dimensions", ())) * math.prod(given.get("window", ()))
    if given["kind"] == "add":
        return _multiply(x, Interval(terms, terms))
    picks_one = given["kind"] in ("maximum", "minimum") or read.dtype_of(op.result).kind == "b"
    return x if picks_one and terms else None


def _hull(*parts: Interval) -> Interval:
    return Interval(min(part.low for part in parts), max(part.high for part in parts))


def _at_corners(function: Callable[[int, int], int]) -> Callable[[Interval, Interval], Interval]:
    """The rule of a function that is monotonic in each operand while the other stays fixed."""

    def rule(a: Interval, b: Interval) -> Interval:
        corners = list(itertools.starmap(function, itertools.product(a, b)))
        return Interval(min(corners), max(corners))

    return rule


_add, _subtract, _multiply = map(_at_corners, (operator.add, operator.sub, operator.mul))


def _compared(direction: str, a: Interval, b: Interval) -> Interval:
    gap = _subtract(a, b)
    signs = {(number > 0) - (number < 0) for number in (*gap, min(max(0, gap.low), gap.high))}
    outcomes = [getattr(operator, direction.lower())(sign, 0) for sign in signs]
    return Interval(int(all(outcomes)), int(any(outcomes)))


def _truncated(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _divide(a: Interval, b: Interval) -> Interval | None:
    return None if b.low <= 0 <= b.high else _at_corners(_truncated)(a, b)


def _remainder(a: Interval, b: Interval) -> Interval:
    bound = a.magnitude if b.low <= 0 <= b.high else b.magnitude - 1
    return Interval(max(min(a.low, 0), -bound), min(max(a.high, 0), bound))


def _and(a: Interval, b: Interval) -> Interval | None:
    if min(a.low, b.low) >= 0 and max(a.high, b.high) <= 1:
        return _multiply(a, b)
    bounds = [each.high for each in (a, b) if each.low >= 0]
    return Interval(0, min(bounds)) if bounds else None


def _xor(a: Interval, b: Interval) -> Interval:
    top = 1 << max(a.high, b.high, ~a.low, ~b.low).bit_length()
    return Interval(0 if min(a.low, b.low) >= 0 else -top, top - 1)


def _or(a: Interval, b: Interval) -> Interval:
    bits = _xor(a, b)
    return bits if bits.low < 0 else Interval(max(a.low, b.low), bits.high)


def _shift_left(x: Interval, count: Interval) -> Interval | None:
    return _at_corners(operator.lshift)(x, count) if count.low >= 0 and count.high < 64 else None


def _shift_right(x: Interval, count: Interval) -> Interval | None:
    return _at_corners(operator.rshift)(x, count) if count.low >= 0 else None


def _select(mask: Interval, a: Interval, b: Interval) -> Interval:
    return a if mask.low else _hull(a, b) if mask.high else b


_ELEMENTWISE: dict[str, Callable[..., Interval | None]] = {
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "fma": lambda a, b, c: _add(_multiply(a, b), c),
    "divide": _divide,
    "remainder": _remainder,
    "negate": lambda x: Interval(-x.high, -x.low),
    "abs": lambda x: Interval(max(x.low, -x.high, 0), x.magnitude),
    "sign": lambda x: Interval(-(x.low < 0), int(x.high > 0)),
    "maximum": _at_corners(max),
    "minimum": _at_corners(min),
    "and": _and,
    "or": _or,
    "xor": _xor,
    "shift_left": _shift_left,
    "select": _select,
    "convert": lambda x: x,
    "bitcast_convert": lambda x: x,
}
