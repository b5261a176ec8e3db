"""For vectors with no floats: computes in fixed point from an integer product to the next bytes.

Each float is held as an i32 with a binary point, which is placed by the largest value that the
tensor could hold. That bound is far above the usual values, and still leaves them some twenty bits.
An op that has no such form stays in fp32, and so does all that follows from it.
"""

import math
from dataclasses import dataclass

import numpy as np
from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.attributes import compact
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F32, I32, Array
from rowcast.passes.graph import simplify
from rowcast.passes.graph.match import PRODUCTS, rebuilt
from rowcast.passes.precision.requantise import line_to
from rowcast.passes.rewrite import rewrite_and_clean

# One bit is the sign, and one is spare for rounding.
_BITS = 30
# Up to here, a power of two and its inverse are both normal floats.
_LARGEST_POINT = 90
# Channels whose scales differ by more would leave the finest too few bits.
_WIDEST_SPREAD = 1 << 10
# A bound is a worst case, some 10 bits above the usual values. So those keep 8 bits if an op raises
# it by this much, as a mask or a long sum does, and too few if two such values are multiplied.
_MOST_LOST = 1 << 12
_LARGEST_TERM = 255 * 128


@dataclass(frozen=True)
class _Fixed:
    """The tensor `codes / 2^point`, none of whose magnitudes is above `bound`."""

    codes: Tensor
    point: int
    bound: float

    def at(self, point: int) -> Tensor:
        if point == self.point:
            return self.codes
        shift = min(abs(point - self.point), 31)
        return self.codes << shift if point > self.point else self.codes >> shift


def _point_for(bound: float) -> int:
    return _BITS - math.frexp(bound)[1]


def _constant(array: Array) -> _Fixed:
    bound = float(abs(array).max(initial=0))
    codes = np.rint(np.ldexp(compact(array).astype(np.float64), _point_for(bound))).astype(I32)
    return _Fixed(build.constant(np.broadcast_to(codes, array.shape)), _point_for(bound), bound)


def to_fixed_point(module: ir.Module) -> None:
    """The float ops stay while anything else reads them."""
    fixed: dict[Value, _Fixed] = {}
    for op in list(read.walk(module)):
        if not op.name.startswith("dsp.") or len(op.results) != 1 or not op.operands:
            continue
        with build.before(op):
            if read.dtype_of(op.result) == F32:
                if (found := _converted(op, fixed)) and math.isfinite(found.bound):
                    fixed[op.result] = found
            elif op.name == "dsp.convert" and (narrow := _quantised(op, fixed)) is not None:
                op.result.replace_all_uses_with(build.value_of(narrow))
    # An op that needs floats gets them from the last integers, so that nothing is computed twice.
    for value, found in fixed.items():
        producer = read.producer(value)
        if producer and producer.name != "dsp.convert" and abs(found.point) <= _LARGEST_POINT:
            with build.before(producer):
                value.replace_all_uses_with(
                    build.value_of(found.codes.astype(F32) * 2.0**-found.point)
                )
    rewrite_and_clean(module, simplify.PATTERNS)


