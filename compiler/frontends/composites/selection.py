"""Selections whose length depends on the data. It is bounded by that of the operand."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Operand, Tensor
from rowcast.dialects.sizes import highest
from rowcast.dialects.types import I32
from rowcast.frontends.composites.cumulative import accumulate
from rowcast.frontends.composites.indexing import take_along_axis
from rowcast.frontends.composites.ranking import argmax, sort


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


def suppress(
    boxes: Tensor, scores: Tensor, is_candidate: Tensor, most: int, overlap: Operand
) -> Tensor:
    """Non-maximum suppression. Gives [..., most] indices, best first, and then -1.

    `boxes` is [..., n, 4], two opposite corners, and broadcasts to the scores, [..., n]. A box is
    dropped if its intersection over union with a better one is more than `overlap`.
    """
    lows, highs = (end(boxes[..., :2], boxes[..., 2:]) for end in (b.minimum, b.maximum))
    sides = [b.broadcast_to(x[..., at], scores.shape) for x in (lows, highs) for at in (0, 1)]

    def pick(step: Tensor, carried: list[Tensor]) -> list[Tensor]:
        remains, picks = carried
        top = b.where(remains, scores, -np.inf).max(-1, keepdims=True)
        best = argmax((remains & (scores == top)).astype(I32), -1, keepdims=True)
        chosen = [take_along_axis(side, best, -1) for side in sides]
        stays = ~(intersection_over_union(sides, chosen) > overlap)
        found = b.where(remains.any(-1, keepdims=True), best, -1)
        remains &= stays & (b.iota(scores.shape, -1) != best)
        return [remains, b.dynamic_update_slice(picks, found, step, -1)]

    most = min(most, highest(scores.shape[-1]))
    return b.for_loop(most, pick, [is_candidate, b.full((*scores.shape[:-1], most), -1, I32)])[1]


def intersection_over_union(first: list[Tensor], second: list[Tensor]) -> Tensor:
    """Boxes are four tensors: the low end on both axes, then the high. 0 if one has no area."""
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)]
    height, width = (
        b.relu(b.minimum(first[at + 2], second[at + 2]) - b.maximum(first[at], second[at]))
        for at in (0, 1)
    )
    shared = height * width
    return b.where((areas[0] > 0) & (areas[1] > 0), shared / (areas[0] + areas[1] - shared), 0)
