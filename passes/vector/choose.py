"""`choose-lanes` and `pack-weights`: map each kernel to the registers, and its constants too."""

from dataclasses import replace
from functools import cache
from math import prod

import numpy as np
from mlir import ir

from rowcast.dialects.types import Array
from rowcast.intrinsics.machine import Machine
from rowcast.passes.kernels.nest import Mapping, Nest, ceil_div, row_major
from rowcast.passes.kernels.plan import Run, View, constant_buffer
from rowcast.passes.kernels.plan_ir import editing
from rowcast.passes.manager import Pass
from rowcast.passes.settings import Settings
from rowcast.passes.vector.cost import CostModel
from rowcast.passes.vector.search import best_mapping, plain_mapping, scalar_mapping
from rowcast.passes.vector.walks import Kind, walk_of
from rowcast.passes.vector.words import in_words


def choose_lanes(module: ir.Module, settings: Settings) -> None:
    machine = settings.machine

    @cache
    def choose(nest: Nest, packable: tuple[bool, ...]) -> Mapping:
        search = best_mapping if settings.opt_level == 2 else plain_mapping
        return search(CostModel(nest, machine, packable))

    with editing(module) as plan:
        for run, nest in plan.nests():
            if settings.opt_level == 0:
                run.kernel = replace(nest, mapping=scalar_mapping(nest))
                continue
            worded = in_words(nest, run.views, settings.fp16_accumulate)
            mapping = choose(with_alignment(worded, run, machine), _packable(nest, run))
            run.kernel = replace(worded, mapping=mapping)


def pack_weights(module: ir.Module, settings: Settings) -> None:
    packed: dict[tuple[object, ...], View] = {}
    with editing(module) as plan:
        for run, nest in plan.nests():
            mapping, views = nest.mapped, list(run.views)
            for operand, packable in enumerate(_packable(nest, run)):
                access = nest.operands[operand]
                walk = walk_of(nest, operand, mapping, settings.machine, packable)
                if access.packed or walk.kind is not Kind.PACKED:
                    continue
                extents = [
                    size if step else 1
                    for size, step in zip(nest.extents, access.strides, strict=True)
                ]
                key = views[operand], access, tuple(extents), mapping.lanes, mapping.lane_order
                if key not in packed:
                    elements = views[operand].elements(access.dtype, extents, access.strides)
                    vectors = _in_lane_order(elements, mapping, settings.machine)
                    packed[key] = View(constant_buffer(vectors))
                views[operand] = packed[key]
                counts = [
                    ceil_div(size, width)
                    for size, width in zip(extents, mapping.lanes, strict=True)
                ]
                steps = row_major(counts, settings.machine.vector_bytes // access.dtype.itemsize)
                strides = tuple(old and new for old, new in zip(access.strides, steps, strict=True))
                nest = nest.with_operand(operand, replace(access, strides=strides, packed=True))
            run.kernel, run.views = nest, tuple(views)


CHOOSE_LANES = Pass(
    "choose-lanes",
    "Pick each kernel's lane axes and register block, by the cost model.",
    choose_lanes,
)
PACK_WEIGHTS = Pass(
    "pack-weights", "Transpose and pad constants into whole vectors, in lane order.", pack_weights
)


def with_alignment(nest: Nest, run: Run, machine: Machine) -> Nest:
    """The nest, marked with which of this call's pointers suit a `vload`, or a `vloadr.64`."""
    operands = tuple(
        replace(access, alignment=next(filter(view.is_aligned, (machine.vector_bytes, 8, 1))))
        for access, view in zip(nest.operands, run.views, strict=True)
    )
    return replace(nest, operands=operands)


def _packable(nest: Nest, run: Run) -> tuple[bool, ...]:
    """A constant that is walked with overlap, as an image is, would grow if it were packed."""
    return tuple(
        view.is_constant
        and not (access.lookup or access.packed)
        and prod(nest.extents[loop] for loop in nest.walks(operand)) <= view.buffer.count
        for operand, (access, view) in enumerate(zip(nest.operands, run.views, strict=True))
    )


def _in_lane_order(elements: Array, mapping: Mapping, machine: Machine) -> Array:
    """One row for each vector. A loop that the constant does not walk repeats it in the lanes."""
    loops = range(elements.ndim)
    widths = [
        width if size > 1 else 1 for size, width in zip(elements.shape, mapping.lanes, strict=True)
    ]
    padded = np.pad(elements, [(0, -elements.shape[loop] % widths[loop]) for loop in loops])
    split = padded.reshape(
        [size for loop in loops for size in (padded.shape[loop] // widths[loop], widths[loop])]
    )
    inner = [*(loop for loop in loops if loop not in mapping.lane_order), *mapping.lane_order]
    split = split.transpose([*(2 * loop for loop in loops), *(2 * loop + 1 for loop in inner)])
    shape = [*split.shape[: elements.ndim], *(mapping.lanes[loop] for loop in inner)]
    rows = np.broadcast_to(split, shape).reshape(-1, prod(mapping.lanes))
    return np.pad(rows, [(0, 0), (0, machine.vector_bytes // rows.itemsize - rows.shape[1])])
