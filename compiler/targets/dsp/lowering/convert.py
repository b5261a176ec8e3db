"""`convert-to-llvm`: `dspv` ops become calls of `llvm.dsp.*`, and MLIR converts the rest."""

from mlir import ir

from rowcast.dialects import dspv, read
from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Op
from rowcast.intrinsics.opcode import Effect, Opcode
from rowcast.passes.manager import SCF_TO_CF, Pass, upstream_pass
from rowcast.passes.settings import Settings

_UPSTREAM = upstream_pass(
    "upstream",
    "",
    f"{SCF_TO_CF}, "
    "convert-arith-to-llvm{index-bitwidth=32}, "
    "convert-func-to-llvm{index-bitwidth=32}, convert-cf-to-llvm{index-bitwidth=32}, "
    "reconcile-unrealized-casts",
)
_ARGUMENT_MEMORY = {Effect.NONE: "none", Effect.LOAD: "read", Effect.STORE: "write"}


def convert_to_llvm(module: ir.Module, settings: Settings) -> None:
    top = Cursor.at_end_of(module)
    callees: dict[str, tuple[ir.Attribute, list[ir.Type]]] = {}
    for op in read.ops_named(module, dspv.OPS):
        if op.name not in callees:
            callees[op.name] = _declare(top, dspv.OPS[op.name], op)
        callee, results = callees[op.name]
        cursor = Cursor(ir.InsertionPoint(op), op.location, top)
        call = cursor.llvm_call("llvm.call", list(op.operands), results, callee=callee)
        for position, result in enumerate(op.results):
            value = call.result
            if len(op.results) > 1:
                value = cursor.value("llvm.extractvalue", [value], result.type, position=[position])
            result.replace_all_uses_with(value)
        op.erase()
    layout = f"e-p:32:32-i64:32-n32-S{32 * settings.hardware.isa.lanes}"
    module.operation.attributes["llvm.data_layout"] = top.attribute(layout)
    _UPSTREAM.run(module, settings)


CONVERT_TO_LLVM = Pass(
    "convert-to-llvm", "Convert everything to the LLVM dialect.", convert_to_llvm
)


def _declare(top: Cursor, opcode: Opcode, use: Op) -> tuple[ir.Attribute, list[ir.Type]]:
    results = [str(result.type) for result in use.results]
    if len(results) > 1:
        results = [f"!llvm.struct<({', '.join(results)})>"]
    arguments = ", ".join(str(operand.type) for operand in use.operands)
    signature = top.types.named(f"!llvm.func<{results[0] if results else 'void'} ({arguments})>")
    attributes = {
        "sym_name": opcode.llvm_name,
        "function_type": signature,
        "no_unwind": top.flag(),
    }
    if opcode.effect in _ARGUMENT_MEMORY and not opcode.sets_overflow:
        effects = (
            f"#llvm.memory_effects<other = none, argMem = {_ARGUMENT_MEMORY[opcode.effect]}, "
            "inaccessibleMem = none, errnoMem = none, targetMem0 = none, targetMem1 = none>"
        )
        attributes |= {
            "will_return": top.flag(),
            "memory_effects": top.parsed(effects),
        }
    top.op("llvm.func", attributes=attributes, regions=1)
    return top.symbol(opcode.llvm_name), list(map(top.types.named, results))
