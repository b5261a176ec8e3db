"""From the `dsp` dialect to an object for the DSP: lowering, the back end and the linker."""

from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath

from mlir import ir

from rowcast.driver.signatures import signature_of
from rowcast.driver.stages import Stages
from rowcast.intrinsics.assembly import Unit
from rowcast.intrinsics.disassembler import disassemble
from rowcast.intrinsics.linker import SramOverflow, link
from rowcast.intrinsics.objects import Object
from rowcast.intrinsics.printer import format_unit
from rowcast.intrinsics.signature import Port, Signature
from rowcast.options import Options
from rowcast.passes.precision.trials import copy_of
from rowcast.reports.metadata import Buffer, Metadata, records
from rowcast.targets.dsp.backend import compile_llvm
from rowcast.targets.dsp.lowering.pipeline import dsp_passes
from rowcast.targets.dsp.lowering.translate import Lowered, to_llvm_ir
from rowcast.targets.dsp.work import describe_work

_ATTEMPTS = 3
_DUMPED_DATA_BYTES = 256


def compile_for_dsp(module: ir.Module, options: Options, stages: Stages) -> Object:
    """Memory is planned before the stack's size is known, so a deep stack means another round."""
    for _ in range(_ATTEMPTS - 1):
        try:
            return _compile(copy_of(module), options, stages)
        except SramOverflow as overflow:
            if overflow.stack_bytes <= (stages.settings.stack_bytes or 0):
                raise
            stages.settings = replace(stages.settings, stack_bytes=overflow.stack_bytes)
    return _compile(module, options, stages)


def _compile(module: ir.Module, options: Options, stages: Stages) -> Object:
    machine = stages.settings.machine
    ports, work = signature_of(module), describe_work(module)

    routines: list[Unit] = []
    if options.library:
        from rowcast.targets.dsp.library import Library

        library = Library(machine, [Path(path) for path in options.routines])
        stages.run(module, library.passes())
        routines = library.units()
        work = replace(work, compiled_layers=library.compiled_layers)
    else:
        stages.run(module, dsp_passes())

    with stages.timed("translate"):
        lowered = to_llvm_ir(module)
    stages.record_text("translate", ".ll", lowered.text)

    with stages.timed("backend"):
        dump = partial(_record_backend, stages) if stages.is_watched else None
        unit = compile_llvm(lowered.text, machine, dump=dump)
    unit.data += lowered.data
    unit.signature = _completed(ports, lowered, work)
    if stages.is_watched:
        stages.record_text("schedule", ".s", format_unit(unit, _DUMPED_DATA_BYTES))

    with stages.timed("link"):
        program = link([unit, *routines], machine)
    # The unit has the back end's remarks on its loops, but only the object has the routines.
    stages.listings[".s"] = lambda: disassemble(program) if routines else format_unit(unit)
    return program


def _completed(ports: Signature, lowered: Lowered, work: Metadata) -> Signature:
    def placed(group: tuple[Port, ...], stem: str) -> tuple[Port, ...]:
        return tuple(replace(port, symbol=f"{stem}.{at}") for at, port in enumerate(group))

    return Signature(
        placed(ports.inputs, "input"),
        placed(ports.outputs, "output"),
        placed(ports.state, "state"),
        layers=lowered.layers,
        traps=lowered.traps,
        metadata=replace(work, buffers=records(Buffer, lowered.arena)).to_dict(),
    )


def _record_backend(stages: Stages, file_name: str, text: str) -> None:
    """The assembly waits until it has its data and its layers' names."""
    file = PurePath(file_name)
    if file.suffix != ".s":
        stages.record_text(file.stem, file.suffix, text)
