"""Turns indexing at constant places into slices and concatenations."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Op
from rowcast.dialects.types import Array, Shape
from rowcast.passes.graph.match import operands_of
from rowcast.passes.graph.slices import cut
from rowcast.passes.rewrite import Replacement, pattern

MAX_RUNS = 8


class Run(NamedTuple):
    """Evenly spaced indices."""

    first: int
    length: int
    step: int


def _runs(indices: Array, steps: Sequence[int]) -> list[Run] | None:
    """Indices as a few runs, each with one of the given steps."""
    runs: list[Run] = []
    position, differences = 0, np.diff(indices)
    while position < len(indices):
        if len(runs) == MAX_RUNS:
            return None
        ahead = differences[position:]
        step = int(ahead[0]) if len(ahead) and ahead[0] in steps else 1
        count = 1 + int(np.argmax(np.append(ahead != step, True)))
        runs.append(Run(int(indices[position]), count, step))
        position += count
    return runs


def _as_box(indices: Array, extent: int) -> tuple[Shape, list[range]] | None:
    """A shape for an axis, and the box in it whose elements are the indices, in order."""
    counts: list[int] = []
    strides: list[int] = []
    rest = indices
    while len(rest) > 1:
        stride = int(rest[1] - rest[0])
        count = 1 + int(np.argmax(np.append(np.diff(rest) != stride, True)))
        if stride <= 0 or len(rest) % count:
            return None
        counts.insert(0, count)
        strides.insert(0, stride)
        rest = rest[::count]
    if len(strides) <= 1:
        step = strides[0] if strides else 1
        return (extent,), [range(indices[0], indices[-1] + 1, step)]
    bounds = [extent, *strides, 1]
    if any(outer % inner for outer, inner in itertools.pairwise(bounds)):
        return None
    shape = tuple(outer // inner for outer, inner in itertools.pairwise(bounds))
    corner = np.unravel_index(indices[0], shape)
    box = [range(start, start + count) for start, count in zip(corner, [*counts, 1], strict=True)]
    if any(part.stop > size for part, size in zip(box, shape, strict=True)):
        return None
    expected = np.ravel_multi_index(np.ix_(*box), shape).reshape(-1)
    return (shape, box) if np.array_equal(expected, indices) else None


def _with_box(x: Tensor, box: Sequence[range], update: Tensor, axis: int = 0) -> Tensor:
    """x with a box of consecutive elements, given for its leading axes, replaced."""
    if axis == len(box):
        return update
    start, stop = box[axis].start, box[axis].stop
    inside = _with_box(build.slice_axis(x, axis, start, stop), box, update, axis + 1)
    before, after = build.slice_axis(x, axis, 0, start), build.slice_axis(x, axis, stop, None)
    return build.concatenate([before, inside, after], axis)


@pattern("dsp.dynamic_slice", "dsp.dynamic_update_slice")
def known_start(op: Op) -> Replacement | None:
    """A window with a constant start, or with only one place to be, is static."""
    x, *update, start = operands_of(op)
    axis = read.attribute(op, "dimension")
    size = (update[0].shape if update else read.shape_of(op.result))[axis]
    room = x.shape[axis] - size
    if start.array is None and room:
        return None
    first = 0 if start.array is None else min(max(int(start.array), 0), room)
    box = [*map(range, x.shape[:axis]), range(first, first + size)]
    return _with_box(x, box, update[0]) if update else cut(x, box)


@pattern("dsp.gather")
def known_gather(op: Op) -> Replacement | None:
    """Constant indices that form a box, or a few runs, select slices."""
    (x, indices), axis = operands_of(op), read.attribute(op, "axis")
    if indices.array is None or x.array is not None:
        return None
    rows = np.clip(indices.array.reshape(-1), 0, x.shape[axis] - 1).astype(np.int64)
    shape, leading = read.shape_of(op.result), [range(extent) for extent in x.shape[:axis]]
    if (found := _as_box(rows, x.shape[axis])) is not None:
        extents, box = found
        split = x.reshape(*x.shape[:axis], *extents, *x.shape[axis + 1 :])
        return cut(split, leading + box).reshape(shape)
    runs = _runs(rows, steps=(-1, 0, 1))
    if runs is None:
        return None
    parts = []
    for first, count, step in runs:
        low, high = sorted((first, first + (count - 1) * step))
        part = build.slice_axis(x, axis, low, high + 1)
        part = build.flip(part, axis) if step < 0 else part
        parts.append(build.broadcast_to(part, (*x.shape[:axis], count, *x.shape[axis + 1 :])))
    return build.concatenate(parts, axis).reshape(shape)


@pattern("dsp.gather")
def gather_of_one(op: Op) -> Replacement | None:
    """One run-time index is a dynamic slice, which needs no copy."""
    (x, indices), axis = operands_of(op), read.attribute(op, "axis")
    if indices.size != 1 or op.parent.name != "scf.for":
        return None
    return build.dynamic_slice(x, indices, 1, axis).reshape(read.shape_of(op.result))


@pattern("dsp.scatter")
def known_scatter(op: Op) -> Replacement | None:
    """Distinct constant indices that form a box, or a few runs, replace slices."""
    (x, indices, updates), combine = operands_of(op), read.attribute(op, "combine")
    if indices.array is None:
        return None
    rows = indices.array.astype(np.int64)
    if rows.min() < 0 or rows.max() >= x.shape[0] or len(np.unique(rows)) < len(rows):
        return None

    def updated(target: Tensor, box: list[range], values: Tensor) -> Tensor:
        values = values.reshape(*map(len, box), *x.shape[1:])
        if combine != "replace":
            values = build.elementwise(combine, cut(target, box), values)
        return _with_box(target, box, values)

    if (found := _as_box(rows, x.shape[0])) is not None:
        extents, box = found
        if all(part.step == 1 for part in box):
            return updated(x.reshape(*extents, *x.shape[1:]), box, updates).reshape(x.shape)
    runs = _runs(rows, steps=(1,))
    if runs is None:
        return None
    pieces = build.split(updates, [run.length for run in runs])
    for run, piece in zip(runs, pieces, strict=True):
        x = updated(x, [range(run.first, run.first + run.length)], piece)
    return x


PATTERNS = (known_start, known_gather, gather_of_one, known_scatter)
