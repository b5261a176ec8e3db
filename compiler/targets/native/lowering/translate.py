"""`convert-to-llvm` for a processor, and the translation of its result to LLVM IR."""

from dataclasses import dataclass

import numpy as np
from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.cursor import Cursor
from rowcast.dialects.llvm import to_llvm_text
from rowcast.dialects.read import Op
from rowcast.passes.manager import SCF_TO_CF, upstream_pass
from rowcast.passes.settings import Settings
from rowcast.targets.native.lowering.entry import CONTENT, LAYERS, SIZES, STATE, TRAPS, WEIGHTS

_UPSTREAM = upstream_pass(
    "upstream",
    "",
    f"{SCF_TO_CF}, convert-to-llvm, reconcile-unrealized-casts",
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
    layers: tuple[str, ...]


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
    weights = ir.SymbolTable(module.operation)[WEIGHTS].operation
    workspace, state = read.attribute(module.operation, SIZES)
    return Lowered(
        to_llvm_text(module),
        np.ascontiguousarray(read.attribute(weights, CONTENT)).tobytes(),
        {code: text.value for code, text in enumerate(attributes[TRAPS], start=1)},
        workspace,
        state,
        read.attribute(module.operation, STATE),
        tuple(name.value for name in attributes[LAYERS]) if LAYERS in attributes else (),
    )


def _traps(module: ir.Module) -> list[Op]:
    functions = [op for op in read.ops_in(module.body) if op.name == "llvm.func"]
    entries = [op for op in functions if read.attribute(op, "sym_name").endswith("_run")]
    blocks = [block for entry in entries for block in entry.regions[0].blocks]
    return [op for block in blocks for op in read.ops_in(block) if op.name == "dspk.trap"]
