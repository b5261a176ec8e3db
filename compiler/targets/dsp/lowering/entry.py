"""`lower-main`: turns buffers into symbols, and the steps of @main into calls and intrinsics."""

from dataclasses import dataclass

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value
from rowcast.intrinsics.machine import Machine
from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.kernels.plan_ir import clear, read_plan
from rowcast.passes.kernels.step_writer import AddressedStepWriter
from rowcast.passes.memory.arena import Timeline, occupied_bytes
from rowcast.passes.plan import steps
from rowcast.passes.plan.steps import Buffer, Plan, Role, Space, Transfer
from rowcast.passes.settings import Settings
from rowcast.support.errors import FormatError
from rowcast.support.integers import round_up
from rowcast.targets.dsp.lowering.instructions import intrinsic
from rowcast.targets.dsp.lowering.overflow import FirstOverflow, Report, insert_reports

CONTENT, LAYERS, TRAPS, ARENA_MAP = "dspk.content", "dspk.layers", "dspk.traps", "dspk.arena"
COMPILED, ROUTINES = "dspk.compiled_layers", "dspk.routines"
"""Of a build with the library: the layers that needed a compiled kernel, and what to link."""


def lower_main(machine: Machine, module: ir.Module, settings: Settings) -> None:
    plan = read_plan(module)
    if plan.nests() or any(
        each.space is None or (each.in_arena and each.address is None) for each in plan.buffers()
    ):
        raise FormatError("lower-main needs vector code and addresses; run the passes before it")
    clear(plan)
    top = Cursor.at_end_of(module)
    places = _define_symbols(top, plan, settings.hardware.memory)
    body, _ = top.enter(top.function("main", 0))
    overflow = FirstOverflow(body, machine) if insert_reports(plan) else None
    writer = _Writer(machine, places, overflow)
    writer.block(body, plan.steps, "func.return")
    _charge_the_exit(read.function_named(module))

    layers = list(dict.fromkeys(["", *(step.layer for step in steps.walk(plan.steps))]))
    module.operation.attributes[LAYERS] = top.strings(layers)
    module.operation.attributes[TRAPS] = top.strings(list(writer.traps))
    module.operation.attributes[ARENA_MAP] = top.attribute(_arena_map(plan, places, layers))


def _charge_the_exit(main: read.Op) -> None:
    """Charges the return to the last top-level layer, not to a branch that may not have run."""
    ops = list(read.ops_in(read.body_of(main)))
    last = max((at for at, op in enumerate(ops) if read.layer_of(op)), default=-1)
    for op in ops[last:]:
        op.location = ops[last].location


@dataclass(frozen=True)
class _Place:
    symbol: str
    offset: int = 0


def _define_symbols(top: Cursor, plan: Plan, memory: MemoryModel) -> dict[Buffer, _Place]:
    """State goes first, so that a load past the end of a constant never meets a transfer."""
    places = {}
    buffers = sorted(plan.buffers(), key=lambda buffer: buffer.role is Role.CONSTANT)
    for number, buffer in enumerate(each for each in buffers if not each.in_arena):
        places[buffer] = _Place(buffer.name or f"constant.{number}")
        size = occupied_bytes(buffer, memory)
        if buffer.space is Space.DRAM:
            size = round_up(buffer.nbytes, memory.alignment) + memory.alignment
        _define(top, places[buffer].symbol, buffer.space, size, buffer.data, memory)
    for space in Space:
        size = guard = memory.alignment
        for buffer in buffers:
            if buffer.space is space and buffer.address is not None:
                places[buffer] = _Place(f"{space}.arena", guard + buffer.address)
                size = max(size, places[buffer].offset + occupied_bytes(buffer, memory))
        _define(top, f"{space}.arena", space, size, None, memory)
    return places


def _define(
    top: Cursor,
    name: str,
    space: Space | None,
    size: int,
    data: np.ndarray | None,
    memory: MemoryModel,
) -> None:
    """The bytes of a symbol travel beside the LLVM IR, to which it is external."""
    attributes = {
        "sym_name": name,
        "global_type": top.types.named(f"!llvm.array<{size} x i8>"),
        "linkage": top.linkage("external"),
        "section": f".{space}.{'bss' if data is None else 'data'}",
        "alignment": memory.alignment,
    }
    content = {} if data is None else {CONTENT: data}
    top.op("llvm.mlir.global", attributes=attributes | content, regions=1)


def _arena_map(plan: Plan, places: dict[Buffer, _Place], layers: list[str]) -> np.ndarray:
    """For each buffer of the SRAM arena: address, bytes, first and last layer, and 1 if a tile."""
    timeline = Timeline(plan)
    numbers = {layer: number for number, layer in enumerate(layers)}
    rows = {
        (
            places[buffer].offset,
            buffer.nbytes,
            *(numbers[timeline.steps[moment].layer] for moment in (life.first, life.last)),
            buffer.role is Role.STAGING,
        ): None
        for buffer, life in timeline.lives.items()
        if buffer.in_arena and buffer.space is Space.SRAM
    }
    return np.array(list(rows), np.int32).reshape(-1, 5)


class _Writer(AddressedStepWriter):
    def __init__(
        self, machine: Machine, places: dict[Buffer, _Place], overflow: FirstOverflow | None
    ) -> None:
        super().__init__()
        self.machine, self.places, self.overflow = machine, places, overflow
        self.traps = {"": 0}

    def place(self, cursor: Cursor, buffer: Buffer) -> tuple[Value, int]:
        place = self.places[buffer]
        symbol = cursor.symbol(place.symbol)
        base = cursor.value("llvm.mlir.addressof", (), cursor.types.pointer, global_name=symbol)
        return base, place.offset

    def action(self, cursor: Cursor, step: steps.Step, pointers: list[Value]) -> None:
        match step:
            case Transfer():
                shape = [n for each in step.strides for n in (each.count, each.target, each.source)]
                name = f"dma.{len(step.strides) + 1}d"
                queued = intrinsic(cursor, self.machine, name, *pointers[::-1], step.run, *shape)
                self.values[step] = queued.result
            case steps.Wait():
                intrinsic(cursor, self.machine, "dma.wait", self.values[step.transfer])
            case steps.CheckOverflow() if self.overflow and step.message:
                self.overflow.record(
                    cursor, self._code(steps.Trap(step.message, step.layer).report)
                )
            case steps.CheckOverflow() if self.overflow:
                intrinsic(cursor, self.machine, "overflow")
            case Report() if self.overflow:
                failed = steps.Scalar()
                self.values[failed] = self.overflow.code(cursor)
                self.block(cursor, [steps.If(failed, [steps.Trap("", "")], [], "")], None)
            case steps.Trap():
                code = cursor.integer(self._code(step.message))
                code = self.overflow.code_or(cursor, code) if self.overflow else code
                intrinsic(cursor, self.machine, "trap", code)
            case _:
                super().action(cursor, step, pointers)

    def _code(self, message: str) -> int:
        return self.traps.setdefault(message, len(self.traps))
