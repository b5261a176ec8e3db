"""The prices of a Hexagon, in packets. One holds four instructions, of which two may multiply, one
may load a vector, and one may permute."""

from math import prod

from rowcast.dialects.types import I32
from rowcast.passes.plan.body import Node
from rowcast.passes.plan.nest import Mapping, Nest
from rowcast.targets.firmware.cost import Block, Demand, InOrderCostModel
from rowcast.targets.hexagon.hvx import window_bytes
from rowcast.targets.hexagon.routing import VECTOR_BYTES, moves_into_lanes, passes_for

# What LLVM fills of the four slots, as measured on the MLPerf Tiny models.
_SLOTS_FILLED = 3
# Of equally fast mappings, the one with the fewest instructions wins.
_TIE_BREAK = 0.1
# The packets that the last instructions of a block wait for, with nothing to overlap.
_DRAIN = 2
_FREE_REGISTERS = 24


def computes_floats(nest: Nest) -> bool:
    """Whether it does more with a float than move it, or look at its bits."""
    if len(nest.body) == 1:
        return False
    return any(
        nest.body[at].dtype.kind == "f"
        and not (node.op == "bitcast_convert" and node.dtype == I32 and nest.body[at].op == "read")
        for position, node in enumerate(nest.body)
        for at in (*node.args, *[position] * (node.op != "read"))
    )


class HexagonCostModel(InOrderCostModel):
    scalar_registers, code_price, trip_cycles, entry_cycles = 20, 0.25, 1.0, 5.0

    def time(self, demand: Demand, mapping: Mapping) -> float:
        busiest = max(
            demand.size / _SLOTS_FILLED, demand.memory / 2, demand.multiply / 2, demand.permute
        )
        return busiest + _TIE_BREAK * demand.size + _DRAIN

    def can_build(self, mapping: Mapping) -> bool:
        """Each operand must lie within one vector's span, and the results must be neighbours."""
        nest, order = self.nest, mapping.lane_order
        if not order:
            return True
        if (
            computes_floats(nest)
            or mapping.fold_along
            or any(node.op == "lookup" for node in nest.body)
        ):
            return False
        if nest.output.lookup or (len(order) > 1 and max(order) >= nest.parallel):
            return False
        if any(mapping.lanes[loop] != nest.extents[loop] for loop in order[1:]):
            return False
        *inputs, output = range(len(nest.operands))
        return all(offset == lane for offset, lane in self.spread(output, mapping)) and all(
            self.packable[at]
            or window_bytes(self.spread(at, mapping), nest.operands[at].dtype) <= VECTOR_BYTES
            for at in inputs
        )

    def _is_scalar(self, operand: int, mapping: Mapping) -> bool:
        return not self.nest.walks(operand) & set(mapping.lane_order)

    def load(self, operand: int, mapping: Mapping) -> Demand:
        access, is_factor = (
            self.nest.operands[operand],
            self.has_dot and operand in self.nest.term_operands,
        )
        if not mapping.lane_order:
            return Demand(memory=1, other=4 * is_factor)
        if self._is_scalar(operand, mapping):
            if not is_factor:
                return Demand(memory=1, multiply=1)
            is_ragged = mapping.word > 1 and not self.packable[operand]
            return Demand(memory=3, other=2) if is_ragged else Demand(memory=1)
        if self.packable[operand]:
            return Demand(memory=2)
        size = access.dtype.itemsize
        is_widened = size < 4 and not is_factor and self.nest.move_width == 1
        moves = moves_into_lanes(self.spread(operand, mapping), size, 4 if is_widened else size)
        passes = len(passes_for(moves))
        return Demand(memory=2, permute=1 + passes, other=is_widened + 4 * max(passes - 1, 0))

    def stores(self, mapping: Mapping, block: Block) -> Demand:
        if not mapping.lane_order:
            return super().stores(mapping, block)
        nest, count = self.nest, prod(block)
        per_register = 4 // nest.output.dtype.itemsize // nest.move_width
        run = len(self.spread(len(nest.operands) - 1, mapping))
        joined = 1
        for loop in reversed(nest.parallel_loops) if run == self.widths[0] else ():
            if nest.output.strides[loop] * mapping.lanes[loop] == run * joined:
                joined *= block[loop]
        joined = min(joined, per_register)
        is_whole = run * joined * nest.output.dtype.itemsize == VECTOR_BYTES
        packs = (per_register.bit_length() - 1) + (joined > 2)
        each = Demand(memory=2, permute=1) if is_whole else Demand(memory=2, permute=3, other=2)
        return (each + Demand(permute=packs)) * (count / joined)

    def compute(self, node: Node, mapping: Mapping) -> Demand:
        if mapping.lane_order and node.op in ("multiply", "multiply_high"):
            return Demand(multiply=4)
        return super().compute(node, mapping)

    def advance(self, mapping: Mapping, block: Block) -> Demand:
        assert self.reduction
        steps, nest = prod(block), self.nest
        if not mapping.lane_order:
            return Demand(multiply=4 if self.has_dot else 1) * steps
        if len(self.reduction.inputs) == 1:
            return Demand(other=steps)
        for at in nest.term_operands if self.has_dot else ():
            if self._is_scalar(at, mapping):
                return Demand(multiply=steps + self.side(at, block) * prod(block[nest.parallel :]))
        return Demand(multiply=2 * steps)

    def fits(self, mapping: Mapping, block: Block) -> bool:
        if not mapping.lane_order:
            return super().fits(mapping, block)
        scalars = [at for at in self.nest.term_operands if self._is_scalar(at, mapping)]
        rows = sum(self.side(at, block) for at in scalars) if self.has_dot else 0
        return (
            prod(block[: self.nest.parallel]) + rows + self.held(mapping, block) <= _FREE_REGISTERS
        )
