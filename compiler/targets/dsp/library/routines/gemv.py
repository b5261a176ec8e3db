"""The routines of gemv.s."""

from dataclasses import dataclass

from rowcast.support.integers import ceil_div
from rowcast.targets.dsp.library.call import (
    OUT,
    UNCLAMPED,
    A,
    B,
    Clamp,
    Code,
    LoopRole,
    Routine,
    Tile,
    longest,
)

_MOST_PANELS, _WHOLE_PASS = 7, 4
_CALL_CYCLES, _PASS_CYCLES, _PANEL_CYCLES = 18, 14, 3


@dataclass(frozen=True)
class Gemv(Routine):
    """Its loops are the rows of a, the columns, and the depth, along which a is contiguous."""

    symbol: str
    clamp: Clamp = UNCLAMPED
    aligned_operand = B

    def encode(self, tile: Tile) -> Code | None:
        (columns,), (depth,) = tile.of_kind(LoopRole.LANE), tile.of_kind(LoopRole.DEPTH)
        (rows,), more = longest(tile.of_kind(LoopRole.PARALLEL), 1)
        if more:
            return None
        clamp = self.clamp if tile.is_last else UNCLAMPED
        lanes = tile.machine.lanes
        panels = ceil_div(columns.extent, lanes)
        passes = max(0, ceil_div(panels - _MOST_PANELS, _WHOLE_PASS))
        words = [
            *(panels - _WHOLE_PASS * passes, passes, 4 * ((columns.extent - 1) % lanes + 1)),
            *(depth.extent, depth.strides[B], not tile.is_first, clamp != UNCLAMPED),
            *(*clamp.words(), rows.extent, rows.strides[A], rows.strides[OUT]),
        ]
        row = panels * (depth.extent + _PANEL_CYCLES) + (passes + 1) * _PASS_CYCLES
        cycles = _CALL_CYCLES + rows.extent * row
        return Code(self.symbol, words, cycles)
