"""Gathers and scatters of any rank, on the dialect's one-axis forms.

Only `checked_indices` accepts negative indices; the rest expect indices that are in range.
Constant indices that form a regular pattern become slices, which fuse and need no table.
"""

import math
from collections.abc import Sequence

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Operand, Tensor
from rowcast.dialects.build.movement import INDEX_GUARD
from rowcast.dialects.sizes import Size, any_bounded, larger, lowest, smaller
from rowcast.dialects.types import I32, U32, Array


def checked_indices(indices: Tensor, extents: int | Sequence[int], what: str) -> Tensor:
    """Counts negative indices from the end, and stops the program at one that is out of range.

    Several extents stand for the columns of the last axis. `what` names the layer in the message.
    """
    if indices.dtype.kind not in "iu":
        b.refuse(f"indices must be integers, not {indices.dtype}")
    limits = b.constant(extents, I32)
    if indices.array is not None and limits.array is not None:
        outside = (indices.array < -limits.array) | (indices.array >= limits.array)
        if outside.any():
            b.refuse(f"the index {indices.array[outside].flat[0]} is out of range for {extents}")
    signed = indices.astype(I32)
    wrapped = b.where(signed < 0, signed + limits, signed) if indices.dtype.kind == "i" else signed
    # As an unsigned number, an index that is still negative is too large.
    in_range = b.bitcast(wrapped, U32) < b.bitcast(limits, U32)
    if indices.dtype.itemsize > I32.itemsize:
        in_range &= indices <= INDEX_GUARD
        in_range &= indices >= (-INDEX_GUARD if indices.dtype.kind == "i" else 0)
    b.check(in_range, f"{what}: an index is out of range for a size of {extents}")
    return wrapped


def look_up(x: Tensor, indices: Tensor, axis: int, what: str) -> Tensor:
    """`take`, for an operator to which a negative index is out of range too."""
    b.check(indices >= 0, f"{what}: an index is negative")
    return take(x, checked_indices(indices, x.shape[axis], what), axis)


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """`np.take`."""
    axis = b.axis_in(axis, x.ndim)
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if 0 in shape:
        return b.zeros(shape, x.dtype)
    if indices.array is None and indices.ndim == 0:
        return b.dynamic_slice(x, indices, 1, axis).reshape(shape)
    if indices.array is None or x.array is not None or isinstance(x.shape[axis], Size):
        return b.take(x, indices, axis)
    flat = indices.array.ravel()
    repeats = int(np.argmax(flat != flat[0])) or flat.size
    run = _as_range(flat[::repeats])
    if run is None or not np.array_equal(np.repeat(flat[::repeats], repeats), flat):
        return b.take(x, indices, axis)
    part = b.slice_axis(x, axis, run.start, run.stop if run.stop >= 0 else None, run.step)
    spread = (*x.shape[:axis], len(run), repeats, *x.shape[axis + 1 :])
    if repeats > 1:
        part = b.broadcast_to(b.expand_dims(part, axis + 1), spread)
    return part.reshape(shape)


def take_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """The result has the shape of `indices`, whose other axes may be shorter than those of x."""
    x = b.at_bounds(x)
    return b.take(x.reshape(x.size), _flat_positions(x, indices, axis))


def gather_nd(x: Tensor, indices: Tensor, batch_rank: int = 0) -> Tensor:
    """The last axis of `indices` addresses the axes of x that follow the shared batch axes."""
    depth = batch_rank + indices.shape[-1]
    if depth > x.ndim or indices.shape[:-1][:batch_rank] != x.shape[:batch_rank]:
        b.refuse(f"{indices.type} cannot index {x.type}")
    rest, x = x.shape[depth:], b.at_bounds(x)
    rows = _linearised(indices, x.shape[batch_rank:depth])
    for axis in range(batch_rank):
        rows += b.iota(rows.shape, axis) * math.prod(x.shape[axis + 1 : depth])
    count = math.prod(x.shape[:depth])
    table = b.with_shape(x.reshape(count, *x.shape[depth:]), (count, *rest))
    return take(table, rows, 0)


def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, combine: str = "replace") -> Tensor:
    """The last axis of `indices` addresses the leading axes of x."""
    depth = indices.shape[-1]
    updates = _with_sizes_of(updates, indices.shape[:-1] + x.shape[depth:])
    if depth > x.ndim or updates.shape != indices.shape[:-1] + x.shape[depth:]:
        b.refuse(f"{updates.type} cannot be scattered into {x.type} at {indices.type}")
    if updates.size == 0:
        return x
    count = math.prod(indices.shape[:-1])
    if combine == "replace" and indices.array is not None and not any_bounded(x.shape):
        box = _as_box(indices.array.reshape(count, depth))
        if box is not None:
            return assign(x, box, updates.reshape(*map(len, box), *x.shape[depth:]))
    rows = _linearised(indices, x.shape[:depth]).reshape(count)
    table = x.reshape(math.prod(x.shape[:depth]), math.prod(x.shape[depth:]))
    return b.scatter(table, rows, updates.reshape(count, table.shape[1]), combine).reshape(x.shape)


def _with_sizes_of(x: Tensor, shape: Sequence[int]) -> Tensor:
    """Bounded sizes that are not provably those of `shape` are compared at run time."""
    axes = zip(x.shape, shape, strict=False)
    may_agree = all(own == wanted or any_bounded((own, wanted)) for own, wanted in axes)
    return b.broadcast_to(x, shape) if may_agree and x.ndim == len(shape) else x


