"""Selections whose length depends on the data. It is bounded by that of the operand."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I32
from rowcast.frontends.composites.cumulative import accumulate
from rowcast.frontends.composites.ranking import sort


def positions_of(flags: Tensor, name: str) -> Tensor:
    """`np.flatnonzero` of a vector. `name` is that of the result's size."""
    if flags.array is not None:
        return b.constant(np.flatnonzero(flags.array), I32)
    flags = b.at_bounds(flags, False)
    ranks = accumulate(flags.astype(I32), 0)
    places = b.where(flags, ranks - 1, -1)
    found = b.scatter(b.zeros(flags.shape, I32), places, b.iota(flags.shape))
    return b.with_shape(found, (b.run_time_size(ranks[-1], name, flags.size),))


def non_zero(x: Tensor, name: str) -> Tensor:
    """`np.argwhere`."""
    flags = b.at_bounds(x != x.dtype.type(0), False)
    places, columns = positions_of(flags.reshape(-1), name), []
    for extent in reversed(flags.shape or (1,)):
        columns.append(b.remainder(places, max(extent, 1)))
        places /= max(extent, 1)
    return b.stack(columns[::-1], 1)


def unique(rows: Tensor, is_sorted: bool, name: str) -> tuple[Tensor, Tensor, Tensor]:
    """Of a matrix's distinct rows: where each first stands, which each row is, and their counts."""
    order = b.iota(rows.shape[:1])
    for column in reversed(range(rows.shape[1])):
        order = b.take(order, sort(b.take(rows[:, column], order))[1])
    ranked, numbers = b.take(rows, order), b.iota(order.shape)
    is_new = (ranked != b.take(ranked, numbers - 1)).any(1) | (numbers == 0)
    starts = positions_of(is_new, name)
    firsts, distinct = b.take(order, starts), b.iota(starts.shape)
    ends = b.where(distinct == starts.shape[0] - 1, rows.shape[0], b.take(starts, distinct + 1))
    inverse = b.scatter(numbers, order, accumulate(is_new.astype(I32), 0) - 1)
    if is_sorted:
        return firsts, inverse, ends - starts
    firsts, moves = sort(firsts)
    renumbered = b.scatter(distinct, moves, distinct)
    return firsts, b.take(renumbered, inverse), b.take(ends - starts, moves)
