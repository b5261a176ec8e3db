"""Products and reductions."""

import math
from collections.abc import Sequence

from numpy.typing import DTypeLike

from rowcast.dialects.build.builder import emit, refuse
from rowcast.dialects.build.constants import as_tensor
from rowcast.dialects.build.movement import (
    broadcast_shapes,
    expand_dims,
    pad,
    squeeze,
    transpose,
)
from rowcast.dialects.build.operands import axes_in, per_axis, same_type
from rowcast.dialects.build.tensor import Axes, Operand, Tensor
from rowcast.dialects.sizes import larger, smaller
from rowcast.dialects.types import BOOL, F16, F32, I64, U64

AxisPairs = tuple[Sequence[int], Sequence[int]]

_ON_BOOLS = {"maximum": "or", "minimum": "and"}
_SUMMED_IN = {"i": I64, "u": U64}
"""The types in which a mean adds up integers, so that their sum does not wrap."""


def _factors(lhs: Operand, rhs: Operand, dtype: DTypeLike | None) -> list[Tensor]:
    """A product that widens may mix signed and unsigned bytes, so its operands keep their types."""
    return same_type(lhs, rhs) if dtype is None else [as_tensor(lhs), as_tensor(rhs)]


def dot_general(
    lhs: Operand,
    rhs: Operand,
    contracting: AxisPairs,
    batching: AxisPairs = ((), ()),
    dtype: DTypeLike | None = None,
) -> Tensor:
    """Each pair is (axes of lhs, axes of rhs). The result has the batch, then each side's rest."""
    lhs, rhs = _factors(lhs, rhs, dtype)
    return emit(
        "dot_general",
        lhs,
        rhs,
        dtype=lhs.dtype if dtype is None else dtype,
        lhs_batching=axes_in(batching[0], lhs.ndim),
        rhs_batching=axes_in(batching[1], rhs.ndim),
        lhs_contracting=axes_in(contracting[0], lhs.ndim),
        rhs_contracting=axes_in(contracting[1], rhs.ndim),
    )


def matmul(lhs: Operand, rhs: Operand, dtype: DTypeLike | None = None) -> Tensor:
    """`np.matmul`. A leading axis that only one side has is a free axis, and not a broadcast."""
    lhs, rhs = _factors(lhs, rhs, dtype)
    if lhs.ndim == 0 or rhs.ndim == 0:
        refuse("a matrix product needs operands of rank 1 or more")
    if rhs.ndim <= 2 or lhs.ndim == 1:
        return dot_general(lhs, rhs, ([-1], [max(rhs.ndim - 2, 0)]), dtype=dtype)
    batch = broadcast_shapes(lhs.shape[:-2], rhs.shape[:-2])
    rank = len(batch)
    lhs, rhs = (x.reshape((1,) * (rank + 2 - x.ndim) + x.shape) for x in (lhs, rhs))
    shared = [axis for axis in range(rank) if (lhs.shape[axis] == 1) == (rhs.shape[axis] == 1)]
    of_lhs = [axis for axis in range(rank) if axis not in shared and rhs.shape[axis] == 1]
    of_rhs = [axis for axis in range(rank) if axis not in shared and lhs.shape[axis] == 1]
    batching = (
        [sorted(shared + of_lhs).index(axis) for axis in shared],
        [sorted(shared + of_rhs).index(axis) for axis in shared],
    )
    product = dot_general(squeeze(lhs, of_rhs), squeeze(rhs, of_lhs), ([-1], [-2]), batching, dtype)
    order = [*shared, *of_lhs, rank, *of_rhs, rank + 1]
    return transpose(product, [order.index(axis) for axis in range(rank + 2)])


def convolution(
    x: Operand,
    w: Operand,
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
    low: int | Sequence[int] = 0,
    high: int | Sequence[int] = 0,
    groups: int = 1,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """[N, spatial..., C] by [spatial..., C / groups, F]. Negative padding crops."""
    x, w = _factors(x, w, dtype)
    count = x.ndim - 2
    edges = per_axis(low, count), per_axis(high, count)
    crop_low, crop_high = ([0, *(smaller(width, 0) for width in edge), 0] for edge in edges)
    return emit(
        "convolution",
        pad(x, crop_low, crop_high) if any(crop_low + crop_high) else x,
        w,
        dtype=x.dtype if dtype is None else dtype,
        strides=per_axis(strides, count),
        dilations=per_axis(dilations, count),
        low=[larger(width, 0) for width in edges[0]],
        high=[larger(width, 0) for width in edges[1]],
        groups=groups,
    )


def reduce(x: Operand, kind: str, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`kind` is add, multiply, maximum, minimum, and or or. No axis means all; () means none."""
    x = as_tensor(x)
    axes = sorted(axes_in(axis, x.ndim))
    if not axes:
        return x
    kind = _ON_BOOLS.get(kind, kind) if x.dtype == BOOL else kind
    result = emit("reduce", x, kind=kind, dimensions=axes)
    return expand_dims(result, axes) if keepdims else result


def mean(x: Operand, axis: Axes = None, keepdims: bool = False) -> Tensor:
    x = as_tensor(x)
    count = math.prod(x.shape[position] for position in axes_in(axis, x.ndim))
    wide = x.astype(F32 if x.dtype == F16 else _SUMMED_IN.get(x.dtype.kind, x.dtype))
    return (reduce(wide, "add", axis, keepdims) / count).astype(x.dtype)


def reduce_window(
    x: Operand,
    kind: str,
    window: Sequence[int],
    strides: int | Sequence[int] = 1,
    dilations: int | Sequence[int] = 1,
) -> Tensor:
    """The window spans every axis. There is no padding: pad first."""
    x = as_tensor(x)
    return emit(
        "reduce_window",
        x,
        kind=_ON_BOOLS.get(kind, kind) if x.dtype == BOOL else kind,
        window=window,
        strides=per_axis(strides, x.ndim),
        dilations=per_axis(dilations, x.ndim),
    )
