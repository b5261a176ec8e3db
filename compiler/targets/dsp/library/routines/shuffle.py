"""The routines of shuffle.s: copies of 32-bit elements that change their lanes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rowcast.support.integers import round_up
from rowcast.targets.dsp.library.call import (
    MOST_WALKS,
    ONCE,
    OUT,
    STILL,
    A,
    Code,
    LoopRole,
    Routine,
    RoutineLoop,
    Strides,
    Tile,
    added,
    gains,
    longest,
    merged,
    packed_words,
    points,
    scaled,
    trips,
)

SQUARE = 16
_ITEM_CYCLES, _SWEEP_CYCLES, _WALK_CYCLES = 3, 18, 26


class _Walk(NamedTuple):
    pattern: bytes
    head: list[int]
    """The words between the pattern's offset and the link to the next walk."""


class _Block(NamedTuple):
    """Loops that fit one item, and the loops over such items."""

    inside: list[RoutineLoop]
    start: Strides
    outside: list[RoutineLoop]

    def cycles(self) -> int:
        (items, sweeps), unrolled = longest(self.outside, 2)
        sweep = _SWEEP_CYCLES + items.extent * _ITEM_CYCLES
        return trips(unrolled) * (_WALK_CYCLES + sweeps.extent * sweep)

    def walks(self) -> int:
        return trips(longest(self.outside, 2)[1])


