"""Arithmetic, activations and conversions."""

from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.dsp import ELEMENTWISE
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F16, F32, I8, I32, DType
from rowcast.passes.graph.match import inverse, splat_of
from rowcast.passes.kernels.lazy_tensor import LazyTensor, aligned, splat, viewing
from rowcast.targets.dsp.library.call import Clamp
from rowcast.targets.dsp.library.operators.site import Operator, Site, clamp_after, operator
from rowcast.targets.dsp.library.routines.lanewise import Lanewise, moving
from rowcast.targets.dsp.library.storage import (
    LibraryStorage,
    NoRoutineError,
    loops_over,
    request,
    with_lane,
)

_SUFFIXES = {F32: "f32", I32: "i32"}
_CONVERSIONS = {
    (F16, F32): "f16_to_f32",
    (F32, F16): "f32_to_f16",
    (I32, F32): "i32_to_f32",
    (I8, I32): "s8_to_i32",
    (I8, F32): "s8_to_f32",
}
_BINARY = {
    *(f"{op}_f32" for op in ("add", "subtract", "multiply", "divide", "maximum", "minimum")),
    *(f"{op}_i32" for op in ("add", "subtract", "multiply", "and", "maximum", "minimum")),
    *(f"{op}_i32" for op in ("multiply_high", "shift_left", "shift_right_arithmetic")),
}
# The cycles of four vectors.
_FUNCTIONS = {
    "exponential_f32": 48,
    "logistic_f32": 60,
    "tanh_f32": 66,
    "erf_f32": 74,
    "sqrt_f32": 48,
    "rsqrt_f32": 36,
}
_UNIT = tuple(Clamp(-1, 1).words())
_WITH_A_REVERSE = ("subtract", "divide")
_ORDERED = ("leaky_relu", "wrap", "shift", "narrow", "multiply_truncating")


def _symbol_for(op: Op) -> str:
    """The name that a routine for an op on one 32-bit type has, or would have."""
    dtypes = {read.dtype_of(value) for value in (*op.operands, op.result)}
    suffix = _SUFFIXES.get(dtypes.pop(), "") if len(dtypes) == 1 else ""
    return suffix and f"{op.name.removeprefix('dsp.')}_{suffix}"


def elementwise(op: Op, own: Container[str] = ()) -> Operator | None:
    """`own` holds the symbols that the user's files export."""
    if op.name not in ELEMENTWISE:
        return None
    symbol, values = _symbol_for(op), list(op.operands)
    if symbol in own and len(values) <= 2:
        return _operator([op], Lanewise(symbol, _UNIT, is_general=True), values)
    if op.name in ("dsp.convert", "dsp.narrow"):
        name = _CONVERSIONS.get((read.dtype_of(values[0]), read.dtype_of(op.result)))
        return _operator([op], moving(name), values) if name else None
    if symbol in _FUNCTIONS:
        routine = Lanewise(symbol, _UNIT, _FUNCTIONS[symbol])
        return _operator([op], routine, values)
    # -x = x * -1
    if symbol == "negate_f32":
        return _operator([op], binary("multiply_f32"), values, np.float32(-1))
    # |x| is x without its sign bit.
    if symbol == "abs_f32":
        return _operator([op], binary("and_i32"), values, np.int32(0x7FFF_FFFF))
    clamping, clamp = clamp_after(op)
    if symbol == "add_f32" and clamping:
        return _operator([op, *clamping], binary("add_clamp_f32", clamp), values)
    if symbol == "maximum_f32" and clamping:
        low = splat_of(values[1])
        if low is not None and clamp.low <= low <= clamp.high:
            routine = Lanewise("clamp_f32", tuple(Clamp(low, clamp.high).words()))
            return _operator([op, *clamping], routine, values[:1])
    return _operator([op], binary(symbol), values) if symbol in _BINARY else None


def changed_if_negative(op: Op) -> Operator | None:
    """x < 0 ? x * y : x is a leaky ReLU, and x < 0 ? x + y : x an index from the end."""
    if op.name != "dsp.select":
        return None
    test, change = read.producer(op.operands[0], "dsp.compare"), read.producer(op.operands[1])
    x = op.operands[2]
    if test is None or change is None or change.name not in ("dsp.multiply", "dsp.add"):
        return None
    symbol = {"multiply_f32": "leaky_relu_f32", "add_i32": "wrap_i32"}.get(_symbol_for(change))
    is_sign_test = (
        read.attribute(test, "direction") == "LT"
        and test.operands[0] == x
        and splat_of(test.operands[1]) == 0
    )
    first, second = change.operands
    if symbol is None or not is_sign_test or x not in (first, second):
        return None
    return _operator(
        [op, test, change], binary(symbol), [x, second if first == x else first], root=op
    )


