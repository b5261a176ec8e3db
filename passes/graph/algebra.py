"""Identities of elementwise arithmetic."""

import math

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.attributes import compact
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp import ELEMENTWISE
from rowcast.dialects.dsp.reductions import KINDS, identity
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F32, is_lossless
from rowcast.passes.cleanup import COMMUTATIVE
from rowcast.passes.graph.match import (
    PRODUCTS,
    is_spread,
    joins_without_growing,
    operands_of,
    rebuilt,
    sole_producer,
    splat_of,
    split_constant,
    unbroadcast,
    varying_axes,
)
from rowcast.passes.graph.rounding import feeds_a_discontinuity, is_normal, only_feeds_products
from rowcast.passes.rewrite import Replacement, pattern

_NEUTRAL_ON_THE_RIGHT = {
    "dsp.subtract": 0,
    "dsp.xor": 0,
    "dsp.divide": 1,
    "dsp.power": 1,
    "dsp.shift_left": 0,
    "dsp.shift_right_arithmetic": 0,
    "dsp.shift_right_logical": 0,
}


@pattern(*(f"dsp.{kind}" for kind in KINDS), *_NEUTRAL_ON_THE_RIGHT)
def neutral_operand(op: Op) -> Replacement | None:
    """x + 0 = x * 1 = max(x, -inf) = x >> 0 = x."""
    a, b = op.operands
    for x, other in ((a, b), (b, a)) if op.name in COMMUTATIVE else ((a, b),):
        number = splat_of(other)
        if number is None:
            continue
        neutral: object = _NEUTRAL_ON_THE_RIGHT.get(op.name)
        if neutral is None:
            neutral = identity(op.name.removeprefix("dsp."), read.dtype_of(x))
        if number == neutral and not _clears_negative_zero(op, x, number):
            return x
    return None


def _clears_negative_zero(op: Op, x: Value, zero: float) -> bool:
    """-0 + 0 is 0. A sum of products promises no sign of zero, as it has no set order."""
    if read.dtype_of(x).kind != "f" or read.producer(x, *PRODUCTS) is not None:
        return False
    adds_plus_zero = op.name == ("dsp.add" if math.copysign(1, zero) > 0 else "dsp.subtract")
    return adds_plus_zero and not only_feeds_products(op.result)


@pattern("dsp.multiply", "dsp.and")
def zero_operand(op: Op) -> Replacement | None:
    """x * 0 = x & 0 = 0, but for floats, which may be infinite."""
    if read.dtype_of(op.result).kind == "f":
        return None
    return next((operand for operand in op.operands if splat_of(operand) == 0), None)


@pattern("dsp.maximum", "dsp.minimum", "dsp.and", "dsp.or")
def equal_operands(op: Op) -> Replacement | None:
    """max(x, x) = x."""
    a, b = op.operands
    return a if a == b else None


@pattern("dsp.negate", "dsp.not")
def involution(op: Op) -> Replacement | None:
    """-(-x) = x."""
    inner = read.producer(op.operands[0], op.name)
    return None if inner is None else inner.operands[0]


@pattern("dsp.select")
def known_selection(op: Op) -> Replacement | None:
    """select(true, a, b) = select(m, a, a) = a, and select(not m, a, b) = select(m, b, a)."""
    mask, a, b = op.operands
    known = splat_of(mask)
    if known is not None or a == b:
        return a if known else b
    negation = read.producer(mask, "dsp.not")
    return None if negation is None else build.where(negation.operands[0], b, a)


@pattern("dsp.select")
def leaky_rectifier(op: Op) -> Replacement | None:
    """select(x < 0, a * x, x) = max(x, a * x), for slopes up to 1 but 0."""
    mask, below, x = op.operands
    test = sole_producer(mask, "dsp.compare")
    if test is None or read.dtype_of(x).kind != "f":
        return None
    direction = read.attribute(test, "direction")
    if direction in ("GT", "GE"):
        below, x = x, below
    if direction in ("EQ", "NE") or test.operands[0] != x or splat_of(test.operands[1]) != 0:
        return None
    scaled = split_constant(read.producer(below, "dsp.multiply"))
    if scaled is None or scaled.variable != x:
        return None
    return build.maximum(x, below) if is_normal(scaled.array) and scaled.array.max() <= 1 else None


@pattern("dsp.convert", "dsp.bitcast_convert")
def needless_conversion(op: Op) -> Replacement | None:
    """A conversion to the same type goes, and so does one that loses nothing before another."""
    source, dtype = op.operands[0], read.dtype_of(op.result)
    middle = read.dtype_of(source)
    if source.type == op.result.type:
        return source
    inner = read.producer(source, op.name)
    if inner is None:
        return None
    first = read.dtype_of(inner.operands[0])
    if op.name == "dsp.convert":
        # Float to integer saturates where integer to integer wraps.
        would_wrap = middle.kind == "f" and first.kind != "f" and not is_lossless(first, dtype)
        if would_wrap or not is_lossless(first, middle):
            return None
    origin = inner.operands[0]
    return origin if origin.type == op.result.type else rebuilt(op, origin)


@pattern("dsp.subtract")
def subtract_constant(op: Op) -> Replacement | None:
    """x - c = x + (-c), so that later rules know one form."""
    x, amount = operands_of(op)
    return None if amount.array is None else x + (-amount)


