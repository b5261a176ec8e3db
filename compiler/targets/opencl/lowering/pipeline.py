"""The passes from a tensor graph to kernels that can be written as OpenCL C, in order."""

from rowcast.passes.algorithms import FAST_ALGORITHMS
from rowcast.passes.hardware import Hardware
from rowcast.passes.hardware.isa import StepLatencies, VectorISA
from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.kernels.builder import FORM_KERNELS
from rowcast.passes.kernels.packing import Packing, packing_pass
from rowcast.passes.manager import Pass
from rowcast.passes.math import EXPAND_MATH
from rowcast.passes.memory.workspace import PLAN_WORKSPACE
from rowcast.passes.plan.nest import Nest
from rowcast.passes.precision.fp16 import EXPAND_NARROWING
from rowcast.targets.opencl.lowering.direct import reads_terms_in_lanes
from rowcast.targets.opencl.lowering.tiled import product_of


class Device(Hardware):
    """A work-group of 64 items, which every device allows, stands for the vector."""

    isa = VectorISA(lanes=64, registers=32, multipliers=1, latencies=StepLatencies(1, 1, 1))
    memory = MemoryModel(alignment=64, dram_bytes=1 << 62, cycles_per_byte=0.25)


def _packing_of(nest: Nest, operand: int) -> Packing | None:
    """Put the reduced loops first, so that neighbouring work-items read neighbouring weights."""
    if operand not in nest.term_operands or (reads_terms_in_lanes(nest) and not product_of(nest)):
        return None
    return Packing((*nest.reduced_loops, *nest.parallel_loops), (1,) * len(nest.extents))


def opencl_passes() -> list[Pass]:
    packing = packing_pass("Transpose constants for coalesced reads.", _packing_of)
    return [*FAST_ALGORITHMS, EXPAND_NARROWING, FORM_KERNELS, EXPAND_MATH, packing, PLAN_WORKSPACE]
