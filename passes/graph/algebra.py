"""Identities of elementwise arithmetic and of reductions."""

import math

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.attributes import compact
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp import ELEMENTWISE, OPS, Group
from rowcast.dialects.dsp.products import free_axes
from rowcast.dialects.dsp.reductions import KINDS, identity
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F32, Array
from rowcast.passes.cleanup import COMMUTATIVE
from rowcast.passes.graph.match import (
    is_spread,
    operands_of,
    rebuilt,
    sole_producer,
    splat_of,
    split_constant,
    unbroadcast,
    varying_axes,
)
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
_STEPS = frozenset(
    f"dsp.{name}" for name in ("floor", "ceil", "round_nearest_even", "compare", "remainder")
)
_STEP_SEARCH = 64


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
        if number == neutral:
            return x
    return None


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
    direction = test and read.attribute(test, "direction")
    if direction in ("GT", "GE"):
        below, x = x, below
    scaling = read.producer(below, "dsp.multiply")
    factors = scaling and split_constant(scaling)
    if not test or not factors or direction in ("EQ", "NE") or read.dtype_of(x).kind != "f":
        return None
    source, slopes = factors[0], factors[1].array
    if not source == x == test.operands[0] or splat_of(test.operands[1]) != 0 or slopes is None:
        return None
    return build.maximum(x, below) if _is_normal(slopes) and compact(slopes).max() <= 1 else None


@pattern("dsp.convert", "dsp.bitcast_convert")
def needless_conversion(op: Op) -> Replacement | None:
    """A conversion to the same type goes, and so does one that loses nothing before another."""
    source, dtype = op.operands[0], read.dtype_of(op.result)
    middle = read.dtype_of(source)
    if middle == dtype:
        return source
    inner = read.producer(source, op.name)
    if inner is None:
        return None
    first = read.dtype_of(inner.operands[0])
    if op.name == "dsp.convert":
        # Float to integer saturates where integer to integer wraps.
        would_wrap = middle.kind == "f" and first.kind != "f" and not np.can_cast(first, dtype)
        if would_wrap or not np.can_cast(first, middle):
            return None
    return inner.operands[0] if first == dtype else rebuilt(op, inner.operands[0])


@pattern("dsp.subtract")
def subtract_constant(op: Op) -> Replacement | None:
    """x - c = x + (-c), so that later rules know one form."""
    x, amount = operands_of(op)
    return None if amount.array is None else x + (-amount)


@pattern("dsp.add", "dsp.multiply")
def merge_constants(op: Op) -> Replacement | None:
    """(x * a) * b = x * (a * b), and the same for sums of integers."""
    outer = split_constant(op)
    inner_op = outer and sole_producer(outer[0], op.name)
    inner = inner_op and split_constant(inner_op)
    if not outer or not inner or inner[1].array is None or outer[1].array is None:
        return None
    a, b = compact(inner[1].array), compact(outer[1].array)
    if np.broadcast(a, b).size > max(a.size, b.size):
        return None
    merged = build.emit(op.name, inner[1], outer[1])
    if merged.dtype.kind == "f" and (
        op.name == "dsp.add" or not _is_normal(merged.array) or _meets_a_step(op.result)
    ):
        return None
    return build.emit(op.name, inner[0], merged)


def _is_normal(array: Array | None) -> bool:
    if array is None:
        return False
    magnitudes, limits = np.abs(compact(array)), np.finfo(array.dtype)
    return bool(np.all((magnitudes >= limits.tiny) & (magnitudes <= limits.max)))


def _meets_a_step(value: Value) -> bool:
    """Whether a value is soon rounded or compared, where its last bit may decide a whole step."""
    pending = read.users(value)
    for op in pending:
        if op.name in _STEPS or (op.name == "dsp.convert" and read.dtype_of(op.result).kind != "f"):
            return True
        passes_on = op.name in OPS and OPS[op.name].group in (Group.PRIMITIVE, Group.MOVEMENT)
        if passes_on and len(pending) < _STEP_SEARCH:
            pending += read.users(op.result)
    return False


@pattern("dsp.divide")
def divide_by_multiplying(op: Op) -> Replacement | None:
    """x / y = x * (1 / y), where y is a constant, a square root or a broadcast."""
    x, y = operands_of(op)
    if y.dtype.kind != "f":
        return None
    root = sole_producer(op.operands[1], "dsp.sqrt")
    if y.array is not None:
        reciprocal = 1 / y
        is_exact = bool(np.all(np.abs(np.frexp(compact(y.array))[0]) == 0.5))
        is_close = is_exact or (y.dtype == F32 and not _meets_a_step(op.result))
        return x * reciprocal if is_close and _is_normal(reciprocal.array) else None
    repeats = math.prod(y.shape[axis] for axis in varying_axes(op.operands[1])) < y.size
    if y.dtype != F32 or not (root or repeats) or _meets_a_step(op.result):
        return None
    return x * (build.rsqrt(root.operands[0]) if root else 1 / unbroadcast(op.operands[1]))


