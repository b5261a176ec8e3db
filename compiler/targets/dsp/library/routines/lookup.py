"""The routines of lookup.s."""

from dataclasses import dataclass

from rowcast.targets.dsp.library.call import (
    MOST_WALKS,
    ONCE,
    OUT,
    A,
    B,
    Code,
    LoopRole,
    Routine,
    Tile,
    chained,
    gains,
    longest,
    points,
    strips,
    trips,
)

_NEXT = 11
_WALK_CYCLES, _SWEEP_CYCLES, _ROW_CYCLES = 14, 18, 6


@dataclass(frozen=True)
class Lookup(Routine):
    """a holds the indices and b the table, which is never staged: the routine reaches for it."""

    rows: int
    pitch: int
    table_in_dram: bool = False

    def encode(self, tile: Tile) -> Code | None:
        row, loops, _ = tile.simplified()
        machine = tile.machine
        items = next((loop for loop in loops if loop.strides[:2] == (4, 0)), ONCE)
        others = [loop for loop in loops if loop is not items]
        # The routine steps a word through the indices after each item, even if there is only one.
        items = items._replace(strides=(4, *items.strides[1:]))
        size = row.strides[OUT]
        per_strip = row.extent if self.table_in_dram else machine.vector_bytes // size
        records: list[list[int]] = []
        cycles = 0
        for width, start, across in strips(row, per_strip):
            (sweeps,), unrolled = longest([*others, across], 1)
            if len(records) + trips(unrolled) > MOST_WALKS:
                return None
            (gain,) = gains([items, sweeps])
            records += [
                [
                    *(self.rows - 1, self.pitch, width * size, at[B], at[OUT]),
                    *(items.extent, items.strides[OUT], sweeps.extent, gain[A], gain[B], gain[OUT]),
                    *(0, at[A]),
                ]
                for at in points(unrolled, start)
            ]
            moving = width * size // machine.dma.bytes_per_cycle if self.table_in_dram else 0
            sweep = _SWEEP_CYCLES + items.extent * max(_ROW_CYCLES, moving)
            cycles += trips(unrolled) * (_WALK_CYCLES + sweeps.extent * sweep)
        if self.table_in_dram:
            return Code("lookup_dram", chained(records, _NEXT), cycles + machine.dma.latency)
        return Code("lookup_sram", chained(records, _NEXT), cycles)


@dataclass(frozen=True)
class AllBelow(Routine):
    """Its one loop is a depth, over words that lie side by side."""

    limit: int

    def encode(self, tile: Tile) -> Code | None:
        count = trips(tile.of_kind(LoopRole.DEPTH))
        words = [4 * count, self.limit, not tile.is_first]
        return Code("all_below_u32", words, 30 + 5 * count // tile.machine.lanes)
