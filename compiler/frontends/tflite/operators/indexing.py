"""Slices, gathers and scatters. As in LiteRT, an index out of range stops the program."""

from collections.abc import Sequence

from rowcast.dialects import build as b
from rowcast.dialects import quantised
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import highest, lowest
from rowcast.dialects.types import I32
from rowcast.frontends.composites import indexing
from rowcast.frontends.composites.offsets import constant_difference, offset_of
from rowcast.frontends.tflite.hybrid import Hybrid
from rowcast.frontends.tflite.node import OPEN_SLICE, Node, OpenSlice, moves, real
from rowcast.support.errors import UnsupportedError


def _checked(node: Node, indices: Tensor, extents: int | Sequence[int]) -> Tensor:
    indices = indices.astype(I32) if indices.dtype.itemsize < 4 else indices
    is_inside = (indices >= 0) & (indices < extents)
    if is_inside.array is not None and not is_inside.array.all():
        b.refuse(f"{node.name} has a constant index that is out of range")
    b.check(is_inside, f"{node.name}: an index is out of range")
    return indices.astype(I32)


def _elements(vector: Tensor) -> list[Tensor]:
    return [vector[position] for position in range(vector.shape[0])]


@moves("SLICE")
def _slice(node: Node, x: Tensor, starts: Tensor, sizes: Tensor) -> Tensor | OpenSlice:
    has_starts, lengths = starts.is_known, sizes.array
    if not sizes.is_known or (not has_starts and lengths is not None and (lengths < 0).all()):
        return OpenSlice(x, starts, sizes)
    pairs = zip(_elements(starts), node.known(sizes, "sizes"), strict=True)
    for axis, (start, size) in enumerate(pairs):
        if size == -1:
            size = x.shape[axis] - node.known(start, "starts")
        if highest(size) < 0 or lowest(size - x.shape[axis]) > 0:
            b.refuse(f"the slice along axis {axis} is out of range")
        x = indexing.window_at(x, _checked(node, start, x.shape[axis] - size + 1), size, axis)
    return x


def update_list(parts: Sequence[Tensor | OpenSlice], axis: int) -> Tensor:
    """The converter writes `x[i] = item` as the concatenation of x[:i], item and x[i + 1:]."""
    match parts:
        case [OpenSlice() as head, Tensor() as item, OpenSlice() as tail] if (
            axis == 0 and head.source is tail.source and tail.sizes.array is not None
        ):
            position = head.sizes[0]
            fits = (position >= 0) & (position <= head.source.shape[0] - item.shape[0])
            fits &= tail.starts[0] == position + item.shape[0]
            fits &= (head.starts == 0).all() & (tail.starts[1:] == 0).all()
            b.check(fits & (head.sizes[1:] == -1).all(), "a list is written out of range")
            return b.dynamic_update_slice(head.source, item, position)
    raise UnsupportedError(OPEN_SLICE)


@moves("STRIDED_SLICE")
def _strided_slice(node: Node, x: Tensor, starts: Tensor, stops: Tensor, steps: Tensor) -> Tensor:
    masks = ("ellipsis", "new_axis", "shrink_axis", "begin", "end")
    bits, is_offset = {mask: node.option(f"{mask}_mask") for mask in masks}, node.option("offset")
    index: list[object] = []
    axis = 0
    for position, step in enumerate(node.known(steps, "strides")):
        is_set = {mask: bits[mask] >> position & 1 for mask in masks}
        if is_set["ellipsis"]:
            later = range(position + 1, steps.size)
            axis = x.ndim - sum(not bits["new_axis"] >> entry & 1 for entry in later)
            index.append(...)
            continue
        if is_set["new_axis"]:
            index.append(None)
            continue
        start = None if is_set["begin"] else _entry(starts, position)
        stop = None if is_set["end"] and not is_offset else _entry(stops, position)
        is_moving = start is None and not is_set["begin"]
        if is_set["shrink_axis"]:
            x = _element_at(node, x, starts[position], axis) if is_moving else x
            index.append(start or 0)
        elif is_moving:
            length = stop if is_offset else constant_difference(stops, starts, position)
            if length is None or min(length, step) < 1 or (is_set["end"] and not is_offset):
                raise UnsupportedError(OPEN_SLICE)
            x = indexing.checked_window(x, starts[position], length, axis, node.name)
            index.append(slice(None, None, step))
        elif stop is None and (is_offset or not is_set["end"]):
            raise UnsupportedError(OPEN_SLICE)
        else:
            run = slice(start, stop, step)
            index.append(_with_extent(run, x.shape[axis]) if is_offset else run)
        axis += 1
    return x[tuple(index)]


def _element_at(node: Node, x: Tensor, position: Tensor, axis: int) -> Tensor:
    return b.dynamic_slice(x, indexing.checked_indices(position, x.shape[axis], node.name), 1, axis)


def _entry(bounds: Tensor, position: int) -> int | None:
    """One element, if it is known at compile time, whether or not the others are."""
    if bounds.sizes is not None:
        size: int = bounds.sizes.tolist()[position]
        return size
    found = offset_of(bounds, position)
    return found.constant if found and found.base is None else None


def _with_extent(run: slice, size: int) -> slice:
    """With the option `offset`, the end is counted from the clamped start, and is never masked."""
    (start, _, step), extent = run.indices(size), run.stop
    taken = range(start, start + extent, step)
    if extent * step < 0 or (taken and not (0 <= taken[0] < size and 0 <= taken[-1] < size)):
        b.refuse(f"a slice of {extent} from {start} is out of range for an axis of {size}")
    return slice(start, taken.stop if taken.stop >= 0 else None, step) if taken else slice(0)


@moves("DYNAMIC_UPDATE_SLICE")
def _update_slice(_: Node, x: Tensor, update: Tensor, starts: Tensor) -> Tensor:
    return indexing.update_at(x, update, _elements(starts))


@moves("GATHER")
def _gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis, shared = b.axis_in(node.option("axis"), x.ndim), node.option("batch_dims")
    indices = _checked(node, indices, x.shape[axis])
    if shared == 0:
        return indexing.take(x, indices, axis)
    shared += indices.ndim if shared < 0 else 0
    taken = indexing.gather_nd(b.moveaxis(x, axis, shared), indices[..., None], shared)
    between = range(indices.ndim, indices.ndim + axis - shared)
    rest = range(between.stop, taken.ndim)
    return taken.transpose(*range(shared), *between, *range(shared, indices.ndim), *rest)


@real("EMBEDDING_LOOKUP")
def _embedding(node: Node, indices: Tensor, table: Tensor) -> Tensor:
    rows = _checked(node, indices, table.shape[0])
    if isinstance(table, Hybrid) and table.ndim == 2:
        return quantised.rows_of(table.stored, lambda part: b.take(part, rows))
    return b.take(table, rows)


@moves("GATHER_ND")
def _gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    return indexing.gather_nd(x, _checked(node, indices, x.shape[: indices.shape[-1]]))


@real("SCATTER_ND")
def _scatter_nd(node: Node, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor:
    zeros = b.zeros(node.known(shape, "shape"), updates.dtype)
    indices = _checked(node, indices, zeros.shape[: indices.shape[-1]])
    return indexing.scatter_nd(zeros, indices, updates, "add")


@moves("ONE_HOT")
def _one_hot(node: Node, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
    count = node.number(depth, "depth")
    return indexing.one_hot(indices, count, node.option("axis"), on.reshape(()), off.reshape(()))
