"""About how many cycles an out-of-order core takes over a nest. It only ranks mappings."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from rowcast.passes.hardware.cost import CostModel
from rowcast.passes.hardware.isa import VectorISA
from rowcast.passes.plan.nest import Mapping, Nest
from rowcast.passes.vectorize.reduction import reduction_of
from rowcast.support.integers import ceil_div, power_of_two_from
from rowcast.targets.native.lowering.pieces import loaded_pieces, spread_of, stored_pieces

# What a core can start in one cycle.
_ARITHMETIC, _LOADS, _STORES, _SHUFFLES, _INSTRUCTIONS = 2, 2, 1, 1.5, 4
_LOOP_INSTRUCTIONS = 3
# Of equally fast mappings, the one with the fewest instructions wins.
_TIE_BREAK = 0.03
# The rest were tuned with `make bench BENCH=cpu`.
# How many steps of an accumulation, over all its results, one trip may hold; and what each adds.
_LONGEST_TRIP, _CODE_SHARE = 72, 0.001
# An elementwise kernel takes several registers at once, so that their chains of ops overlap.
_INTERLEAVED, _INTERLEAVED_IF_LONG, _LONG_BODY = 4, 2, 60
_MOST_INTERLEAVED_LANES = 64
_NEON_LANES = 4
# The best block takes no less than this share of the time of a plain one, four each way.
_BOUND_SHARE = 0.8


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
            (self.arithmetic + self.shuffles / 2) / _ARITHMETIC,
            self.loads / _LOADS,
            self.stores / _STORES,
            self.shuffles / _SHUFFLES,
            size / _INSTRUCTIONS,
            at_least,
        )
        return busiest + _TIE_BREAK * (size + 2 * self.loads)


_Work = list[tuple[frozenset[int], _Demand]]
"""What one vector costs, by the loops along which that is paid again."""


class OutOfOrderCostModel(CostModel):
    def __init__(
        self,
        nest: Nest,
        packable: Sequence[bool],
        isa: VectorISA,
        is_scalable: bool,
        has_dots: bool,
    ) -> None:
        widths = [isa.lanes, _NEON_LANES] if is_scalable else [isa.lanes]
        if nest.accumulation is None:
            most = _INTERLEAVED_IF_LONG if len(nest.body) > _LONG_BODY else _INTERLEAVED
            wider = (times * isa.lanes for times in (2, 4) if times <= most)
            widths += [width for width in wider if width <= _MOST_INTERLEAVED_LANES]
        super().__init__(nest, packable, widths)
        self.isa, self.is_scalable, self.reduction = isa, is_scalable, reduction_of(nest)
        self.splits_words = bool(self.reduction and self.reduction.elements and not has_dots)
        """Whether a `dot` is made of products of pairs."""
        self._by_lanes: dict[object, _LaneCosts] = {}

    def can_build(self, mapping: Mapping) -> bool:
        """One loop, or two parallel ones if the faster is short. LLVM shuffles more badly."""
        nest, order = self.nest, mapping.lane_order
        if len(order) == 1:
            (loop,), width = order, prod(mapping.widths)
            if width <= self.isa.lanes:
                return width in (
                    *self.widths,
                    nest.extents[loop],
                    power_of_two_from(nest.extents[loop]),
                )
            is_in_one_piece = all(access.strides[loop] in (0, 1) for access in nest.operands)
            return is_in_one_piece and width in self.widths
        if len(order) == 2 and max(order) < nest.parallel:
            is_whole = mapping.lanes[order[1]] == nest.extents[order[1]]
            return is_whole and prod(mapping.widths) <= self.isa.lanes
        return not order

    def cycles(self, mapping: Mapping, extents: Sequence[int] | None = None) -> float:
        share = prod(extents or self.nest.extents) / prod(self.nest.extents)
        return self._costs(mapping).cycles(mapping.block) * share

    def cost(self, mapping: Mapping) -> float:
        results, steps = prod(mapping.block[: self.nest.parallel]), prod(mapping.block)
        if steps > 1 and not self._gains_from_block(results, steps):
            return float("inf")
        return self.cycles(mapping) * (1 + _CODE_SHARE * steps)

    def bound(self, mapping: Mapping) -> float:
        costs = self._costs(mapping)
        size = 4 if self.reduction else 1
        return (
            costs.cycles([min(count, size) for count in costs.vectors], ignores_registers=True)
            * _BOUND_SHARE
        )

    def _gains_from_block(self, results: int, steps: int) -> bool:
        if self.reduction is None or steps > _LONGEST_TRIP:
            return False
        # Only a product's factors are shared among results. Otherwise a block just hides latency.
        enough = self.isa.multipliers * self.isa.latencies.float
        return len(self.reduction.inputs) == 2 or results <= enough

    def _costs(self, mapping: Mapping) -> "_LaneCosts":
        key = mapping.lanes, mapping.lane_order, mapping.fold_along
        if key not in self._by_lanes:
            self._by_lanes[key] = _LaneCosts(self, mapping)
        return self._by_lanes[key]


class _LaneCosts:
    """The cost of each register block, for one choice of lanes."""

    def __init__(self, model: OutOfOrderCostModel, mapping: Mapping) -> None:
        nest = self.nest = model.nest
        self.isa, self.packable, self.reduction = model.isa, model.packable, model.reduction
        self.vectors = [
            ceil_div(size, width) for size, width in zip(nest.extents, mapping.lanes, strict=True)
        ]
        self._mapping, self._splits_words = mapping, model.splits_words
        self._width = power_of_two_from(prod(mapping.widths))
        self._registers = ceil_div(self._width, self.isa.lanes)
        # LLVM takes a shuffle of SVE vectors apart, lane by lane.
        self._shuffle = self._width if model.is_scalable and self._width > _NEON_LANES else 1
        folded = mapping.after_folding(nest.parallel)
        self._epilogue = self._work([len(nest.body) - 1], folded)
        self._epilogue.append((frozenset(nest.parallel_loops), self._store(folded)))
        self._term = self._work(self.reduction.inputs, mapping) if self.reduction else []

    def cycles(self, block: Sequence[int], ignores_registers: bool = False) -> float:
        """Infinite if the block does not fit the registers."""
        parallel = self.nest.parallel
        trips = [ceil_div(count, size) for count, size in zip(self.vectors, block, strict=True)]
        mean = [count / times for count, times in zip(self.vectors, trips, strict=True)]
        outer = [*mean[:parallel], *[1.0] * (len(mean) - parallel)]
        if self.reduction is None:
            return prod(trips) * _total(self._epilogue, outer).cycles()

        results, unrolled = prod(block[:parallel]), prod(block[parallel:])
        chains = self.reduction.chains(self.isa, results, unrolled)
        needed = results * (chains + (self.reduction.scale is not None)) + self._held(block)
        if results > 1 and needed > self.isa.registers and not ignores_registers:
            return float("inf")
        term = _total(self._term, mean)
        is_slow = self._splits_words or self.reduction.kind in ("maximum", "minimum")
        term.arithmetic += prod(mean) * (2 if is_slow else 1)
        if self._splits_words:
            term.arithmetic += term.loads
        step = term.cycles(self.isa.latencies.float * prod(mean[parallel:]) / chains)

        folds = prod(outer) * (self._mapping.terms(parallel).bit_length() - 1)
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
        return 2 * held + 2 if self._splits_words else held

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
        word = mapping.word if operand in self.nest.term_operands else 1
        spread = spread_of(mapping, access.strides, self._counts(mapping), word > 1)
        pieces = loaded_pieces(spread, self._width * word)
        if len(pieces) == 1 and (pieces[0].count == 1 or pieces[0].in_order):
            # A vector that starts anywhere often straddles two cache lines.
            ragged = pieces[0].count > 1 and any(
                stride * width % self._width
                for stride, width in zip(access.strides, mapping.lanes, strict=True)
            )
            return _Demand(loads=self._registers * (1 + 0.4 * ragged), shuffles=widening)
        loads = sum(ceil_div(piece.count, self.isa.lanes) for piece in pieces)
        moves = sum(1 + (piece.count > 1) for piece in pieces)
        return _Demand(loads=loads, shuffles=max(loads, moves) * self._shuffle + widening)

    def _store(self, mapping: Mapping) -> _Demand:
        parallel = self.nest.parallel
        counts = self._counts(mapping)[:parallel] + (1,) * len(self.nest.reduced_loops)
        spread = spread_of(mapping, self.nest.output.strides, counts)
        pieces = stored_pieces(spread, self._width)
        lanes = self.isa.lanes
        stores = sum(piece.count // lanes + (piece.count % lanes).bit_count() for piece in pieces)
        return _Demand(stores=stores, shuffles=max(0, stores - self._registers) * self._shuffle)

    def _counts(self, mapping: Mapping) -> tuple[int, ...]:
        return tuple(map(min, self.nest.extents, mapping.lanes))


def _total(work: _Work, block: Sequence[float]) -> _Demand:
    total = _Demand()
    for loops, demand in work:
        total.add(demand, prod([block[loop] for loop in loops]))
    return total
