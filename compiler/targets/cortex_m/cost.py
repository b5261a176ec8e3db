"""The prices of a Cortex-M. They start from the count of instructions, and add what silicon does
slowly: a gather takes a beat for each lane, and vector loads that follow each other cannot overlap.
"""

from collections.abc import Sequence
from math import prod

from rowcast.passes.hardware.isa import VectorISA
from rowcast.passes.plan.body import Node
from rowcast.passes.plan.nest import Mapping, Nest
from rowcast.support.integers import ceil_div
from rowcast.targets.cortex_m.dot_products import group_size
from rowcast.targets.cortex_m.helium import LANES, needs_gather
from rowcast.targets.firmware.cost import Block, Demand, InOrderCostModel
from rowcast.targets.native.lowering.pieces import stored_pieces

_SCALARS_HELD = 4
_GATHER = Demand(memory=LANES + 1)
_ONE_LANE_AT_A_TIME = ("divide", "sqrt", "rsqrt", "reciprocal_estimate", "rsqrt_estimate")


class ThumbCostModel(InOrderCostModel):
    scalar_registers, code_price, trip_cycles, entry_cycles = 10, 3.0, 4.0, 3.0

    def time(self, demand: Demand, mapping: Mapping) -> float:
        return demand.size


class HeliumCostModel(ThumbCostModel):
    trip_cycles, entry_cycles = 2.0, 5.0

    def __init__(self, nest: Nest, packable: Sequence[bool], isa: VectorISA) -> None:
        super().__init__(nest, packable, isa)
        self.widths = sorted({isa.lanes, *self.widths})

    def time(self, demand: Demand, mapping: Mapping) -> float:
        if not mapping.lane_order:
            return demand.size
        return demand.size + max(0, 2 * demand.memory - demand.size) / 2

    def required_lanes(self) -> dict[int, int] | None:
        return {len(self.nest.extents) - 1: LANES} if self.has_dot else None

    def can_build(self, mapping: Mapping) -> bool:
        if len(mapping.lane_order) != 1:
            return not mapping.lane_order
        nest, (loop,) = self.nest, mapping.lane_order
        if self.has_dot:
            return False
        in_order = all(access.strides[loop] in (0, 1) for access in nest.operands)
        is_full = not mapping.fold_along or mapping.widths[loop] == LANES
        return is_full and (mapping.widths[loop] <= LANES or in_order)

    def load(self, operand: int, mapping: Mapping) -> Demand:
        if not mapping.lane_order:
            return super().load(operand, mapping)
        widening = Demand(other=self.nest.operands[operand].dtype.name == "float16")
        if self.packable[operand] or not needs_gather(self.spread(operand, mapping)):
            return Demand(memory=1) + widening
        return _GATHER + widening

    def stores(self, mapping: Mapping, block: Block) -> Demand:
        if not mapping.lane_order:
            return super().stores(mapping, block)
        spread = self.spread(len(self.nest.operands) - 1, mapping)
        pieces = len(stored_pieces(spread, self.widths[-1]))
        is_whole = len(spread) >= LANES and pieces == 1
        return Demand(memory=pieces, other=0 if is_whole else pieces) * prod(block)

    def compute(self, node: Node, mapping: Mapping) -> Demand:
        if node.op == "lookup":
            return _GATHER if mapping.lane_order else Demand(memory=1, other=1)
        is_scalar = node.op in _ONE_LANE_AT_A_TIME and mapping.lane_order
        return super().compute(node, mapping) * (LANES if is_scalar else 1)

    def advance(self, mapping: Mapping, block: Block) -> Demand:
        assert self.reduction
        if not mapping.lane_order:
            return super().advance(mapping, block)
        is_two = len(self.reduction.inputs) == 2 and self.reduction.dtype.kind != "f"
        return Demand(multiply=1, other=is_two and not self.has_dot) * prod(block)

    def step(self, mapping: Mapping, block: Block) -> Demand:
        if not (self.has_dot and mapping.lane_order):
            return super().step(mapping, block)
        results = prod(block[: self.nest.parallel])
        groups = ceil_div(results, group_size(results))
        longest = max(self.nest.parallel_loops, key=block.__getitem__, default=None)
        part = [
            ceil_div(size, groups) if loop == longest else size for loop, size in enumerate(block)
        ]
        return (super().step(mapping, part) + Demand(other=groups > 1)) * groups

    def fold(self, mapping: Mapping, results: int) -> Demand:
        if self.has_dot and mapping.lane_order:
            return Demand(other=results / 2)
        return super().fold(mapping, results)

    def fits(self, mapping: Mapping, block: Block) -> bool:
        assert self.reduction
        if not mapping.lane_order:
            return super().fits(mapping, block)
        nest, results = self.nest, prod(block[: self.nest.parallel])
        if self.has_dot:
            return results <= 3 * LANES
        sides, held = (
            {at: self.side(at, block) for at in nest.term_operands},
            self.held(mapping, block),
        )
        in_lanes = [side for at, side in sides.items() if nest.walks(at) & set(mapping.lane_order)]
        if len(in_lanes) == 1 < len(sides):
            # The other factor stays in scalar registers, and the smaller side is held.
            vectors = min(in_lanes) if min(in_lanes) == min(sides.values()) else 1
            return held <= _SCALARS_HELD and results + vectors <= self.isa.registers
        # An integer product needs a register of its own, unless one that slid out is free.
        is_apart = (
            len(self.reduction.inputs) == 2 and self.reduction.dtype.kind != "f" and held < results
        )
        return results + held + 1 + is_apart <= self.isa.registers
