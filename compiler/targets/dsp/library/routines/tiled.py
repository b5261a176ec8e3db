"""The routines of tile.inc: products, convolutions and pooling."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import inf
from typing import NamedTuple

from rowcast.support.integers import ceil_div
from rowcast.targets.dsp.library.call import (
    MOST_WALKS,
    ONCE,
    OUT,
    UNCLAMPED,
    A,
    B,
    C,
    Clamp,
    Code,
    Routine,
    RoutineLoop,
    Strides,
    Strip,
    Tile,
    added,
    chained,
    gains,
    longest,
    packed_words,
    points,
    scaled,
    strips,
    trips,
)

MOST_ROWS = 8
_MOST_SEGMENTS = 256
_NEXT = 31
_SUMMED_TWICE = ("gemm_f16", "gemm_f16_f32", "gemm_pairs_f32")
# Cycles to set up a walk, to step an outer loop, and to start and finish a tile besides its rows.
_WALK_CYCLES, _SWEEP_CYCLES, _TILE_CYCLES = 45, 16, 10


class _Walk(NamedTuple):
    height: int
    width: int
    row: RoutineLoop
    start: Strides
    levels: list[RoutineLoop]
    unrolled: list[RoutineLoop]


@dataclass(frozen=True)
class Tiled(Routine):
    symbol: str
    clamp: Clamp = UNCLAMPED

    def encode(self, tile: Tile) -> Code | None:
        lane, parallel, depth = tile.simplified()
        (run,), segments = longest(depth, 1)
        if run.extent < 2 or trips(segments) > _MOST_SEGMENTS:
            return None
        cycles = partial(self._cycles, run=run, segments=segments)
        walks: list[_Walk] = []
        for strip in strips(lane, tile.machine.vector_bytes // max(lane.strides)):
            walks += min(self._blockings(strip, parallel), key=cycles)
        if sum(trips(walk.unrolled) for walk in walks) > MOST_WALKS:
            return None
        terms = run.strides[A], run.strides[B], run.extent - 1, trips(segments)
        records = [
            self._record(tile, lane, walk, start, terms) + _jumps(run, segments, walk.levels[0])
            for walk in walks
            for start in points(walk.unrolled, walk.start)
        ]
        words = chained(records, _NEXT)
        if self.symbol.startswith("gemm_pairs"):
            words = _pair_tables(tile.machine.lanes) + words
        heights = frozenset(f"{self.symbol}.{walk.height}" for walk in walks)
        return Code(self.symbol, words, cycles(walks), heights)

    def _blockings(self, strip: Strip, parallel: list[RoutineLoop]) -> Iterator[list[_Walk]]:
        """For each loop that could give a tile's rows, the walks that cover a strip."""
        loops = [*parallel, strip.loop, ONCE]
        bias_step = 4 if self.symbol == "gemm_rows_f32" else 0
        for at, row in enumerate(loops):
            if row.extent > 1 and (row.strides[B], row.strides[C]) != (0, bias_step):
                continue
            count = ceil_div(row.extent, MOST_ROWS)
            height, taller = divmod(row.extent, count)
            walks, start = [], strip.start
            for rows, tiles in ((height + 1, taller), (height, count - taller)):
                others = [*loops[:at], *loops[at + 1 :], row.grouped(rows, tiles)]
                if tiles:
                    walks.append(_Walk(rows, strip.width, row, start, *longest(others, 3)))
                start = added(start, scaled(row.strides, rows * tiles))
            yield walks

    def _tile_cycles(self, height: int, run: int, segments: int) -> int:
        if self.symbol.startswith("gemm"):
            segment = run * max(height, 5)
        elif self.symbol.startswith("pool"):
            segment = run * max(height, 4) + 1
        else:
            segment = run * max(height + 1, 5) + 1
        ending = height * (3 if self.symbol in _SUMMED_TWICE else 1)
        return segments * segment + ending + _TILE_CYCLES

    def _cycles(self, walks: list[_Walk], run: RoutineLoop, segments: list[RoutineLoop]) -> float:
        total = 0
        for walk in walks:
            each = self._tile_cycles(walk.height, run.extent, trips(segments))
            sweeps = trips(walk.levels[1:])
            cycles = _WALK_CYCLES + sweeps * (_SWEEP_CYCLES + walk.levels[0].extent * each)
            total += trips(walk.unrolled) * cycles
        return total

    def _bounds(self, tile: Tile) -> list[int]:
        clamp = self.clamp if tile.is_last else UNCLAMPED
        return [*clamp.words(), clamp.high != inf]

    def _record(
        self, tile: Tile, lane: RoutineLoop, walk: _Walk, start: Strides, terms: tuple[int, ...]
    ) -> list[int]:
        inner, middle, outer = walk.levels
        sizes = max(lane.strides), lane.strides[C], lane.strides[OUT]
        middle_gain, outer_gain = gains(walk.levels)
        return [
            *(walk.height, start[A], walk.row.strides[A], start[B], start[C], start[OUT]),
            *(size * walk.width for size in sizes),
            *(walk.row.strides[OUT], *terms),
            *(*self._bounds(tile), not tile.is_first),
            *(inner.extent, inner.strides[C], inner.strides[OUT]),
            *(middle.extent, *middle_gain, outer.extent, *outer_gain, 0),
        ]


@dataclass(frozen=True)
class TiledBytes(Tiled):
    """The routines of int8.s. The lanes are one strip at most, whose constants are one element."""

    aligned_operand = C

    def _tile_cycles(self, height: int, run: int, segments: int) -> int:
        step = height + 3 if self.symbol.startswith("depthwise") else max(height, 5)
        stages = 4 + 2 * self.symbol.endswith(".signed") + 2 * (self.clamp != UNCLAMPED)
        return segments * run * step + (stages - 1) * height + _TILE_CYCLES

    def _bounds(self, tile: Tile) -> list[int]:
        if self.clamp == UNCLAMPED:
            return [0, 0, False]
        return [int(self.clamp.low), int(self.clamp.high), True]


def _pair_tables(lanes: int) -> list[int]:
    """The even lanes, the odd lanes, and each result followed by a lane of the second operand."""
    evens, odds = ([2 * lane + odd for lane in range(lanes)] for odd in (0, 1))
    spread = [lanes if lane % 2 else lane // 2 for lane in range(lanes)]
    return packed_words(bytes([*evens, *odds, *spread]))


def _jumps(run: RoutineLoop, segments: list[RoutineLoop], tiles: RoutineLoop) -> list[int]:
    """From the last term of each segment to the first of the next, and then to the next tile."""
    starts = [*points(segments), tiles.strides]
    last = scaled(run.strides, run.extent - 1)
    return [
        following[operand] - start[operand] - last[operand]
        for start, following in pairwise(starts)
        for operand in (A, B)
    ]