@pattern("dsp.add", "dsp.multiply")
def merge_constants(op: Op) -> Replacement | None:
    """(x * a) * b = x * (a * b), and the same for sums of integers."""
    outer = split_constant(op)
    inner = outer and split_constant(sole_producer(outer.variable, op.name))
    if outer is None or inner is None:
        return None
    if not joins_without_growing(inner.array, outer.array):
        return None
    merged = build.emit(op.name, inner.constant, outer.constant)
    if merged.dtype.kind == "f":
        # A factor above 1 and one below would hide an overflow or an underflow between them.
        agree = np.all(np.sign(abs(inner.array) - 1) * np.sign(abs(outer.array) - 1) >= 0)
        is_safe = op.name == "dsp.multiply" and agree and is_normal(merged.array)
        if not is_safe or feeds_a_discontinuity(op.result):
            return None
    return build.emit(op.name, inner.variable, merged)


@pattern("dsp.divide")
def divide_by_power_of_two(op: Op) -> Replacement | None:
    """x / c = x * (1 / c), where the reciprocal is exact. Any other would miss 41 / 41 = 1."""
    x, y = operands_of(op)
    if y.dtype.kind != "f" or y.array is None:
        return None
    reciprocal = 1 / y
    is_exact = np.all(np.abs(np.frexp(compact(y.array))[0]) == 0.5)
    return x * reciprocal if is_exact and is_normal(reciprocal.array) else None


@pattern("dsp.divide")
def reciprocal_root(op: Op) -> Replacement | None:
    """1 / sqrt(x) = rsqrt(x)."""
    root = sole_producer(op.operands[1], "dsp.sqrt")
    if root is None or splat_of(op.operands[0]) != 1 or read.dtype_of(op.result) != F32:
        return None
    return None if feeds_a_discontinuity(op.result) else build.rsqrt(root.operands[0])


@pattern("dsp.divide")
def spelled_out_softmax(op: Op) -> Replacement | None:
    """e / sum(e) = e * (1 / sum(e)) for e = exp(x - max(x)), whose sum is from 1 to its length."""
    powers, total = op.operands
    exponential = read.producer(powers, "dsp.exponential")
    shift = exponential and read.producer(exponential.operands[0], "dsp.subtract")
    if shift is None or read.dtype_of(powers) != F32:
        return None
    x, peak = shift.operands
    axes = _reduced_axes(total, powers, "add")
    if (
        axes is None
        or axes != _reduced_axes(peak, x, "maximum")
        or feeds_a_discontinuity(op.result)
    ):
        return None
    return Tensor.of(powers) * (1 / unbroadcast(total))


def _reduced_axes(value: Value, source: Value, kind: str) -> set[int] | None:
    """The axes along which `value` repeats a reduction of `source` over just those."""
    broadcast = read.producer(value, "dsp.broadcast_in_dim")
    if broadcast is None:
        return None
    placed, small = read.attribute(broadcast, "dimensions"), broadcast.operands[0]
    while reshape := read.producer(small, "dsp.reshape"):
        small = reshape.operands[0]
    reduction = read.producer(small, "dsp.reduce")
    if reduction is None or reduction.operands[0] != source or list(placed) != sorted(placed):
        return None
    axes, shape = set(read.attribute(reduction, "dimensions")), read.shape_of(source)
    kept = tuple(axis for axis, extent in enumerate(shape) if extent > 1 and axis not in axes)
    return (
        axes if read.attribute(reduction, "kind") == kind and varying_axes(value) == kept else None
    )


@pattern("dsp.divide")
def spelled_out_logistic(op: Op) -> Replacement | None:
    """1 / (1 + exp(-x)) = logistic(x)."""
    total = split_constant(sole_producer(op.operands[1], "dsp.add"))
    if total is None or total.constant.splat != 1 or splat_of(op.operands[0]) != 1:
        return None
    exponential = sole_producer(total.variable, "dsp.exponential")
    return None if exponential is None else build.logistic(build.negate(exponential.operands[0]))


@pattern("dsp.power")
def small_power(op: Op) -> Replacement | None:
    """x ** 2 = x * x, and the like."""
    x, exponent = Tensor.of(op.operands[0]), splat_of(op.operands[1])
    if exponent == 0:
        return build.full(x.shape, 1, x.dtype)
    if exponent in (2, 3, 4):
        square = x * x
        return square if exponent == 2 else square * (x if exponent == 3 else square)
    return 1 / x if exponent == -1 and x.dtype.kind == "f" else None


@pattern(*ELEMENTWISE)
def compute_before_broadcasting(op: Op) -> Replacement | None:
    """f(broadcast(a), broadcast(b)) = broadcast(f(a, b)), where that has fewer elements."""
    if not all(map(is_spread, op.operands)):
        return None
    shape = read.shape_of(op.result)
    kept = sorted({axis for operand in op.operands for axis in varying_axes(operand)})
    small = [shape[axis] for axis in kept]
    if math.prod(small) == math.prod(shape):
        return None
    parts = []
    for stored in map(unbroadcast, op.operands):
        squeezed = stored.reshape([stored.shape[axis] for axis in kept])
        parts.append(build.broadcast_to(squeezed, small))
    return build.broadcast_in_dim(rebuilt(op, *parts), shape, kept)


PATTERNS = (
    neutral_operand,
    zero_operand,
    equal_operands,
    involution,
    known_selection,
    leaky_rectifier,
    needless_conversion,
    compute_before_broadcasting,
    subtract_constant,
    merge_constants,
    spelled_out_logistic,
    spelled_out_softmax,
    reciprocal_root,
    divide_by_power_of_two,
    small_power,
)
