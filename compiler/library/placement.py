"""Shares the SRAM that activations leave between weights and tiles, and completes each call.

A call's parameters depend on where its operands are, so they are written only here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from rowcast.intrinsics.errors import LimitError
from rowcast.intrinsics.machine import Machine
from rowcast.library.call import OUT, A, B, Call, Code, Kind, Loop, merged
from rowcast.library.routines.lookup import Lookup
from rowcast.library.streaming import Bound, bind
from rowcast.passes.kernels.nest import Nest, ceil_div, round_up
from rowcast.passes.kernels.plan import Buffer, Plan, Role, Run, Space, View, constant_buffer
from rowcast.passes.memory.arena import Arena, Timeline, occupied_bytes, shared_sram
from rowcast.passes.settings import Settings

# Shares of the SRAM that are tried as the least workspace, and that compiled kernels are left.
_WORKSPACE_SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2)
_COMPILED_SHARE = 1 / 4
_COPIES = ("copy", "stridedcopy", "transpose")
_DMA_CALL_CYCLES = 15


@dataclass(frozen=True)
class Pending:
    """A run that is still to get its parameters."""

    run: Run
    call: Call
    operands: tuple[int, ...]
    """Which of a, b, c and out each of the run's views is."""

    @property
    def views(self) -> dict[int, View]:
        return dict(zip(self.operands, self.run.views, strict=True))


def complete_calls(plan: Plan, calls: Sequence[Pending], settings: Settings) -> set[str]:
    """Gives the routines, and the parts of them, that the calls need."""
    placement = _Placement(plan, calls, settings)
    resident, bindings = placement.best()
    for buffer in placement.constants:
        buffer.space = Space.SRAM if buffer in resident else Space.DRAM
    blocks: dict[bytes, View] = {}
    for pending, (code, workspace) in zip(calls, bindings, strict=True):
        words = _as_array(code)
        block = View(replace(constant_buffer(words), space=Space.SRAM))
        block = blocks.setdefault(words.tobytes(), block)
        views = [block, *(pending.views.get(operand, block) for operand in range(OUT))]
        if workspace is not None:
            top = placement.tops[pending.run]
            scratch = Buffer(
                Role.STAGING, np.dtype(np.int32), workspace // 4, "", None, Space.SRAM, top
            )
            views.append(View(scratch) if workspace else block)
        pending.run.views = (*views, pending.views[OUT])
        pending.run.kernel, pending.run.cycles = code.symbol, int(code.cycles)
    return {name for code, _ in bindings for name in (code.symbol, *code.parts)}


def _as_array(code: Code) -> np.ndarray:
    return np.array(code.words, np.int64).astype(np.int32)


