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
from rowcast.intrinsics.native_object import MISALIGNED, WEIGHTS_SECTION, WRONG_VECTOR_LENGTH
from rowcast.passes.kernels.plan_ir import read_plan
from rowcast.passes.kernels.step_writer import AddressedStepWriter
from rowcast.passes.memory.workspace import Segment, ports_of, workspace_bytes
from rowcast.passes.plan import steps
from rowcast.passes.plan.steps import Buffer, Role
from rowcast.passes.settings import Settings
from rowcast.support.errors import FormatError
from rowcast.targets.native.lowering.core import Core
from rowcast.targets.native.lowering.functions import function, pointers_from

WEIGHTS = "weights"
CONTENT, TRAPS, SIZES, STATE = "dspk.content", "dspk.traps", "dspk.sizes", "dspk.state"
LAYERS = "dspk.layers"
"""Their names, if the functions' names hold their numbers."""
_WRONG_LENGTH = steps.Trap("the vectors have another length", "")
_MISALIGNED = steps.Trap("an argument is misaligned", "")
_OWN_CODES = {_WRONG_LENGTH: WRONG_VECTOR_LENGTH, _MISALIGNED: MISALIGNED}


def lower_main(core: Core, name: str, module: ir.Module, _settings: Settings) -> None:
    plan = read_plan(module)
    if plan.nests() or any(each.in_arena and each.address is None for each in plan.buffers()):
        raise FormatError("lower-main needs vector code and addresses; run the passes before it")
    for op in read.ops_in(module.body):
        if op.name == "memref.global" or read.attribute(op, "sym_name") == "main":
            op.erase()
    top = Cursor.at_end_of(module)
    tensors = ports_of(plan, Role.INPUT) + ports_of(plan, Role.OUTPUT)
    state = Segment.of(ports_of(plan, Role.STATE), core.memory)
    constants = [buffer for buffer in plan.buffers() if buffer.role is Role.CONSTANT]
    # The state's initial value comes first among the weights, laid out as the state is.
    weights = Segment.of([*state.offsets, *constants], core.memory)
    _define_weights(top, weights, core)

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
    if core.needs_alignment:
        writer.check_alignment(body, arguments, core.memory.alignment)
    writer.block(body, plan.steps, None)
    body.op("func.return", [body.integer(0)])

    body, (table,) = function(top, f"{name}_call", 1, top.types.i32)
    status = body.call(f"{name}_run", pointers_from(body, table, count), [top.types.i32])
    body.op("func.return", status)
    _write_reset(top, name, state.size)

    module.operation.attributes[TRAPS] = top.strings(writer.traps)
    workspace = workspace_bytes(plan, core.memory) + core.margin_bytes
    module.operation.attributes[SIZES] = top.attribute([workspace, state.size])
    module.operation.attributes[STATE] = top.attribute(list(state.offsets.values()))


def _define_weights(top: Cursor, weights: Segment, core: Core) -> None:
    """`externally_initialized` keeps LLVM from believing the zeros."""
    content = np.frombuffer(weights.content() + bytes(max(core.margin_bytes, 4)), np.int32)
    kind = top.types.named(f"!llvm.array<{content.nbytes} x i8>")
    attributes = {
        "sym_name": WEIGHTS,
        "global_type": kind,
        "linkage": top.linkage("internal"),
        "constant": top.flag(),
        "externally_initialized": top.flag(),
        "section": WEIGHTS_SECTION,
        "alignment": core.memory.alignment,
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
        difference = cursor.value("arith.subi", [actual, cursor.integer(vscale)], i32)
        self._trap_unless_zero(cursor, difference, _WRONG_LENGTH)

    def check_alignment(self, cursor: Cursor, pointers: list[Value], alignment: int) -> None:
        i32, bits = cursor.types.i32, cursor.integer(0)
        for pointer in pointers:
            bits = cursor.value(
                "arith.ori", [bits, cursor.value("llvm.ptrtoint", [pointer], i32)], i32
            )
        low = cursor.value("arith.andi", [bits, cursor.integer(alignment - 1)], i32)
        self._trap_unless_zero(cursor, low, _MISALIGNED)

    def _trap_unless_zero(self, cursor: Cursor, value: Value, trap: steps.Trap) -> None:
        flag = steps.Scalar()
        self.values[flag] = value
        self.block(cursor, [steps.If(flag, [trap], [], "")], None)

    def place(self, cursor: Cursor, buffer: Buffer) -> tuple[Value, int]:
        return self.places[buffer]

    def action(self, cursor: Cursor, step: steps.Step, pointers: list[Value]) -> None:
        if not isinstance(step, steps.Trap):
            super().action(cursor, step, pointers)
            return
        if step not in _OWN_CODES:
            self.traps.append(step.report)
        code = _OWN_CODES.get(step, len(self.traps))
        cursor.op("dspk.trap", attributes={"message": step.message, "dspk.code": code})
