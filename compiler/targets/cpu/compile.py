"""From the LLVM dialect to a native object, through LLVM's own back end."""

import json
import re
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from llvmlite import binding
from mlir import ir

from rowcast.intrinsics.native_object import CHECKSUM_BYTES, NOTE, NativeFile
from rowcast.intrinsics.object_file import FORMAT_VERSION
from rowcast.intrinsics.signature import Signature
from rowcast.options import Options
from rowcast.passes.manager import PassRunner
from rowcast.passes.provenance import Listing
from rowcast.support.errors import FormatError
from rowcast.support.isolated_parse import try_isolated
from rowcast.targets.cpu.description import Description
from rowcast.targets.cpu.lowering.entry import WEIGHTS, WEIGHTS_SECTION
from rowcast.targets.cpu.lowering.translate import to_llvm_ir
from rowcast.targets.cpu.processor import Processor, run_llvm_tool

# Room for the note, which is filled in once the code is written. No program loads it.
_NOTE = (
    '@note = internal constant [{size} x i8] zeroinitializer, section "{section}", !exclude !{{}}'
)
# LLVM's loader puts its table of library addresses among writable data, but reserves none for it.
_WRITABLE = "@unused = internal global i8 0"
_ZERO_WEIGHTS = re.compile(rf"^(@{WEIGHTS} =) .* (\[\d+ x i8\]) zeroinitializer", re.MULTILINE)
_EXTERNAL_WEIGHTS = re.compile(rf"^(@{WEIGHTS} =) external hidden constant (\[\d+ x i8\])", re.M)
_SECTIONS = f"""
.section {WEIGHTS_SECTION}, "a"
.balign 64
{WEIGHTS}: .zero {{weights}}
.section {NOTE}, "e"
.zero {{note}}
.data
.byte 0
"""
_X86_RUNTIME = Path(__file__).with_name("x86_runtime.ll")


def translate(
    module: ir.Module, signature: Signature, processor: Processor, options: Options
) -> Listing:
    lowered, name = to_llvm_ir(module), options.symbol_prefix
    description = Description(
        processor,
        name,
        options.threads,
        lowered.workspace_bytes,
        lowered.state_bytes,
        lowered.state_offsets,
    )
    facts = {
        "signature": replace(signature, traps=lowered.traps, entry=f"{name}_run").to_dict(),
        "description": asdict(description),
    }
    text = _for_processor(lowered.text, processor, processor.target_machine())
    # A listing lacks the weights, so it must not link as though they were zeros.
    text = _ZERO_WEIGHTS.sub(r"\1 external hidden constant \2", text)
    return Listing("translate", ".ll", text, facts, {WEIGHTS: lowered.weights})


def make_object(listing: Listing, kind: str, runner: PassRunner) -> bytes:
    processor = Processor(**listing.fact("description")["processor"])
    header = {"version": FORMAT_VERSION, "target": kind, **(listing.facts or {})}
    note = bytes(CHECKSUM_BYTES) + json.dumps(header, sort_keys=True).encode()
    weights = listing.data[WEIGHTS]
    if listing.suffix == ".s":
        text = listing.text + _SECTIONS.format(weights=len(weights), note=len(note))
        content = _assembled(text, processor, listing.name)
    else:
        content = _generated(listing, processor, len(note), runner)
    return _filled(bytearray(content), weights, note)


def _generated(
    listing: Listing, processor: Processor, note_bytes: int, runner: PassRunner
) -> bytes:
    machine = processor.target_machine()
    if listing.path is not None:
        _check(listing)

    def assembly() -> str:
        with _optimised(listing.text, machine) as code:
            return str(machine.emit_assembly(code))

    if runner.is_watched:
        runner.record_listing(replace(listing, stage="backend", suffix=".s", text=assembly()))
    runner.listings[".s"] = assembly
    with runner.timed("backend"):
        zeros = r"\1 internal externally_initialized constant \2 zeroinitializer"
        text = _EXTERNAL_WEIGHTS.sub(zeros, listing.text)
        room = _NOTE.format(size=note_bytes, section=NOTE)
        with _optimised(f"{text}\n{room}\n{_WRITABLE}", machine) as code:
            return bytes(machine.emit_object(code))


def verify_llvm(text: str) -> None:
    with binding.parse_assembly(text, binding.create_context()) as code:
        code.verify()


def _check(listing: Listing) -> None:
    try_isolated(verify_llvm, listing.text, listing.name)
    try:
        verify_llvm(listing.text)
    except RuntimeError as error:
        raise FormatError(f"{listing.name}: {error}") from None


def _assembled(text: str, processor: Processor, name: str) -> bytes:
    flags = [f"-triple={processor.triple}", "-filetype=obj", "--position-independent"]
    done = run_llvm_tool("llvm-mc", processor, text, *flags)
    if done.returncode:
        raise FormatError(done.stderr.decode(errors="replace").replace("<stdin>", name).strip())
    return done.stdout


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
        if name not in sections or sections[name].stop - sections[name].start != len(data):
            raise FormatError(f"the section {name} must have {len(data):,} bytes")
        content[sections[name]] = data
    start = sections[NOTE].start
    content[start : start + CHECKSUM_BYTES] = NativeFile(content).checksum()
    return bytes(content)
