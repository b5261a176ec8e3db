"""`plan-workspace` for a small RAM: a kernel's result may overwrite the operand that it uses up.

A kernel's outermost loop walks both from their starts. So the result may begin a little before the
operand, by the most that its writes ever run ahead of the reads that are still to come.
"""

from collections.abc import Sequence

import numpy as np

from rowcast.dialects.types import Array
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.memory.arena import Timeline
from rowcast.passes.memory.workspace import check_sizes
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Buffer, Call, Plan, Space, Step, View, buffers_of, read_by
from rowcast.passes.settings import Settings
from rowcast.support.integers import round_up

_Leads = dict[tuple[Buffer, Buffer], int]
"""For a result and an operand, by how many bytes at least the result must start earlier."""


def overlap_buffers(plan: Plan, settings: Settings) -> None:
    for buffer, address in _addresses(plan, settings).items():
        buffer.space, buffer.address = Space.DRAM, address


def least_workspace(plan: Plan, settings: Settings) -> int:
    """The bytes that `plan-workspace` would take."""
    return _end_of(_addresses(plan, settings))


def needs_of(plan: Plan) -> dict[Step, int]:
    """The bytes that temporaries take during each step, however they are placed."""
    timeline = Timeline(plan)
    needs = np.zeros(len(timeline.steps), np.int64)
    for buffer, life in timeline.lives.items():
        needs[life.first : life.last + 1] += buffer.nbytes * buffer.in_arena
    for (result, operand), lead in _leads(plan, timeline).items():
        if result.in_arena and operand.in_arena:
            shared = min(operand.nbytes, result.nbytes - lead)
            needs[timeline.lives[result].first] -= max(0, shared)
    return dict(zip(timeline.steps, needs.tolist(), strict=True))


def _addresses(plan: Plan, settings: Settings) -> dict[Buffer, int]:
    for block in plan.blocks():
        _sink_fills(block)
    timeline, alignment = Timeline(plan), settings.hardware.memory.alignment
    check_sizes(timeline)
    leads = _leads(plan, timeline)
    buffers = [buffer for buffer in timeline.lives if buffer.in_arena]
    orders = buffers[::-1], sorted(buffers, key=lambda buffer: -buffer.nbytes)
    return min((_placed(order, timeline, leads, alignment) for order in orders), key=_end_of)


def _end_of(addresses: dict[Buffer, int]) -> int:
    return max((at + each.nbytes for each, at in addresses.items()), default=0)


OVERLAP_BUFFERS = plan_pass(
    "plan-workspace",
    "Give temporaries addresses, and let a result overwrite what its kernel has read.",
    overlap_buffers,
)


def overlapping_operands(call: Call) -> frozenset[int]:
    """Those that share addresses with the result, and then the result too."""
    result = call.views[-1].buffer
    found = {
        at
        for at, buffer in enumerate(view.buffer for view in call.views)
        if buffer is not result
        and buffer.address is not None
        and result.address is not None
        and -buffer.nbytes < buffer.address - result.address < result.nbytes
    }
    return frozenset(found and found | {len(call.views) - 1})


def _sink_fills(block: list[Step]) -> None:
    """Write a buffer's padding after its middle, so that its life starts with that kernel."""
    for at in reversed(range(len(block))):
        fill = block[at]
        if isinstance(fill, Call) and len(fill.views) == 1 and fill.views[0].buffer.in_arena:
            to = at
            while to + 1 < len(block) and _commutes(fill, block[to + 1]):
                to += 1
            block.insert(to, block.pop(at))


def _commutes(fill: Call, step: Step) -> bool:
    buffer = fill.views[0].buffer
    if buffer not in buffers_of([step]):
        return True
    if not isinstance(step, Call) or buffer in read_by(step):
        return False
    ours, theirs = _written(fill), _written(step)
    return ours is not None and theirs is not None and not (ours & theirs).any()


def _written(call: Call) -> Array | None:
    """Which bytes of its buffer a call writes. None if that is not known, or it reads them too."""
    nest, view = call.kernel, call.views[-1]
    if not isinstance(nest, Nest) or view.terms or nest.output.lookup or nest.reads_output:
        return None
    flags, size = np.zeros(view.buffer.nbytes, bool), nest.output.dtype.itemsize
    strides = [stride * size for stride in nest.output.strides[: nest.parallel]]
    shape = (*nest.extents[: nest.parallel], size)
    np.ndarray(shape, bool, flags, view.offset, (*strides, 1))[...] = True
    return flags


def _leads(plan: Plan, timeline: Timeline) -> _Leads:
    leads: _Leads = {}
    for block in plan.blocks():
        for call in block:
            if not isinstance(call, Call) or not isinstance(call.kernel, Nest):
                continue
            now, result = timeline.moment[call], call.views[-1].buffer
            if timeline.lives[result].first != now:
                continue
            for operand in set(read_by(call)) - {result}:
                life = timeline.lives[operand]
                # What was made before a loop is read again in its next trip.
                is_used_up = life.last == now and life.first >= timeline.moment[block[0]]
                if is_used_up and (lead := _lead(call.kernel, call.views, operand)) is not None:
                    leads[result, operand] = lead
    return leads


def _lead(nest: Nest, views: Sequence[View], operand: Buffer) -> int | None:
    """Nothing is assumed of the order of reads and writes within one trip."""
    readers = [at for at, view in enumerate(views) if view.buffer is operand]
    involved = [*readers, len(views) - 1]
    if not nest.parallel or any(
        views[at].terms or nest.operands[at].lookup or nest.operands[at].strides[0] < 0
        for at in involved
    ):
        return None
    size = nest.mapped.lanes[0] * nest.mapped.block[0]
    firsts = np.arange(0, nest.extents[0], size)
    lasts = np.minimum(firsts + size, nest.extents[0]) - 1

    def edge(at: int, iterations: Array, pick: np.ufunc) -> Array:
        spans = [nest.bytes_along(at, loop, count - 1) for loop, count in enumerate(nest.extents)]
        step = nest.bytes_along(at, 0, 1)
        return np.asarray(views[at].offset + iterations * step + pick(spans[1:], 0).sum())

    written = edge(involved[-1], lasts, np.maximum) + nest.output.dtype.itemsize
    return max(int((written - edge(at, firsts, np.minimum)).max()) for at in readers)


def _placed(
    order: Sequence[Buffer], timeline: Timeline, leads: _Leads, alignment: int
) -> dict[Buffer, int]:
    """Each buffer in turn, at the lowest address that those before it leave."""
    addresses: dict[Buffer, int] = {}
    for buffer in order:
        life, barred = timeline.lives[buffer], []
        for other, at in addresses.items():
            if (
                life.first <= timeline.lives[other].last
                and timeline.lives[other].first <= life.last
            ):
                below = min(buffer.nbytes, leads.get((buffer, other), buffer.nbytes))
                above = min(other.nbytes, leads.get((other, buffer), other.nbytes))
                barred.append((at - below, at + above))
        address = 0
        for low, high in sorted(barred):
            if low < address < high:
                address = round_up(high, alignment)
        addresses[buffer] = address
    return addresses