@pattern("dsp.divide")
def spelled_out_logistic(op: Op) -> Replacement | None:
    """1 / (1 + exp(-x)) = logistic(x)."""
    total = sole_producer(op.operands[1], "dsp.add")
    terms = total and split_constant(total)
    if (
        not total
        or not terms
        or splat_of(op.operands[0]) != 1
        or 1 not in map(splat_of, total.operands)
    ):
        return None
    exponential = sole_producer(terms[0], "dsp.exponential")
    return None if exponential is None else build.logistic(build.negate(exponential.operands[0]))


@pattern("dsp.power")
def small_power(op: Op) -> Replacement | None:
    """x ** 2 = x * x, x ** 0.5 = sqrt(x), and the like."""
    x, exponent = Tensor.of(op.operands[0]), splat_of(op.operands[1])
    if exponent == 0:
        return build.full(x.shape, 1, x.dtype)
    if exponent in (2, 3, 4):
        square = x * x
        return square if exponent == 2 else square * (x if exponent == 3 else square)
    if exponent in (0.5, -0.5):
        return build.sqrt(x) if exponent == 0.5 else build.rsqrt(x)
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
    parts = [unbroadcast(operand) for operand in op.operands]
    parts = [build.broadcast_to(p.reshape([p.shape[axis] for axis in kept]), small) for p in parts]
    return build.broadcast_in_dim(rebuilt(op, *parts), shape, kept)


@pattern("dsp.reduce")
def reduce_nothing(op: Op) -> Replacement | None:
    """A reduction of single elements is a reshape."""
    source, result = read.type_of(op.operands[0]), read.type_of(op.result)
    return build.reshape(op.operands[0], result.shape) if source.size == result.size else None


@pattern("dsp.reduce")
def reduce_twice(op: Op) -> Replacement | None:
    """sum(sum(x, a), b) = sum(x, a and b)."""
    inner = sole_producer(op.operands[0], "dsp.reduce")
    if inner is None or read.attribute(inner, "kind") != read.attribute(op, "kind"):
        return None
    first = read.attribute(inner, "dimensions")
    kept = free_axes(len(read.shape_of(inner.operands[0])), first, ())
    both = sorted([*first, *(kept[axis] for axis in read.attribute(op, "dimensions"))])
    return rebuilt(op, inner.operands[0], dimensions=both)


@pattern("dsp.reduce_window")
def whole_window(op: Op) -> Replacement | None:
    """Windows that span their axes are a plain reduction, of a slice if they also stride."""
    x, found = Tensor.of(op.operands[0]), read.parameters(op)
    spanned = [axis for axis, size in enumerate(found["window"]) if size > 1]
    if any(found["window"][axis] != x.shape[axis] for axis in spanned):
        return None
    strides = [1 if axis in spanned else step for axis, step in enumerate(found["strides"])]
    sampled = build.strided_slice(x, [0] * x.ndim, x.shape, strides)
    return build.reduce(sampled, found["kind"], spanned, keepdims=True)


@pattern("dsp.dot_general")
def product_without_sum(op: Op) -> Replacement | None:
    """A product that contracts one element is an elementwise multiplication."""
    (lhs, rhs), found = operands_of(op), read.parameters(op)
    if lhs.dtype != found["dtype"] or any(lhs.shape[i] != 1 for i in found["lhs_contracting"]):
        return None
    shape, batch = read.shape_of(op.result), len(found["lhs_batching"])
    factors, position = [], batch
    for x, side in ((lhs, "lhs"), (rhs, "rhs")):
        batching, contracting = found[f"{side}_batching"], found[f"{side}_contracting"]
        free = free_axes(x.ndim, batching, contracting)
        ordered = build.transpose(x, batching + free + contracting)
        kept = ordered.reshape(ordered.shape[: batch + len(free)])
        axes = [*range(batch), *range(position, position + len(free))]
        factors.append(build.broadcast_in_dim(kept, shape, axes))
        position += len(free)
    return factors[0] * factors[1]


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
    divide_by_multiplying,
    small_power,
    reduce_nothing,
    reduce_twice,
    whole_window,
    product_without_sum,
)
