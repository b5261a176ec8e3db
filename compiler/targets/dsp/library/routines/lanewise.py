"""The routines of lanewise.inc: arithmetic, functions, conversions and copies."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from rowcast.support.integers import ceil_div
from rowcast.targets.dsp.library.call import (
    MOST_WALKS,
    OUT,
    STILL,
    A,
    B,
    Code,
    Routine,
    RoutineLoop,
    Strides,
    Tile,
    added,
    chained,
    gains,
    longest,
    points,
    scaled,
    strips,
    trips,
)

_GROUP = 4
_NEXT, _MOVES = 13, slice(14, 17)
_WALK_CYCLES, _SWEEP_CYCLES = 22, 14


class _Walk(NamedTuple):
    width: int
    last_width: int
    start: Strides
    items: RoutineLoop
    sweeps: RoutineLoop
    unrolled: list[RoutineLoop]

    @property
    def groups(self) -> int:
        return ceil_div(self.items.extent, _GROUP)

    @property
    def padded(self) -> RoutineLoop:
        """The pointers step over the last group's missing items too."""
        return self.items._replace(extent=self.groups * _GROUP)


@dataclass(frozen=True)
class Lanewise(Routine):
    symbol: str
    constants: tuple[int, ...] = (0, 0)
    """The words LOW and HIGH, and any that follow them."""
    group_cycles: int = 12
    has_aligned_form: bool = False
    is_general: bool = False
    """It has only its plain form, as a user's routine does: no scalar, and no other order."""
    widest: int = 1
    """The bytes of a lane, where it computes in a wider type than it loads and stores."""

    def encode(self, tile: Tile) -> Code | None:
        lane, others, _ = tile.simplified()
        vector_bytes = tile.machine.vector_bytes
        lanes = vector_bytes // max(*lane.strides, self.widest)
        usable = [
            walks
            for walks in _coverings(lane, others, lanes)
            if sum(trips(walk.unrolled) for walk in walks) <= MOST_WALKS
            and not any(self._reads_too_far(lane, walk, vector_bytes) for walk in walks)
        ]
        if not usable:
            return None
        walks = min(usable, key=self._cycles)
        placed = [(walk, start) for walk in walks for start in points(walk.unrolled, walk.start)]
        size = lane.strides[A] or lane.strides[OUT]
        records = [self._record(walk, size) for walk, _ in placed]
        for record, ((walk, start), (_, following)) in zip(records, pairwise(placed), strict=False):
            sweeps = scaled(walk.sweeps.strides, walk.sweeps.extent - 1)
            end = added(start, sweeps, scaled(walk.padded.strides, walk.padded.extent))
            record[_MOVES] = [following[operand] - end[operand] for operand in (A, B, OUT)]

        stays_aligned = all(
            offsets[operand] % vector_bytes == 0
            for walk, start in placed
            for offsets in (start, walk.items.strides, walk.sweeps.strides)
            for operand in (A, B, OUT)
            if lane.strides[operand]
        )
        is_aligned = self.has_aligned_form and tile.is_aligned and stays_aligned
        symbol = f"{self.symbol}.aligned" if is_aligned else self.symbol
        return Code(symbol, chained(records, _NEXT), self._cycles(walks))

    def _reads_too_far(self, lane: RoutineLoop, walk: _Walk, vector_bytes: int) -> bool:
        """A broadcast has no mask, so those of missing items must stay near the operand."""
        missing = -walk.items.extent % _GROUP
        return any(
            not lane.strides[operand] and missing * walk.items.strides[operand] > vector_bytes - 4
            for operand in (A, B)
        )

    def _cycles(self, walks: list[_Walk]) -> float:
        total = 0
        for walk in walks:
            sweep = _SWEEP_CYCLES + walk.groups * self.group_cycles
            total += trips(walk.unrolled) * (_WALK_CYCLES + walk.sweeps.extent * sweep)
        return total

    def _record(self, walk: _Walk, size: int) -> list[int]:
        in_tail = (walk.items.extent - 1) % _GROUP
        tail = [*[walk.width] * in_tail, walk.last_width, *[0] * (_GROUP - 1 - in_tail)]
        step, (gain,) = walk.items.strides, gains([walk.padded, walk.sweeps])
        return [
            *(size * walk.width, walk.groups - 1, *(size * width for width in tail)),
            *(step[A], step[B], step[OUT]),
            *(walk.sweeps.extent, gain[A], gain[B], gain[OUT]),
            *(0, 0, 0, 0, *self.constants),
        ]


def moving(symbol: str) -> Lanewise:
    """A copy or a conversion, which only its loads and stores hold up."""
    return Lanewise(symbol, group_cycles=2 * _GROUP)


def _coverings(lane: RoutineLoop, others: list[RoutineLoop], lanes: int) -> Iterator[list[_Walk]]:
    """The items may run along the rows, or across them a strip at a time."""
    vectors = lane.grouped(lanes, ceil_div(lane.extent, lanes))
    (sweeps,), unrolled = longest(others, 1)
    yield [_Walk(lanes, (lane.extent - 1) % lanes + 1, STILL, vectors, sweeps, unrolled)]
    for at, items in enumerate(others):
        walks = []
        for width, start, loop in strips(lane, lanes):
            (sweeps,), unrolled = longest([*others[:at], *others[at + 1 :], loop], 1)
            walks.append(_Walk(width, width, start, items, sweeps, unrolled))
        yield walks
