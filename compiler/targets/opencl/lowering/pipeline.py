"""The passes from a tensor graph to kernels that can be written as OpenCL C, in order."""

from mlir import ir

from rowcast.passes.kernels.builder import FORM_KERNELS
from rowcast.passes.kernels.nest import Nest
from rowcast.passes.kernels.packing import Packing, pack_constants
from rowcast.passes.manager import Pass
from rowcast.passes.math import EXPAND_MATH
from rowcast.passes.memory.workspace import PLAN_WORKSPACE
from rowcast.passes.settings import Settings
from rowcast.targets.opencl.lowering.direct import reads_terms_in_lanes
from rowcast.targets.opencl.lowering.tiled import product_of


def pack_weights(module: ir.Module, _settings: Settings) -> None:
    pack_constants(module, _packing_of)


def _packing_of(nest: Nest, operand: int) -> Packing | None:
    """Put the reduced loops first, so that neighbouring work-items read neighbouring weights."""
    if operand not in nest.term_operands or (reads_terms_in_lanes(nest) and not product_of(nest)):
        return None
    return Packing((*nest.reduced_loops, *nest.parallel_loops), (1,) * len(nest.extents))


def opencl_passes() -> list[Pass]:
    packing = Pass("pack-weights", "Transpose constants for coalesced reads.", pack_weights)
    return [FORM_KERNELS, EXPAND_MATH, packing, PLAN_WORKSPACE]
