"""The routines of cells.s."""

from dataclasses import dataclass

from rowcast.support.integers import ceil_div
from rowcast.targets.dsp.library.call import (
    A,
    C,
    Code,
    LoopRole,
    Routine,
    Tile,
    float_word,
    gains,
    longest,
    merged,
)

_CALL_CYCLES, _SWEEP_CYCLES, _ITEM_CYCLES = 20, 40, 40


@dataclass(frozen=True)
class Cell(Routine):
    """Its DEPTH loops only say how far apart the gates lie in a, and the peepholes in c."""

    symbol: str
    gates: tuple[int, ...] = (0, 0, 0)
    """The places of the input gate, the forget gate and the candidate along that loop."""
    forget_bias: float = 0

    def encode(self, tile: Tile) -> Code | None:
        depth, lanes = tile.of_kind(LoopRole.DEPTH), tile.machine.lanes
        nest = merged(loop for loop in tile.loops if loop not in depth)
        (lane,) = (loop for loop in nest if loop.kind is LoopRole.LANE)
        vectors = lane.grouped(lanes, ceil_div(lane.extent, lanes))
        (items, sweeps), more = longest([vectors, *(loop for loop in nest if loop != lane)], 2)
        if more:
            return None
        if sweeps is vectors:
            items, sweeps = sweeps, items
        width, last = min(lane.extent, lanes), (lane.extent - 1) % lanes + 1
        gate, peephole = (sum(loop.strides[at] for loop in depth) for at in (A, C))
        words = [
            *(items.extent, 4 * width, 4 * last, *items.strides),
            *(sweeps.extent, *gains([items, sweeps])[0]),
            *(*(gate * place for place in self.gates), peephole, float_word(self.forget_bias / 2)),
        ]
        sweep = _SWEEP_CYCLES + items.extent * _ITEM_CYCLES
        return Code(self.symbol, words, _CALL_CYCLES + sweeps.extent * sweep)
