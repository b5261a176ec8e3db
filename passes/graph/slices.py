"""Moves slices toward their sources, so that what is cut away is never made."""

import math
from collections.abc import Sequence

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.build import Operand, Tensor
from rowcast.dialects.dsp import ELEMENTWISE
from rowcast.dialects.dsp.products import free_axes
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import Shape
from rowcast.passes.graph.match import (
    inverse,
    is_only_returned,
    operands_of,
    rebuilt,
    reshape_groups,
    sole_producer,
)
from rowcast.passes.rewrite import Replacement, pattern


def ranges_of(op: Op) -> list[range]:
    """What a `dsp.slice` takes along each axis."""
    found = read.parameters(op)
    return list(map(range, found["starts"], found["limits"], found["strides"]))


def whole(value: Value) -> list[range]:
    return [range(extent) for extent in read.shape_of(value)]


def cut(x: Operand, ranges: Sequence[range]) -> Tensor:
    return build.as_tensor(x)[tuple(slice(part.start, part.stop, part.step) for part in ranges)]


def _within(part: range, start: int, stop: int) -> range:
    """The indices of `part` from start to stop, counted from start."""
    first, last = (len(range(part.start, bound, part.step)) for bound in (start, stop))
    inside = part[first:last]
    return range(inside.start - start, inside.stop - start, part.step) if inside else range(0)


def is_only_sliced(value: Value) -> bool:
    """Whether slices are a value's only users, and together take no more than it holds."""
    readers = read.users(value)
    if any(reader.name != "dsp.slice" for reader in readers):
        return False
    return sum(read.type_of(reader.result).size for reader in readers) <= read.type_of(value).size


@pattern("dsp.slice")
def slice_of_view(op: Op) -> Replacement | None:
    """A slice joins a slice before it, and goes in front of a transpose or a broadcast."""
    source, ranges = op.operands[0], ranges_of(op)
    if ranges == whole(source):
        return source
    inner = read.producer(source, "dsp.slice", "dsp.transpose", "dsp.broadcast_in_dim")
    if inner is None:
        return None
    x = Tensor.of(inner.operands[0])
    if inner.name == "dsp.slice":
        pairs = zip(ranges_of(inner), ranges, strict=True)
        return cut(x, [first[part.start : part.stop : part.step] for first, part in pairs])
    if inner.name == "dsp.transpose":
        order = inverse(read.attribute(inner, "permutation"))
        return rebuilt(inner, cut(x, [ranges[axis] for axis in order]))
    placed = zip(read.attribute(inner, "dimensions"), x.shape, strict=True)
    part = cut(x, [ranges[axis] if extent > 1 else range(1) for axis, extent in placed])
    return rebuilt(inner, part, shape=read.shape_of(op.result))


def _as_box(ranges: Sequence[range], extents: Shape, other: Shape) -> list[range] | None:
    """The same contiguous elements, as a box of another shape."""
    first, last = (int(np.ravel_multi_index([r[i] for r in ranges], extents)) for i in (0, -1))
    corners = zip(np.unravel_index(first, other), np.unravel_index(last, other), strict=True)
    box = [range(low, high + 1) for low, high in corners]
    count = last - first + 1
    return box if math.prod(map(len, ranges)) == count == math.prod(map(len, box)) else None


@pattern("dsp.slice")
def slice_of_reshape(op: Op) -> Replacement | None:
    """A slice goes in front of a reshape when it is also a box of the reshape's source."""
    inner = read.producer(op.operands[0], "dsp.reshape")
    if inner is None:
        return None
    source, ranges = inner.operands[0], ranges_of(op)
    before, after, moved = read.shape_of(source), read.shape_of(inner.result), whole(source)
    for old, new in reshape_groups(before, after):
        box: list[range] | None = [ranges[axis] for axis in new]
        if box and len(old + new) > 2:
            box = _as_box(box, tuple(after[i] for i in new), tuple(before[i] for i in old))
        if box is None:
            return None
        for axis, part in zip(old, box, strict=True):
            moved[axis] = part
    return cut(source, moved).reshape(read.shape_of(op.result))


@pattern("dsp.slice")
def slice_of_concatenation(op: Op) -> Replacement | None:
    """concatenate(a, b)[i:j] reads a and b themselves."""
    inner = read.producer(op.operands[0], "dsp.concatenate")
    if inner is None:
        return None
    axis, ranges = read.attribute(inner, "dimension"), ranges_of(op)
    # A concatenation that others need is built anyway, so it is split only where that adds no copy.
    straddles = len(_halves(inner.result, axis, ranges[axis])) > 1
    is_free = straddles and (is_only_returned(op.result) or is_only_sliced(inner.result))
    pieces, pending = [], [(inner.result, ranges[axis], is_free)]
    while pending:
        value, part, may_split = pending.pop()
        box = [*ranges[:axis], part, *ranges[axis + 1 :]]
        # A branch that is taken whole stays as it is, or n updates in a row would rebuild n² ops.
        halves = [] if box == whole(value) else _halves(value, axis, part)
        if len(halves) == 1 or (halves and may_split):
            for half, taken in reversed(halves):
                pending.append((half, taken, may_split and read.has_one_use(half)))
        else:
            pieces.append((value, box))
    if pieces[0][0] == inner.result:
        return None
    return build.concatenate([cut(value, box) for value, box in pieces], axis)