def _quantised(op: Op, fixed: dict[Value, _Fixed]) -> Tensor | None:
    """A conversion truncates, which is a shift where negative values saturate anyway."""
    dtype, source = read.dtype_of(op.result), op.operands[0]
    if read.dtype_of(source) != F32:
        return None
    if dtype.kind not in "iu" or dtype.itemsize > 1 or not _feeds_a_product(op.result):
        return None
    rounding = read.producer(source, "dsp.round_nearest_even")
    source = rounding.operands[0] if rounding else source
    found = fixed.get(source) or (
        None if rounding or dtype.kind == "i" else _of_scaled_floats(source)
    )
    if found is None or not 0 < found.point <= _BITS or not (rounding or dtype.kind == "u"):
        return None
    codes = found.codes + (1 << found.point - 1) if rounding else found.codes
    return build.clip(codes >> found.point, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def _feeds_a_product(value: Value) -> bool:
    """Any other conversion is the model's own, and must round as the model does."""
    return all(
        user.name in PRODUCTS
        or (
            user.name in OPS
            and OPS[user.name].group is Group.MOVEMENT
            and _feeds_a_product(user.result)
        )
        for user in read.users(value)
    )


def _of_scaled_floats(value: Value) -> _Fixed | None:
    """`x * factor + offset` from the bits of x, where it matters only within a byte."""
    line = line_to(value, saturates=False)
    sizes = abs(line.factor)
    if not sizes.min() * _WIDEST_SPREAD >= sizes.max() > 0:
        return None
    exponent = math.frexp(4 * (255 + abs(line.offset).max()) / sizes.min())[1]
    if abs(exponent) > _LARGEST_POINT:
        return None
    bits = build.bitcast(Tensor.of(line.source), I32)
    # A larger x keeps its mantissa unshifted, and so is still large enough to saturate.
    shift = build.clip(exponent + 126 - ((bits >> 23) & 0xFF), 0, 31)
    size = ((bits & 0x7F_FFFF | 0x80_0000) << _BITS - 24) >> shift
    x = _Fixed(build.where(bits < 0, -size, size), _BITS - exponent, 2.0**exponent * (1 - 2.0**-24))
    terms = _product(x, _constant(line.factor)), _constant(line.offset)
    bound = sum(term.bound for term in terms)
    point = min(_point_for(bound), terms[0].point)
    return _Fixed(terms[0].at(point) + terms[1].at(point), point, bound)


def _converted(op: Op, fixed: dict[Value, _Fixed]) -> _Fixed | None:
    if op.name == "dsp.convert":
        return _of_product(op.operands[0])
    if not any(value in fixed for value in op.operands):
        return None
    if op.name == "dsp.divide" and (divisor := read.constant_of(op.operands[1])) is not None:
        is_tame = (abs(divisor) > 2.0**-60).all()
        return _product(fixed[op.operands[0]], _constant(1 / divisor)) if is_tame else None
    operands = []
    for value in op.operands:
        array = read.constant_of(value)
        if value in fixed:
            operands.append(fixed[value])
        elif array is not None and array.dtype == F32 and np.isfinite(array).all():
            operands.append(_constant(array))
        else:
            return None
    variables = [fixed[value].bound for value in op.operands if value in fixed]
    if op.name == "dsp.multiply":
        return _product(*operands) if len(variables) == 1 else None
    is_dwarfed = max(each.bound for each in operands) > max(variables) * _MOST_LOST
    return None if is_dwarfed else _applied(op, operands)


def _of_product(value: Value) -> _Fixed | None:
    op = read.producer(value, *PRODUCTS)
    if op is None or read.dtype_of(op.operands[0]).itemsize > 1:
        return None
    shape = read.shape_of(op.operands[1])
    axes = (
        read.attribute(op, "rhs_contracting")
        if op.name == "dsp.dot_general"
        else range(len(shape) - 1)
    )
    is_unsigned = all(read.dtype_of(each).kind == "u" for each in op.operands)
    bound = math.prod(shape[axis] for axis in axes) * _LARGEST_TERM * (1 + is_unsigned)
    return _Fixed(Tensor.of(value), 0, bound)


def _applied(op: Op, operands: list[_Fixed]) -> _Fixed | None:
    name, bounds = op.name.removeprefix("dsp."), [each.bound for each in operands]
    if name in ("add", "subtract"):
        bound = sum(bounds)
    elif name in ("maximum", "minimum", "negate", "abs") or OPS[op.name].group is Group.MOVEMENT:
        bound = max(bounds)
    elif name in ("reduce", "reduce_window") and read.attribute(op, "kind") != "multiply":
        shape, given = read.shape_of(op.operands[0]), read.parameters(op)
        terms = math.prod(
            given.get("window") or [shape[axis] for axis in given.get("dimensions", ())]
        )
        if given["kind"] == "add" and terms > _MOST_LOST:
            return None
        bound = bounds[0] * (terms if given["kind"] == "add" else 1)
    else:
        return None
    point = min(_point_for(bound), max(each.point for each in operands))
    return _Fixed(rebuilt(op, *(each.at(point) for each in operands)), point, bound)


def _product(left: _Fixed, right: _Fixed) -> _Fixed:
    """The high half of a product has 31 bits less, so both factors first fill their words."""
    points = [_point_for(each.bound) for each in (left, right)]
    codes = build.multiply_high(left.at(points[0]), right.at(points[1]))
    return _Fixed(codes, sum(points) - 31, left.bound * right.bound)
