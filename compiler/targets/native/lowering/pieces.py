"""How the elements that a vector's lanes want are loaded and stored.

No access touches a byte outside the span of those elements, so a caller's tensors need no margin
and threads never meet.
"""

import operator
from dataclasses import dataclass
from functools import cache
from itertools import product

from rowcast.passes.plan.nest import Mapping


@dataclass(frozen=True)
class Piece:
    """One access of `count` elements, from `start` elements past lane 0's."""

    start: int
    count: int
    lanes: tuple[tuple[int, int], ...]
    """Each lane that it serves, with the position of that lane's element."""

    @property
    def in_order(self) -> bool:
        return all(lane == position for lane, position in self.lanes)


Spread = tuple[tuple[int, int], ...]
"""For each lane that is in use: how many elements from lane 0's its own lies, and the lane."""


@cache
def spread_of(
    mapping: Mapping, strides: tuple[int, ...], counts: tuple[int, ...], in_words: bool = False
) -> Spread:
    """With `in_words`, the lanes are the narrow elements of a `dot`'s factor."""
    widths = mapping.in_lanes(counts)
    rows = [(loop, widths[loop], unit, 1) for loop, unit in mapping.lane_strides.items()]
    rows, found = list(mapping.spread) if in_words else rows, []
    for choice in product(*(range(row[1]) for row in rows)):
        iterations, lane = [0] * len(counts), 0
        for at, (loop, _, unit, step) in zip(choice, rows, strict=True):
            iterations[loop], lane = iterations[loop] + at * step, lane + at * unit
        if all(map(operator.lt, iterations, counts)):
            found.append((sum(map(operator.mul, iterations, strides)), lane))
    return tuple(sorted(found))


@cache
def loaded_pieces(spread: Spread, width: int) -> tuple[Piece, ...]:
    """A load may skip elements, as long as it fits a register."""
    return _pieces(spread, width, width)


@cache
def stored_pieces(spread: Spread, width: int) -> tuple[Piece, ...]:
    return _pieces(spread, width, 1)


def _pieces(spread: Spread, width: int, widest_step: int) -> tuple[Piece, ...]:
    groups: list[list[tuple[int, int]]] = []
    for offset, lane in spread:
        last = groups[-1] if groups else []
        if not last or offset >= last[0][0] + width or offset > last[-1][0] + widest_step:
            groups.append([])
        groups[-1].append((offset, lane))
    return tuple(
        Piece(
            group[0][0],
            group[-1][0] - group[0][0] + 1,
            tuple((lane, offset - group[0][0]) for offset, lane in group),
        )
        for group in groups
    )
