"""`lower-main` and `convert-to-llvm` for a processor: the functions that a C program calls.

int NAME_run(inputs..., outputs..., [state,] workspace)     0, or the code of a failed check
int NAME_call(void *const *arguments)                       the same, from an array
int NAME_reset(state)
"""

from dataclasses import dataclass

import numpy as np
from mlir import ir
from mlir.dialects import llvm

from rowcast.dialects import read
from rowcast.dialects.read import Op, Value
from rowcast.intrinsics.native_object import WRONG_VECTOR_LENGTH
from rowcast.passes.cpu.core import Core
from rowcast.passes.cpu.functions import call, function, pointers_from
from rowcast.passes.cpu.layout import ALIGNMENT, Segment, ports_of, workspace_bytes
from rowcast.passes.kernels import plan as steps
from rowcast.passes.kernels.emit import Cursor
from rowcast.passes.kernels.plan import Buffer, Role, View
from rowcast.passes.kernels.plan_ir import read_plan
from rowcast.passes.kernels.step_writer import StepWriter
from rowcast.passes.manager import upstream_pass
from rowcast.passes.settings import Settings

WEIGHTS_SECTION = ".rodata.weights"
_WEIGHTS = "weights"
_CONTENT, _TRAPS, _SIZES, _STATE = "dspk.content", "dspk.traps", "dspk.sizes", "dspk.state"
_WRONG_LENGTH = steps.Trap("the vectors have another length", "")
_UPSTREAM = upstream_pass(
    "upstream",
    "",
    "convert-scf-to-cf, convert-to-llvm, reconcile-unrealized-casts",
)


@dataclass(frozen=True)
class Lowered:
    text: str
    weights: bytes
    """What belongs in `WEIGHTS_SECTION`, which the text fills with zeros."""
    traps: dict[int, str]
    workspace_bytes: int
    state_bytes: int
    state_offsets: tuple[int, ...]


def lower_main(core: Core, name: str, module: ir.Module, _settings: Settings) -> None:
    plan = read_plan(module)
    for op in read.ops_in(module.body):
        if op.name == "memref.global" or read.attribute(op, "sym_name") == "main":
            op.erase()
    top = Cursor.at_end_of(module)
    tensors = ports_of(plan, Role.INPUT) + ports_of(plan, Role.OUTPUT)
    state = Segment.of(ports_of(plan, Role.STATE))
    constants = [buffer for buffer in plan.buffers() if buffer.role is Role.CONSTANT]
    # The state's initial value comes first among the weights, laid out as the state is.
    weights = Segment.of([*state.offsets, *constants])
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
    body.op(
        "func.return", call(body, f"{name}_run", pointers_from(body, table, count), [top.types.i32])
    )
    _write_reset(top, name, state.size)

    messages = [top.attribute(message) for message in writer.traps]
    module.operation.attributes[_TRAPS] = ir.ArrayAttr.get(messages, module.context)
    module.operation.attributes[_SIZES] = top.attribute([workspace_bytes(plan), state.size])
    module.operation.attributes[_STATE] = top.attribute(list(state.offsets.values()))


def convert_to_llvm(module: ir.Module, settings: Settings) -> None:
    """`scf` has no early exit, so a trap becomes a `return` only once there are branches."""
    _UPSTREAM.run(module, settings)
    top = Cursor.at_end_of(module)
    for trap in _traps(module):
        branch = read.terminator_of(trap.block)
        cursor = top.before(branch)
        code = ir.IntegerAttr.get(top.types.i32, read.attribute(trap, "dspk.code"))
        cursor.op(
            "llvm.return", [cursor.value("llvm.mlir.constant", (), top.types.i32, value=code)]
        )
        branch.erase()
        trap.erase()


def to_llvm_ir(module: ir.Module) -> Lowered:
    attributes = module.operation.attributes
    weights = ir.SymbolTable(module.operation)[_WEIGHTS].operation
    workspace, state = read.attribute(module.operation, _SIZES)
    return Lowered(
        llvm.translate_module_to_llvmir(module.operation),
        np.ascontiguousarray(read.attribute(weights, _CONTENT)).tobytes(),
        {code: text.value for code, text in enumerate(attributes[_TRAPS], start=1)},
        workspace,
        state,
        read.attribute(module.operation, _STATE),
    )


def failure_message(trap: steps.Trap) -> str:
    return f"{trap.message}; in layer '{trap.layer}'" if trap.layer else trap.message


def _traps(module: ir.Module) -> list[Op]:
    functions = [op for op in read.ops_in(module.body) if op.name == "llvm.func"]
    entries = [op for op in functions if read.attribute(op, "sym_name").endswith("_run")]
    blocks = [block for entry in entries for block in entry.regions[0].blocks]
    return [op for block in blocks for op in read.ops_in(block) if op.name == "dspk.trap"]


def _define_weights(top: Cursor, weights: Segment) -> None:
    """`externally_initialized` keeps LLVM from believing the zeros."""
    content = np.frombuffer(weights.content() or bytes(ALIGNMENT), np.int32)
    kind = top.types.named(f"!llvm.array<{content.nbytes} x i8>")
    attributes = {
        "sym_name": _WEIGHTS,
        "global_type": ir.TypeAttr.get(kind, top.types.context),
        "linkage": ir.Attribute.parse("#llvm.linkage<internal>", top.types.context),
        "constant": top.flag(),
        "externally_initialized": top.flag(),
        "section": WEIGHTS_SECTION,
        "alignment": ALIGNMENT,
        _CONTENT: content,
    }
    body, _ = top.enter(top.op("llvm.mlir.global", attributes=attributes, regions=1))
    body.op("llvm.return", [body.value("llvm.mlir.zero", (), kind)])


def _weights(cursor: Cursor) -> Value:
    symbol = cursor.symbol(_WEIGHTS)
    return cursor.value("llvm.mlir.addressof", (), cursor.types.pointer, global_name=symbol)


def _write_reset(top: Cursor, name: str, size: int) -> None:
    body, (state,) = function(top, f"{name}_reset", 1, top.types.i32)
    volatile = {"isVolatile": ir.BoolAttr.get(False, top.types.context)}
    body.op("llvm.intr.memcpy", [state, _weights(body), body.integer(size)], (), volatile)
    body.op("func.return", [body.integer(0)])


class _Writer(StepWriter):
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

    def pointer(self, cursor: Cursor, view: View) -> Value:
        base, offset = self.places[view.buffer]
        pointer = cursor.moved(base, offset + view.offset)
        for scalar, step in view.terms:
            pointer = cursor.moved(pointer, cursor.scaled(self.values[scalar], step))
        return pointer

    def action(self, cursor: Cursor, step: steps.Step, pointers: list[Value]) -> None:
        match step:
            case steps.Run():
                call(cursor, str(step.kernel), pointers)
            case steps.Fetch():
                self.values[step.scalar] = cursor.value("llvm.load", pointers, cursor.types.i32)
            case steps.Put():
                cursor.op("llvm.store", [self.values[step.scalar], *pointers])
            case steps.Trap():
                code = WRONG_VECTOR_LENGTH
                if step is not _WRONG_LENGTH:
                    self.traps.append(failure_message(step))
                    code = len(self.traps)
                named = {"message": step.message, "dspk.code": code}
                cursor.op("dspk.trap", attributes=named)
