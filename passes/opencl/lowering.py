"""The passes from a tensor graph to kernels that can be written as OpenCL C, in order."""

from dataclasses import replace

from mlir import ir

from rowcast.passes.cpu.choose import packable
from rowcast.passes.cpu.layout import PLAN_WORKSPACE
from rowcast.passes.kernels.form import FORM_KERNELS
from rowcast.passes.kernels.nest import row_major
from rowcast.passes.kernels.plan import View, constant_buffer
from rowcast.passes.kernels.plan_ir import editing
from rowcast.passes.manager import Pass
from rowcast.passes.math import EXPAND_MATH
from rowcast.passes.opencl.direct import reads_terms_in_lanes
from rowcast.passes.opencl.tiled import product_of
from rowcast.passes.settings import Settings


def pack_weights(module: ir.Module, _settings: Settings) -> None:
    """Put the reduced loops first, so that neighbouring work-items read neighbouring weights."""
    packed: dict[tuple[object, ...], View] = {}
    with editing(module) as plan:
        for run, nest in plan.nests():
            if reads_terms_in_lanes(nest) and not product_of(nest):
                continue
            views, constants = list(run.views), packable(nest, run)
            for operand in sorted(nest.term_operands):
                if not constants[operand]:
                    continue
                access = nest.operands[operand]
                order = (*nest.reduced_loops, *nest.parallel_loops)
                loops = [loop for loop in order if access.strides[loop]]
                extents = tuple(nest.extents[loop] for loop in loops)
                walk = access.dtype, extents, tuple(access.strides[loop] for loop in loops)
                key = views[operand], *walk
                if key not in packed:
                    packed[key] = View(constant_buffer(views[operand].elements(*walk)))
                views[operand] = packed[key]
                dense = dict(zip(loops, row_major(extents), strict=True))
                strides = tuple(dense.get(loop, 0) for loop in range(len(order)))
                nest = nest.with_operand(operand, replace(access, strides=strides))
            run.kernel, run.views = nest, tuple(views)


def opencl_passes() -> list[Pass]:
    packing = Pass("pack-weights", "Transpose constants for coalesced reads.", pack_weights)
    return [FORM_KERNELS, EXPAND_MATH, packing, PLAN_WORKSPACE]
