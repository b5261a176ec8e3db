"""Making and rearranging tensors, under NumPy's names. What would change nothing builds nothing."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from rowcast.dialects.build.builder import emit, refuse
from rowcast.dialects.build.constants import as_tensor, constant
from rowcast.dialects.build.operands import axes_in, axis_in, per_axis, same_type
from rowcast.dialects.build.tensor import Axes, Operand, Tensor
from rowcast.dialects.dsp.movement import with_extent
from rowcast.dialects.sizes import Size, as_extent, highest, larger, lowest, smaller
from rowcast.dialects.types import I32, ElementLike

INDEX_GUARD = 3 << 30
"""A 64-bit index is checked by its low word, and against this magnitude. No index within it wraps
into the range of an axis, and no sum of an i32 and an axis's extent passes it."""


def full(shape: Sequence[int], fill: Operand, dtype: ElementLike | None = None) -> Tensor:
    return broadcast_to(as_tensor(fill) if dtype is None else constant(fill, dtype), shape)


def zeros(shape: Sequence[int], dtype: ElementLike = np.float32) -> Tensor:
    return full(shape, 0, dtype)


def iota(shape: Sequence[int], axis: int = 0, dtype: DTypeLike = np.int32) -> Tensor:
    """Each element's index along an axis."""
    return emit("iota", shape=shape, dtype=dtype, dimension=axis_in(axis, len(shape)))


def reshape(x: Operand, shape: Sequence[int]) -> Tensor:
    """One extent may be -1."""
    x, extents = as_tensor(x), list(map(as_extent, shape))
    if extents.count(-1) == 1 and 0 not in extents:
        # Sizes cancel first, as they may be 0.
        spare, known = list(x.shape), 1
        for extent in extents:
            if isinstance(extent, Size) and extent in spare:
                spare.remove(extent)
            elif extent != -1:
                known *= extent
        extents[extents.index(-1)] = math.prod(spare) // known
    if tuple(extents) == x.shape:
        return x
    return emit("reshape", x, shape=extents)


def expand_dims(x: Operand, axis: int | Sequence[int]) -> Tensor:
    x = as_tensor(x)
    rank = x.ndim + np.size(axis)
    added, extents = axes_in(axis, rank), iter(x.shape)
    return reshape(x, [1 if position in added else next(extents) for position in range(rank)])


def squeeze(x: Operand, axis: Axes = None) -> Tensor:
    x = as_tensor(x)
    chosen = axes_in(axis, x.ndim)
    if axis is not None and any(x.shape[position] != 1 for position in chosen):
        refuse(f"axes {list(chosen)} of {x.type} do not all have one element")
    return reshape(x, [n for position, n in enumerate(x.shape) if n != 1 or position not in chosen])


def transpose(x: Operand, axes: Sequence[int] | None = None) -> Tensor:
    x = as_tensor(x)
    permutation = axes_in(range(x.ndim)[::-1] if axes is None else axes, x.ndim)
    if permutation == tuple(range(x.ndim)):
        return x
    return emit("transpose", x, permutation=permutation)


def moveaxis(x: Operand, source: int, destination: int) -> Tensor:
    x = as_tensor(x)
    order = list(range(x.ndim))
    order.insert(axis_in(destination, x.ndim), order.pop(axis_in(source, x.ndim)))
    return transpose(x, order)


def swapaxes(x: Operand, first: int, second: int) -> Tensor:
    x = as_tensor(x)
    order = list(range(x.ndim))
    first, second = axis_in(first, x.ndim), axis_in(second, x.ndim)
    order[first], order[second] = second, first
    return transpose(x, order)


def broadcast_in_dim(x: Operand, shape: Sequence[int], dimensions: Sequence[int]) -> Tensor:
    x = as_tensor(x)
    if tuple(shape) == x.shape and tuple(dimensions) == tuple(range(x.ndim)):
        return x
    return emit("broadcast_in_dim", x, shape=shape, dimensions=dimensions)


def broadcast_to(x: Operand, shape: Sequence[int]) -> Tensor:
    x = as_tensor(x)
    if x.ndim > len(shape):
        refuse(f"{x.type} cannot be broadcast to {list(shape)}")
    return broadcast_in_dim(x, shape, range(len(shape) - x.ndim, len(shape)))


