"""How the elements that a vector's lanes want are loaded and stored.

No access touches a byte outside the span of those elements, so a caller's tensors need no margin
and threads never meet.
"""

from collections.abc import Sequence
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


Spread = tuple[tuple[int, int, int], ...]
"""For each loop in the lanes: its iterations, and the lanes and elements between two of them."""


def spread_of(mapping: Mapping, strides: Sequence[int], counts: Sequence[int]) -> Spread:
    return tuple((counts[loop], unit, strides[loop]) for loop, unit in mapping.lane_strides.items())


@cache
def loaded_pieces(spread: Spread, width: int) -> tuple[Piece, ...]:
    """A load may skip elements, as long as it fits a register."""
    return _pieces(spread, width, width)


@cache
def stored_pieces(spread: Spread, width: int) -> tuple[Piece, ...]:
    return _pieces(spread, width, 1)


def _pieces(spread: Spread, width: int, widest_step: int) -> tuple[Piece, ...]:
    choices = [[(at * stride, at * unit) for at in range(count)] for count, unit, stride in spread]
    wanted = sorted(
        (sum(offset for offset, _ in choice), sum(lane for _, lane in choice))
        for choice in product(*choices)
    )
    groups: list[list[tuple[int, int]]] = []
    for offset, lane in wanted:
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
