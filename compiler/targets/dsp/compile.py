"""From LLVM IR or assembly to an object for the DSP: the back end and the linker."""

from dataclasses import replace
from functools import partial
from pathlib import PurePath

from rowcast.intrinsics.assembly import Datum, Unit
from rowcast.intrinsics.linker import link
from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.objects import Object
from rowcast.intrinsics.printer import format_unit
from rowcast.intrinsics.signature import signature_from_dict
from rowcast.options import Options
from rowcast.passes.dumps import content_name, weight_file
from rowcast.passes.manager import PassRunner
from rowcast.passes.provenance import MARK, Listing
from rowcast.support.errors import FormatError
from rowcast.targets.dsp.backend import compile_llvm

_SHOWN_DATA_BYTES = 256
_LLVM_IR = "(llvm)"


def make_object(listing: Listing, machine: Machine, options: Options, runner: PassRunner) -> Object:
    listing = _llvm_ir_behind(listing) if listing.suffix == ".mir" else listing
    unit = (_assembled if listing.suffix == ".s" else _generated)(listing, machine, runner)
    routines: list[Unit] = []
    if options.library:
        from rowcast.targets.dsp.library.linking import units_for

        routines = units_for(listing.fact("routines"), machine, options.routines)
    with runner.timed("link"):
        program = link([unit, *routines], machine)

    def assembly() -> str:
        """The unit has the back end's remarks on loops, but only the object has the routines."""
        from rowcast.intrinsics.disassembler import disassemble

        return disassemble(program) if routines else format_unit(unit)

    runner.listings[".s"] = assembly
    return program


def _generated(listing: Listing, machine: Machine, runner: PassRunner) -> Unit:
    with runner.timed("backend"):
        dump = partial(_record_stage, listing, runner) if runner.is_watched else None
        unit = compile_llvm(
            listing.text,
            machine,
            name=listing.name,
            dump=dump,
            foreign=listing.path is not None,
            mixes_layers=runner.settings.cross_scheduling,
        )
    unit.data += [
        Datum(name, section, size, alignment, listing.data.get(name))
        for name, section, size, alignment in listing.fact("symbols")
    ]
    unit.signature = signature_from_dict(listing.fact("signature"))
    if runner.is_watched:
        runner.record_listing(_assembly_listing(unit, listing.fact("routines")))
    return unit


def _record_stage(source: Listing, runner: PassRunner, file_name: str, text: str) -> None:
    """The assembly waits until it has its data and its layers' names."""
    stage, suffix = PurePath(file_name).stem, PurePath(file_name).suffix
    if suffix == ".ll":
        runner.record_listing(replace(source, stage=stage, text=text))
    elif suffix != ".s":
        facts = {**(source.facts or {}), "checksum": _checksum(text)}
        data = {**source.data, _LLVM_IR: source.text.encode()}
        runner.record_listing(Listing(stage, suffix, text, facts, data))


def _llvm_ir_behind(listing: Listing) -> Listing:
    """Machine IR has no reader, so its dump keeps the LLVM IR that it was selected from."""
    if _checksum(listing.text.rpartition(f"# {MARK}")[0]) != listing.fact("checksum"):
        raise FormatError("machine IR is only for reading; edit the .ll or the .s dump instead")
    return replace(listing, suffix=".ll", text=listing.data[_LLVM_IR].decode())


def _checksum(text: str) -> str:
    return content_name(" ".join(text.split()).encode())


def _assembly_listing(unit: Unit, routines: list[str]) -> Listing:
    """Large data are included from files, so `rowcast as` takes the dump too."""
    large = {
        datum.name: bytes(datum.content)
        for datum in unit.data
        if datum.content and datum.size > _SHOWN_DATA_BYTES and not datum.pointers
    }
    files = {name: weight_file(content_name(content)) for name, content in large.items()}
    facts = {"metadata": unit.signature.metadata if unit.signature else {}, "routines": routines}
    if unit.signature and any(port.bounds for port in unit.signature.ports):
        facts["signature"] = unit.signature.to_dict()  # Assembly has no words for sizes.
    return Listing("schedule", ".s", format_unit(unit, files=files), facts, large)


def _assembled(listing: Listing, machine: Machine, runner: PassRunner) -> Unit:
    from rowcast.intrinsics.assembler import assemble

    with runner.timed("assemble"):
        unit = assemble(listing.text, machine, listing.name)
    if "signature" in (listing.facts or {}):
        unit.signature = signature_from_dict(listing.fact("signature"))
    elif unit.signature:
        unit.signature = replace(unit.signature, metadata=dict(listing.fact("metadata")))
    return unit
