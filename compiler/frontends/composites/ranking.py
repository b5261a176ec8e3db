"""Where the largest elements are. Ties go to the lower index, and NaN is the largest value."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I32, I64
from rowcast.frontends.composites.indexing import positions_along, take_along_axis


def argmax(
    x: Tensor, axis: int, keepdims: bool = False, smallest: bool = False, last: bool = False
) -> Tensor:
    """`np.argmax`, or with `smallest`, `np.argmin`. `last` gives ties to the higher index."""
    size = x.shape[b.axis_in(axis, x.ndim)]
    if size == 0:
        b.refuse("an empty axis has no largest or smallest element")
    is_best = x == b.reduce(x, "minimum" if smallest else "maximum", axis, keepdims=True)
    if x.dtype.kind == "f":
        is_best |= b.isnan(x)
    positions = positions_along(size, axis, x.ndim)
    if last:
        return b.where(is_best, positions, 0).max(axis, keepdims)
    return b.where(is_best, positions, size - 1).min(axis, keepdims)


def top_k(x: Tensor, count: int, axis: int = -1, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The best `count` values in order, and their indices. It makes one pass over x for each."""
    axis = b.axis_in(axis, x.ndim)
    size = x.shape[axis]
    if not 0 <= count <= size:
        b.refuse(f"the top {count} cannot be taken from an axis of {size}")
    rows = b.moveaxis(x, axis, -1)
    keys = _ordered_keys(rows) if largest else ~_ordered_keys(rows)
    positions, limits = positions_along(size, -1, x.ndim), np.iinfo(keys.dtype)

    def pick_next(counter: Tensor, carried: list[Tensor]) -> list[Tensor]:
        key, index, picked = carried
        remains = (keys < key) | ((keys == key) & (positions > index))
        key = b.where(remains, keys, limits.min).max(-1, keepdims=True)
        index = b.where(remains & (keys == key), positions, size - 1).min(-1, keepdims=True)
        return [key, index, b.dynamic_update_slice(picked, b.moveaxis(index, -1, 0), counter)]

    column = (*rows.shape[:-1], 1)
    picked = b.zeros((count, *rows.shape[:-1]), I32)
    if picked.size:
        start = [b.full(column, limits.max, keys.dtype), b.full(column, -1, I32), picked]
        _, _, picked = b.for_loop(count, pick_next, start)
    indices = b.moveaxis(picked, 0, axis)
    return take_along_axis(x, indices, axis), indices


def sort(x: Tensor, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """A stable sort: the values, and the index that each came from."""
    return top_k(x, x.shape[axis], axis, largest=descending)


def _ordered_keys(x: Tensor) -> Tensor:
    """Signed integers that compare as the elements do."""
    signed = I64 if x.dtype.itemsize == 8 else I32
    limits = np.iinfo(signed)
    if x.dtype.kind == "u" and x.dtype.itemsize == signed.itemsize:
        return b.bitcast(x, signed) ^ limits.min
    if x.dtype.kind != "f":
        return x.astype(signed)
    bits = b.bitcast(x.astype(np.promote_types(x.dtype, F32)), signed)
    magnitude = bits & limits.max
    return b.where(b.isnan(x), limits.max, b.where(bits < 0, -magnitude, magnitude))
