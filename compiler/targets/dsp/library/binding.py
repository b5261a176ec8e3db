"""Completes a call once it is known where its operands are, as its parameters depend on that."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rowcast.dialects.types import I32
from rowcast.intrinsics.machine import Machine
from rowcast.passes.plan.steps import Buffer, Call, Role, Space, View, constant_buffer
from rowcast.support.integers import ceil_div
from rowcast.targets.dsp.library.call import (
    OUT,
    A,
    B,
    Code,
    LoopRole,
    RoutineCall,
    RoutineLoop,
    merged,
    trips,
)
from rowcast.targets.dsp.library.routines.lookup import Lookup
from rowcast.targets.dsp.library.staging import MOST_REPEATS, Repeat, transfer_words
from rowcast.targets.dsp.library.streaming import Bound, bind

_COPIES = ("copy", "stridedcopy", "transpose")
_DMA_CALL_CYCLES = 15


@dataclass(frozen=True)
class Pending:
    """A call that is still to get its parameters."""

    step: Call
    call: RoutineCall
    operands: tuple[int, ...]
    """Which of a, b, c and out each of the step's views is."""

    @property
    def views(self) -> dict[int, View]:
        return dict(zip(self.operands, self.step.views, strict=True))

    def bound(self, resident: Container[Buffer], room: int, machine: Machine) -> Bound | None:
        """The best way to make the call, if these constants are in SRAM."""
        call, views = self.call, self.views
        in_dram = {
            operand
            for operand, view in views.items()
            if view.buffer.space is not Space.SRAM and view.buffer not in resident
        }
        if machine.flat_memory:
            in_dram.clear()
        if isinstance(call.routine, Lookup):
            call = replace(call, routine=replace(call.routine, table_in_dram=B in in_dram))
        staged = frozenset(operand for operand in in_dram if call.sizes[operand])
        is_aligned = all(
            view.is_aligned(machine.vector_bytes)
            for operand, view in views.items()
            if any(loop.strides[operand] for loop in call.loops if loop.kind is LoopRole.LANE)
        )
        ways = [bind(call, staged, _rounded_down(room) if staged else 0, machine, is_aligned)]
        if call.routine.name in _COPIES and len(staged) == 1:
            ways.append(_one_transfer(call, machine))
        return min(filter(None, ways), key=lambda way: way.code.cycles, default=None)


@dataclass(frozen=True)
class Placed:
    pending: Pending
    bound: Bound
    top: int
    """The address from which the SRAM is free while it runs."""


def parameter_bytes(calls: Sequence[Placed]) -> int:
    return 4 * sum(map(len, {tuple(each.bound.code.words) for each in calls}))


def complete(calls: Sequence[Placed]) -> set[str]:
    """Give each call its symbol and its arguments. Returns what must be linked."""
    offsets: dict[tuple[int, ...], int] = {}
    words: list[int] = []
    for each in calls:
        if (own := tuple(each.bound.code.words)) not in offsets:
            offsets[own] = 4 * len(words)
            words += own
    table = replace(constant_buffer(np.array(words, np.int64).astype(I32)), space=Space.SRAM)

    for each in calls:
        (code, workspace), step, views = each.bound, each.pending.step, each.pending.views
        parameters = View(table, offsets[tuple(code.words)])
        # Any address will do for an operand or a workspace that is not used.
        arguments = [parameters, *(views.get(operand, parameters) for operand in range(OUT))]
        if workspace is not None:
            scratch = Buffer(Role.STAGING, I32, workspace // 4, space=Space.SRAM, address=each.top)
            arguments.append(View(scratch) if workspace else parameters)
        step.kernel, step.views, step.cycles = (
            code.symbol,
            (*arguments, views[OUT]),
            int(code.cycles),
        )
    codes = (each.bound.code for each in calls)
    return {name for code in codes for name in (code.symbol, *code.parts)}


def _rounded_down(room: int) -> int:
    """To four significant bits, so that equal calls with nearly equal room are tiled once."""
    shift = max(room.bit_length() - 4, 0)
    return room >> shift << shift


def _one_transfer(call: RoutineCall, machine: Machine) -> Bound | None:
    """A copy with one side in SRAM is a transfer, if it has few enough dimensions."""
    size = call.sizes[OUT]
    plain = (loop._replace(kind=LoopRole.PARALLEL) for loop in call.loops)
    loops = merged([*plain, RoutineLoop(1, (size, 0, 0, size), LoopRole.LANE)])
    (run,) = (size * loop.extent for loop in loops if loop.kind is LoopRole.LANE)
    outer = [loop for loop in loops if loop.kind is not LoopRole.LANE]
    if len(outer) > MOST_REPEATS:
        return None
    cycles = ceil_div(run, machine.dma.bytes_per_cycle) * trips(outer)
    repeats = [Repeat(loop.extent, loop.strides[OUT], loop.strides[A]) for loop in outer]
    words = transfer_words(run, repeats)
    return Bound(Code("dma_copy", words, cycles + machine.dma.latency + _DMA_CALL_CYCLES), None)
