"""Ops that make or rearrange elements, at places known when compiling."""

import math

import numpy as np

from rowcast.dialects.dsp.definition import (
    AttributeKind,
    Group,
    OpDef,
    require,
    require_axes,
    require_lengths,
    require_same_dtype,
)
from rowcast.dialects.sizes import larger
from rowcast.dialects.types import Array, DType, ElementType, Shape, ShapeError, TensorType


def _constant_type(*, value: Array, element: ElementType) -> TensorType:
    require(value.dtype == element.dtype, f"its value is of {value.dtype}, not of {element}")
    require(element.holds(value), f"its value has elements that {element} does not hold")
    return TensorType(value.shape, element)


def _iota_type(*, shape: Shape, dtype: DType, dimension: int) -> TensorType:
    require_axes([dimension], len(shape))
    require(dtype.kind != "b", "it is not defined on i1")
    return TensorType(shape, dtype)


def _iota(*, shape: Shape, dtype: DType, dimension: int) -> Array:
    counts = np.arange(shape[dimension]).astype(dtype)
    return _broadcast(counts, shape=shape, dimensions=(dimension,))


def _reshape_type(x: TensorType, *, shape: Shape) -> TensorType:
    if math.prod(shape) != x.size:
        raise ShapeError(f"{x.size} elements do not fill the shape {list(shape)}")
    return TensorType(shape, x.element)


def _transpose_type(x: TensorType, *, permutation: Shape) -> TensorType:
    require_lengths(x.ndim, permutation=permutation)
    require_axes(permutation, x.ndim)
    return TensorType(tuple(x.shape[axis] for axis in permutation), x.element)


def _broadcast_type(x: TensorType, *, shape: Shape, dimensions: Shape) -> TensorType:
    require_lengths(x.ndim, dimensions=dimensions)
    require_axes(dimensions, len(shape))
    if any(
        extent not in (1, shape[axis]) for extent, axis in zip(x.shape, dimensions, strict=True)
    ):
        raise ShapeError(f"it cannot be broadcast to {list(shape)}")
    return TensorType(shape, x.element)


def _broadcast(x: Array, *, shape: Shape, dimensions: Shape) -> Array:
    ordered = x.transpose(sorted(range(x.ndim), key=dimensions.__getitem__))
    index = tuple(slice(None) if axis in dimensions else None for axis in range(len(shape)))
    return np.broadcast_to(ordered[index], shape)


