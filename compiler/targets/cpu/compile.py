"""From the `dsp` dialect to a native object: the lowering, and then LLVM's own back end."""

import json
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from llvmlite import binding
from mlir import ir

from rowcast.driver.signatures import signature_of
from rowcast.driver.stages import Stages
from rowcast.intrinsics.native_object import CHECKSUM_BYTES, NOTE, NativeFile
from rowcast.intrinsics.object_file import FORMAT_VERSION, read_object
from rowcast.intrinsics.objects import HostObject
from rowcast.options import Options
from rowcast.targets.cpu.description import Description
from rowcast.targets.cpu.lowering.core import Core
from rowcast.targets.cpu.lowering.entry import WEIGHTS, WEIGHTS_SECTION
from rowcast.targets.cpu.lowering.pipeline import cpu_passes
from rowcast.targets.cpu.lowering.translate import to_llvm_ir
from rowcast.targets.cpu.processor import Processor, processor_of

# Room for the note, which is filled in once the code is written. No program loads it.
_NOTE = (
    '@note = internal constant [{size} x i8] zeroinitializer, section "{section}", !exclude !{{}}'
)
# LLVM's loader puts its table of library addresses among writable data, but reserves none for it.
_WRITABLE = "@unused = internal global i8 0"
_ZERO_WEIGHTS = re.compile(rf"^(@{WEIGHTS} =) .* (\[\d+ x i8\]) zeroinitializer", re.MULTILINE)
_X86_RUNTIME = Path(__file__).with_name("x86_runtime.ll")


def compile_for_cpu(module: ir.Module, options: Options, stages: Stages) -> HostObject:
    processor, signature = processor_of(options), signature_of(module)
    name = options.symbol_prefix
    core = Core(*processor.vector_registers(), options.threads, processor.sve_bits // 128)
    stages.run(module, cpu_passes(core, name))
    with stages.timed("translate"):
        lowered = to_llvm_ir(module)
    signature = replace(signature, traps=lowered.traps, entry=f"{name}_run")
    description = Description(
        processor,
        name,
        options.threads,
        lowered.workspace_bytes,
        lowered.state_bytes,
        lowered.state_offsets,
    )
    header = {
        "version": FORMAT_VERSION,
        "target": "cpu",
        "signature": signature.to_dict(),
        "description": asdict(description),
    }
    note = bytes(CHECKSUM_BYTES) + json.dumps(header, sort_keys=True).encode()

    machine = processor.target_machine()
    text = _for_processor(lowered.text, processor, machine)
    # A listing lacks the weights, so it must not link as though they were zeros.
    listing = _ZERO_WEIGHTS.sub(r"\1 external hidden constant \2", text)
    stages.record_text("translate", ".ll", listing)

    def assembly() -> str:
        with _optimised(listing, machine) as code:
            return str(machine.emit_assembly(code))

    if stages.is_watched:
        stages.record_text("backend", ".s", assembly())
    stages.listings[".s"] = assembly
    with stages.timed("backend"):
        room = _NOTE.format(size=len(note), section=NOTE)
        with _optimised(f"{text}\n{room}\n{_WRITABLE}", machine) as code:
            content = bytearray(machine.emit_object(code))
    program = read_object(_filled(content, lowered.weights, note))
    assert isinstance(program, HostObject)
    return program


def _for_processor(text: str, processor: Processor, machine: Any) -> str:
    """Name the target in the IR, so that `llc` alone would compile it the same way."""
    common = f'nounwind "target-cpu"="{processor.cpu}" "target-features"="{processor.features}"'
    kernel = f'{common} "min-legal-vector-width"="512"'
    if processor.sve_bits:
        vscale = processor.sve_bits // 128
        kernel += f" vscale_range({vscale},{vscale})"

    def described(definition: re.Match[str]) -> str:
        head = definition[1]
        return f"{head} {kernel if head.startswith('define internal') else common} {{"

    if processor.architecture == "x86_64" and not processor.having(["f16c"]):
        text += _X86_RUNTIME.read_text()
    body = re.sub(r"^(define .*) \{$", described, text, flags=re.MULTILINE)
    return (
        f'target datalayout = "{machine.target_data}"\ntarget triple = "{processor.triple}"\n{body}'
    )


def _optimised(text: str, machine: Any) -> Any:
    """The lowering has blocked and unrolled the loops, so LLVM only tidies them."""
    code = binding.parse_assembly(text, binding.create_context())
    passes = binding.create_new_module_pass_manager()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    passes.add_simplify_cfg_pass()
    passes.run(code, binding.create_pass_builder(machine, binding.PipelineTuningOptions(2)))
    return code


def _filled(content: bytearray, weights: bytes, note: bytes) -> bytes:
    """Weights never pass through LLVM, which is given zeros in their place."""
    sections = NativeFile(content).sections()
    for name, data in ((WEIGHTS_SECTION, weights), (NOTE, note)):
        assert sections[name].stop - sections[name].start == len(data)
        content[sections[name]] = data
    start = sections[NOTE].start
    content[start : start + CHECKSUM_BYTES] = NativeFile(content).checksum()
    return bytes(content)
