"""Translates a module in the LLVM dialect to LLVM IR, and gathers what travels beside the text."""

from dataclasses import dataclass

import numpy as np
from mlir import ir
from mlir.dialects import llvm
from mlir.passmanager import PassManager

from rowcast.dialects import read
from rowcast.dialects.read import Op
from rowcast.intrinsics.assembly import Datum
from rowcast.support.errors import FormatError
from rowcast.targets.dsp.lowering.entry import ARENA_MAP, CONTENT, LAYERS, TRAPS


@dataclass(frozen=True)
class Lowered:
    text: str
    data: list[Datum]
    """The symbols that the text leaves external."""
    layers: tuple[str, ...]
    """The name of each layer, by the debug line that stands for it."""
    traps: dict[int, str]
    arena: list[list[int]]
    """The rows of `ARENA_MAP`, which only the reports read."""


def to_llvm_ir(module: ir.Module) -> Lowered:
    """The module's locations are used up: only a line number survives translation."""
    attributes = module.operation.attributes
    if LAYERS not in attributes:
        raise FormatError("the module is not in the LLVM dialect yet")
    layers, traps = (tuple(text.value for text in attributes[key]) for key in (LAYERS, TRAPS))
    _number_layers(module, layers)
    debug_info = "builtin.module(ensure-debug-info-scope-on-llvm-func)"
    PassManager.parse(debug_info, module.context).run(module.operation)
    data = [_datum(op) for op in read.ops_in(module.body) if op.name == "llvm.mlir.global"]
    arena = read.attribute(module.operation, ARENA_MAP).tolist()
    text = llvm.translate_module_to_llvmir(module.operation)
    return Lowered(text, data, layers, dict(list(enumerate(traps))[1:]), arena)


def _number_layers(module: ir.Module, layers: tuple[str, ...]) -> None:
    """Only @main has layers. A kernel's cycles go to the layer of its call."""
    lines = {
        layer: ir.Location.file("layers", number, 1, module.context)
        for number, layer in enumerate(layers)
    }

    def renumber(op: Op) -> ir.WalkResult:
        if op.name.partition(".")[0] != "llvm":
            raise FormatError(f"{op.name} is left over, and has no LLVM IR")
        op.location = lines.get(read.layer_of(op), lines[""])
        return ir.WalkResult.ADVANCE

    for function in read.ops_in(module.body):
        if read.attribute(function, "sym_name") == "main":
            function.walk(renumber)


def _datum(op: Op) -> Datum:
    size = int(str(op.attributes["global_type"]).partition("<")[2].split()[0])
    content = None
    if CONTENT in op.attributes:
        content = np.ascontiguousarray(read.attribute(op, CONTENT)).tobytes()
    name, section, alignment = (
        read.attribute(op, key) for key in ("sym_name", "section", "alignment")
    )
    return Datum(name, section, size, alignment, content)
