"""`lower-main` for a processor: the functions that a C program calls.

int NAME_run(inputs..., outputs..., [state,] workspace)     0, or the code of a failed check
int NAME_call(void *const *arguments)                       the same, from an array
int NAME_reset(state)
"""

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value
from rowcast.intrinsics.native_object import WRONG_VECTOR_LENGTH
from rowcast.passes.kernels.plan_ir import read_plan
from rowcast.passes.kernels.step_writer import AddressedStepWriter
from rowcast.passes.memory.workspace import Segment, ports_of, workspace_bytes
from rowcast.passes.plan import steps
from rowcast.passes.plan.steps import Buffer, Role
from rowcast.passes.settings import Settings
from rowcast.support.errors import FormatError
from rowcast.targets.cpu.lowering.core import MEMORY, Core
from rowcast.targets.cpu.lowering.functions import function, pointers_from

WEIGHTS_SECTION = ".rodata.weights"
WEIGHTS = "weights"
CONTENT, TRAPS, SIZES, STATE = "dspk.content", "dspk.traps", "dspk.sizes", "dspk.state"
_WRONG_LENGTH = steps.Trap("the vectors have another length", "")


def lower_main(core: Core, name: str, module: ir.Module, _settings: Settings) -> None:
    plan = read_plan(module)
    if plan.nests() or any(each.in_arena and each.address is None for each in plan.buffers()):
        raise FormatError("lower-main needs vector code and addresses; run the passes before it")
    for op in read.ops_in(module.body):
        if op.name == "memref.global" or read.attribute(op, "sym_name") == "main":
            op.erase()
    top = Cursor.at_end_of(module)
    tensors = ports_of(plan, Role.INPUT) + ports_of(plan, Role.OUTPUT)
    state = Segment.of(ports_of(plan, Role.STATE), MEMORY)
    constants = [buffer for buffer in plan.buffers() if buffer.role is Role.CONSTANT]
    # The state's initial value comes first among the weights, laid out as the state is.
    weights = Segment.of([*state.offsets, *constants], MEMORY)
    _define_weights(top, weights)

    count = len(tensors) + bool(state.offsets) + 1
    body, arguments = function(top, f"{name}_run", count, top.types.i32)
    start = _weights(body)
    places = {buffer: (start, offset) for buffer, offset in weights.offsets.items()}
    places |= {buffer: (arguments[-2], offset) for buffer, offset in state.offsets.items()}
    places |= {buffer: (arguments[at], 0) for at, buffer in enumerate(tensors)}
    places |= {each: (arguments[-1], each.address or 0) for each in plan.buffers() if each.in_arena}
    writer = _Writer(places)
    if core.vscale:
        writer.check_vector_length(body, core.vscale)
    writer.block(body, plan.steps, None)
    body.op("func.return", [body.integer(0)])

    body, (table,) = function(top, f"{name}_call", 1, top.types.i32)
    status = body.call(f"{name}_run", pointers_from(body, table, count), [top.types.i32])
    body.op("func.return", status)
    _write_reset(top, name, state.size)

    module.operation.attributes[TRAPS] = top.strings(writer.traps)
    module.operation.attributes[SIZES] = top.attribute([workspace_bytes(plan, MEMORY), state.size])
    module.operation.attributes[STATE] = top.attribute(list(state.offsets.values()))


def _define_weights(top: Cursor, weights: Segment) -> None:
    """`externally_initialized` keeps LLVM from believing the zeros."""
    content = np.frombuffer(weights.content() or bytes(MEMORY.alignment), np.int32)
    kind = top.types.named(f"!llvm.array<{content.nbytes} x i8>")
    attributes = {
        "sym_name": WEIGHTS,
        "global_type": kind,
        "linkage": top.linkage("internal"),
        "constant": top.flag(),
        "externally_initialized": top.flag(),
        "section": WEIGHTS_SECTION,
        "alignment": MEMORY.alignment,
        CONTENT: content,
    }
    body, _ = top.enter(top.op("llvm.mlir.global", attributes=attributes, regions=1))
    body.op("llvm.return", [body.value("llvm.mlir.zero", (), kind)])


def _weights(cursor: Cursor) -> Value:
    symbol = cursor.symbol(WEIGHTS)
    return cursor.value("llvm.mlir.addressof", (), cursor.types.pointer, global_name=symbol)


def _write_reset(top: Cursor, name: str, size: int) -> None:
    body, (state,) = function(top, f"{name}_reset", 1, top.types.i32)
    volatile = {"isVolatile": ir.BoolAttr.get(False, top.context)}
    body.op("llvm.intr.memcpy", [state, _weights(body), body.integer(size)], (), volatile)
    body.op("func.return", [body.integer(0)])


class _Writer(AddressedStepWriter):
    def __init__(self, places: dict[Buffer, tuple[Value, int]]) -> None:
        super().__init__()
        self.places = places
        self.traps: list[str] = []

    def check_vector_length(self, cursor: Cursor, vscale: int) -> None:
        i32 = cursor.types.i32
        actual = cursor.value("llvm.intr.vscale", (), i32)
        differs = steps.Scalar()
        self.values[differs] = cursor.value("arith.subi", [actual, cursor.integer(vscale)], i32)
        self.block(cursor, [steps.If(differs, [_WRONG_LENGTH], [], "")], None)

    def place(self, cursor: Cursor, buffer: Buffer) -> tuple[Value, int]:
        return self.places[buffer]

    def action(self, cursor: Cursor, step: steps.Step, pointers: list[Value]) -> None:
        if not isinstance(step, steps.Trap):
            super().action(cursor, step, pointers)
            return
        code = WRONG_VECTOR_LENGTH
        if step is not _WRONG_LENGTH:
            self.traps.append(step.report)
            code = len(self.traps)
        cursor.op("dspk.trap", attributes={"message": step.message, "dspk.code": code})
