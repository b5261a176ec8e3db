"""Where the largest elements are. Ties go to the lower index, and NaN is the largest value."""

import math

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import highest, lowest
from rowcast.dialects.types import F32, I32, I64
from rowcast.frontends.composites.indexing import positions_along, take_along_axis
from rowcast.support.integers import ceil_div, power_of_two_from

# A pick by blocks takes a dozen small kernels, which cost as much as two passes over so many.
_BLOCK, _FEWEST_BLOCKS = 64, 32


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
    """The best `count` values in order, and their indices."""
    axis = b.axis_in(axis, x.ndim)
    size = x.shape[axis]
    if highest(count - size) > 0 >= lowest(count - size):
        b.check(b.constant(size) >= count, f"the top {count} cannot be taken from {size}")
    elif lowest(count) < 0 or count > size:
        b.refuse(f"the top {count} cannot be taken from an axis of {size}")
    rows = b.moveaxis(x, axis, -1)
    keys = _ordered_keys(rows) if largest else ~_ordered_keys(rows)
    keys = b.at_bounds(keys, np.iinfo(keys.dtype).min, [x.ndim - 1])
    picked = b.zeros((highest(count), *keys.shape[:-1]), I32)
    if picked.size:
        is_long = highest(size) >= _FEWEST_BLOCKS * _BLOCK and highest(count) > 1
        picked = (_picks_by_blocks if is_long else _picks)(keys, picked)
    indices = b.moveaxis(b.with_shape(picked, (count, *rows.shape[:-1])), 0, axis)
    return take_along_axis(x, indices, axis), indices


def _picks(keys: Tensor, picked: Tensor) -> Tensor:
    """Each pick is the best of all that come after the last in the order."""
    positions, column = positions_along(keys.shape[-1], -1, keys.ndim), (*keys.shape[:-1], 1)

    def pick_next(counter: Tensor, carried: list[Tensor]) -> list[Tensor]:
        key, index, picked = carried
        key, index = _best(keys, positions, _after(keys, positions, key, index))
        return [key, index, b.dynamic_update_slice(picked, b.moveaxis(index, -1, 0), counter)]

    start = [b.full(column, np.iinfo(keys.dtype).max, keys.dtype), b.full(column, -1, I32), picked]
    return b.for_loop(picked.shape[0], pick_next, start)[-1]


def _picks_by_blocks(keys: Tensor, picked: Tensor) -> Tensor:
    """Each block's best is kept. A pick is the best of those, and only its block is read again."""
    size = keys.shape[-1]
    width = max(_BLOCK, power_of_two_from(math.isqrt(size)))
    high = [*[0] * (keys.ndim - 1), -size % width]
    blocks = b.pad(keys, [0] * keys.ndim, high, np.iinfo(keys.dtype).min).reshape(-1, width)
    count, within = ceil_div(size, width), b.iota((1, width), 1)
    firsts, numbers = b.iota((blocks.shape[0] // count, 1)) * count, b.iota((1, count), 1)
    bests, places = (each.reshape(-1, count) for each in _best(blocks, within))

    def pick_next(counter: Tensor, carried: list[Tensor]) -> list[Tensor]:
        bests, places, picked = carried
        key, index = _best(bests, places)
        number = index >> width.bit_length() - 1
        block, positions = b.take(blocks, (firsts + number)[:, 0], 0), (index & -width) + within
        runner_up = _best(block, positions, _after(block, positions, key, index))
        kept = [
            b.where(numbers == number, *pair)
            for pair in zip(runner_up, (bests, places), strict=True)
        ]
        return [*kept, b.dynamic_update_slice(picked, index.reshape(1, *picked.shape[1:]), counter)]

    return b.for_loop(picked.shape[0], pick_next, [bests, places + numbers * width, picked])[-1]


def _after(keys: Tensor, positions: Tensor, key: Tensor, index: Tensor) -> Tensor:
    return (keys < key) | ((keys == key) & (positions > index))


def _best(keys: Tensor, positions: Tensor, remains: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The largest key that remains, and its first position. With none, the least and the last."""
    candidates = keys if remains is None else b.where(remains, keys, np.iinfo(keys.dtype).min)
    key = candidates.max(-1, keepdims=True)
    is_best = keys == key if remains is None else remains & (keys == key)
    return key, b.where(is_best, positions, np.iinfo(I32).max).min(-1, keepdims=True)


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