def broadcast_shapes(*shapes: Sequence[int]) -> tuple[int, ...]:
    columns = itertools.zip_longest(*(tuple(shape)[::-1] for shape in shapes), fillvalue=1)
    extents = [[extent for extent in column if extent != 1] for column in columns]
    fixed = [{extent for extent in each if not isinstance(extent, Size)} for each in extents]
    if any(len(choices) > 1 for choices in fixed):
        refuse(f"shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
    # A fixed extent goes before a size. The running program checks that they agree.
    chosen = [
        known.pop() if known else functools.reduce(_broadcast_size, each or [1])
        for known, each in zip(fixed, extents, strict=True)
    ]
    return tuple(reversed(chosen))


def _broadcast_size(first: int, second: int) -> int:
    """The first, unless that may be 1 and is never the larger."""
    may_spread = first != second and lowest(first) == 1
    return second if may_spread and larger(first, second) == second else first


def broadcast_together(*tensors: Tensor) -> list[Tensor]:
    shape = broadcast_shapes(*(tensor.shape for tensor in tensors))
    return [broadcast_to(tensor, shape) for tensor in tensors]


def strided_slice(
    x: Operand, starts: Sequence[int], limits: Sequence[int], strides: int | Sequence[int] = 1
) -> Tensor:
    """`dsp.slice`: within bounds, and with positive strides."""
    x = as_tensor(x)
    steps = per_axis(strides, x.ndim)
    if not any(starts) and tuple(limits) == x.shape and steps == (1,) * x.ndim:
        return x
    return emit("slice", x, starts=starts, limits=limits, strides=steps)


def slice_axis(
    x: Operand, axis: int, start: int | None, stop: int | None, step: int | None = None
) -> Tensor:
    """Python's `start:stop:step` along one axis."""
    x = as_tensor(x)
    return subscript(x, (*[slice(None)] * axis_in(axis, x.ndim), slice(start, stop, step)))


def flip(x: Operand, axis: Axes = None) -> Tensor:
    x = as_tensor(x)
    axes = sorted(position for position in axes_in(axis, x.ndim) if highest(x.shape[position]) > 1)
    return emit("reverse", x, dimensions=axes) if axes else x


def subscript(x: Tensor, index: Any) -> Tensor:
    """NumPy's basic indexing: ints, slices, None and `...`."""
    items = list(index) if isinstance(index, tuple) else [index]
    missing = x.ndim - sum(item is not None and item is not ... for item in items)
    if missing < 0:
        refuse(f"too many indices for {x.type}")
    gap = next((position for position, item in enumerate(items) if item is ...), len(items))
    items[gap : gap + 1] = [slice(None)] * missing
    spans: list[tuple[int, int, int]] = []
    shape = []
    for item in items:
        if item is None:
            shape.append(1)
            continue
        extent = x.shape[len(spans)]
        if isinstance(item, slice):
            spans.append(_span(item, extent))
            shape.append(spans[-1][1])
        elif -extent <= (position := as_extent(item)) < extent:
            spans.append((position + extent if position < 0 else position, 1, 1))
        else:
            refuse(f"index {item} is outside an axis of {extent}")
    if 0 in shape:
        return zeros(shape, x.element)
    part = strided_slice(
        x,
        [first for first, _, _ in spans],
        [first + larger((count - 1) * abs(step) + 1, 0) for first, count, step in spans],
        [abs(step) for _, _, step in spans],
    )
    return reshape(flip(part, [axis for axis, span in enumerate(spans) if span[2] < 0]), shape)


def _span(item: slice, extent: int) -> tuple[int, int, int]:
    """The lowest index that a slice takes, how many it takes, and its step."""
    step = 1 if item.step is None else int(item.step)
    if step == 0:
        refuse("a slice cannot have a step of 0")
    ends = (0, extent) if step > 0 else (-1, extent - 1)

    def placed(index: int | None, default: int) -> int:
        if index is None:
            return default
        if (index := as_extent(index)) >= 0:
            return smaller(index, ends[1])
        return larger(larger(index, -1 - highest(extent)) + extent, ends[0])

    start, stop = placed(item.start, ends[step < 0]), placed(item.stop, ends[step > 0])
    if abs(step) >= highest(extent):
        step = max(highest(extent), 1) * (1 if step > 0 else -1)
    count = larger(-((start - stop) // step), 0)
    first = start if step > 0 else smaller(larger(start + (count - 1) * step, 0), extent)
    return first, count, step if highest(count) > 1 else 1


def pad(
    x: Operand,
    low: Sequence[int],
    high: Sequence[int],
    fill: Operand = 0,
    interior: int | Sequence[int] = 0,
) -> Tensor:
    """Negative edges crop."""
    x, fill = same_type(as_tensor(x), fill)
    between = per_axis(interior, x.ndim)
    if len(low) == len(high) == x.ndim and not any((*low, *high, *between)):
        return x
    return emit("pad", x, reshape(fill, ()), low=low, high=high, interior=between)


def pad_to(x: Tensor, length: int, fill: Operand = 0, axis: int = -1) -> Tensor:
    """Pads or crops the end of one axis."""
    high = [0] * x.ndim
    high[axis] = length - x.shape[axis]
    return pad(x, [0] * x.ndim, high, fill)


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Tensor:
    if not parts:
        refuse("there is nothing to concatenate")
    tensors = same_type(*parts)
    axis = axis_in(axis, tensors[0].ndim)
    return _joined([tensor for tensor in tensors if tensor.size] or tensors, axis)


def _joined(tensors: Sequence[Tensor], axis: int) -> Tensor:
    if len(tensors) == 1:
        return tensors[0]
    middle = len(tensors) // 2
    halves = _joined(tensors[:middle], axis), _joined(tensors[middle:], axis)
    return emit("concatenate", *halves, dimension=axis)


def stack(parts: Sequence[Operand], axis: int = 0) -> Tensor:
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def split(x: Operand, sizes: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Cut into that many equal parts, or into parts of those sizes."""
    x = as_tensor(x)
    extent = x.shape[axis_in(axis, x.ndim)]
    lengths = [extent // max(sizes, 1)] * sizes if isinstance(sizes, int) else list(sizes)
    if sum(lengths) != extent or any(length < 0 for length in lengths):
        refuse(f"an axis of {extent} cannot be split into {sizes}")
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [slice_axis(x, axis, start, stop) for start, stop in bounds]


def tile(x: Operand, repeats: Sequence[int]) -> Tensor:
    """Takes one count for each axis."""
    x = as_tensor(x)
    if len(repeats) != x.ndim:
        refuse(f"{x.type} cannot be tiled by {list(repeats)}")
    pairs = [(as_extent(count), extent) for count, extent in zip(repeats, x.shape, strict=True)]
    spread = broadcast_in_dim(x, list(itertools.chain(*pairs)), range(1, 2 * x.ndim, 2))
    return reshape(spread, [count * extent for count, extent in pairs])


def dynamic_slice(x: Operand, start: Operand, size: int, axis: int = 0) -> Tensor:
    """`size` elements from `start`, which is clamped. The axis is kept."""
    x = as_tensor(x)
    axis = axis_in(axis, x.ndim)
    shape = with_extent(x.shape, axis, size)
    return emit("dynamic_slice", x, as_indices(reshape(start, ())), shape=shape, dimension=axis)


def dynamic_update_slice(x: Operand, update: Operand, start: Operand, axis: int = 0) -> Tensor:
    x, update = same_type(x, update)
    axis = axis_in(axis, x.ndim)
    return emit("dynamic_update_slice", x, update, as_indices(reshape(start, ())), dimension=axis)


def take(x: Operand, indices: Operand, axis: int = 0) -> Tensor:
    """`dsp.gather`. Indices are clamped, so a negative one does not count from the end."""
    x = as_tensor(x)
    return emit("gather", x, as_indices(indices), axis=axis_in(axis, x.ndim))


def scatter(x: Operand, indices: Operand, updates: Operand, combine: str = "replace") -> Tensor:
    x, updates = same_type(x, updates)
    return emit("scatter", x, as_indices(indices), updates, combine=combine)


def as_indices(indices: Operand) -> Tensor:
    """Integers as i32. One that does not fit saturates, and so stays out of every range."""
    tensor = as_tensor(indices)
    if tensor.dtype.kind not in "iu":
        return tensor
    own, limits = np.iinfo(tensor.dtype), np.iinfo(I32)
    if own.max > limits.max:
        tensor = emit("minimum", tensor, full(tensor.shape, limits.max, tensor.dtype))
    if own.min < limits.min:
        tensor = emit("maximum", tensor, full(tensor.shape, limits.min, tensor.dtype))
    return tensor.astype(I32)
