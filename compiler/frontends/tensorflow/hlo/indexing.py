"""HLO's slices, gathers and scatters at run-time indices."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I32, Shape
from rowcast.frontends.composites.indexing import take, update_at, window_at
from rowcast.frontends.tensorflow.hlo.reductions import combiner
from rowcast.frontends.tensorflow.hlo.translator import Instruction, rule


@rule("dynamic-slice", linear=True)
def _dynamic_slice(op: Instruction, x: Tensor, *starts: Tensor) -> Tensor:
    for axis, (start, size) in enumerate(zip(starts, op.shape, strict=True)):
        x = window_at(x, start, size, axis)
    return x


@rule("dynamic-update-slice", linear=True)
def _dynamic_update_slice(_: Instruction, x: Tensor, update: Tensor, *starts: Tensor) -> Tensor:
    return update_at(x, update, starts)


@dataclass(frozen=True)
class _Windows:
    """A window of `sizes` in an operand, at each position of a batch.

    The axes that have a start are flattened into one, whose rows the dialect can index.
    """

    operand: Shape
    sizes: Sequence[int]
    batch: Shape
    starts: Mapping[int, Tensor]

    @property
    def picked(self) -> list[int]:
        return sorted(self.starts)

    @property
    def order(self) -> list[int]:
        return self.picked + [axis for axis in range(len(self.operand)) if axis not in self.starts]

    @property
    def are_single_rows(self) -> bool:
        """Then a start is a row, which the dialect clamps or drops just as HLO does."""
        return [self.sizes[axis] for axis in self.picked] == [1]

    def as_rows(self, x: Tensor) -> Tensor:
        moved = b.transpose(x, self.order)
        count = len(self.starts)
        return b.reshape(moved, (math.prod(moved.shape[:count]), *moved.shape[count:]))

    def is_inside(self) -> Tensor:
        inside = b.full(self.batch, True)
        for axis, start in self.starts.items():
            inside &= (start >= 0) & (start <= self.operand[axis] - self.sizes[axis])
        return inside

    def rows(self, *, clamp: bool) -> Tensor:
        """The row of each element: [batch..., the window's picked axes...]."""
        shape = (*self.batch, *(self.sizes[axis] for axis in self.picked))
        row = None
        for position, axis in enumerate(self.picked, len(self.batch)):
            start, size = self.starts[axis], self.sizes[axis]
            if clamp:
                start = b.clip(start, 0, self.operand[axis] - size)
            index = b.broadcast_in_dim(start, shape, range(len(self.batch)))
            index = index + b.iota(shape, position) if size > 1 else index
            row = index if row is None else row * self.operand[axis] + index
        return b.zeros(shape, I32) if row is None else row


def _starts(
    indices: Tensor, vector_axis: int, axes: Sequence[int], batching: Mapping[int, int]
) -> tuple[Shape, dict[int, Tensor]]:
    """The batch's shape, and the start along each operand axis that has one."""
    if vector_axis == indices.ndim:
        indices = indices[..., None]
    vectors = b.moveaxis(b.as_indices(indices), vector_axis, -1)
    batch = vectors.shape[:-1]
    starts = {axis: vectors[..., position] for position, axis in enumerate(axes)}
    for axis, source in batching.items():
        starts[axis] = b.iota(batch, source - (source > vector_axis))
    return batch, starts


def _batch_first(rank: int, window_axes: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if axis not in window_axes] + list(window_axes)


@rule("gather", linear=True)
def _gather(op: Instruction, x: Tensor, indices: Tensor) -> Tensor:
    numbers, sizes = op.proto.gather_dimension_numbers, list(op.proto.gather_slice_sizes)
    batching = zip(numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True)
    batch, starts = _starts(
        indices, numbers.index_vector_dim, numbers.start_index_map, dict(batching)
    )
    x = x[tuple(slice(None if axis in starts else size) for axis, size in enumerate(sizes))]
    windows = _Windows(x.shape, sizes, batch, starts)
    is_clamped = not windows.are_single_rows or indices.array is not None
    taken = take(windows.as_rows(x), windows.rows(clamp=is_clamped), 0)
    window_axes = [len(batch) + windows.order.index(axis) for axis in range(x.ndim)]
    taken = b.transpose(taken, [*range(len(batch)), *window_axes])
    order = _batch_first(len(op.shape), numbers.offset_dims)
    taken = b.reshape(taken, [op.shape[axis] for axis in order])
    return b.transpose(taken, [order.index(axis) for axis in range(len(order))])


@rule("scatter", linear=True)
def _scatter(op: Instruction, x: Tensor, *operands: Tensor) -> Tensor:
    combine = combiner(op.computation())
    if len(operands) != 2 or combine is None:
        raise op.unsupported(" with this way of combining")
    indices, updates = operands
    if combine == "subtract":
        combine, updates = "add", -updates
    numbers = op.proto.scatter_dimension_numbers
    batching = zip(numbers.input_batching_dims, numbers.scatter_indices_batching_dims, strict=True)
    batch, starts = _starts(
        indices, numbers.index_vector_dim, numbers.scatter_dims_to_operand_dims, dict(batching)
    )
    absent = {*numbers.inserted_window_dims, *numbers.input_batching_dims}
    extents = (updates.shape[axis] for axis in numbers.update_window_dims)
    sizes = [1 if axis in absent else next(extents) for axis in range(x.ndim)]
    for axis in range(x.ndim):
        if sizes[axis] != x.shape[axis]:
            starts.setdefault(axis, b.zeros(batch, I32))
    windows = _Windows(x.shape, sizes, batch, starts)
    rows = windows.rows(clamp=False)
    if not windows.are_single_rows:
        inside = b.broadcast_in_dim(windows.is_inside(), rows.shape, range(len(batch)))
        rows = b.where(inside, rows, -1)

    updates = b.transpose(updates, _batch_first(updates.ndim, numbers.update_window_dims))
    updates = b.transpose(
        b.reshape(updates, (*batch, *sizes)),
        [*range(len(batch)), *(len(batch) + axis for axis in windows.order)],
    )
    table = windows.as_rows(x)
    updates = b.reshape(updates, (rows.size, *table.shape[1:]))
    combine = {"or": "maximum", "and": "minimum"}.get(combine, combine)
    rows = b.reshape(rows, [rows.size])
    table = b.scatter(table, rows, updates, combine)
    moved = b.reshape(table, [x.shape[axis] for axis in windows.order])
    return b.transpose(moved, [windows.order.index(axis) for axis in range(x.ndim)])
