"""The two contractions. Their result may be wider than their operands."""

import math
from collections.abc import Sequence

import numpy as np

from rowcast.dialects.dsp.definition import (
    AttributeKind,
    Group,
    OpDef,
    require,
    require_axes,
    require_lengths,
)
from rowcast.dialects.dsp.movement import pad
from rowcast.dialects.dsp.reductions import window_counts, window_taps
from rowcast.dialects.types import F16, F32, I8, I32, U8, Array, DType, Shape, TensorType


def free_axes(rank: int, batching: Sequence[int], contracting: Sequence[int]) -> Shape:
    """The axes of a product's operand that it neither batches nor contracts."""
    return tuple(axis for axis in range(rank) if axis not in batching and axis not in contracting)


def _require_dtypes(lhs: TensorType, rhs: TensorType, dtype: DType) -> None:
    operands = {lhs.dtype, rhs.dtype}
    require(
        (operands == {dtype} and dtype.kind != "b")
        or (operands <= {F16, F32} and dtype == F32)
        or (operands == {I8, F32} and dtype == F32)
        or (operands <= {I8, U8} and dtype == I32),
        "the types must be equal numbers, f16 or f32 -> f32, f32 x i8 -> f32, or "
        "bytes x bytes -> i32",
    )


def _working_type(operand: DType, dtype: DType) -> DType:
    """Floats sum in fp32 or more; bytes exactly, and fast, in fp64; wider integers wrap."""
    if dtype.kind == "f":
        return np.promote_types(dtype, F32)
    return np.dtype(np.float64 if operand.itemsize == 1 else np.int64)


def _finish(total: Array, dtype: DType) -> Array:
    return total.astype(dtype if dtype.kind == "f" else np.int64, copy=False).astype(dtype)


def _extents(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(shape[axis] for axis in axes)


def _dot_type(
    lhs: TensorType,
    rhs: TensorType,
    *,
    dtype: DType,
    lhs_batching: Shape,
    rhs_batching: Shape,
    lhs_contracting: Shape,
    rhs_contracting: Shape,
) -> TensorType:
    _require_dtypes(lhs, rhs, dtype)
    require_axes(lhs_batching + lhs_contracting, lhs.ndim)
    require_axes(rhs_batching + rhs_contracting, rhs.ndim)
    batch = _extents(lhs.shape, lhs_batching)
    require(batch == _extents(rhs.shape, rhs_batching), "the batched axes differ")
    require(
        _extents(lhs.shape, lhs_contracting) == _extents(rhs.shape, rhs_contracting),
        "the contracted axes differ",
    )
    rows = _extents(lhs.shape, free_axes(lhs.ndim, lhs_batching, lhs_contracting))
    columns = _extents(rhs.shape, free_axes(rhs.ndim, rhs_batching, rhs_contracting))
    return TensorType(batch + rows + columns, dtype)


def _grouped(x: Array, *groups: Shape) -> Array:
    """x with each group of axes made into one axis."""
    ordered = x.transpose([axis for group in groups for axis in group])
    return ordered.reshape([math.prod(_extents(x.shape, group)) for group in groups])


def _dot(
    lhs: Array,
    rhs: Array,
    *,
    dtype: DType,
    lhs_batching: Shape,
    rhs_batching: Shape,
    lhs_contracting: Shape,
    rhs_contracting: Shape,
) -> Array:
    rows = free_axes(lhs.ndim, lhs_batching, lhs_contracting)
    columns = free_axes(rhs.ndim, rhs_batching, rhs_contracting)
    working = _working_type(lhs.dtype, dtype)
    left = _grouped(lhs, lhs_batching, rows, lhs_contracting).astype(working, copy=False)
    right = _grouped(rhs, rhs_batching, rhs_contracting, columns).astype(working, copy=False)
    shape = _extents(lhs.shape, lhs_batching + rows) + _extents(rhs.shape, columns)
    return _finish(left @ right, dtype).reshape(shape)


def _convolution_type(
    x: TensorType,
    w: TensorType,
    *,
    dtype: DType,
    strides: Shape,
    dilations: Shape,
    low: Shape,
    high: Shape,
    groups: int,
) -> TensorType:
    _require_dtypes(x, w, dtype)
    require(3 <= x.ndim == w.ndim <= 5, "input and filter need the same 1 to 3 spatial axes")
    require_lengths(x.ndim - 2, low=low, high=high)
    require(min(low + high) >= 0, "padding cannot be negative")
    require(
        groups >= 1 and x.shape[-1] == groups * w.shape[-2] and w.shape[-1] % groups == 0,
        f"the channels do not fit the filter in {groups} group(s)",
    )
    padded = tuple(map(sum, zip(x.shape[1:-1], low, high, strict=True)))
    spatial = window_counts(padded, w.shape[:-2], strides, dilations)
    return TensorType((x.shape[0], *spatial, w.shape[-1]), dtype)


def _convolution(
    x: Array,
    w: Array,
    *,
    dtype: DType,
    strides: Shape,
    dilations: Shape,
    low: Shape,
    high: Shape,
    groups: int,
) -> Array:
    working = _working_type(x.dtype, dtype)
    edges = {"low": (0, *low, 0), "high": (0, *high, 0), "interior": (0,) * x.ndim}
    padded = pad(x.astype(working), np.zeros((), working), **edges)
    window, (depth, features) = w.shape[:-2], w.shape[-2:]
    spatial = window_counts(padded.shape[1:-1], window, strides, dilations)
    pixels = len(x) * math.prod(spatial)
    filters = w.astype(working).reshape(math.prod(window), depth, groups, features // groups)
    total = np.zeros((pixels, groups, features // groups), working)
    taps = window_taps(spatial, window, strides, dilations)
    for tap, weights in zip(taps, filters, strict=True):
        patch = padded[:, *tap].reshape(pixels, groups, depth)
        if depth == 1:
            total += patch * weights
        else:
            total += (patch.swapaxes(0, 1) @ weights.swapaxes(0, 1)).swapaxes(0, 1)
    return _finish(total, dtype).reshape(len(x), *spatial, features)


DEFINITIONS = (
    OpDef(
        "dot_general",
        Group.PRODUCT,
        "A batched matrix product. The result's axes are the batched ones, the free ones of lhs, "
        "and the free ones of rhs. It may widen: f16 to f32, and i8 or ui8 to i32. An f32 "
        "operand may also meet an i8 one, which holds narrow weights.",
        ("lhs", "rhs"),
        _dot_type,
        _dot,
        dict.fromkeys(
            ("lhs_batching", "rhs_batching", "lhs_contracting", "rhs_contracting"),
            AttributeKind.INTS,
        ),
        stated=("dtype",),
    ),
    OpDef(
        "convolution",
        Group.PRODUCT,
        "[N, spatial..., C] by [spatial..., C / groups, F] gives [N, spatial..., F], over 1 to 3 "
        "spatial axes that are padded with zeros. It widens as `dot_general` does.",
        ("x", "w"),
        _convolution_type,
        _convolution,
        dict.fromkeys(("strides", "dilations", "low", "high"), AttributeKind.INTS)
        | {"groups": AttributeKind.INT},
        stated=("dtype",),
    ),
)
