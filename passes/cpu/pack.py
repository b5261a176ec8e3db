"""`pack-weights` for a processor: constants as whole vectors, in the order of their use."""

from dataclasses import replace
from math import prod

import numpy as np
from mlir import ir

from rowcast.dialects.types import Array
from rowcast.passes.cpu.choose import packable
from rowcast.passes.cpu.cutting import trips
from rowcast.passes.cpu.unit import width_of
from rowcast.passes.kernels.nest import Nest, ceil_div, row_major
from rowcast.passes.kernels.plan import View, constant_buffer
from rowcast.passes.kernels.plan_ir import editing
from rowcast.passes.settings import Settings


def pack_weights(module: ir.Module, _settings: Settings) -> None:
    packed: dict[tuple[object, ...], View] = {}
    with editing(module) as plan:
        for run, nest in plan.nests():
            views, mapping, order = list(run.views), nest.mapped, layout_order(nest)
            for operand, is_constant in enumerate(packable(nest, run)):
                access = nest.operands[operand]
                if not (is_constant and _is_read_in_vectors(nest, operand)):
                    continue
                extents = [
                    size if step else 1
                    for size, step in zip(nest.extents, access.strides, strict=True)
                ]
                key = views[operand], access, *extents, *order, mapping.lanes, mapping.lane_order
                if key not in packed:
                    elements = views[operand].elements(access.dtype, extents, access.strides)
                    packed[key] = View(constant_buffer(_in_vectors(elements, nest)))
                views[operand] = packed[key]
                counts = [ceil_div(extents[loop], mapping.lanes[loop]) for loop in order]
                steps = dict(zip(order, row_major(counts, width_of(nest)), strict=True))
                strides = tuple(old and steps[loop] for loop, old in enumerate(access.strides))
                nest = nest.with_operand(operand, replace(access, strides=strides, packed=True))
            run.kernel, run.views = nest, tuple(views)


def layout_order(nest: Nest) -> list[int]:
    """The loops as a kernel meets them. One that a register block covers whole is the fastest."""
    inside = [loop for loop in nest.parallel_loops if trips(nest, loop) == 1]
    outside = [loop for loop in nest.parallel_loops if loop not in inside]
    return [*outside, *nest.reduced_loops, *inside]


def _is_read_in_vectors(nest: Nest, operand: int) -> bool:
    """Once accumulators are folded together, the lanes hold other loops."""
    if nest.mapped.fold_along and operand not in nest.term_operands:
        return False
    return any(nest.operands[operand].strides[loop] for loop in nest.mapped.lane_order)


def _in_vectors(elements: Array, nest: Nest) -> Array:
    """One row for each vector. A loop that the constant does not walk repeats it in the lanes."""
    mapping, loops = nest.mapped, range(elements.ndim)
    widths = [mapping.lanes[loop] if elements.shape[loop] > 1 else 1 for loop in loops]
    padded = np.pad(elements, [(0, -elements.shape[loop] % widths[loop]) for loop in loops])
    halves = [(padded.shape[loop] // widths[loop], widths[loop]) for loop in loops]
    lanes = [*(loop for loop in loops if loop not in mapping.lane_order), *mapping.lane_order]
    axes = [*(2 * loop for loop in layout_order(nest)), *(2 * loop + 1 for loop in lanes)]
    vectors = padded.reshape([size for half in halves for size in half]).transpose(axes)
    shape = [*vectors.shape[: elements.ndim], *(mapping.lanes[loop] for loop in lanes)]
    rows = np.broadcast_to(vectors, shape).reshape(-1, prod(mapping.lanes))
    return np.pad(rows, [(0, 0), (0, width_of(nest) - rows.shape[1])])