def _halves(value: Value, axis: int, part: range) -> list[tuple[Value, range]]:
    """What a range takes from each side of a concatenation along its axis; else nothing."""
    joined = read.producer(value, "dsp.concatenate")
    if joined is None or read.attribute(joined, "dimension") != axis:
        return []
    (first, second), end = joined.operands, read.shape_of(value)[axis]
    middle = read.shape_of(first)[axis]
    sides = (first, _within(part, 0, middle)), (second, _within(part, middle, end))
    return [(side, inside) for side, inside in sides if inside]


@pattern("dsp.slice")
def slice_of_pad(op: Op) -> Replacement | None:
    """pad(x)[i:j] pads a slice of x by what is left."""
    inner = read.producer(op.operands[0], "dsp.pad")
    if inner is None or any(read.attribute(inner, "interior")):
        return None
    (x, fill), shape = operands_of(inner), read.shape_of(op.result)
    axes = list(zip(ranges_of(op), read.attribute(inner, "low"), x.shape, strict=True))
    box = [_within(part, edge, edge + extent) for part, edge, extent in axes]
    if not all(box):
        return build.broadcast_to(fill, shape)
    if tuple(map(len, box)) != shape and not read.has_one_use(inner.result):
        return None
    low = [len(range(part.start, edge, part.step)) for part, edge, _ in axes]
    high = [n - before - len(part) for n, before, part in zip(shape, low, box, strict=True)]
    return build.pad(cut(x, box), low, high, fill)


@pattern("dsp.slice")
def slice_of_elementwise(op: Op) -> Replacement | None:
    """f(x)[i:j] = f(x[i:j]), if nothing else reads f(x)."""
    inner = sole_producer(op.operands[0], *ELEMENTWISE)
    if inner is None:
        return None
    return rebuilt(inner, *(cut(operand, ranges_of(op)) for operand in inner.operands))


@pattern("dsp.slice")
def slice_of_dot(op: Op) -> Replacement | None:
    """(a @ b)[i:j] = a[i:j] @ b, if nothing else reads the product."""
    inner = sole_producer(op.operands[0], "dsp.dot_general")
    if inner is None:
        return None
    found, ranges = read.parameters(inner), ranges_of(op)
    batch = len(found["lhs_batching"])
    rest, parts = iter(ranges[batch:]), []
    for operand, side in zip(inner.operands, ("lhs", "rhs"), strict=True):
        box, batching = whole(operand), found[f"{side}_batching"]
        for axis, part in zip(batching, ranges[:batch], strict=True):
            box[axis] = part
        for axis in free_axes(len(box), batching, found[f"{side}_contracting"]):
            box[axis] = next(rest)
        parts.append(cut(operand, box))
    return rebuilt(inner, *parts)


@pattern("dsp.slice")
def slice_of_convolution(op: Op) -> Replacement | None:
    """Cutting a convolution's edges, as causal layers do, is padding it less."""
    inner = sole_producer(op.operands[0], "dsp.convolution")
    if inner is None:
        return None
    (x, w), found = operands_of(inner), read.parameters(inner)
    batch, *spatial, features = ranges_of(op)
    if found["groups"] > 1 and len(features) < w.shape[-1]:
        return None
    strides, low, high = [], [], []
    for axis, part in enumerate(spatial):
        stride, edge, extent = found["strides"][axis], found["low"][axis], x.shape[axis + 1]
        first = part[0] * stride - edge
        end = part[-1] * stride - edge + (w.shape[axis] - 1) * found["dilations"][axis] + 1
        if first >= extent or end <= 0:
            return None
        strides.append(stride * part.step)
        low.append(-first)
        high.append(max(end - extent, 0) if extent - end < strides[-1] else end - extent)
    x = build.slice_axis(x, 0, batch.start, batch.stop, batch.step)
    w = build.slice_axis(w, -1, features.start, features.stop, features.step)
    found.update(strides=strides, low=low, high=high)
    return build.convolution(x, w, **found)


@pattern("dsp.convolution")
def slice_before_dilation(op: Op) -> Replacement | None:
    """With one output along an axis, as in a streaming layer, a dilation is a strided slice."""
    found, (source, weights) = read.parameters(op), op.operands
    box, dilations = whole(source), list(found["dilations"])
    for axis, places in enumerate(read.shape_of(op.result)[1:-1]):
        if places == 1 and dilations[axis] > 1 and not found["low"][axis] + found["high"][axis]:
            box[axis + 1] = box[axis + 1][:: dilations[axis]][: read.shape_of(weights)[axis]]
            dilations[axis] = 1
    if tuple(dilations) == found["dilations"]:
        return None
    return rebuilt(op, cut(source, box), weights, dilations=dilations)


PATTERNS = (
    slice_of_view,
    slice_of_reshape,
    slice_of_concatenation,
    slice_of_pad,
    slice_of_elementwise,
    slice_of_dot,
    slice_of_convolution,
    slice_before_dilation,
)
