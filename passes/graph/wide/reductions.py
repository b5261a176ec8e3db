"""Rewrites the 64-bit ops that combine several elements as elementwise ops and moves."""

import functools
import math

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp.products import free_axes
from rowcast.dialects.dsp.reductions import identity
from rowcast.dialects.read import Op
from rowcast.dialects.types import NARROWED, Shape
from rowcast.passes.graph.match import operands_of
from rowcast.passes.rewrite import pattern
from rowcast.support.errors import UnsupportedError


def _is_wide(op: Op) -> bool:
    return read.dtype_of(op.result) in NARROWED


def _grouped(x: Tensor, *groups: Shape) -> Tensor:
    """x with each group of axes made into one axis."""
    ordered = x.transpose([axis for group in groups for axis in group])
    return ordered.reshape([math.prod(x.shape[axis] for axis in group) for group in groups])


@pattern("dsp.reduce")
def reduce_by_halves(op: Op) -> Tensor | None:
    if not _is_wide(op):
        return None
    (x,), kind, axes = operands_of(op), read.attribute(op, "kind"), read.attribute(op, "dimensions")
    rows = _grouped(x, axes, free_axes(x.ndim, (), axes))
    while (count := rows.shape[0]) != 1:
        missing = count % 2 if count else 2
        halves = b.split(b.pad(rows, [0, 0], [missing, 0], identity(kind, x.dtype)), 2)
        rows = b.elementwise(kind, *halves)
    return rows.reshape(read.shape_of(op.result))


@pattern("dsp.reduce_window")
def window_by_taps(op: Op) -> Tensor | None:
    """One axis at a time."""
    if not _is_wide(op):
        return None
    (x,), given = operands_of(op), read.parameters(op)
    geometry = zip(given["window"], given["strides"], given["dilations"], strict=True)
    for axis, (size, stride, dilation) in enumerate(geometry):
        span = read.shape_of(op.result)[axis] * stride
        starts = range(0, size * dilation, dilation)
        taps = [b.slice_axis(x, axis, start, start + span, stride) for start in starts]
        x = functools.reduce(functools.partial(b.elementwise, given["kind"]), taps)
    return x


@pattern("dsp.dot_general")
def product_by_rows(op: Op) -> Tensor | None:
    """A loop that adds one outer product in each trip."""
    if not _is_wide(op):
        return None
    given, factors = read.parameters(op), []
    for side, x in zip(("lhs", "rhs"), operands_of(op), strict=True):
        batching, contracting = given[f"{side}_batching"], given[f"{side}_contracting"]
        factors.append(_grouped(x, contracting, batching, free_axes(x.ndim, batching, contracting)))
    lhs, rhs = factors

    def add_term(trip: Tensor, carried: list[Tensor]) -> list[Tensor]:
        column, row = (b.dynamic_slice(x, trip, 1)[0] for x in factors)
        return [carried[0] + column[:, :, None] * row[:, None, :]]

    zeros = b.zeros((*lhs.shape[1:], rhs.shape[2]), lhs.dtype)
    return b.for_loop(lhs.shape[0], add_term, [zeros])[0].reshape(read.shape_of(op.result))


@pattern("dsp.convolution")
def refuse_convolution(op: Op) -> None:
    if _is_wide(op):
        raise UnsupportedError(
            f"layer {read.layer_of(op)!r}: a convolution of 64-bit integers is not supported"
        )


@pattern("dsp.scatter")
def scatter_by_rows(op: Op) -> Tensor | None:
    """A loop that combines one row in each trip."""
    combine = read.attribute(op, "combine")
    if not _is_wide(op) or combine == "replace":
        return None
    x, indices, updates = operands_of(op)

    def combine_row(trip: Tensor, carried: list[Tensor]) -> list[Tensor]:
        index = b.dynamic_slice(indices, trip, 1)
        row = b.elementwise(combine, b.take(carried[0], index), b.dynamic_slice(updates, trip, 1))
        return [b.scatter(carried[0], index, row)]

    return b.for_loop(indices.size, combine_row, [x])[0]


PATTERNS = (reduce_by_halves, window_by_taps, product_by_rows, refuse_convolution, scatter_by_rows)
