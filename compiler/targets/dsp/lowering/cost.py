"""About how many cycles a nest takes under a mapping, on a given machine.

It counts what a block asks of each slot, and adds the latencies that no pipelining hides. The
constants below were fitted to the simulator's counts on the models of docs/results.md.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, log2, prod

from rowcast.intrinsics.machine import VECTOR_REGISTERS, Machine
from rowcast.passes.hardware.cost import CostModel
from rowcast.passes.plan.nest import Mapping, Nest
from rowcast.passes.vectorize.reduction import reduction_of
from rowcast.support.integers import ceil_div
from rowcast.targets.dsp.lowering.access_patterns import (
    AccessKind,
    AccessPattern,
    access_pattern_of,
)
from rowcast.targets.dsp.lowering.demand import Demand
from rowcast.targets.dsp.lowering.instructions import isa_of
from rowcast.targets.dsp.lowering.peepholes import with_fused_ops
from rowcast.targets.dsp.lowering.phases import Phase, epilogue_of, term_of

# How many trips of a pipelined loop may be in flight at once.
_OVERLAP = 4
# The most accumulators that leave the registers for that.
_ROOMY_BLOCK = 8
# A long chain of elementwise ops holds about this many registers for each of its results.
_LONG_CHAIN, _HELD_BY_A_CHAIN = 30, 3
# The share of the memory slots that a schedule fills with ease; and a few masks or indices.
_EASY_LOADS, _ALWAYS_HELD = 0.7, 4
# The longest loop body, in instructions, that is worth the back end's time.
_LONGEST_BODY = 520
# What an instruction of code costs, in cycles and as a share: it stands for compile time.
_CODE_CYCLES, _CODE_SHARE = 0.04, 1 / 25_000
# The share of a constant's DMA time that is charged for its size, as it may have to be streamed.
_CONSTANT_SHARE = 0.25
# The most loads that one vector may be put together from.
_MOST_WINDOWS = 16
# For a lower bound, a block is taken to be this long on each side.
_AMPLE_BLOCK = 16
# The registers of a loop without a reduction, beside those of its results; and those that the
# overlapping trips of any loop share.
_ELEMENTWISE_REGISTERS, _OVERLAP_REGISTERS = 12, 24


@dataclass
class _Tally:
    """What one trip asks for."""

    demand: Demand
    held: float = 0
    """Registers that hold loaded values for later use."""
    tables: float = 0
    """Index vectors."""


@dataclass(frozen=True)
class _Block:
    """What one register block asks for, and how long its values wait for one another."""

    trip: Demand
    """Of the innermost loop."""
    epilogue: Demand
    accumulators: int
    outputs: int
    chain: float
    """The cycles that one trip takes at least, as each step waits for its accumulator."""
    depth: float


@dataclass(frozen=True)
class _Estimate:
    cycles: float
    registers: float
    trip: Demand
    """Of the innermost loop."""
    code: float
    tables: float


class SlotCostModel(CostModel):
    def __init__(self, nest: Nest, machine: Machine, packable: Sequence[bool] = ()) -> None:
        nest = with_fused_ops(nest)
        super().__init__(nest, packable, [machine.lanes * nest.move_width])
        self.machine, self.isa = machine, isa_of(machine)
        self.reduction = reduction_of(nest)
        self._loops = [nest.walks(operand) for operand in range(len(nest.operands))]
        self._patterns: dict[tuple[tuple[int, ...], ...], list[AccessPattern]] = {}
        kinds = [
            (access, packable, at in nest.term_operands, at == len(nest.operands) - 1)
            for at, (access, packable) in enumerate(zip(nest.operands, self.packable, strict=True))
        ]
        self._twins = list(map(kinds.index, kinds))
        """For each operand, the first that is read in the same way."""
        self._term = term_of(nest, self.reduction, machine)
        self._epilogue = epilogue_of(nest, self.reduction, machine)

    def can_build(self, mapping: Mapping) -> bool:
        return all(pattern.windows <= _MOST_WINDOWS for pattern in self.patterns(mapping))

    def cycles(self, mapping: Mapping, extents: Sequence[int] | None = None) -> float:
        return self._estimate(mapping, extents or self.nest.extents).cycles

    def cost(self, mapping: Mapping) -> float:
        estimate = self._estimate(mapping, self.nest.extents)
        if any(size > 1 for size in mapping.block) and (
            estimate.registers > VECTOR_REGISTERS or estimate.trip.size > _LONGEST_BODY
        ):
            return float("inf")
        stored = (estimate.tables + self._packed_vectors(mapping)) * self.machine.vector_bytes
        return (
            estimate.cycles * (1 + estimate.code * _CODE_SHARE)
            + estimate.code * _CODE_CYCLES
            + stored / self.machine.dma.bytes_per_cycle * _CONSTANT_SHARE
        )

    def bound(self, mapping: Mapping) -> float:
        vectors = _vectors(self.nest.extents, mapping.lanes)
        block = [min(count, _AMPLE_BLOCK) for count in vectors]
        term, epilogue = self._tallies(mapping, block)
        trips = [count / size for count, size in zip(vectors, block, strict=True)]
        demand = Demand()
        demand.add(term.demand, prod(trips))
        demand.add(epilogue.demand, prod(trips[: self.nest.parallel]))
        stored = self._packed_vectors(mapping) * self.machine.vector_bytes
        return (
            demand.cycles(self.machine)
            + self._depth(mapping)
            + stored / self.machine.dma.bytes_per_cycle * _CONSTANT_SHARE
        )

    def spare_registers(self, mapping: Mapping) -> int:
        """How many registers a loop should give to the values that it does not change.

        Each one held is one less for overlapping the trips, so few are, unless loads are the bound.
        """
        splats = sum(node.op == "constant" for node in self.nest.body)
        estimate = self._estimate(mapping, self.nest.extents)
        free = VECTOR_REGISTERS - estimate.registers - splats - 2
        computing = replace(estimate.trip, memory=0).cycles(self.machine)
        excess = estimate.trip.memory - _EASY_LOADS * computing * self.machine.slots.memory
        return int(max(0, min(free, max(excess, 0) + _ALWAYS_HELD)))

    def table_bytes(self, mapping: Mapping) -> int:
        return int(self._estimate(mapping, self.nest.extents).tables) * self.machine.vector_bytes

    def patterns(self, mapping: Mapping) -> list[AccessPattern]:
        key = mapping.lanes, mapping.lane_order, mapping.fold_along
        if key not in self._patterns:
            found = {
                first: access_pattern_of(self.nest, first, mapping, self.machine, packable)
                for first, packable in enumerate(self.packable)
                if self._twins[first] == first
            }
            self._patterns[key] = [found[first] for first in self._twins]
        return self._patterns[key]

    def _estimate(self, mapping: Mapping, extents: Sequence[int]) -> _Estimate:
        machine, parallel = self.machine, self.nest.parallel
        vectors = _vectors(extents, mapping.lanes)
        trips = [ceil_div(count, size) for count, size in zip(vectors, mapping.block, strict=True)]
        block = [count / times for count, times in zip(vectors, trips, strict=True)]
        term, epilogue = self._tallies(mapping, block)
        outputs, unrolled = prod(mapping.block[:parallel]), prod(mapping.block[parallel:])

        accumulators, chain, depth = 0, 0.0, self._depth(mapping)
        if self.reduction:
            chains = self.reduction.chains(self.isa, outputs, unrolled)
            accumulators = outputs * chains * self.reduction.registers
            accumulators *= 1 + (self.reduction.scale is not None)
            latency = self.reduction.latency(self.isa)
            chain = latency * prod(block[parallel:]) / chains
            epilogue.demand.either += accumulators - outputs
            depth += latency * log2(chains * self.reduction.registers)
        work = _Block(term.demand, epilogue.demand, accumulators, outputs, chain, depth)
        if prod(trips[parallel:]) == 1:
            work.trip.add(work.epilogue)
            cycles, size = self._straight_cycles(work, trips), work.trip.size
        else:
            cycles = self._looped_cycles(work, trips)
            size = 2 * work.trip.size + work.epilogue.size

        tails = sum(
            times > 1 and extent % (lanes * size) > 0
            for extent, lanes, size, times in zip(
                extents, mapping.lanes, mapping.block, trips, strict=True
            )
        )
        in_flight = machine.latencies.load + 3
        if self.reduction:
            registers = accumulators + term.held + in_flight
        else:
            registers = 2 * outputs + _ELEMENTWISE_REGISTERS
        return _Estimate(
            cycles, registers, work.trip, size * 2**tails, term.tables + epilogue.tables
        )

    def _straight_cycles(self, block: _Block, trips: Sequence[int]) -> float:
        """With the reduction unrolled whole, the innermost parallel loop is the pipelined one."""
        machine, outer = self.machine, trips[: self.nest.parallel]
        # The more accumulators, the fewer registers to start a trip while the last one ends.
        held = block.accumulators
        if not held and self._epilogue.depth > _LONG_CHAIN and prod(outer) > _OVERLAP:
            held = _HELD_BY_A_CHAIN * block.outputs
        crowding = max(0, held - _ROOMY_BLOCK) / (VECTOR_REGISTERS - _ROOMY_BLOCK)
        exposed = crowding * (block.epilogue.cycles(machine) + block.depth)
        depth, inner = block.depth + block.chain, max(outer, default=1)
        overlap = min(_OVERLAP, max(1, _OVERLAP_REGISTERS // (block.accumulators + 2)))
        trip = max(block.trip.cycles(machine) + exposed, depth / overlap if inner > overlap else 0)
        return prod(outer) / inner * (max(inner * trip, depth) + min(inner * trip, depth) / 2)

    def _looped_cycles(self, block: _Block, trips: Sequence[int]) -> float:
        """Each block fills the pipeline of its longest reduced loop, and then has its epilogue."""
        parallel = self.nest.parallel
        blocks, steps = prod(trips[:parallel]), prod(trips[parallel:])
        entries = steps / max(trips[parallel:])
        step = max(block.trip.cycles(self.machine), block.chain)
        refills = (entries - 1) * (self._term.depth + 2)
        ends = block.epilogue.cycles(self.machine) + block.accumulators / 4 + block.depth / 2
        return blocks * (steps * step + refills + ends) + block.depth / 2

    def _tallies(self, mapping: Mapping, block: Sequence[float]) -> tuple[_Tally, _Tally]:
        """What the term and the epilogue ask for, in one trip each."""
        parallel = self.nest.parallel
        outer = [*block[:parallel], *[1] * (len(block) - parallel)]
        term = self._tally(self._term, mapping, block)
        folds, folded = self._folds(mapping), prod(outer)
        if mapping.fold_along:
            (loop,) = mapping.fold_along
            halvings = [ceil(outer[loop] / 2**level) for level in range(1, folds + 1)]
            folded *= sum(halvings) / outer[loop] / folds
            outer[loop] = halvings[-1]
        epilogue = self._tally(self._epilogue, mapping, outer)
        outputs = prod(outer)

        written = self.patterns(mapping)[-1]
        stores = outputs * written.windows
        epilogue.demand.store += stores
        epilogue.demand.memory += stores * (1 + written.unaligned)
        epilogue.demand.alu += stores * written.converts
        if written.kind is AccessKind.PERMUTED:
            epilogue.demand.alu += stores + written.windows
            epilogue.demand.memory += 2 * written.windows
            epilogue.tables += 2 * written.windows

        permutes = 2 if mapping.fold_along else 1
        epilogue.demand.alu += folded * folds * permutes
        epilogue.demand.either += folded * folds
        epilogue.demand.memory += folds * permutes
        epilogue.tables += folds * permutes
        return term, epilogue

    def _tally(self, phase: Phase, mapping: Mapping, block: Sequence[float]) -> _Tally:
        tally = _Tally(Demand())
        for loops, demand in phase.work.items():
            tally.demand.add(demand, prod([block[loop] for loop in loops]))
        patterns, parallel = self.patterns(mapping), self.nest.parallel
        outputs = prod(block[:parallel])
        reused = []
        for operand in phase.operands:
            pattern, loops = patterns[operand], self._loops[operand]
            across = prod([block[loop] for loop in loops if loop < parallel])
            values = pattern.distinct(loops, block)
            loads = values * pattern.windows
            if lookup := self.nest.operands[operand].lookup:
                tally.demand.memory += prod([block[loop] for loop in self._loops[lookup.operand]])
            if across < outputs:
                reused.append(across)
            if values < prod([block[loop] for loop in loops]):
                tally.held += across
            if pattern.kind is AccessKind.PERMUTED:
                sharing = pattern.sharing(loops, block)
                permutes = pattern.permutes
                loads /= sharing
                tally.demand.alu += values * permutes
                tally.demand.memory += sharing * permutes
                tally.tables += sharing * permutes
                tally.held += 2 + (across * pattern.windows if sharing > 1 else 0)
            tally.demand.memory += loads * (1 + pattern.unaligned)
            tally.demand.alu += loads * pattern.converts
        tally.held += min(reused, default=0) + bool(reused)
        return tally

    def _folds(self, mapping: Mapping) -> int:
        """The steps that combine the lanes of one accumulator."""
        width = mapping.terms(self.nest.parallel)
        alone = prod(mapping.lanes[: self.nest.parallel]) == 1
        if (
            width > 1
            and alone
            and not mapping.fold_along
            and self.reduction
            and self.reduction.across_lanes
        ):
            return 1
        return width.bit_length() - 1

    def _depth(self, mapping: Mapping) -> float:
        """The latency from a block's first load to its last store, were it one step."""
        latencies = self.machine.latencies
        permuted = sum(
            pattern.windows
            for pattern in self.patterns(mapping)
            if pattern.kind is AccessKind.PERMUTED
        )
        folding = self._folds(mapping) * (latencies.permute + latencies.float)
        loading = latencies.load + permuted * latencies.permute
        if any(access.lookup for access in self.nest.operands):
            loading += latencies.load + latencies.multiply + latencies.integer
        return loading + self._term.depth + folding + self._epilogue.depth + 1

    def _packed_vectors(self, mapping: Mapping) -> float:
        vectors = _vectors(self.nest.extents, mapping.lanes)
        return sum(
            prod(vectors[loop] for loop in loops) / (2 if pattern.converts else 1)
            for pattern, loops in zip(self.patterns(mapping), self._loops, strict=True)
            if pattern.kind is AccessKind.PACKED
        )


def _vectors(extents: Sequence[int], lanes: Sequence[int]) -> list[int]:
    return [ceil_div(extent, width) for extent, width in zip(extents, lanes, strict=True)]
