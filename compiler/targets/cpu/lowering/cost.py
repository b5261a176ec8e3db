"""About how many cycles an out-of-order core takes over a nest. It only ranks mappings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from rowcast.passes.kernels.nest import Mapping, Nest
from rowcast.passes.vectorize.reduction import reduction_of
from rowcast.support.integers import ceil_div, power_of_two_from
from rowcast.targets.cpu.lowering.core import (
    MULTIPLIERS,
    MULTIPLY_LATENCY,
    NEON_LANES,
    Core,
    machine_with,
)
from rowcast.targets.cpu.lowering.pieces import loaded_pieces, spread_of, stored_pieces

# What a core can start in one cycle.
_LOADS, _STORES, _SHUFFLES, _INSTRUCTIONS = 2, 1, 1.5, 4
_LOOP_INSTRUCTIONS = 3
# Of equally fast mappings, the one with the fewest instructions wins.
_TIE_BREAK = 0.03


@dataclass
class _Demand:
    arithmetic: float = 0
    loads: float = 0
    stores: float = 0
    shuffles: float = 0

    def add(self, other: "_Demand", times: float) -> None:
        self.arithmetic += other.arithmetic * times
        self.loads += other.loads * times
        self.stores += other.stores * times
        self.shuffles += other.shuffles * times

    def cycles(self, at_least: float = 0) -> float:
        size = self.arithmetic + self.loads + self.stores + self.shuffles + _LOOP_INSTRUCTIONS
        busiest = max(
            (self.arithmetic + self.shuffles / 2) / MULTIPLIERS,
            self.loads / _LOADS,
            self.stores / _STORES,
            self.shuffles / _SHUFFLES,
            size / _INSTRUCTIONS,
            at_least,
        )
        return busiest + _TIE_BREAK * (size + 2 * self.loads)


_Work = list[tuple[frozenset[int], _Demand]]
"""What one vector costs, by the loops along which that is paid again."""


class LaneCosts:
    """The cost of each register block, for one choice of lanes."""

    def __init__(self, nest: Nest, core: Core, mapping: Mapping, packable: Sequence[bool]) -> None:
        self.nest, self.core, self.packable = nest, core, packable
        self.reduction = reduction_of(nest)
        self.vectors = [
            ceil_div(size, width) for size, width in zip(nest.extents, mapping.lanes, strict=True)
        ]
        self._mapping = mapping
        self._width = power_of_two_from(prod(mapping.lanes))
        self._registers = ceil_div(self._width, core.lanes)
        # LLVM takes a shuffle of SVE vectors apart, lane by lane.
        self._shuffle = self._width if core.vscale and self._width > NEON_LANES else 1
        folded = mapping.after_folding(nest.parallel)
        self._epilogue = self._work([len(nest.body) - 1], folded)
        self._epilogue.append((frozenset(nest.parallel_loops), self._store(folded)))
        self._term = self._work(self.reduction.inputs, mapping) if self.reduction else []

    def cycles(self, block: Sequence[int]) -> float:
        """Infinite if the block does not fit the registers."""
        parallel = self.nest.parallel
        trips = [ceil_div(count, size) for count, size in zip(self.vectors, block, strict=True)]
        mean = [count / times for count, times in zip(self.vectors, trips, strict=True)]
        outer = [*mean[:parallel], *[1.0] * (len(mean) - parallel)]
        if self.reduction is None:
            return prod(trips) * _total(self._epilogue, outer).cycles()

        results, unrolled = prod(block[:parallel]), prod(block[parallel:])
        chains = self.reduction.chains(machine_with(self._width), results, unrolled)
        if results > 1 and results * chains + self._held(block) > self.core.registers:
            return float("inf")
        term = _total(self._term, mean)
        is_slow = self.reduction.elements or self.reduction.kind in ("maximum", "minimum")
        term.arithmetic += prod(mean) * (2 if is_slow else 1)
        if self.reduction.elements:
            term.arithmetic += term.loads
        step = term.cycles(MULTIPLY_LATENCY * prod(mean[parallel:]) / chains)

        folds = prod(outer) * (prod(self._mapping.lanes[parallel:]).bit_length() - 1)
        for loop in self._mapping.fold_along:
            groups = ceil_div(block[loop], self._width)
            folds = prod(outer) * (1 + 2 * groups / outer[loop])
            outer[loop] = groups
        epilogue = _total(self._epilogue, outer)
        epilogue.arithmetic += folds + results * chains
        epilogue.shuffles += 2 * folds * (self._shuffle if self._mapping.fold_along else 1)
        return prod(trips[:parallel]) * (prod(trips[parallel:]) * step + epilogue.cycles() + 4)

    def _held(self, block: Sequence[int]) -> int:
        """The registers beside the accumulators: the smaller side of the block, and one to load."""
        parallel = self.nest.parallel
        sides = [prod(block[loop] for loop in loops if loop < parallel) for loops, _ in self._term]
        shared = [side for side in sides if side < prod(block[:parallel])]
        spare = any(demand.shuffles or demand.arithmetic for _, demand in self._term)
        held = min(shared, default=0) + 1 + 2 * spare
        # A word of bytes is split into two registers.
        return 2 * held + 2 if self.reduction and self.reduction.elements else held

    def _work(self, roots: Sequence[int], mapping: Mapping) -> _Work:
        nest = self.nest
        needed = sorted({at for root in roots for at in nest.needed_by(root)})
        reads = [nest.body[at].operand for at in needed if nest.body[at].op == "read"]
        computed = Counter(
            nest.varies[at]
            for at in needed
            if nest.body[at].op not in ("read", "constant", "accumulate")
        )
        return [
            *((nest.walks(operand), self._load(operand, mapping)) for operand in reads),
            *((loops, _Demand(count * self._registers)) for loops, count in computed.items()),
        ]

    def _load(self, operand: int, mapping: Mapping) -> _Demand:
        access = self.nest.operands[operand]
        widening = int(access.dtype.itemsize < 4)
        if self.packable[operand] and (
            operand in self.nest.term_operands or not mapping.fold_along
        ):
            return _Demand(loads=self._registers, shuffles=widening)
        pieces = loaded_pieces(
            spread_of(mapping, access.strides, self._counts(mapping)), self._width
        )
        if len(pieces) == 1 and (pieces[0].count == 1 or pieces[0].in_order):
            # A vector that starts anywhere often straddles two cache lines.
            ragged = pieces[0].count > 1 and any(
                stride * width % self._width
                for stride, width in zip(access.strides, mapping.lanes, strict=True)
            )
            return _Demand(loads=self._registers * (1 + 0.4 * ragged), shuffles=widening)
        loads = sum(ceil_div(piece.count, self.core.lanes) for piece in pieces)
        moves = sum(1 + (piece.count > 1) for piece in pieces)
        return _Demand(loads=loads, shuffles=max(loads, moves) * self._shuffle + widening)

    def _store(self, mapping: Mapping) -> _Demand:
        parallel = self.nest.parallel
        counts = self._counts(mapping)[:parallel] + [1] * len(self.nest.reduced_loops)
        spread = spread_of(mapping, self.nest.output.strides, counts)
        pieces = stored_pieces(spread, self._width)
        lanes = self.core.lanes
        stores = sum(piece.count // lanes + (piece.count % lanes).bit_count() for piece in pieces)
        return _Demand(stores=stores, shuffles=max(0, stores - self._registers) * self._shuffle)

    def _counts(self, mapping: Mapping) -> list[int]:
        return list(map(min, self.nest.extents, mapping.lanes))


def _total(work: _Work, block: Sequence[float]) -> _Demand:
    total = _Demand()
    for loops, demand in work:
        total.add(demand, prod([block[loop] for loop in loops]))
    return total
