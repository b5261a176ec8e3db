"""The routines of depthwise3x3.s and sliding_s8.s."""

from dataclasses import dataclass

from rowcast.targets.dsp.library.call import (
    MOST_WALKS,
    OUT,
    UNCLAMPED,
    A,
    B,
    C,
    Clamp,
    Code,
    Routine,
    Tile,
    chained,
    gains,
    longest,
    points,
    strips,
    trips,
)

_NEXT = 22
_WALK_CYCLES, _PANEL_CYCLES, _RESULT_CYCLES = 18, 60, 10
_LATE, _COLUMN_CYCLES, _TURN_CYCLES = 4, 36, 5


@dataclass(frozen=True)
class Depthwise3x3(Routine):
    symbol: str
    clamp: Clamp = UNCLAMPED

    def encode(self, tile: Tile) -> Code | None:
        lane, parallel, depth = tile.simplified()
        if len(depth) == 1 and depth[0].extent == 9:
            depth = [depth[0].grouped(3, 3), depth[0]._replace(extent=3)]
        if [loop.extent for loop in depth] != [3, 3]:
            return None
        rows, taps = (loop.strides for loop in depth)
        down = [row - 2 * tap for row, tap in zip(rows, taps, strict=True)]
        window = 2 * rows[A] + 2 * taps[A]

        records: list[list[int]] = []
        cycles = 0
        for width, start, across in strips(lane, tile.machine.lanes):
            loops = [*parallel, across]
            sharing = [loop for loop in loops if loop.strides[B] == loop.strides[C] == 0]
            (inner, outer), more = longest(sharing, 2)
            others = [loop for loop in loops if loop not in sharing]
            (panels,), unrolled = longest([*more, *others], 1)
            if len(records) + trips(unrolled) > MOST_WALKS:
                return None
            # The routine tells a result from a bubble by its move, which so must not be 0.
            step = inner.strides if inner.extent > 1 else (0, 0, 0, 4)
            onward = outer.strides if outer.extent > 1 else (0, 0, 0, -4)
            wrap = [
                each - (inner.extent - 1) * back for each, back in zip(onward, step, strict=True)
            ]
            results = inner.extent * outer.extent
            records += [
                [
                    *(*at, 4 * width, panels.extent, taps[B], down[B], taps[A], down[A]),
                    *(results, inner.extent, step[A] - window, wrap[A] - window),
                    *(step[OUT], wrap[OUT], *self.clamp.words(), *panels.strides, 0),
                ]
                for at in points(unrolled, start)
            ]
            panel = _PANEL_CYCLES + results * _RESULT_CYCLES
            cycles += trips(unrolled) * (_WALK_CYCLES + panels.extent * panel)
        return Code(self.symbol, chained(records, _NEXT), cycles)


@dataclass(frozen=True)
class SlidingBytes(Routine):
    symbol: str = "depthwise_sliding_s8"
    aligned_operand = C

    def encode(self, tile: Tile) -> Code | None:
        lane, parallel, depth = tile.simplified()
        if [loop.extent for loop in depth] != [3]:
            return None
        a_row, b_row, *_ = depth[0].strides
        down = next((loop for loop in parallel if loop.strides[:OUT] == (a_row, 0, 0)), None)
        (columns, sweeps), more = longest([loop for loop in parallel if loop is not down], 2)
        if down is None or down.extent <= _LATE or more:
            return None
        words = [
            *(lane.extent, down.extent, a_row, b_row, down.strides[OUT]),
            *(columns.extent, *columns.strides, sweeps.extent, *gains([columns, sweeps])[0]),
        ]
        column = _COLUMN_CYCLES + down.extent * _TURN_CYCLES
        return Code(self.symbol, words, sweeps.extent * (_WALK_CYCLES + columns.extent * column))