def larger_of_scaled(op: Op) -> Operator | None:
    """max(x, x * slope) is a leaky ReLU too."""
    if op.name != "dsp.maximum" or _symbol_for(op) != "maximum_f32":
        return None
    for x, other in (tuple(op.operands), tuple(op.operands)[::-1]):
        product = read.producer(other, "dsp.multiply")
        if product and product.operands[0] == x and 0 < (splat_of(product.operands[1]) or 0) < 1:
            return _operator([product, op], binary("leaky_relu_f32"), list(product.operands))
    return None


def binary(symbol: str, clamp: Clamp | None = None) -> Lanewise:
    return Lanewise(symbol, tuple(clamp.words()) if clamp else (0, 0), has_aligned_form=True)


def _operator(
    ops: list[Op],
    routine: Lanewise,
    values: Sequence[Value],
    number: np.generic | None = None,
    root: Op | None = None,
) -> Operator | None:
    result = (root or ops[-1]).result

    def emit(site: Site) -> LazyTensor:
        operands = [site.operand(value) for value in values]
        if number is not None:
            operands.append(site.storage.viewed(splat(number, number.dtype, operands[0].shape)))
        return apply(site, routine, operands, read.dtype_of(result), result)

    return operator(ops, emit, ops[0])


def converted(
    site: Site, tensor: LazyTensor, dtype: DType, value: Value | None = None
) -> LazyTensor:
    if tensor.dtype == dtype:
        return tensor
    return apply(site, moving(_CONVERSIONS[tensor.dtype, dtype]), [tensor], dtype, value)


def apply(
    site: Site, routine: Lanewise, operands: list[LazyTensor], dtype: DType, value: Value | None
) -> LazyTensor:
    """Call a routine of one or two operands. The result is laid out as the fullest of them."""
    storage = site.storage
    lead = max(operands, key=lambda each: (all(each.order), not each.is_constant))
    result = site.home(value, storage.like(lead, dtype))
    matched = aligned([*operands, result])
    matched = matched or aligned([*map(storage.dense, operands), result])
    if matched is None:
        raise NoRoutineError
    *operands, target = matched
    strides = target.leaves[0].strides
    lane = strides.index(1) if strides else None

    def step(operand: LazyTensor) -> int:
        return 1 if lane is None else operand.leaves[0].strides[lane]

    may_spread = len(operands) == 2 and not routine.is_general
    if may_spread and step(operands[0]) == 0 and not routine.symbol.startswith(_ORDERED):
        operands.reverse()
        if routine.symbol.startswith(_WITH_A_REVERSE):
            routine = replace(routine, symbol="r" + routine.symbol)
    for at, operand in enumerate(operands):
        if at == 1 and may_spread and step(operand) == 0:
            routine = replace(routine, symbol=routine.symbol + ".scalar")
        elif step(operand) != 1 or min(operand.leaves[0].strides, default=0) < 0:
            operands[at] = _laid_out_as(storage, operand, target)

    leaves = [*(operand.leaves[0] for operand in operands), None, None][:3]
    loops = loops_over(target.axes, *leaves, target.leaves[0])
    *outer, inner = with_lane(loops, dtype.itemsize, storage.machine.lanes)
    if lane is None:
        sizes = (leaf.dtype.itemsize if leaf else 0 for leaf in leaves)
        inner = inner._replace(strides=(*sizes, dtype.itemsize))
    storage.add(request(routine, [*outer, inner], *leaves, target.leaves[0]))
    return result


def _laid_out_as(storage: LibraryStorage, operand: LazyTensor, model: LazyTensor) -> LazyTensor:
    """A dense copy, whose axes lie in the order of another's."""
    strides = model.leaves[0].strides
    order = sorted(range(len(strides)), key=lambda axis: -strides[axis])
    by_axes = replace(operand, shape=operand.axes)
    if operand.is_constant:
        array = by_axes.transposed(order).array()
        copy = viewing(storage.constant(array), operand.dtype, array.shape)
        return copy.transposed(inverse(order))
    copy = storage.allocate(operand.axes, operand.dtype, order)
    storage.write(by_axes, copy)
    return copy