class _Placement:
    def __init__(self, plan: Plan, calls: Sequence[Pending], settings: Settings) -> None:
        self.machine = machine = settings.machine
        self.calls, timeline = calls, Timeline(plan)
        self.repeats = timeline.repeats
        arena = Arena(timeline, machine, Space.SRAM)
        self.tops = {step: arena.top(moment) for step, moment in timeline.moment.items()}
        compiled = [run for run in plan.runs() if isinstance(run.kernel, Nest)]
        self.readers: dict[Buffer, list[Pending]] = {}
        for pending in calls:
            for view in pending.run.views:
                if view.buffer.role is Role.CONSTANT:
                    self.readers.setdefault(view.buffer, []).append(pending)

        # Compiled kernels keep the constants that they were given, unless calls could go short.
        theirs = [view.buffer for run in compiled for view in run.views if view.is_constant]
        self.kept = {each for each in theirs if each.space is Space.SRAM}
        self.constants = list(dict.fromkeys([*self.readers, *theirs]))
        for buffer in self.constants:
            buffer.space = Space.DRAM
        self.sram = shared_sram(plan, settings)
        self.peak = max([arena.high_water, *map(self._need_of_compiled, compiled)])

    def _need_of_compiled(self, run: Run) -> int:
        far = (view.buffer for view in run.views if view.buffer.space is not Space.SRAM)
        staged = sum(2 * occupied_bytes(buffer, self.machine) for buffer in far)
        return self.tops[run] + min(staged, int(self.machine.sram_bytes * _COMPILED_SHARE))

    def best(self) -> tuple[set[Buffer], list[Bound]]:
        """The constants to keep in SRAM, and each call as it is then made."""
        everything, sram = set(self.constants), self.machine.sram_bytes
        if self.machine.flat_memory:
            sets: list[set[Buffer]] = [set()]
        elif self._bytes(everything) + self.peak + sram // 2 <= self.sram:
            sets = [everything]
        else:
            ranked = self._ranked()
            filled = (self._filled(ranked, int(share * sram)) for share in _WORKSPACE_SHARES)
            sets = [everything, *filled]
        for candidates in (sets, [set[Buffer]()]):
            found = [(each, b) for each in candidates if (b := self._bindings(each)) is not None]
            if found:
                return min(found, key=lambda choice: self._cycles(choice[1]))
        raise LimitError(
            f"the SRAM of {self.machine.name} is too small for the library's tiles and "
            "parameters; compile without --library"
        )

    def _bytes(self, buffers: set[Buffer]) -> int:
        return sum(occupied_bytes(buffer, self.machine) for buffer in buffers)

    def _cycles(self, bindings: Sequence[Bound]) -> float:
        pairs = zip(self.calls, bindings, strict=True)
        return sum(self.repeats[pending.run] * bound.code.cycles for pending, bound in pairs)

    def _ranked(self) -> list[Buffer]:
        """The constants, by the cycles that each of their bytes saves by staying in SRAM."""
        everything, room = set(self.constants), self.machine.sram_bytes // 4

        def saving(buffer: Buffer) -> float:
            total = 0.0
            for pending in self.readers[buffer]:
                far, near = (
                    self._bound(pending, s, room) for s in (everything - {buffer}, everything)
                )
                if far and near:
                    total += self.repeats[pending.run] * (far.code.cycles - near.code.cycles)
            return total

        def worth(buffer: Buffer) -> float:
            size = occupied_bytes(buffer, self.machine)
            if buffer not in self.readers:
                return (buffer in self.kept) / self.machine.dma.bytes_per_cycle
            is_tiny = size <= self.machine.sram_bytes // 256
            return 1 / size + 1 if is_tiny else saving(buffer) / size if size < self.sram else 0

        return sorted(self.constants, key=worth, reverse=True)

    def _filled(self, ranked: list[Buffer], workspace: int) -> set[Buffer]:
        """Leave the calls that may stream this much, and the parameters two vectors a call."""
        tops = (self.tops[each.run] for each in self.calls if self._may_stream(each))
        peak = max(self.peak, max(tops, default=0) + workspace)
        room = self.sram - peak - self._parameter_allowance()
        resident = set()
        for buffer in ranked:
            if (size := occupied_bytes(buffer, self.machine)) <= room:
                resident.add(buffer)
                room -= size
        return resident

    def _may_stream(self, pending: Pending) -> bool:
        large = self.machine.sram_bytes // 64
        buffers = (view.buffer for view in pending.run.views)
        return any(each.space is not Space.SRAM and each.nbytes > large for each in buffers)

    def _parameter_allowance(self) -> int:
        distinct = {each.call: self._may_stream(each) for each in self.calls}
        return sum(1024 if streams else 384 for streams in distinct.values())

    def _bindings(self, resident: set[Buffer]) -> list[Bound] | None:
        """Parameters both take room from the workspaces and depend on them: hence the rounds."""
        free, parameters = self.sram - self._bytes(resident), 0
        while free - parameters >= self.peak or self.machine.flat_memory:
            bindings = []
            for pending in self.calls:
                room = free - parameters - self.tops[pending.run] - self.machine.vector_bytes
                if (bound := self._bound(pending, resident, room)) is None:
                    return None
                bindings.append(bound)
            blocks = {tuple(bound.code.words) for bound in bindings}
            needed = sum(round_up(4 * len(block), self.machine.vector_bytes) for block in blocks)
            if needed <= parameters:
                return bindings
            parameters = needed
        return None

    def _bound(self, pending: Pending, resident: set[Buffer], room: int) -> Bound | None:
        machine, call, views = self.machine, pending.call, pending.views
        far = {
            operand
            for operand, view in views.items()
            if not (
                machine.flat_memory or view.buffer.space is Space.SRAM or view.buffer in resident
            )
        }
        if isinstance(call.routine, Lookup):
            call = replace(call, routine=replace(call.routine, table_in_dram=B in far))
        staged = frozenset(operand for operand in far if call.sizes[operand])
        moved = [
            views[operand]
            for operand in views
            if any(x.strides[operand] for x in call.loops if x.kind is Kind.LANE)
        ]
        is_aligned = all(view.is_aligned(machine.vector_bytes) for view in moved)
        room = _rounded_down(room) if staged else 0
        ways = [bind(call, staged, room, machine, is_aligned)]
        if call.routine.name in _COPIES and len(staged) == 1:
            ways.append(_one_transfer(call, machine))
        return min(filter(None, ways), key=lambda way: way.code.cycles, default=None)


def _rounded_down(room: int) -> int:
    """To four significant bits, so that equal calls with nearly equal room are tiled once."""
    shift = max(room.bit_length() - 4, 0)
    return room >> shift << shift


def _one_transfer(call: Call, machine: Machine) -> Bound | None:
    """A copy with one side in SRAM is a transfer, if it has few enough dimensions."""
    size = call.sizes[OUT]
    plain = (loop._replace(kind=Kind.PARALLEL) for loop in call.loops)
    loops = merged([*plain, Loop(1, (size, 0, 0, size), Kind.LANE)])
    (run,) = (size * loop.extent for loop in loops if loop.kind is Kind.LANE)
    outer = [loop for loop in loops if loop.kind is not Kind.LANE]
    if len(outer) > 2:
        return None
    steps = [word for x in outer for word in (x.extent, x.strides[OUT], x.strides[A])]
    cycles = ceil_div(run, machine.dma.bytes_per_cycle) * prod(loop.extent for loop in outer)
    words = [run, *steps, 1, 0, 0, 1, 0, 0][:7]
    return Bound(Code("dma_copy", words, cycles + machine.dma.latency + _DMA_CALL_CYCLES), None)
