"""Tensors of bounded shape, as static ones: each is held at its bounds, with a size beside it.

The true elements come first along every axis. The rest is padding, which may hold anything, and is
masked where an op would mix it with true elements. This is the idea of XLA's dynamic padder.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rowcast.dialects.build import size_tensors
from rowcast.dialects.build.arithmetic import clip, minimum, where
from rowcast.dialects.build.builder import Padder, current, emit, refuse, value_of
from rowcast.dialects.build.constants import constant
from rowcast.dialects.build.control import check
from rowcast.dialects.build.movement import (
    broadcast_in_dim,
    dynamic_slice,
    dynamic_update_slice,
    flip,
    iota,
    pad,
    slice_axis,
    strided_slice,
    take,
)
from rowcast.dialects.build.tensor import Operand, Tensor
from rowcast.dialects.dsp import OPS, OpDef
from rowcast.dialects.dsp.movement import with_extent
from rowcast.dialects.dsp.reductions import identity
from rowcast.dialects.sizes import NotBoundable, Size, any_bounded, highest, lowest, symbol
from rowcast.dialects.types import I32, Shape, ShapeError, TensorType

_KEEPS_ZEROS = ("transpose", "convert")
_STAND_IN_BOUND = 2


class BoundFound(Exception):
    """A size that had no bound must equal one that has. The model is to be built again."""

    def __init__(self, name: str, bound: int) -> None:
        self.name, self.bound = name, bound


def at_bounds(
    x: Tensor, fill: "Operand | None" = None, axes: Iterable[int] | None = None
) -> Tensor:
    """x as a static tensor. With a fill, that is its padding along the given axes, or along all."""
    if not any_bounded(x.shape):
        return x
    padded = Tensor.of(value_of(x))
    if fill is None or (x.is_zero_padded and _is_zero(fill)):
        return padded
    for axis in range(x.ndim) if axes is None else axes:
        if isinstance(x.shape[axis], Size):
            is_true = iota((padded.shape[axis],)) < x.shape[axis]
            padded = where(broadcast_in_dim(is_true, padded.shape, [axis]), padded, fill)
    return padded


def _is_zero(fill: Operand) -> bool:
    splat = (fill if isinstance(fill, Tensor) else constant(fill)).splat
    return splat == 0


def with_shape(padded: Tensor, shape: Sequence[int], is_zero_padded: bool = False) -> Tensor:
    """The first elements of a static tensor, along each axis as many as `shape` says."""
    fitted = _fitted(padded, tuple(map(highest, shape)))
    if not any_bounded(shape):
        return fitted
    result = Tensor(TensorType(tuple(shape), padded.element), value_of(fitted))
    result.is_zero_padded = is_zero_padded
    return result


def zero_padded(x: Tensor) -> Tensor:
    return with_shape(at_bounds(x, 0), x.shape, True)


def run_time_size(count: Tensor, name: str, most: int | None = None, least: int = 0) -> int:
    """A computed integer as an extent. With no bound, it takes that of the first that it meets."""
    padder = padder_of_graph()
    if most is None:
        if (most := padder.bounds.get(name)) is None:
            padder.unbounded.append(name)
            most = _STAND_IN_BOUND
        check(count <= most, f"the size of {name!r} is past its bound of {most}")
    scalar = clip(count.reshape(()), least, most).astype(I32)
    return symbol(name, least, most, value_of(scalar))


def padder_of_graph() -> Padder:
    padder = current().padder
    padder.emit, padder.compute = _emit, size_tensors.computed
    return padder


def _fitted(x: Tensor, shape: Shape) -> Tensor:
    zeros = [0] * x.ndim
    part = strided_slice(x, zeros, list(map(min, x.shape, shape)))
    return pad(part, zeros, [want - have for want, have in zip(shape, part.shape, strict=True)])


def _emit(definition: OpDef, tensors: list[Tensor], parameters: dict[str, Any]) -> Tensor | None:
    """None for an op that has nothing to do with sizes."""
    lists = [each for each in parameters.values() if isinstance(each, tuple)]
    is_bounded = any(map(any_bounded, [*lists, *(each.shape for each in tensors)]))
    if any(each.sizes is not None for each in tensors):
        found = None if is_bounded else size_tensors.folded(definition, tensors, parameters)
        if found is not None:
            return found
        plain = (each if each.sizes is None else size_tensors.computed(each) for each in tensors)
        return emit(definition.name, *plain, **parameters)
    if not is_bounded:
        return None
    if rule := _RULES.get(definition.name):
        return rule(*tensors, **parameters)
    stated = {"shape": tuple(map(highest, parameters["shape"]))} if "shape" in parameters else {}
    padded = emit(definition.name, *map(at_bounds, tensors), **parameters | stated)
    is_zero_padded = definition.name in _KEEPS_ZEROS and tensors[0].is_zero_padded
    return with_shape(padded, _shape_of(definition.name, *tensors, **parameters), is_zero_padded)


def _shape_of(name: str, *tensors: Tensor, **parameters: Any) -> Shape:
    try:
        result = OPS[f"dsp.{name}"].result_type([each.type for each in tensors], parameters)
    except ShapeError as error:
        refuse(f"{name} of {' and '.join(str(each.type) for each in tensors)}: {error}")
    assert result is not None
    return result.shape


def _require_equal(first: int, second: int, may_be_one: bool = False) -> None:
    """Two extents that the bounds cannot prove equal are compared at run time."""
    unbounded = current().padder.unbounded
    for one, other in ((first, second), (second, first)):
        if str(one) in unbounded and str(other) not in unbounded:
            raise BoundFound(str(one), highest(other))
    left = constant(first, I32)
    holds = (left == second) | (left == 1) if may_be_one else left == second
    if holds.array is not None and not holds.array:
        refuse(f"the sizes {first} and {second} are never equal")
    check(holds, f"the sizes {first} and {second} differ")


def _agreeing(x: Tensor, axis: int, extent: int, may_be_one: bool = False) -> Tensor:
    own = x.shape[axis]
    if own == extent or not any_bounded((own, extent)):
        return x
    may_be_one &= lowest(own) <= 1
    _require_equal(own, extent, may_be_one)
    shape = with_extent(x.shape, axis, extent)
    padded = _fitted(at_bounds(x), tuple(map(highest, shape)))
    if may_be_one:
        padded = where(constant(own, I32) == 1, slice_axis(padded, axis, 0, 1), padded)
    return with_shape(padded, shape)


def _broadcast(x: Tensor, *, shape: Shape, dimensions: Shape) -> Tensor:
    for axis, target in enumerate(dimensions):
        x = x if x.shape[axis] == 1 else _agreeing(x, axis, shape[target], may_be_one=True)
    _shape_of("broadcast_in_dim", x, shape=shape, dimensions=dimensions)
    padded = broadcast_in_dim(at_bounds(x), tuple(map(highest, shape)), dimensions)
    is_spread = _count_bounded(shape) > _count_bounded(x.shape)
    return with_shape(padded, shape, x.is_zero_padded and not is_spread)


def _count_bounded(shape: Shape) -> int:
    return sum(isinstance(extent, Size) for extent in shape)


def _segments(shape: Shape) -> list[int]:
    """The elements before the first bounded axis, and those from each bounded axis to the next."""
    segments = [1]
    for extent in shape:
        segments += [1] * isinstance(extent, Size)
        segments[-1] *= extent
    return segments


def _reshape(x: Tensor, *, shape: Shape) -> Tensor:
    padded = at_bounds(x)
    if _segments(x.shape) == _segments(shape):
        return with_shape(padded.reshape(tuple(map(highest, shape))), shape, x.is_zero_padded)
    if x.size != math.prod(shape):
        _require_equal(x.size, math.prod(shape))
    # The padding would fall among the true elements, so those are gathered, a row at a time.
    kept = 0
    while kept < min(x.ndim, len(shape)) - 1 and x.shape[-1 - kept] == shape[-1 - kept]:
        kept += 1
    source, target = x.shape[: x.ndim - kept], shape[: len(shape) - kept]
    room = tuple(map(highest, target))
    place, row, stride = constant(0), constant(0), 1
    for axis, extent in enumerate(target):
        place = place * extent + iota(room, axis)
    for extent in reversed(source):
        outer = place / clip(constant(extent, I32), 1, None)
        row, place, stride = (
            row + (place - outer * extent) * stride,
            outer,
            stride * highest(extent),
        )
    return with_shape(take(padded.reshape(stride, *padded.shape[len(source) :]), row), shape)


def _window(padded: Tensor, start: int, length: int, axis: int) -> Tensor:
    room = max(padded.shape[axis], highest(start) + length)
    padded = _fitted(padded, with_extent(padded.shape, axis, room))
    if isinstance(start, Size):
        return dynamic_slice(padded, constant(start, I32), length, axis)
    return slice_axis(padded, axis, start, start + length)


def _slice(x: Tensor, *, starts: Shape, limits: Shape, strides: Shape) -> Tensor:
    shape = _shape_of("slice", x, starts=starts, limits=limits, strides=strides)
    padded = at_bounds(x)
    for axis, (start, count, step) in enumerate(zip(starts, shape, strides, strict=True)):
        length = max((highest(count) - 1) * step + 1, 0)
        padded = slice_axis(_window(padded, start, length, axis), axis, None, None, step)
    pairs = zip(x.shape, shape, strict=True)
    is_whole = all(old == new or not any_bounded((old, new)) for old, new in pairs)
    return with_shape(padded, shape, x.is_zero_padded and is_whole)


def _reverse(x: Tensor, *, dimensions: Shape) -> Tensor:
    padded = flip(at_bounds(x), dimensions)
    for axis in dimensions:
        room = padded.shape[axis]
        padded = _window(padded, room - x.shape[axis], room, axis)
    return with_shape(padded, x.shape)


def _pad(x: Tensor, fill: Tensor, *, low: Shape, high: Shape, interior: Shape) -> Tensor:
    shape = _shape_of("pad", x, fill, low=low, high=high, interior=interior)
    padded = at_bounds(x, fill, [axis for axis in range(x.ndim) if highest(high[axis]) > 0])
    most = tuple(map(highest, low))
    spare = [
        highest(shape[axis]) - lowest(low[axis]) - size - max(size - 1, 0) * interior[axis]
        for axis, size in enumerate(padded.shape)
    ]
    padded = pad(padded, most, spare, fill, interior)
    for axis, before in enumerate(low):
        padded = _window(padded, most[axis] - before, highest(shape[axis]), axis)
    return with_shape(padded, shape)


def _concatenate(first: Tensor, second: Tensor, *, dimension: int) -> Tensor:
    for axis in set(range(min(first.ndim, second.ndim))) - {dimension}:
        second = _agreeing(second, axis, first.shape[axis])
    shape = _shape_of("concatenate", first, second, dimension=dimension)
    head, start = at_bounds(first), first.shape[dimension]
    tail = at_bounds(second, 0 if first.is_zero_padded else None)
    if not isinstance(start, Size):
        return with_shape(emit("concatenate", head, tail, dimension=dimension), shape)
    room = with_extent(head.shape, dimension, highest(start) + tail.shape[dimension])
    joined = dynamic_update_slice(_fitted(head, room), tail, constant(start, I32), dimension)
    return with_shape(joined, shape, first.is_zero_padded)


def _dynamic_slice(x: Tensor, start: Tensor, *, shape: Shape, dimension: int) -> Tensor:
    padded, size = at_bounds(x), shape[dimension]
    last = x.shape[dimension] - size
    room = with_extent(padded.shape, dimension, max(highest(last), 0) + highest(size))
    window = dynamic_slice(_fitted(padded, room), minimum(start, last), highest(size), dimension)
    return with_shape(window, shape)


def _dynamic_update_slice(x: Tensor, update: Tensor, start: Tensor, *, dimension: int) -> Tensor:
    for axis in set(range(x.ndim)) - {dimension}:
        update = _agreeing(update, axis, x.shape[axis])
    padded, size = at_bounds(x), update.shape[dimension]
    start, new = minimum(start, x.shape[dimension] - size), at_bounds(update)
    if isinstance(size, Size):
        room = highest(x.shape[dimension] - size) + highest(size)
        padded = _fitted(padded, with_extent(padded.shape, dimension, room))
        new = at_bounds(update, dynamic_slice(padded, start, highest(size), dimension), [dimension])
    return with_shape(dynamic_update_slice(padded, new, start, dimension), x.shape)


def _gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    shape, rows = _shape_of("gather", x, indices, axis=axis), at_bounds(indices)
    if isinstance(x.shape[axis], Size):
        rows = minimum(rows, x.shape[axis] - 1)
    return with_shape(take(at_bounds(x), rows, axis), shape)


def _scatter(x: Tensor, indices: Tensor, updates: Tensor, *, combine: str) -> Tensor:
    _shape_of("scatter", x, indices, updates, combine=combine)
    operands = at_bounds(x), at_bounds(indices, -1), at_bounds(updates)
    return with_shape(emit("scatter", *operands, combine=combine), x.shape)


def _reduce(x: Tensor, *, kind: str, dimensions: Shape) -> Tensor:
    shape = _shape_of("reduce", x, kind=kind, dimensions=dimensions)
    terms = at_bounds(x, identity(kind, x.dtype), dimensions)
    return with_shape(emit("reduce", terms, kind=kind, dimensions=dimensions), shape)


def _factor(x: Tensor, summed: Iterable[int]) -> Tensor:
    return at_bounds(x, 0, None if current().padder.clears_padding else summed)


def _dot(lhs: Tensor, rhs: Tensor, **parameters: Any) -> Tensor:
    for role, may_be_one in (("batching", True), ("contracting", False)):
        for left, right in zip(parameters[f"lhs_{role}"], parameters[f"rhs_{role}"], strict=False):
            if isinstance(rhs.shape[right], Size):
                rhs = _agreeing(rhs, right, lhs.shape[left], may_be_one)
            lhs = _agreeing(lhs, left, rhs.shape[right], may_be_one)
    shape = _shape_of("dot_general", lhs, rhs, **parameters)
    # Both are masked, as zero times the NaN of a padding would be no zero.
    factors = (
        _factor(x, parameters[f"{side}_contracting"]) for x, side in ((lhs, "lhs"), (rhs, "rhs"))
    )
    return with_shape(emit("dot_general", *factors, **parameters), shape)


def _convolution(x: Tensor, w: Tensor, *, low: Shape, high: Shape, **others: Any) -> Tensor:
    if any_bounded((x.shape[-1], *w.shape)):
        raise NotBoundable("the channels and the filters of a convolution cannot be bounded")
    if any_bounded((*low, *high)):
        x, low = pad(x, (0, *low, 0), (0, *high, 0)), (0,) * len(low)
        high = low
    shape = _shape_of("convolution", x, w, low=low, high=high, **others)
    image = _factor(x, range(1, x.ndim - 1))
    return with_shape(emit("convolution", image, w, low=low, high=high, **others), shape)


_RULES: dict[str, Callable[..., Tensor]] = {
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "slice": _slice,
    "reverse": _reverse,
    "pad": _pad,
    "concatenate": _concatenate,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": _scatter,
    "reduce": _reduce,
    "dot_general": _dot,
    "convolution": _convolution,
}
