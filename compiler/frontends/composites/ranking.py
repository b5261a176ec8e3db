"""Where the largest elements are. Ties go to the lower index, and NaN is the largest value."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I32, U32
from rowcast.frontends.composites.indexing import positions_along, take_along_axis

_LOWEST, _HIGHEST = np.iinfo(np.int32).min, np.iinfo(np.int32).max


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
    positions = positions_along(size, -1, x.ndim)

    def pick_next(counter: Tensor, carried: list[Tensor]) -> list[Tensor]:
        key, index, picked = carried
        remains = (keys < key) | ((keys == key) & (positions > index))
        key = b.where(remains, keys, _LOWEST).max(-1, keepdims=True)
        index = b.where(remains & (keys == key), positions, size - 1).min(-1, keepdims=True)
        return [key, index, b.dynamic_update_slice(picked, b.moveaxis(index, -1, 0), counter)]

    column = (*rows.shape[:-1], 1)
    picked = b.zeros((count, *rows.shape[:-1]), I32)
    if picked.size:
        start = [b.full(column, _HIGHEST, I32), b.full(column, -1, I32), picked]
        _, _, picked = b.for_loop(count, pick_next, start)
    indices = b.moveaxis(picked, 0, axis)
    return take_along_axis(x, indices, axis), indices


def sort(x: Tensor, axis: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    """A stable sort: the values, and the index that each came from."""
    return top_k(x, x.shape[axis], axis, largest=descending)


def _ordered_keys(x: Tensor) -> Tensor:
    """Signed integers that compare as the elements do."""
    if x.dtype == U32:
        return b.bitcast(x, I32) ^ _LOWEST
    if x.dtype.kind != "f":
        return x.astype(I32)
    bits = b.bitcast(x.astype(F32), I32)
    magnitude = bits & _HIGHEST
    return b.where(b.isnan(x), _HIGHEST, b.where(bits < 0, -magnitude, magnitude))
