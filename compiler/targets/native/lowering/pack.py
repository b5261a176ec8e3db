"""`pack-weights` for a processor: constants as whole vectors, in the order of their use."""

from rowcast.passes.kernels.packing import Packing
from rowcast.passes.plan.nest import Nest
from rowcast.targets.native.lowering.core import Core
from rowcast.targets.native.lowering.cutting import trips


def layout_order(nest: Nest) -> list[int]:
    """The loops as a kernel meets them. One that a register block covers whole is the fastest."""
    inside = [loop for loop in nest.parallel_loops if trips(nest, loop) == 1]
    outside = [loop for loop in nest.parallel_loops if loop not in inside]
    return [*outside, *nest.reduced_loops, *inside]


def packing_of(core: Core, nest: Nest, operand: int) -> Packing | None:
    mapping = nest.mapped
    # Once accumulators are folded together, the lanes hold other loops.
    if mapping.fold_along and operand not in nest.term_operands:
        return None
    is_words = nest.word > 1 and operand in nest.term_operands
    if not (is_words or nest.walks(operand) & set(mapping.lane_order)):
        return None
    return Packing.for_lanes(nest, operand, layout_order(nest), core.width_of(nest))
