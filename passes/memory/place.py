"""`place-buffers`: decides what lives in SRAM, and gives temporaries their addresses by liveness.

Activations come first, as each one in DRAM costs two transfers. Constants stay resident if all of
them fit in what is left. If not, those that loops read stay, and `plan-dma` picks among the rest
once they are cut into tiles.
"""

from collections import Counter

import numpy as np

from rowcast.passes.hardware import Hardware
from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.memory.arena import Arena, Timeline, occupied_bytes, shared_sram
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import (
    Buffer,
    Call,
    For,
    Plan,
    Role,
    Space,
    Step,
    Transfer,
    View,
    buffers_of,
    redirect,
    views_of,
    walk,
)
from rowcast.passes.settings import Settings
from rowcast.support.errors import LimitError

# Shares of the SRAM: kept free of activations for tiles; the least that streamed weights need;
# and the most that may go to state, to copies of inputs, or be set aside for index tables.
_TILE_SHARE, _STREAM_SHARE, _SIDE_SHARE = 1 / 4, 1 / 10, 1 / 6
# A shorter sequence than this share makes too little room to pay for its transfers.
_SEQUENCE_SHARE = 1 / 16
# Addresses do not pack perfectly.
_FILL = 0.95


def place_buffers(plan: Plan, settings: Settings) -> None:
    memory = settings.hardware.memory
    if not memory.is_flat:
        _fill_sram(plan, settings)
    timeline = Timeline(plan)
    dram = Arena(timeline, memory, Space.DRAM)
    for buffer in sorted(plan.buffers(), key=lambda buffer: -buffer.nbytes):
        if buffer.address is not None:
            continue
        buffer.space = Space.DRAM if buffer.in_arena else buffer.space or Space.DRAM
        if buffer.in_arena and not dram.place(buffer, memory.dram_bytes):
            raise LimitError(
                f"the model's activations need more than {memory.dram_bytes:,} bytes of DRAM"
            )


PLACE_BUFFERS = plan_pass(
    "place-buffers", "Choose what stays in SRAM, and share addresses by liveness.", place_buffers
)


def spilled(plan: Plan, settings: Settings) -> set[Buffer]:
    """The ports and the temporaries that would lie in DRAM, if the plan stayed as it is."""
    memory, timeline = settings.hardware.memory, Timeline(plan)
    arena = Arena(timeline, memory, Space.SRAM)
    spaces = {buffer: buffer.space for buffer in plan.buffers() if buffer.role is not Role.CONSTANT}
    _place_activations(
        timeline.steps, arena, shared_sram(plan, settings), int(memory.sram_bytes * _TILE_SHARE)
    )
    small = memory.sram_bytes * _SIDE_SHARE
    found = {
        buffer
        for buffer in spaces
        if buffer.space is None and (buffer.role is not Role.STATE or buffer.nbytes > small)
    }
    for buffer, space in spaces.items():
        buffer.space, buffer.address = space, None
    return found


def _fill_sram(plan: Plan, settings: Settings) -> None:
    memory = settings.hardware.memory
    if settings.is_cramped:
        timeline, sram = Timeline(plan), shared_sram(plan, settings)
        _place_activations(timeline.steps, Arena(timeline, memory, Space.SRAM), sram, sram)
        return
    side = int(memory.sram_bytes * _SIDE_SHARE)
    _keep([port for port in plan.ports if port.role is Role.STATE], side, memory)
    for body in plan.bodies():
        _copy_in_looped_inputs(body, side, memory)

    timeline = Timeline(plan)
    arena = Arena(timeline, memory, Space.SRAM)
    for_tiles = int(memory.sram_bytes * _TILE_SHARE)
    _place_activations(timeline.steps, arena, shared_sram(plan, settings), for_tiles)

    room = shared_sram(plan, settings) - _peak(timeline, arena, for_tiles)
    _keep_constants(timeline, room - min(_table_bytes(plan, settings.hardware), side), memory)


def _peak(timeline: Timeline, arena: Arena, for_tiles: int) -> int:
    """The most SRAM that activations take at once, with the tiles of those in DRAM."""

    def staged(step: Step) -> int:
        if not isinstance(step, Call) or isinstance(step.kernel, str):
            return 0
        buffers = (view.buffer for view in step.views if view.buffer.role is not Role.CONSTANT)
        in_dram = [each for each in buffers if each.space is not Space.SRAM]
        # The tiler allows each tile a whole vector more than its elements take.
        return sum(map(arena.size_of, in_dram)) + len(in_dram) * arena.memory.alignment

    needs = (arena.top(at) + min(staged(step), for_tiles) for at, step in enumerate(timeline.steps))
    return max(needs, default=0)


