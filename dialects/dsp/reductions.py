"""Ops that combine many elements into one."""

import itertools
from collections.abc import Iterator

import numpy as np

from rowcast.dialects.dsp.definition import (
    AttributeKind,
    Group,
    OpDef,
    require,
    require_axes,
    require_lengths,
)
from rowcast.dialects.sizes import larger
from rowcast.dialects.types import F16, F32, Array, DType, Shape, TensorType

KINDS: dict[str, np.ufunc] = {
    "add": np.add,
    "multiply": np.multiply,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
}


def identity(kind: str, dtype: DType) -> Array:
    """The reduction of no elements."""
    if kind == "and":
        return np.asarray(~np.zeros((), dtype))
    if kind not in ("maximum", "minimum"):
        return np.asarray(kind == "multiply").astype(dtype)
    if dtype.kind == "f":
        return np.asarray(-np.inf if kind == "maximum" else np.inf, dtype)
    limits = np.iinfo(dtype)
    return np.asarray(limits.min if kind == "maximum" else limits.max, dtype)


def window_counts(extents: Shape, window: Shape, strides: Shape, dilations: Shape) -> Shape:
    """In how many places a window fits along each axis."""
    require_lengths(len(extents), window=window, strides=strides, dilations=dilations)
    require(
        all(step >= 1 for step in window + strides + dilations),
        "window sizes, strides and dilations must be positive",
    )
    return tuple(
        larger((extent - (size - 1) * dilation - 1) // stride + 1, 0)
        for extent, size, stride, dilation in zip(extents, window, strides, dilations, strict=True)
    )


def window_taps(
    counts: Shape, window: Shape, strides: Shape, dilations: Shape
) -> Iterator[tuple[slice, ...]]:
    """For each element of a window, in row-major order, the slice of the input that it sees."""
    per_axis = [
        [slice(tap * dilation, tap * dilation + count * stride, stride) for tap in range(size)]
        for count, size, stride, dilation in zip(counts, window, strides, dilations, strict=True)
    ]
    return itertools.product(*per_axis)


def _require_kind(kind: str, dtype: DType) -> None:
    require(kind in KINDS, f"kind must be one of {' '.join(KINDS)}")
    defined_on = "iub" if kind in ("and", "or") else "fiu"
    require(dtype.kind in defined_on, f"{kind} is not defined on {dtype}")


def _working_type(dtype: DType) -> DType:
    return F32 if dtype == F16 else dtype


def _reduce_type(x: TensorType, *, kind: str, dimensions: Shape) -> TensorType:
    _require_kind(kind, x.dtype)
    require_axes(dimensions, x.ndim)
    kept = tuple(extent for axis, extent in enumerate(x.shape) if axis not in dimensions)
    return TensorType(kept, x.dtype)


def _reduce(x: Array, *, kind: str, dimensions: Shape) -> Array:
    # NumPy sums outer axes one element at a time, so a long fp32 sum needs a wider total.
    working = np.dtype(np.float64) if kind == "add" and x.dtype.kind == "f" else x.dtype
    total = KINDS[kind].reduce(x, dimensions, working, initial=identity(kind, x.dtype)[()])
    return np.asarray(total).astype(x.dtype)


def _window_type(
    x: TensorType, *, kind: str, window: Shape, strides: Shape, dilations: Shape
) -> TensorType:
    _require_kind(kind, x.dtype)
    return TensorType(window_counts(x.shape, window, strides, dilations), x.dtype)


def _window(x: Array, *, kind: str, window: Shape, strides: Shape, dilations: Shape) -> Array:
    counts = window_counts(x.shape, window, strides, dilations)
    total = np.full(counts, identity(kind, x.dtype), _working_type(x.dtype))
    for tap in window_taps(counts, window, strides, dilations):
        KINDS[kind](total, x[tap], out=total)
    return total.astype(x.dtype)


DEFINITIONS = (
    OpDef(
        "reduce",
        Group.REDUCTION,
        "Combines x along `dimensions`, in no set order, and drops those axes. "
        "`kind` is add, multiply, maximum, minimum, and or or.",
        ("x",),
        _reduce_type,
        _reduce,
        {"kind": AttributeKind.STRING, "dimensions": AttributeKind.INTS},
    ),
    OpDef(
        "reduce_window",
        Group.REDUCTION,
        "Combines each window that lies wholly inside x, as `reduce` does.",
        ("x",),
        _window_type,
        _window,
        {
            "kind": AttributeKind.STRING,
            "window": AttributeKind.INTS,
            "strides": AttributeKind.INTS,
            "dilations": AttributeKind.INTS,
        },
    ),
)
