"""From the LLVM dialect to a native object, through LLVM's own back end."""

import json
import re
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from llvmlite import binding
from mlir import ir

from rowcast.intrinsics.native_object import CHECKSUM_BYTES, NOTE, WEIGHTS_SECTION, NativeFile
from rowcast.intrinsics.object_file import FORMAT_VERSION
from rowcast.intrinsics.signature import Signature
from rowcast.options import Options
from rowcast.passes.manager import PassRunner
from rowcast.passes.provenance import Listing
from rowcast.support.errors import FormatError
from rowcast.support.isolated_parse import try_isolated
from rowcast.targets.native.description import Description
from rowcast.targets.native.lowering.core import Core
from rowcast.targets.native.lowering.entry import WEIGHTS
from rowcast.targets.native.lowering.translate import to_llvm_ir
from rowcast.targets.native.processor import Processor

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
.balign {{alignment}}
{WEIGHTS}: .zero {{weights}}
.section {NOTE}, "e"
.zero {{note}}
.data
.byte 0
"""
_RUNTIME = Path(__file__).with_name("runtime.ll")
# Room in the note for the size of the stack, which is known only once the code is written.
_STACK_DIGITS = 10

Generate = Callable[[str, str], tuple[bytes, int | None]]


def translate(
    module: ir.Module, signature: Signature, processor: Processor, core: Core, options: Options
) -> Listing:
    lowered, name = to_llvm_ir(module), options.symbol_prefix
    description = Description(
        processor,
        name,
        options.threads,
        lowered.workspace_bytes,
        lowered.state_bytes,
        lowered.state_offsets,
        core.memory.alignment,
    )
    facts = {
        "signature": replace(
            signature, traps=lowered.traps, layers=lowered.layers, entry=f"{name}_run"
        ).to_dict(),
        "description": asdict(description),
    }
    runtime = _RUNTIME.read_text() if core.needs_runtime(lowered.text) else ""
    text = _for_processor(lowered.text + runtime, processor)
    # A listing lacks the weights, so it must not link as though they were zeros.
    text = _ZERO_WEIGHTS.sub(r"\1 external hidden constant \2", text)
    return Listing("translate", ".ll", text, facts, {WEIGHTS: lowered.weights})


def make_object(
    listing: Listing,
    kind: str,
    runner: PassRunner,
    generate: Generate,
    assemble: Callable[[str, str], bytes],
) -> bytes:
    weights, note_bytes = listing.data[WEIGHTS], len(_note(listing, kind)) + _STACK_DIGITS
    if listing.suffix == ".s":
        alignment = listing.fact("description")["alignment"]
        sections = _SECTIONS.format(weights=len(weights), note=note_bytes, alignment=alignment)
        content = assemble(listing.text + sections, listing.name)
    else:
        content, listing = _generated(listing, note_bytes, runner, generate)
    return _filled(bytearray(content), weights, _note(listing, kind).ljust(note_bytes))


def _note(listing: Listing, kind: str) -> bytes:
    header = {"version": FORMAT_VERSION, "target": kind, **(listing.facts or {})}
    return bytes(CHECKSUM_BYTES) + json.dumps(header, sort_keys=True).encode()


def _generated(
    listing: Listing, note_bytes: int, runner: PassRunner, generate: Generate
) -> tuple[bytes, Listing]:
    """The object, and the listing with what is now known of the stack."""
    if listing.path is not None:
        _check(listing)
    with runner.timed("backend"):
        zeros = r"\1 internal externally_initialized constant \2 zeroinitializer"
        text = _EXTERNAL_WEIGHTS.sub(zeros, listing.text)
        room = _NOTE.format(size=note_bytes, section=NOTE)
        writable = (
            _WRITABLE if listing.fact("description")["processor"]["relocation"] == "pic" else ""
        )
        content, stack = generate(f"{text}\n{room}\n{writable}", "obj")
    description = listing.fact("description") | {"stack_bytes": stack}
    listing = replace(listing, facts={**(listing.facts or {}), "description": description})

    def assembly() -> str:
        return generate(listing.text, "asm")[0].decode()

    if runner.is_watched:
        runner.record_listing(replace(listing, stage="backend", suffix=".s", text=assembly()))
    runner.listings[".s"] = assembly
    return content, listing


def verify_llvm(text: str) -> None:
    with binding.parse_assembly(text, binding.create_context()) as code:
        code.verify()


def _check(listing: Listing) -> None:
    try_isolated(verify_llvm, listing.text, listing.name)
    try:
        verify_llvm(listing.text)
    except RuntimeError as error:
        raise FormatError(f"{listing.name}: {error}") from None


def _for_processor(text: str, processor: Processor) -> str:
    """Name the target in the IR, so that `llc` alone would compile it the same way."""
    common = f'nounwind "target-cpu"="{processor.cpu}" "target-features"="{processor.features}"'
    kernel = f'{common} "min-legal-vector-width"="512"'
    if processor.sve_bits:
        vscale = processor.sve_bits // 128
        kernel += f" vscale_range({vscale},{vscale})"

    def described(definition: re.Match[str]) -> str:
        head = definition[1]
        return f"{head} {kernel if head.startswith('define internal') else common} {{"

    machine = processor.target_machine()
    body = re.sub(r"^(define .*) \{$", described, text, flags=re.MULTILINE)
    return (
        f'target datalayout = "{machine.target_data}"\ntarget triple = "{processor.triple}"\n{body}'
    )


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
