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

_CALL_CYCLES, _PASS_CYCLES = 12, 34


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
        words = [
            *(4 * columns.extent, depth.extent, depth.strides[B], not tile.is_first),
            *(*clamp.words(), rows.extent, rows.strides[A], rows.strides[OUT]),
        ]
        panels = ceil_div(columns.extent, tile.machine.lanes)
        passes = panels // 4 + (panels % 4).bit_count()
        cycles = _CALL_CYCLES + rows.extent * (panels * depth.extent + passes * _PASS_CYCLES)
        return Code(self.symbol, words, cycles)
