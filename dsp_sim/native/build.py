"""Compiles the core, for one vector width, to an object file for this host."""

from llvmlite import binding, ir

from rowcast.dsp_sim.core import memory, pipeline, primitives
from rowcast.dsp_sim.native.handlers import build_execute
from rowcast.dsp_sim.native.subset import WORD, Functions


def build_core(vector_bytes: int, target: binding.TargetMachine) -> bytes:
    """An object that exports `dsp.run`."""
    functions = Functions(ir.Module("core"))
    _build_primitives(functions)
    execute = functions.declare(primitives.execute)
    execute.attributes.add("alwaysinline")
    build_execute(functions, execute, vector_bytes)
    functions.get(memory.locate).attributes.add("alwaysinline")
    functions.get(memory.locate_exactly).attributes.add("noinline")
    functions.get(pipeline.run).linkage = "external"

    module = binding.parse_assembly(str(functions.module))
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = False
    passes = binding.create_pass_builder(target, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(target.emit_object(module))


def _build_primitives(functions: Functions) -> None:
    pointer, byte, flag = ir.PointerType(), ir.IntType(8), ir.IntType(1)

    function = functions.declare(primitives.byte_at)
    builder = ir.IRBuilder(function.append_basic_block())
    value = builder.load(builder.inttoptr(function.args[0], pointer), typ=byte)
    builder.ret(builder.zext(value, WORD))

    signature = ir.FunctionType(ir.VoidType(), [pointer, pointer, WORD, flag])
    memmove = ir.Function(functions.module, signature, "llvm.memmove.p0.p0.i64")
    function = functions.declare(primitives.move_bytes)
    builder = ir.IRBuilder(function.append_basic_block())
    *addresses, size = function.args
    builder.call(memmove, [*(builder.inttoptr(each, pointer) for each in addresses), size, flag(0)])
    builder.ret(WORD(0))