def _keep_constants(timeline: Timeline, room: int, memory: MemoryModel) -> None:
    uses: Counter[Buffer] = Counter()
    looked_up: set[Buffer] = set()
    for_routines: set[Buffer] = set()
    for step in timeline.steps:
        kernel = step.kernel if isinstance(step, Call) else None
        for operand, view in enumerate(views_of(step)):
            if view.buffer.role is Role.CONSTANT and view.buffer.space is None:
                uses[view.buffer] += timeline.repeats[step]
                if isinstance(kernel, str):
                    for_routines.add(view.buffer)
                elif kernel and kernel.operands[operand].lookup:
                    looked_up.add(view.buffer)

    # An embedding table is read a few rows at a time, so it gains least from being resident.
    by_worth = sorted(uses, key=lambda buffer: (-uses[buffer], buffer.nbytes))
    weights = [buffer for buffer in by_worth if buffer not in looked_up]
    if sum(occupied_bytes(buffer, memory) for buffer in weights) <= room:
        room = _keep(weights, room, memory)
        _keep([buffer for buffer in by_worth if buffer in looked_up], room // 2, memory)
        return
    if not for_routines.issuperset(weights):
        room -= int(memory.sram_bytes * _STREAM_SHARE)
    _keep([each for each in weights if uses[each] > 1 or each in for_routines], room, memory)


def _keep(buffers: list[Buffer], room: int, memory: MemoryModel) -> int:
    """Make resident those that fit, in order. Gives the room that is left."""
    for buffer in buffers:
        size = occupied_bytes(buffer, memory)
        if size <= room:
            buffer.space, room = Space.SRAM, room - size
    return room


def _table_bytes(plan: Plan, hardware: Hardware) -> int:
    nests = {nest: None for _, nest in plan.nests()}
    return sum(hardware.cost_model(nest).table_bytes(nest.mapped) for nest in nests)


def _copy_in_looped_inputs(body: list[Step], room: int, memory: MemoryModel) -> None:
    """No transfer is prefetched across the trips of a loop, so fetch its inputs before it."""
    for step in list(body):
        if views_of(step):
            continue
        for source in buffers_of([step]):
            size = occupied_bytes(source, memory)
            if source.role is not Role.INPUT or size > room:
                continue
            room -= size
            copy = Buffer(Role.TEMPORARY, source.dtype, source.count, space=Space.SRAM)
            at = body.index(step)
            redirect(list(walk(body[at:])), {source: copy})
            body.insert(at, Transfer(View(copy), View(source), source.nbytes, (), step.layer))


def _yielding_to_weights(steps: list[Step], limit: int) -> set[Buffer]:
    """A recurrence's sequences, if its weights do not fit: those are read in every trip."""
    found = set[Buffer]()
    for loop in (step for step in steps if isinstance(step, For)):
        views = [view for step in walk(loop.body) for view in views_of(step)]
        weights = sum(each.nbytes for each in {view.buffer for view in views if view.is_constant})
        sequences = {view.buffer for view in views if view.buffer.in_arena}
        sequences -= {view.buffer for view in views if loop.counter not in dict(view.terms)}
        if weights > limit / 2 and weights + sum(each.nbytes for each in sequences) > limit:
            found |= {each for each in sequences if each.nbytes > limit * _SEQUENCE_SHARE}
    return found


def _place_activations(steps: list[Step], arena: Arena, sram: int, for_tiles: int) -> None:
    """Admit the small ones first, and then pack the large ones first.

    Those that ask for SRAM come before all. Only a kernel can do without it.
    """
    limit = sram - for_tiles
    temporaries = [buffer for buffer in arena.lives if buffer.in_arena]
    asking = {buffer for buffer in temporaries if buffer.space is Space.SRAM}
    others = (
        step for step in steps if not (isinstance(step, Call) and isinstance(step.kernel, Nest))
    )
    required = asking & {view.buffer for step in others for view in views_of(step)}
    live = np.zeros(max((life.last + 1 for life in arena.lives.values()), default=0), np.int64)
    admitted, yielding = [], _yielding_to_weights(steps, limit)
    for buffer in sorted(temporaries, key=lambda each: (each not in asking, each.nbytes)):
        life, size = arena.lives[buffer], arena.size_of(buffer)
        during = live[life.first : life.last + 1]
        if buffer in asking or (during.max() + size <= limit * _FILL and buffer not in yielding):
            during += size
            admitted.append(buffer)
    for buffer in sorted(
        admitted, key=lambda each: (each not in required, each not in asking, -each.nbytes)
    ):
        if not arena.place(buffer, sram if buffer in required else limit):
            if buffer in required:
                raise LimitError(
                    f"a buffer of {buffer.nbytes:,} bytes must be in SRAM, and does not fit"
                )
            buffer.space = None
