"""Translates a module in the LLVM dialect to LLVM IR, and gathers what travels beside the text."""

from dataclasses import replace

import numpy as np
from mlir import ir
from mlir.passmanager import PassManager

from rowcast.dialects import read
from rowcast.dialects.llvm import to_llvm_text
from rowcast.dialects.read import Op
from rowcast.intrinsics.metadata import Buffer, read_metadata, records
from rowcast.intrinsics.signature import Port, Signature
from rowcast.passes.provenance import Listing
from rowcast.support.errors import FormatError
from rowcast.targets.dsp.lowering.entry import ARENA_MAP, COMPILED, CONTENT, LAYERS, ROUTINES, TRAPS


def to_llvm_ir(module: ir.Module, signature: Signature) -> Listing:
    """The module's locations are used up: only a line number survives translation."""
    attributes = module.operation.attributes
    if LAYERS not in attributes:
        raise FormatError("the module is not in the LLVM dialect yet")
    layers, traps = (tuple(text.value for text in attributes[key]) for key in (LAYERS, TRAPS))
    _number_layers(module, layers)
    debug_info = "builtin.module(ensure-debug-info-scope-on-llvm-func)"
    PassManager.parse(debug_info, module.context).run(module.operation)
    symbols = [op for op in read.ops_in(module.body) if op.name == "llvm.mlir.global"]
    data = {
        read.attribute(op, "sym_name"): np.ascontiguousarray(read.attribute(op, CONTENT)).tobytes()
        for op in symbols
        if CONTENT in op.attributes
    }
    buffers = records(Buffer, read.attribute(module.operation, ARENA_MAP).tolist())
    compiled, routines = (
        [text.value for text in attributes[key]] if key in attributes else []
        for key in (COMPILED, ROUTINES)
    )
    work = replace(read_metadata(signature), buffers=buffers, compiled_layers=compiled)
    completed = Signature(
        _placed(signature.inputs, "input"),
        _placed(signature.outputs, "output"),
        _placed(signature.state, "state"),
        layers=layers,
        traps=dict(list(enumerate(traps))[1:]),
        metadata=work.to_dict(),
        models=signature.models,
    )
    facts = {
        "signature": completed.to_dict(),
        "symbols": list(map(_external, symbols)),
        "routines": routines,
    }
    text = to_llvm_text(module)
    return Listing("translate", ".ll", text, facts, data)


def _placed(ports: tuple[Port, ...], stem: str) -> tuple[Port, ...]:
    return tuple(replace(port, symbol=f"{stem}.{at}") for at, port in enumerate(ports))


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


def _external(op: Op) -> tuple[str, str, int, int]:
    """The name, section, size and alignment of a symbol that the text leaves external."""
    size = int(str(op.attributes["global_type"]).partition("<")[2].split()[0])
    name, section, alignment = (
        read.attribute(op, key) for key in ("sym_name", "section", "alignment")
    )
    return name, section, size, alignment
