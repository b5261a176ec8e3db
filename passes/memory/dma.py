"""`plan-dma`: gives staging buffers addresses, keeps what constants it can, and prefetches."""

from dataclasses import replace
from itertools import product

from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.memory import residency
from rowcast.passes.memory.arena import Arena, TileOverflow, Timeline, occupied_bytes, shared_sram
from rowcast.passes.memory.loop_loads import LoopLoads
from rowcast.passes.memory.prefetch import Overlap, store_early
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
    redirect,
)
from rowcast.passes.settings import Settings


def plan_dma(plan: Plan, settings: Settings) -> None:
    overlapped = settings.opt_level == 2
    if settings.hardware.memory.is_flat:
        for buffer in plan.buffers():
            buffer.space = buffer.space or Space.DRAM
        return
    if overlapped and settings.prefetch:
        for body in plan.bodies():
            store_early(body)
    tables = _stage_tables(plan)
    # A table in DRAM costs far more than a tile that has no second buffer.
    bufferings = (True, False) if overlapped else (False,)
    for with_tables, double_buffered in product((True, False), bufferings):
        planner = _Planner(plan, settings, tables)
        if planner.place_tiles(double_buffered, with_tables):
            break
    else:
        raise TileOverflow("the tiles of a layer do not fit in SRAM; use a machine with more")
    planner.place_tables()
    if overlapped:
        planner.overlap_neighbours()
    planner.keep_constants()
    planner.finish(look_ahead=overlapped)


PLAN_DMA = plan_pass(
    "plan-dma",
    "Keep the best tiles resident, and overlap the other transfers with kernels.",
    plan_dma,
)


def _stage_tables(plan: Plan) -> dict[Buffer, Transfer]:
    """A kernel's index table is the one buffer with no place yet. It is loaded like any tile."""
    tables = {buffer for buffer in plan.buffers() if buffer.space is None}
    loads = {}
    for block in plan.blocks():
        steps: list[Step] = []
        for step in block:
            if isinstance(step, Call) and step.views and (table := step.views[0].buffer) in tables:
                table.space = Space.DRAM
                staged = replace(table, role=Role.STAGING, data=None, space=Space.SRAM)
                loads[staged] = Transfer(View(staged), View(table), table.nbytes, (), step.layer)
                steps.append(loads[staged])
                step.views = (View(staged), *step.views[1:])
            steps.append(step)
        block[:] = steps
    return loads


class _Planner:
    def __init__(self, plan: Plan, settings: Settings, tables: dict[Buffer, Transfer]) -> None:
        self.settings, self.tables, self.bodies = settings, tables, plan.bodies()
        self.timeline, self.limit = Timeline(plan), shared_sram(plan, settings)
        self.arena = Arena(self.timeline, settings.hardware.memory, Space.SRAM)
        self.overlaps = [Overlap(block, self.timeline, self.arena) for block in plan.blocks()]
        self.owners = {load: overlap for overlap in self.overlaps for load in overlap.loads}
        self.loops = {
            LoopLoads(step, block, self.timeline, self.arena): next(
                each for each in self.overlaps if each.block is step.body
            )
            for block in plan.blocks()
            for step in block
            if isinstance(step, For)
        }
        self.settled: dict[Buffer, Buffer] = {}
        """The constants that stand in for staging buffers."""

    def place_tiles(self, double_buffered: bool, with_tables: bool) -> bool:
        """Largest first, so that the tiles of each operand take turns in the same two places."""
        if double_buffered:
            for overlap in self.overlaps:
                overlap.double_buffer(self.limit, across_layers=False)
        tiles = [
            buffer
            for buffer in self.arena.lives
            if buffer.in_arena and buffer.address is None and buffer not in self.tables
        ]
        tiles.sort(key=lambda buffer: -buffer.nbytes)
        tiles += self.tables if with_tables else ()
        for buffer in tiles:
            if not self.arena.place(buffer, self.limit):
                for placed in tiles:
                    placed.address = None
                return False
        return True

    def place_tables(self) -> None:
        for staged, load in self.tables.items():
            # With no room even for this, the kernel reads its table from DRAM: slow, but right.
            if staged.address is None and not self.arena.place(staged, self.limit):
                self._settle(load, load.source.buffer)

    def overlap_neighbours(self) -> None:
        for overlap in self.overlaps:
            overlap.double_buffer(self.limit, self.settings.prefetch)

    def keep_constants(self) -> None:
        memory = self.settings.hardware.memory
        clocks = {overlap: overlap.clock() for overlap in self.overlaps}
        start = 0
        for overlap in self.overlaps:
            # What stays resident is spread over all entries, as though they ran in turn.
            if any(overlap.block is body for body in self.bodies):
                clocks[overlap] = [start + cycles for cycles in clocks[overlap]]
                start = clocks[overlap][-1]
        needed_at = {
            load: clocks[overlap][overlap.loads[load]]
            for load, overlap in self.owners.items()
            if load.target.buffer.role is Role.STAGING and load not in overlap.dropped
        }
        candidates = residency.candidates_of(needed_at, self.timeline, memory)
        room = self.limit - self.arena.high_water
        for candidate in residency.choose_resident(candidates, room, memory):
            constant = residency.loaded_constant(candidate.loads[0])
            self.limit -= occupied_bytes(constant, memory)
            for load in candidate.loads:
                self._settle(load, constant)

    def finish(self, look_ahead: bool) -> None:
        for loop, overlap in self.loops.items() if look_ahead else ():
            loop.hoist(overlap, self.limit)
        for overlap in self.overlaps:
            if look_ahead:
                overlap.look_ahead(self.limit, self.settings.prefetch)
            overlap.finish()
        for loop in self.loops:
            loop.finish(self.limit, look_ahead and self.settings.prefetch)
        redirect(self.timeline.steps, self.settled)

    def _settle(self, load: Transfer, constant: Buffer) -> None:
        self.settled[load.target.buffer] = constant
        self.owners[load].dropped.add(load)
        self.arena.remove(load.target.buffer)