def _slice_type(x: TensorType, *, starts: Shape, limits: Shape, strides: Shape) -> TensorType:
    require_lengths(x.ndim, starts=starts, limits=limits, strides=strides)
    for extent, start, limit, stride in zip(x.shape, starts, limits, strides, strict=True):
        if not 0 <= start <= limit <= extent or stride < 1:
            raise ShapeError(f"{start}:{limit}:{stride} is not a range of an axis of {extent}")
    axes = zip(starts, limits, strides, strict=True)
    return TensorType(tuple(-((start - limit) // step) for start, limit, step in axes), x.element)


def _reverse_type(x: TensorType, *, dimensions: Shape) -> TensorType:
    require_axes(dimensions, x.ndim)
    return x


def _padded_shape(shape: Shape, low: Shape, high: Shape, interior: Shape) -> Shape:
    return tuple(
        before + extent + larger(extent - 1, 0) * between + after
        for extent, before, after, between in zip(shape, low, high, interior, strict=True)
    )


def _pad_type(
    x: TensorType, fill: TensorType, *, low: Shape, high: Shape, interior: Shape
) -> TensorType:
    require_lengths(x.ndim, low=low, high=high, interior=interior)
    require_same_dtype(x, fill)
    require(fill.ndim == 0, "the fill must have rank 0")
    require(all(between >= 0 for between in interior), "interior padding cannot be negative")
    shape = _padded_shape(x.shape, low, high, interior)
    require(all(extent >= 0 for extent in shape), "the padding removes more than there is")
    return TensorType(shape, x.element)


def pad(x: Array, fill: Array, *, low: Shape, high: Shape, interior: Shape) -> Array:
    result = np.full(_padded_shape(x.shape, low, high, interior), fill, x.dtype)
    source, target = [], []
    for extent, padded, before, between in zip(x.shape, result.shape, low, interior, strict=True):
        # Element i lands at before + i * step; those from first to last land inside.
        step = between + 1
        first, last = max(0, -(before // step)), min(extent - 1, (padded - 1 - before) // step)
        if first > last:
            return result
        source.append(slice(first, last + 1))
        target.append(slice(before + first * step, before + last * step + 1, step))
    result[tuple(target)] = x[tuple(source)]
    return result


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    """A shape with one axis changed."""
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _concatenate_type(a: TensorType, b: TensorType, *, dimension: int) -> TensorType:
    require_axes([dimension], min(a.ndim, b.ndim))
    require_same_dtype(a, b)
    require(
        with_extent(a.shape, dimension, 0) == with_extent(b.shape, dimension, 0),
        f"the shapes must agree on every axis but {dimension}",
    )
    total = a.shape[dimension] + b.shape[dimension]
    return TensorType(with_extent(a.shape, dimension, total), a.element)


DEFINITIONS = (
    OpDef(
        "constant",
        Group.SOURCE,
        "The tensor `value`, which spends a byte on each element of a packed type.",
        (),
        _constant_type,
        lambda *, value, element: value,
        {"value": AttributeKind.DENSE},
        stated=("element",),
    ),
    OpDef(
        "iota",
        Group.SOURCE,
        "Each element's index along `dimension`.",
        (),
        _iota_type,
        _iota,
        {"dimension": AttributeKind.INT},
        stated=("shape", "dtype"),
    ),
    OpDef(
        "reshape",
        Group.MOVEMENT,
        "The same elements, in row-major order, in the result's shape.",
        ("x",),
        _reshape_type,
        lambda x, *, shape: x.reshape(shape),
        stated=("shape",),
        takes_packed=True,
    ),
    OpDef(
        "transpose",
        Group.MOVEMENT,
        "Axis i of the result is axis `permutation[i]` of x.",
        ("x",),
        _transpose_type,
        lambda x, *, permutation: x.transpose(permutation),
        {"permutation": AttributeKind.INTS},
        takes_packed=True,
    ),
    OpDef(
        "broadcast_in_dim",
        Group.MOVEMENT,
        "Axis i of x becomes axis `dimensions[i]` of the result; it has that extent, or 1.",
        ("x",),
        _broadcast_type,
        _broadcast,
        {"dimensions": AttributeKind.INTS},
        stated=("shape",),
        takes_packed=True,
    ),
    OpDef(
        "slice",
        Group.MOVEMENT,
        "`x[start:limit:stride]` on every axis, within bounds and with positive strides.",
        ("x",),
        _slice_type,
        lambda x, *, starts, limits, strides: x[tuple(map(slice, starts, limits, strides))],
        {"starts": AttributeKind.INTS, "limits": AttributeKind.INTS, "strides": AttributeKind.INTS},
        takes_packed=True,
    ),
    OpDef(
        "reverse",
        Group.MOVEMENT,
        "x, backwards along `dimensions`.",
        ("x",),
        _reverse_type,
        lambda x, *, dimensions: np.flip(x, dimensions),
        {"dimensions": AttributeKind.INTS},
        takes_packed=True,
    ),
    OpDef(
        "pad",
        Group.MOVEMENT,
        "x with the rank-0 fill before, after and between its elements. Negative edges crop.",
        ("x", "fill"),
        _pad_type,
        pad,
        {"low": AttributeKind.INTS, "high": AttributeKind.INTS, "interior": AttributeKind.INTS},
    ),
    OpDef(
        "concatenate",
        Group.MOVEMENT,
        "a, then b, along `dimension`. A longer list is a tree of these.",
        ("a", "b"),
        _concatenate_type,
        lambda a, b, *, dimension: np.concatenate((a, b), dimension),
        {"dimension": AttributeKind.INT},
    ),
)
