"""Shares the SRAM that the activations leave among weights, parameters and tiles."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from rowcast.dialects.types import I32
from rowcast.intrinsics.machine import Machine
from rowcast.passes.memory.arena import Arena, TileOverflow, Timeline, occupied_bytes, shared_sram
from rowcast.passes.plan.nest import Nest
from rowcast.passes.plan.steps import Buffer, Call, Plan, Role, Space, View, constant_buffer
from rowcast.passes.settings import Settings
from rowcast.support.integers import round_up
from rowcast.targets.dsp.library.binding import Pending, Placed, parameter_bytes
from rowcast.targets.dsp.library.call import OUT, UNCLAMPED, A, B, C, LoopRole
from rowcast.targets.dsp.library.prefetching import prefetch_weights
from rowcast.targets.dsp.library.routines.gemv import Gemv

# Shares of the SRAM: those tried as the least workspace, and what a compiled kernel is left.
_WORKSPACE_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
_COMPILED_SHARE = 1 / 4
# Under these shares, a constant is always worth keeping, and an operand needs no real workspace.
_TINY_SHARE, _SMALL_SHARE = 1 / 256, 1 / 64
# About the parameters of a call that is streamed, and of one that is not.
_STREAMED_BYTES, _DIRECT_BYTES = 1024, 256


def set_aside_parameters(calls: Iterable[Pending], machine: Machine) -> Call:
    """A step that holds SRAM while the activations are placed, and is then taken out."""
    small = machine.sram_bytes * _SMALL_SHARE
    size = _estimated_parameters(
        calls, lambda pending: any(view.buffer.nbytes > small for view in pending.step.views)
    )
    # The estimate is generous, and the share that is kept free for tiles can spare this much.
    size = size if size > machine.sram_bytes // 8 else 0
    room = constant_buffer(np.zeros(1 + min(size, machine.sram_bytes // 3) // 4, I32))
    room.space = Space.SRAM
    return Call("pending.parameters", (View(room),), "")


def _estimated_parameters(calls: Iterable[Pending], may_stream: Callable[[Pending], bool]) -> int:
    """In bytes. Equal calls share theirs."""
    streams = {pending.call: may_stream(pending) for pending in calls}
    return sum(_STREAMED_BYTES if each else _DIRECT_BYTES for each in streams.values())


class Placement:
    def __init__(
        self, plan: Plan, calls: Sequence[Pending], machine: Machine, settings: Settings
    ) -> None:
        self.plan, self.calls, self.machine = plan, calls, machine
        self.memory = settings.hardware.memory
        timeline = Timeline(plan)
        arena = Arena(timeline, self.memory, Space.SRAM)
        self.repeats = timeline.repeats
        self.tops = {step: arena.top(moment) for step, moment in timeline.moment.items()}
        self.readers: dict[Buffer, list[Pending]] = {}
        for pending in calls:
            for view in pending.step.views:
                if view.buffer.role is Role.CONSTANT:
                    self.readers.setdefault(view.buffer, []).append(pending)

        compiled = [step for step in plan.calls() if isinstance(step.kernel, Nest)]
        theirs = [view.buffer for step in compiled for view in step.views]
        theirs = [buffer for buffer in theirs if buffer.role is Role.CONSTANT]
        self.kept = {buffer for buffer in theirs if buffer.space is Space.SRAM}
        """What the compiler's placement chose for its own kernels."""
        self.constants = list(dict.fromkeys([*self.readers, *theirs]))
        for buffer in self.constants:
            buffer.space = Space.DRAM
        self.sram = shared_sram(plan, settings)
        self.peak = max([arena.high_water, *map(self._need_of_compiled, compiled)])

    def decide(self) -> list[Placed]:
        """Give every constant its space, and find how each call is then made."""
        resident, placed = self._best()
        for buffer in resident:
            buffer.space = Space.SRAM
        if self.machine.flat_memory:
            return placed
        tops = (each.top + (each.bound.workspace or 0) for each in placed)
        used = max([self.peak, *tops]) + self._bytes(resident) + parameter_bytes(placed)
        spare = self.sram - used - _STREAMED_BYTES - 4 * self.machine.vector_bytes
        # A prefetch only makes a call's parameters shorter.
        limit = self.sram - self._bytes(resident) - parameter_bytes(placed)
        limit = limit // self.machine.vector_bytes * self.machine.vector_bytes - _STREAMED_BYTES
        fetched = prefetch_weights(self.plan, placed, limit, self.machine)
        if fetched != placed:
            return fetched
        for at, each in enumerate(placed):
            if halves := self._partly_resident(each, spare):
                return [*placed[:at], *halves, *placed[at + 1 :]]
        return placed

    def _need_of_compiled(self, step: Call) -> int:
        in_dram = (view.buffer for view in step.views if view.buffer.space is not Space.SRAM)
        staged = sum(2 * occupied_bytes(buffer, self.memory) for buffer in in_dram)
        room = int(self.machine.sram_bytes * _COMPILED_SHARE)
        return self.tops[step] + min(staged, room)

    def _best(self) -> tuple[set[Buffer], list[Placed]]:
        for candidates in (self._candidates(), [set[Buffer]()]):
            tried = ((resident, self._placed(resident)) for resident in candidates)
            found = [(resident, placed) for resident, placed in tried if placed is not None]
            if found:
                return min(found, key=lambda choice: self._cycles(choice[1]))
        raise TileOverflow(
            f"the SRAM of {self.machine.name} is too small for the library's tiles and "
            "parameters; compile without --library"
        )

    def _candidates(self) -> list[set[Buffer]]:
        """The sets of constants that are worth trying in SRAM."""
        if self.machine.flat_memory:
            return []
        everything, sram = set(self.constants), self.machine.sram_bytes
        if self._bytes(everything) + self.peak + sram // 2 <= self.sram:
            return [everything]
        ranked = sorted(self.constants, key=self._worth, reverse=True)
        partial = [self._filled(ranked, int(share * sram)) for share in _WORKSPACE_SHARES]
        return [everything, *partial]

    def _bytes(self, buffers: set[Buffer]) -> int:
        return sum(occupied_bytes(buffer, self.memory) for buffer in buffers)

    def _cycles(self, placed: Sequence[Placed]) -> float:
        return sum(self.repeats[each.pending.step] * each.bound.code.cycles for each in placed)

    def _worth(self, buffer: Buffer) -> float:
        """The cycles that each byte of a constant saves by staying in SRAM."""
        machine, size = self.machine, occupied_bytes(buffer, self.memory)
        if buffer not in self.readers:
            return (buffer in self.kept) / machine.dma.bytes_per_cycle
        if size <= machine.sram_bytes * _TINY_SHARE:
            return 1 + 1 / size
        if size >= self.sram:
            return 0
        saved, room = 0.0, machine.sram_bytes // 4
        for pending in self.readers[buffer]:
            own = {view.buffer for view in pending.step.views if view.buffer.role is Role.CONSTANT}
            in_dram, in_sram = (
                pending.bound(kept, room, machine) for kept in (own - {buffer}, own)
            )
            if in_dram and in_sram:
                saved += self.repeats[pending.step] * (in_dram.code.cycles - in_sram.code.cycles)
        return saved / size

    def _filled(self, ranked: list[Buffer], workspace: int) -> set[Buffer]:
        """As many constants as leave this much to each call that may stream."""
        tops = (self.tops[each.step] for each in self.calls if self._may_stream(each))
        room = self.sram - max(self.peak, max(tops, default=0) + workspace)
        room -= _estimated_parameters(self.calls, self._may_stream)
        resident = set()
        for buffer in ranked:
            if (size := occupied_bytes(buffer, self.memory)) <= room:
                resident.add(buffer)
                room -= size
        return resident

    def _may_stream(self, pending: Pending) -> bool:
        small = self.machine.sram_bytes * _SMALL_SHARE
        buffers = (view.buffer for view in pending.step.views)
        return any(each.space is not Space.SRAM and each.nbytes > small for each in buffers)

    def _placed(self, resident: set[Buffer]) -> list[Placed] | None:
        """Parameters both take room from the workspaces and depend on them: hence the rounds."""
        machine, parameters = self.machine, 0
        free = self.sram - self._bytes(resident)
        while free - parameters >= self.peak or machine.flat_memory:
            placed = []
            for pending in self.calls:
                top = self.tops[pending.step]
                room = free - parameters - top - machine.vector_bytes
                if (bound := pending.bound(resident, room, machine)) is None:
                    return None
                placed.append(Placed(pending, bound, top))
            needed = round_up(parameter_bytes(placed), machine.vector_bytes)
            if needed <= parameters:
                return placed
            parameters = needed
        return None

    def _partly_resident(self, placed: Placed, room: int) -> list[Placed] | None:
        """A streamed GEMV goes at the pace of the DMA, so spare SRAM keeps its first rows.

        The call for the other rows takes the first one's result as its bias.
        """
        pending, call, views = placed.pending, placed.pending.call, placed.pending.views
        weights = views[B].buffer if B in views else None
        if not (isinstance(call.routine, Gemv) and weights and weights.data is not None):
            return None
        *outer, depth = call.loops
        workspace = placed.bound.workspace or 0
        # A call's room is rounded down, by an eighth at most.
        leeway = workspace // 7
        rows = (room - leeway) // depth.strides[B]
        is_simple = [loop.kind for loop in outer] == [LoopRole.LANE] and call.sizes[OUT] == 4
        is_near = weights.space is Space.SRAM or views[OUT].buffer.space is not Space.SRAM
        if not is_simple or is_near or room < self.sram * _SMALL_SHARE * 2:
            return None
        if not 0 < rows < depth.extent:
            return None

        kept = constant_buffer(weights.data[: rows * depth.strides[B] // weights.data.itemsize])
        kept.space = Space.SRAM
        first = Call(
            pending.step.kernel, (views[A], View(kept), views[C], views[OUT]), pending.step.layer
        )
        moved = (views[each].moved(rows * depth.strides[each]) for each in (A, B))
        second = replace(first, views=(*moved, views[OUT], views[OUT]))
        halves = []
        for step, routine, extent in (
            (first, replace(call.routine, clamp=UNCLAMPED), rows),
            (second, call.routine, depth.extent - rows),
        ):
            part = replace(call, routine=routine, loops=(*outer, depth._replace(extent=extent)))
            half = Pending(step, part, pending.operands)
            bound = half.bound((), workspace + leeway, self.machine)
            if bound is None:
                return None
            halves.append(Placed(half, bound, placed.top))
        block = next(block for block in self.plan.blocks() if pending.step in block)
        at = block.index(pending.step)
        block[at : at + 1] = first, second
        return halves
