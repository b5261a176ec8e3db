"""`row-broadcast`: lowers every kernel to loops of `dspv` ops."""

from collections import Counter
from dataclasses import dataclass
from math import prod

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Op, Value
from rowcast.intrinsics.machine import Machine
from rowcast.passes.kernels.check import check_lanes
from rowcast.passes.kernels.nest_ir import kind_of
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Buffer, Plan, View, constant_buffer
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.choose import with_alignment
from rowcast.passes.vectorize.generate import Generator
from rowcast.passes.vectorize.region import Pointer, Region
from rowcast.targets.dsp.lowering.cost import SlotCostModel
from rowcast.targets.dsp.lowering.instructions import intrinsic
from rowcast.targets.dsp.lowering.scalar_unit import ScalarUnit
from rowcast.targets.dsp.lowering.vector_unit import DspVectorUnit

# Inlining saves some twenty cycles a call, and costs the kernel's code again. A kernel with
# several calls is inlined if the estimated cycles of all those after the first are this few.
_CYCLES_WORTH_INLINING = 4000


@dataclass(frozen=True)
class _Lowered:
    name: str
    table: Buffer | None
    cycles: int


def row_broadcast(machine: Machine, plan: Plan, settings: Settings) -> None:
    calls = [(call, with_alignment(nest, call, settings.hardware)) for call, nest in plan.nests()]
    counts = Counter(nest for _, nest in calls)
    top = Cursor.at_end_of(plan.module)
    tables: dict[bytes, Buffer] = {}
    lowered = {}
    for number, (nest, count) in enumerate(counts.items()):
        check_lanes(nest, machine.lanes)
        model = SlotCostModel(nest, machine)
        cycles = round(model.cycles(nest.mapped))
        inline = cycles * (count - 1) <= _CYCLES_WORTH_INLINING
        inline &= settings.opt_level == 2
        name = f"{kind_of(nest)}.{number}"
        content = _lower(top, name, model, settings, inline)
        if content and content not in tables:
            tables[content] = constant_buffer(np.frombuffer(content, np.int32))
        lowered[nest] = _Lowered(name, tables.get(content), cycles)
    for call, nest in calls:
        kernel = lowered[nest]
        call.kernel, call.cycles = kernel.name, kernel.cycles
        call.views = (View(kernel.table), *call.views) if kernel.table else call.views


def _lower(top: Cursor, name: str, model: SlotCostModel, settings: Settings, inline: bool) -> bytes:
    """Build a kernel's function. If it needs a table, that comes back and is its first argument."""
    nest, machine = model.nest, model.machine
    function = top.function(name, 0)
    body, (table, *bases) = top.enter(function, 0, [top.types.pointer] * (len(nest.operands) + 1))
    pointers = (
        Pointer(base, access.alignment) for base, access in zip(bases, nest.operands, strict=True)
    )
    region = Region(body, tuple(pointers))

    content = b""
    if nest.fetches_rows:
        _fetch_rows(body, nest, machine, bases, 0)
    elif settings.opt_level == 0 and not nest.mapped.lane_order:
        scalars = ScalarUnit(nest, machine, table)
        Generator(scalars, 0).generate(region)
        content = b"".join(scalars.constants)
    else:
        unit = DspVectorUnit(nest, machine, table)
        spare = model.spare_registers(nest.mapped) if settings.opt_level == 2 else 0
        Generator(unit, spare).generate(region)
        content = b"".join(unit.constants)
    body.op("func.return")
    if not content:
        read.body_of(function).erase_argument(0)
    _describe(top, function, inline)
    return content


def _describe(top: Cursor, function: Op, inline: bool) -> None:
    attributes = top.kernel_attributes(len(read.body_of(function).arguments))
    attributes["passthrough"] = top.strings(["alwaysinline" if inline else "noinline"])
    for name, attribute in attributes.items():
        function.attributes[name] = attribute


def _fetch_rows(
    cursor: Cursor, nest: Nest, machine: Machine, bases: list[Value], loop: int
) -> None:
    """A gather from DRAM queues one transfer for each row, and does not wait for them."""
    table = nest.body[0].operand
    lookup, size = nest.operands[table].lookup, nest.output.dtype.itemsize
    assert lookup is not None
    # A row of one element may have lost its loop.
    steps = [nest.operands[at].strides[loop:] for at in (lookup.operand, table, -1)]
    if steps in ([(), (), ()], [(0,), (1,), (1,)]):
        index = cursor.load(bases[lookup.operand])
        row = cursor.moved(bases[table], cursor.scaled(index, lookup.stride * size))
        intrinsic(cursor, machine, "dma.1d", bases[-1], row, prod(nest.extents[loop:]) * size)
        return
    _, inside, (_, *pointers) = cursor.loop(nest.extents[loop], bases)
    _fetch_rows(inside, nest, machine, pointers, loop + 1)
    moved = (inside.moved(base, nest.bytes_along(at, loop, 1)) for at, base in enumerate(pointers))
    inside.op("scf.yield", list(moved))