def scatter_along_axis(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int, combine: str = "replace"
) -> Tensor:
    """The inverse of `take_along_axis`."""
    updates = _with_sizes_of(updates, indices.shape)
    if updates.shape != indices.shape:
        b.refuse(f"{updates.type} cannot be scattered at {indices.type}")
    if updates.size == 0:
        return x
    positions = _flat_positions(x, indices, axis).reshape(-1)
    return b.scatter(x.reshape(-1), positions, updates.reshape(-1), combine).reshape(x.shape)


def assign(x: Tensor, box: Sequence[range], update: Tensor) -> Tensor:
    """`x[box] = update`, for ascending ranges over the leading axes."""
    if update.shape == x.shape:
        return update
    if any(run.step > 1 for run in box):
        box = [*box, *map(range, x.shape[len(box) :])]
        low, gaps = [run[0] for run in box], [run.step - 1 for run in box]
        high = [size - 1 - run[-1] for run, size in zip(box, x.shape, strict=True)]
        covered = b.pad(b.full(update.shape, True), low, high, False, gaps)
        return b.where(covered, b.pad(update, low, high, 0, gaps), x)
    axis = next(axis for axis, run in enumerate(box) if len(run) < x.shape[axis])
    run = box[axis]
    head, middle, tail = b.split(x, [run.start, len(run), x.shape[axis] - run.stop], axis)
    inner = [*box[:axis], range(len(run)), *box[axis + 1 :]]
    return b.concatenate([head, assign(middle, inner, update), tail], axis)


def window_at(x: Tensor, start: Tensor, size: int, axis: int) -> Tensor:
    """`size` elements from `start`, which is clamped so that they lie inside x."""
    if size == x.shape[axis]:
        return x
    if start.array is None:
        return b.dynamic_slice(x, start, size, axis)
    first = smaller(max(int(start.array), 0), larger(x.shape[axis] - size, 0))
    return b.slice_axis(x, axis, first, first + size)


def checked_window(x: Tensor, start: Tensor, length: int, axis: int, what: str) -> Tensor:
    """`x[start : start + length]`. A slice that Python would cut short stops the program."""
    size, start = x.shape[axis], start.reshape(())
    from_front = (start >= 0) & (start <= size - length)
    from_back = (start >= -size) & (start < -length)
    b.check(from_front | from_back, f"{what}: the slice runs past an end of its axis")
    return b.dynamic_slice(x, b.where(start < 0, start + size, start), length, axis)


def update_at(x: Tensor, update: Tensor, starts: Sequence[Tensor]) -> Tensor:
    """Writes `update` at clamped `starts`, one for each axis.

    The dialect updates along one axis, so a slab is taken out, updated and put back.
    """
    if update.shape == x.shape:
        return update
    if update.size == 0:
        return x
    axis = next(axis for axis in range(x.ndim) if x.shape[axis] != update.shape[axis])
    slab = update_at(window_at(x, starts[axis], update.shape[axis], axis), update, starts)
    return b.dynamic_update_slice(x, slab, starts[axis], axis)


def one_hot(indices: Tensor, depth: int, axis: int, on: Operand, off: Operand) -> Tensor:
    """An index outside [0, depth) gives `off` everywhere."""
    spread = b.expand_dims(b.as_indices(indices).astype(I32), axis)
    return b.where(spread == positions_along(depth, axis, spread.ndim), on, off)


def positions_along(size: int, axis: int, rank: int) -> Tensor:
    """0 to size - 1 along one axis, with extents of 1 elsewhere."""
    axis = b.axis_in(axis, rank)
    return b.iota([size if other == axis else 1 for other in range(rank)], axis)


def _flat_positions(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    axis = b.axis_in(axis, x.ndim)
    others = [other for other in range(x.ndim) if other != axis]
    if indices.ndim != x.ndim or any(lowest(indices.shape[at] - x.shape[at]) > 0 for at in others):
        b.refuse(f"{indices.type} cannot index axis {axis} of {x.type}")
    offsets = b.constant(np.int32(0))
    for other in others:
        stride = math.prod(x.shape[other + 1 :])
        offsets += positions_along(indices.shape[other], other, x.ndim) * stride
    return indices.astype(I32) * math.prod(x.shape[axis + 1 :]) + offsets


def _linearised(indices: Tensor, extents: Sequence[int]) -> Tensor:
    if not extents:
        return b.zeros(indices.shape[:-1], I32)
    rows = indices[..., 0].astype(I32)
    for column in range(1, len(extents)):
        rows = rows * extents[column] + indices[..., column].astype(I32)
    return rows


def _as_range(values: Array) -> range | None:
    step = int(values[1] - values[0]) if values.size > 1 else 1
    if step == 0 or (np.diff(values) != step).any():
        return None
    return range(int(values[0]), int(values[-1]) + (1 if step > 0 else -1), step)


def _as_box(points: Array) -> list[range] | None:
    """The ranges whose product, in row-major order, is exactly `points`."""
    runs = [_as_range(np.unique(column)) for column in points.T]
    box = [run for run in runs if run is not None]
    if not box or len(box) < len(runs) or math.prod(map(len, box)) != len(points):
        return None
    grid = np.stack(np.meshgrid(*box, indexing="ij"), axis=-1).reshape(points.shape)
    return box if np.array_equal(grid, points) else None
