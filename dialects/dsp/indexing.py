"""Ops that read or write at places known only when running. None can leave its tensor."""

import numpy as np

from rowcast.dialects.dsp.definition import (
    AttributeKind,
    Group,
    OpDef,
    require,
    require_axes,
    require_same_dtype,
)
from rowcast.dialects.dsp.movement import with_extent
from rowcast.dialects.types import I32, Array, Shape, TensorType

COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
}


def _require_window(x: TensorType, window: Shape, start: TensorType, dimension: int) -> None:
    require_axes([dimension], min(x.ndim, len(window)))
    require(start == TensorType((), I32), "the start must be a tensor<i32>")
    require(
        with_extent(window, dimension, 0) == with_extent(x.shape, dimension, 0)
        and window[dimension] <= x.shape[dimension],
        f"the window must fit along axis {dimension}, and span every other",
    )


def _window(x: Array, window: Shape, start: Array, dimension: int) -> tuple[slice, ...]:
    first = min(max(int(start), 0), x.shape[dimension] - window[dimension])
    return (*[slice(None)] * dimension, slice(first, first + window[dimension]))


def _slice_type(x: TensorType, start: TensorType, *, shape: Shape, dimension: int) -> TensorType:
    _require_window(x, shape, start, dimension)
    return TensorType(shape, x.element)


def _update_type(
    x: TensorType, update: TensorType, start: TensorType, *, dimension: int
) -> TensorType:
    require_same_dtype(x, update)
    _require_window(x, update.shape, start, dimension)
    return x


def _update(x: Array, update: Array, start: Array, *, dimension: int) -> Array:
    result = x.copy()
    result[_window(x, update.shape, start, dimension)] = update
    return result


def _gather_type(x: TensorType, indices: TensorType, *, axis: int) -> TensorType:
    require_axes([axis], x.ndim)
    require(indices.dtype == I32, "the indices must be i32")
    require(x.shape[axis] != 0 or indices.size == 0, "an empty axis has nothing to gather")
    return TensorType((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.element)


def _scatter_type(
    x: TensorType, indices: TensorType, updates: TensorType, *, combine: str
) -> TensorType:
    require(combine == "replace" or combine in COMBINERS, f"{combine!r} is no way to combine")
    require(indices.dtype == I32 and indices.ndim == 1, "the indices must be i32, of rank 1")
    require_same_dtype(x, updates)
    require(
        x.ndim > 0 and updates.shape == (indices.size, *x.shape[1:]),
        "the updates must hold one row for each index",
    )
    return x


def _scatter(x: Array, indices: Array, updates: Array, *, combine: str) -> Array:
    result = x.copy()
    inside = (indices >= 0) & (indices < len(x))
    rows, values = indices[inside], updates[inside]
    if combine == "replace":
        distinct, last = np.unique(rows[::-1], return_index=True)
        result[distinct] = values[::-1][last]
    else:
        COMBINERS[combine].at(result, rows, values)
    return result


DEFINITIONS = (
    OpDef(
        "dynamic_slice",
        Group.INDEXING,
        "A window of the result's shape, from `start` along `dimension`. The start is clamped.",
        ("x", "start"),
        _slice_type,
        lambda x, start, *, shape, dimension: x[_window(x, shape, start, dimension)],
        {"dimension": AttributeKind.INT},
        stated=("shape",),
        takes_packed=True,
    ),
    OpDef(
        "dynamic_update_slice",
        Group.INDEXING,
        "x with the update written from `start` along `dimension`. The start is clamped.",
        ("x", "update", "start"),
        _update_type,
        _update,
        {"dimension": AttributeKind.INT},
    ),
    OpDef(
        "gather",
        Group.INDEXING,
        "`np.take(x, indices, axis)`, with the indices clamped.",
        ("x", "indices"),
        _gather_type,
        lambda x, indices, *, axis: np.take(x, indices, axis, mode="clip"),
        {"axis": AttributeKind.INT},
        takes_packed=True,
    ),
    OpDef(
        "scatter",
        Group.INDEXING,
        "x with row `indices[i]` combined with `updates[i]`, in order; rows outside are dropped. "
        "`combine` is replace, add, multiply, maximum or minimum.",
        ("x", "indices", "updates"),
        _scatter_type,
        _scatter,
        {"combine": AttributeKind.STRING},
    ),
)
