"""`choose-lanes` and `pack-weights`: map each kernel to the registers, and its constants too."""

from dataclasses import replace
from functools import cache

from mlir import ir

from rowcast.intrinsics.machine import Machine
from rowcast.passes.kernels.check import check_lanes
from rowcast.passes.kernels.nest import Mapping, Nest
from rowcast.passes.kernels.packing import Packing, pack_constants, packable
from rowcast.passes.kernels.plan import Call, CheckOverflow, Step
from rowcast.passes.kernels.plan_ir import editing
from rowcast.passes.manager import Pass
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.access_patterns import AccessKind, access_pattern_of
from rowcast.passes.vectorize.cost import CostModel
from rowcast.passes.vectorize.packed_dot import HALF, in_words
from rowcast.passes.vectorize.search import best_mapping, plain_mapping, scalar_mapping


def choose_lanes(module: ir.Module, settings: Settings) -> None:
    machine = settings.machine

    @cache
    def choose(nest: Nest, constants: tuple[bool, ...]) -> Mapping:
        search = best_mapping if settings.opt_level == 2 else plain_mapping
        return search(CostModel(nest, machine, constants))

    with editing(module) as plan:
        for run, nest in plan.nests():
            if settings.opt_level == 0:
                run.kernel = replace(nest, mapping=scalar_mapping(nest))
                continue
            worded = in_words(nest, run.views, settings.fp16_accumulate)
            mapping = choose(with_alignment(worded, run, machine), packable(nest, run))
            run.kernel = replace(worded, mapping=mapping)
        plan.replace_nests(_with_sums_checked)


def _with_sums_checked(run: Call, nest: Nest) -> list[Step]:
    if not any(node.detail == HALF for node in nest.body):
        return [run]
    return [run, CheckOverflow("a sum overflows fp16; leave out --fp16-accumulate", run.layer)]


def pack_weights(module: ir.Module, settings: Settings) -> None:
    machine = settings.machine

    def packing_of(nest: Nest, operand: int) -> Packing | None:
        check_lanes(nest, machine)
        mapping = nest.mapped
        if (
            access_pattern_of(nest, operand, mapping, machine, packable=True).kind
            is not AccessKind.PACKED
        ):
            return None
        width = machine.vector_bytes // nest.operands[operand].dtype.itemsize
        return Packing(tuple(range(len(nest.extents))), mapping.lanes, mapping.lane_order, width)

    pack_constants(module, packing_of)


CHOOSE_LANES = Pass(
    "choose-lanes",
    "Pick each kernel's lane axes and register block, by the cost model.",
    choose_lanes,
)
PACK_WEIGHTS = Pass(
    "pack-weights", "Transpose and pad constants into whole vectors, in lane order.", pack_weights
)


def with_alignment(nest: Nest, run: Call, machine: Machine) -> Nest:
    """The nest, marked with which of this call's pointers suit a `vload`, or a `vloadr.64`."""
    operands = tuple(
        replace(access, alignment=next(filter(view.is_aligned, (machine.vector_bytes, 8, 1))))
        for access, view in zip(nest.operands, run.views, strict=True)
    )
    return replace(nest, operands=operands)