@dataclass(frozen=True)
class StridedCopy(Routine):
    """Any copy. One item takes as much of one or two loops as its window holds."""

    def encode(self, tile: Tile) -> Code | None:
        loops, lanes = list(merged(tile.loops)) or [ONCE], tile.machine.lanes
        choices = itertools.chain.from_iterable(
            itertools.permutations(range(len(loops)), count) for count in (1, 2)
        )
        coverings = [found for choice in choices if (found := _covering(loops, choice, lanes))]
        usable = [each for each in coverings if sum(map(_Block.walks, each)) <= MOST_WALKS]
        if not usable:
            return None
        blocks = min(usable, key=lambda blocks: sum(map(_Block.cycles, blocks)))
        walks = []
        for block in blocks:
            places = {at[OUT] // 4: at[A] // 4 for at in points(block.inside)}
            walks += _shuffles(places, block.start, block.outside, lanes)
        return Code("shuffle_32", _linked(walks), sum(map(_Block.cycles, blocks)))


@dataclass(frozen=True)
class Pick(Routine):
    """out[row, i] = a[row, indices[i]]. Its two DEPTH loops only say how long the rows are."""

    indices: tuple[int, ...]

    def encode(self, tile: Tile) -> Code | None:
        rows, lanes = list(merged(tile.of_kind(LoopRole.PARALLEL))), tile.machine.lanes
        walks: list[_Walk] = []
        cycles = 0
        for first in range(0, len(self.indices), lanes):
            wanted = dict(enumerate(self.indices[first : first + lanes]))
            while wanted and len(walks) <= 2 * MOST_WALKS:
                low = min(wanted.values())
                near = {lane: at - low for lane, at in wanted.items() if at < low + 2 * lanes}
                wanted = {lane: at for lane, at in wanted.items() if lane not in near}
                walks += _shuffles(near, (4 * low, 0, 0, 4 * first), rows, lanes)
                cycles += _Block([], STILL, rows).cycles()
            if wanted:
                return None
        return Code("shuffle_32", _linked(walks), cycles)


@dataclass(frozen=True)
class Transpose(Routine):
    """Its first loop is contiguous in a, and its second in out. Both are at least a square."""

    def encode(self, tile: Tile) -> Code | None:
        columns, rows, *others = tile.loops
        if min(columns.extent, rows.extent) < SQUARE:
            return None
        lanes = tile.machine.lanes
        lane = np.arange(lanes)
        low = lane - lane % SQUARE + lane % SQUARE // 2 + lane % 2 * lanes
        zips = np.concatenate([low, low + SQUARE // 2]).astype(np.uint8).tobytes()
        walks: list[_Walk] = []
        cycles = 0
        for width, column, across in _overlapping(columns, lanes):
            for _, row, down in _overlapping(rows, SQUARE):
                levels, unrolled = longest([*others, across, down], 3)
                if len(walks) + trips(unrolled) > MOST_WALKS:
                    return None
                steps = [levels[0].strides, *gains(levels)]
                counts = [
                    word
                    for level, step in zip(levels, steps, strict=True)
                    for word in (level.extent, step[A], step[OUT])
                ]
                pitches = rows.strides[A], columns.strides[OUT]
                walks += [
                    _Walk(zips, [width // SQUARE, at[A], at[OUT], *pitches, *counts])
                    for at in points(unrolled, added(column, row))
                ]
                cycles += trips(unrolled) * (_WALK_CYCLES + trips(levels) * (86 + width * 17 // 16))
        return Code("transpose_32", _linked(walks), cycles)


def in_squares(loop: RoutineLoop) -> RoutineLoop:
    """A loop of a transposition, to be cut only where the last tile is still a square wide."""
    whole, rest = divmod(loop.extent, SQUARE)
    sizes = (size for size in (4, 3, 5, 2, 7) if not rest or whole % size)
    return loop._replace(kind=LoopRole.PARALLEL, granule=SQUARE * next(sizes, 1))


def _overlapping(loop: RoutineLoop, size: int) -> Iterator[tuple[int, Strides, RoutineLoop]]:
    """Whole pieces, and then whole squares for the rest, which may redo some of the pieces."""
    whole, rest = divmod(loop.extent, size)
    if whole:
        yield size, STILL, loop.grouped(size, whole)
    squares = min(round_up(rest, SQUARE), loop.extent - loop.extent % SQUARE)
    if squares:
        yield squares, scaled(loop.strides, loop.extent - squares), ONCE
    if squares < rest:
        yield SQUARE, STILL, ONCE


def _covering(loops: list[RoutineLoop], choice: Sequence[int], lanes: int) -> list[_Block] | None:
    """Put all of the chosen loops in an item, and as much of the last as there is room for."""
    *whole, cut = (loops[at] for at in choice)
    outside = [loop for at, loop in enumerate(loops) if at not in choice]
    count = cut.extent
    for operand, room in ((A, 8 * lanes), (OUT, 4 * lanes)):
        left = room - 4 - sum((loop.extent - 1) * loop.strides[operand] for loop in whole)
        if left < 0:
            return None
        if cut.strides[operand]:
            count = min(count, left // cut.strides[operand] + 1)
    items, rest = divmod(cut.extent, count)
    blocks = [
        _Block([*whole, cut._replace(extent=count)], STILL, [*outside, cut.grouped(count, items)])
    ]
    if rest:
        start = scaled(cut.strides, items * count)
        blocks.append(_Block([*whole, cut._replace(extent=rest)], start, outside))
    return blocks


def _shuffles(
    places: dict[int, int], start: Strides, loops: list[RoutineLoop], lanes: int
) -> list[_Walk]:
    """`places` gives, for each lane of the result, the element of the window that goes there."""
    pattern = np.full(lanes, -1, np.int16)
    pattern[list(places)] = list(places.values())
    window = 4 * (max(places.values()) + 1)
    (items, sweeps), unrolled = longest(loops, 2)
    (gain,) = gains([items, sweeps])
    steps = items.extent, items.strides[A], items.strides[OUT]
    return [
        _Walk(
            pattern.tobytes(), [window, at[A], at[OUT], *steps, sweeps.extent, gain[A], gain[OUT]]
        )
        for at in points(unrolled, start)
    ]


def _linked(walks: list[_Walk]) -> list[int]:
    """The records, and after them each pattern once."""
    size = 4 * (len(walks[0].head) + 2)
    places: dict[bytes, int] = {}
    words, end = [], size * len(walks)
    for number, walk in enumerate(walks):
        if walk.pattern not in places:
            places[walk.pattern], end = end, end + len(walk.pattern)
        link = size if number + 1 < len(walks) else 0
        words += [places[walk.pattern] - size * number, *walk.head, link]
    return words + packed_words(b"".join(places))
