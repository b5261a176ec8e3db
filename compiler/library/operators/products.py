"""Finds products and convolutions, with the bias, clamp and rounding that follow them."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F16, F32, Array, DType
from rowcast.library.call import UNCLAMPED, Clamp, Kind, Loop, merged
from rowcast.library.operators.elementwise import converted
from rowcast.library.operators.filters import Filters, apply_filters, cuttable, row_granule
from rowcast.library.operators.reductions import along
from rowcast.library.operators.site import (
    Operator,
    Site,
    clamp_after,
    operator,
    other_operand,
    sole_user,
)
from rowcast.library.routines.rows import ByRows
from rowcast.library.routines.tiled import Tiled
from rowcast.library.storage import LibraryStorage, byte_strides, request
from rowcast.passes.kernels.formula import Formula, splat, viewing
from rowcast.passes.kernels.padding import pad
from rowcast.passes.kernels.products import DotSide, Window
from rowcast.passes.kernels.rooms import padding_of

# With fewer rows than this, columns that are contiguous in depth are not worth transposing.
_ROWS_WORTH_A_TRANSPOSE = 3


@dataclass(frozen=True)
class _Tail:
    """A product, and the ops after it that its routine does as well."""

    ops: list[Op]
    bias: Array
    clamp: Clamp

    @property
    def result(self) -> Value:
        return self.ops[-1].result

    @property
    def dtype(self) -> DType:
        return read.dtype_of(self.result)


def _tail_of(op: Op, features: Sequence[int]) -> _Tail:
    """`features` are the dimensions of the result along which a bias may vary."""
    shape = read.shape_of(op.result)
    ops, bias = [op], np.zeros(prod(shape[dim] for dim in features), F32)
    if read.dtype_of(op.result) != F32:
        return _Tail(ops, bias, UNCLAMPED)
    if user := sole_user(op, "dsp.add"):
        found = along(read.constant_of(other_operand(user, op)), features)
        ops, bias = (ops, bias) if found is None else ([op, user], found)
    clamping, clamp = clamp_after(ops[-1])
    ops += clamping
    if (user := sole_user(ops[-1], "dsp.convert")) and read.dtype_of(user.result) == F16:
        ops.append(user)
    return _Tail(ops, bias, clamp)


def _is_floating(op: Op) -> bool:
    return all(read.dtype_of(value) in (F16, F32) for value in (*op.operands, op.result))


def takes_convolution(op: Op) -> bool:
    is_constant = op.name == "dsp.convolution" and read.constant_of(op.operands[1]) is not None
    return is_constant and _is_floating(op)


def convolution(op: Op) -> Operator | None:
    weights = read.constant_of(op.operands[1]) if takes_convolution(op) else None
    if weights is None:
        return None
    given, tail = read.parameters(op), _tail_of(op, [weights.ndim - 1])
    window = Window((1, *weights.shape[:-2]), (1, *given["strides"]), (1, *given["dilations"]))
    filters = Filters(weights[None], window, given["groups"], tail.bias, tail.clamp, tail.dtype)

    def emit(site: Site) -> Formula:
        image = site.operand(op.operands[0])
        if op in site.rooms.padded:
            whole, middle = site.rooms.padded[op]
            site.storage.write(image, middle)
        else:
            whole = pad(site.storage, image, splat(0, image.dtype, ()), padding_of(op))
        return apply_filters(site, whole, filters, tail.result)

    return operator(tail.ops, emit, op)


def dot(op: Op) -> Operator | None:
    if op.name != "dsp.dot_general" or not _is_floating(op):
        return None
    given, shape = read.parameters(op), read.shape_of(op.result)
    batch, depth = len(given["lhs_batching"]), len(given["lhs_contracting"])
    first_column = len(read.shape_of(op.operands[0])) - depth
    constants = [not batch and read.constant_of(value) is not None for value in op.operands]
    is_swapped = constants == [True, False]
    tail = _tail_of(op, range(first_column) if is_swapped else range(first_column, len(shape)))
    rows, columns = shape[batch:first_column], shape[first_column:]

    def emit(site: Site) -> Formula:
        storage = site.storage
        lhs, rhs = (
            DotSide(site.operand(value), given[f"{side}_batching"], given[f"{side}_contracting"])
            for value, side in zip(op.operands, ("lhs", "rhs"), strict=True)
        )
        left, right = lhs.arranged(), rhs.arranged()
        terms = prod(left.shape[first_column:])
        if is_swapped:
            x = _reshaped(storage, right, [*columns, terms])
            result = apply_filters(site, x, _dense_filters(left, x, tail), None)
            return _reshaped(
                storage, result.transposed([len(columns), *range(len(columns))]), shape
            )
        x = _reshaped(storage, left, [*shape[:first_column], terms])
        value = tail.result if len(columns) == 1 else None
        if constants[1]:
            result = apply_filters(site, x, _dense_filters(right, x, tail), value)
        else:
            y = _reshaped(storage, right, [*shape[:batch], prod(columns), terms])
            result = _of_variables(site, x, y, tail, value, prod(rows))
        return _reshaped(storage, result, shape)

    return operator(tail.ops, emit, op)


def _reshaped(storage: LibraryStorage, formula: Formula, shape: Sequence[int]) -> Formula:
    return storage.moved(formula, lambda whole: whole.reshaped(shape))


def _dense_filters(weights: Formula, x: Formula, tail: _Tail) -> Filters:
    """A dense layer is a convolution whose window is one element."""
    ones = (1,) * (len(x.shape) - 1)
    matrix = weights.array().reshape(-1, x.shape[-1]).T
    window = Window(ones, ones, ones)
    return Filters(
        matrix.reshape(*ones, *matrix.shape), window, 1, tail.bias, tail.clamp, tail.dtype
    )


def _of_variables(
    site: Site, x: Formula, y: Formula, tail: _Tail, value: Value | None, rows: int
) -> Formula:
    """x[batch..., rows..., k] times y[batch..., n, k], neither of which can be packed ahead."""
    storage, lanes = site.storage, site.storage.machine.lanes
    x, y = (storage.strided(converted(site, each, F32)) for each in (x, y))
    *batch, columns, terms = y.shape
    is_along_rows = byte_strides(x)[-1] == byte_strides(y)[-1] == 4
    by_dots = is_along_rows and min(rows, columns) < _ROWS_WORTH_A_TRANSPOSE
    if not by_dots and columns > 1 and byte_strides(y)[-2] != 4:
        rank = len(y.shape)
        copy = storage.allocate(y.shape, F32, [*range(len(batch)), rank - 1, rank - 2])
        storage.write(y, copy)
        y = copy

    shape = [*x.shape[:-1], columns]
    result = site.home(value if tail.dtype == F32 else None, storage.allocate(shape, F32))
    (*in_x, x_step), (*in_y, across, y_step) = byte_strides(x), byte_strides(y)
    in_y += [0] * (len(in_x) - len(in_y))
    outer = [
        Loop(size, (a, b, 0, out), granule=row_granule(size))
        for size, a, b, out in zip(shape[:-1], in_x, in_y, byte_strides(result), strict=False)
    ]
    bias = viewing(storage.constant(tail.bias), F32, [columns]).leaves[0]
    leaves = x.leaves[0], y.leaves[0], bias, result.leaves[0]
    lane = Loop(columns, (0, 4, 4, 4), Kind.LANE, lanes)
    loops = cuttable(merged([*outer, lane, Loop(terms, (x_step, y_step, 0, 0), Kind.DEPTH, 0)]))
    if by_dots:
        swapped = [_other_way_round(loop) for loop in outer]
        results = Loop(columns, (across, 0, 4, 4), granule=4)
        loops = (*merged([*swapped, results]), Loop(terms, (4, 4, 0, 0), Kind.LANE, 0))
        routine = ByRows("dot_f32", tuple(tail.clamp.words()))
        storage.add(request(routine, loops, leaves[1], leaves[0], *leaves[2:]))
    else:
        storage.add(request(Tiled("gemm_f32", tail.clamp), loops, *leaves))
    return converted(site, result, tail.dtype, value)


def _other_way_round(loop: Loop) -> Loop:
    a, b, *rest = loop.strides
    return loop._replace(strides=(b, a, *rest))
