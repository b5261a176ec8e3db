"""Assemble files of DSP assembly, and link them and any objects into one object.

Beside a program with a `main` of its own, a compiled model becomes the function `model_run`.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from rowcast.commands.output import object_path
from rowcast.intrinsics.assembler import assemble_file
from rowcast.intrinsics.assembly import Label, Unit
from rowcast.intrinsics.disassembler import lift
from rowcast.intrinsics.linker import link, link_part
from rowcast.intrinsics.machine import Machine, load_machine
from rowcast.intrinsics.object_file import load_object, write_object
from rowcast.intrinsics.objects import Object
from rowcast.options import Options
from rowcast.support.errors import FormatError
from rowcast.support.file_guard import claim
from rowcast.support.files import write_file
from rowcast.targets.dsp.from_c import as_callee


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", type=Path, metavar="FILE", help="assembly, or an object (.o)")
    add("-o", "--output", type=Path, metavar="FILE", help="named after the first file by default")
    add("-c", dest="part", action="store_true", help="leave symbols undefined, to link later")
    add("--target", default=Options.target, help="a machine's name or file; dsp2048 by default")


def run(args: argparse.Namespace) -> int:
    path = object_path(args.output, args.files[0])
    claim(path)
    machine = load_machine(args.target)
    units = [_read_unit(file, machine) for file in args.files]
    if any(unit.signature is None and "main" in _labels(unit) for unit in units):
        is_model = [unit.signature is not None and "main" in _labels(unit) for unit in units]
        units = [as_callee(unit) if is_model[at] else unit for at, unit in enumerate(units)]
    write_file(path, write_object((link_part if args.part else link)(units, machine)))
    return 0


def _labels(unit: Unit) -> list[str]:
    return [item.name for item in unit.text if isinstance(item, Label)]


def _read_unit(path: Path, machine: Machine) -> Unit:
    if path.suffix.lower() != ".o":
        return assemble_file(path, machine)
    part = load_object(path)
    # An object that was compiled with --memory leaves SRAM for the others.
    if (
        not isinstance(part, Object)
        or replace(part.machine, sram_bytes=machine.sram_bytes) != machine
    ):
        raise FormatError(f"{path} is not for {machine.name}; pass the --target it was made for")
    return lift(part, str(path))
