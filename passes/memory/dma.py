"""`plan-dma`: gives staging buffers their addresses, keeps what constants it can, and prefetches."""

from dataclasses import replace

from mlir import ir

from rowcast.intrinsics.errors import LimitError
from rowcast.passes.kernels.plan import Buffer, Plan, Role, Run, Space, Step, Transfer, View
from rowcast.passes.kernels.plan_ir import editing
from rowcast.passes.manager import Pass
from rowcast.passes.memory import residency
from rowcast.passes.memory.arena import Arena, Timeline, occupied_bytes, shared_sram
from rowcast.passes.memory.prefetch import Overlap
from rowcast.passes.settings import Settings


def plan_dma(module: ir.Module, settings: Settings) -> None:
    machine = settings.machine
    with editing(module) as plan:
        if machine.flat_memory:
            for buffer in plan.buffers():
                buffer.space = buffer.space or Space.DRAM
            return
        tables = _stage_tables(plan)
        timeline, limit = Timeline(plan), shared_sram(plan, settings)
        arena = Arena(timeline, machine, Space.SRAM)
        overlaps = [Overlap(block, timeline, arena, settings.prefetch) for block in plan.blocks()]
        owner = {load: overlap for overlap in overlaps for load in overlap.loads}
        settled: dict[Buffer, Buffer] = {}

        def settle(load: Transfer, constant: Buffer) -> None:
            settled[load.target.buffer] = constant
            owner[load].dropped.add(load)
            arena.remove(load.target.buffer)

        _place_staging(arena, [each for each in arena.lives if each not in tables], limit)
        for staged, load in tables.items():
            # With no room even for this, the kernel reads its table from DRAM: slow, but right.
            if not arena.place(staged, limit):
                settle(load, load.source.buffer)
        if settings.opt_level == 2:
            for overlap in overlaps:
                overlap.double_buffer(limit)

        clocks = {overlap: overlap.clock() for overlap in overlaps}
        candidates = residency.candidates_of(
            [
                load
                for load in owner
                if load.target.buffer.role is Role.STAGING and load.target.buffer not in settled
            ],
            timeline.repeats.__getitem__,
            lambda load: clocks[owner[load]][owner[load].loads[load]],
            machine,
        )
        for candidate in residency.choose_resident(candidates, limit - arena.high_water, machine):
            constant = residency.loaded_constant(candidate.loads[0], Space.SRAM)
            limit -= occupied_bytes(constant, machine)
            for load in candidate.loads:
                settle(load, constant)

        for overlap in overlaps:
            if settings.opt_level == 2:
                overlap.look_ahead(limit)
            overlap.finish()
        residency.redirect(timeline.steps, settled)


PLAN_DMA = Pass(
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
            if isinstance(step, Run) and step.views and (table := step.views[0].buffer) in tables:
                table.space = Space.DRAM
                staged = replace(table, role=Role.STAGING, data=None, space=Space.SRAM)
                loads[staged] = Transfer(View(staged), View(table), table.nbytes, (), step.layer)
                steps.append(loads[staged])
                step.views = (View(staged), *step.views[1:])
            steps.append(step)
        block[:] = steps
    return loads


def _place_staging(arena: Arena, buffers: list[Buffer], limit: int) -> None:
    for buffer in buffers:
        if buffer.in_arena and buffer.address is None and not arena.place(buffer, limit):
            raise LimitError(f"a tile of {buffer.nbytes:,} bytes does not fit in SRAM")
