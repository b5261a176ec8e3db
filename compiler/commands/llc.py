"""Compile LLVM IR, from rowcast or from another compiler, for the DSP."""

import argparse
from pathlib import Path

from rowcast.commands.output import object_path, write_or_print
from rowcast.intrinsics.linker import link, link_part
from rowcast.intrinsics.machine import load_machine
from rowcast.intrinsics.object_file import write_object
from rowcast.intrinsics.printer import format_unit
from rowcast.options import Options
from rowcast.support.file_guard import claim
from rowcast.support.files import read_text, write_file
from rowcast.targets.dsp.backend import compile_llvm


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="LLVM IR, as text")
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="by default an object is named after the file, and assembly is printed",
    )
    add("--emit", choices=["asm", "obj"], default="obj", help="obj by default")
    add("-c", dest="part", action="store_true", help="leave symbols undefined, to link later")
    add("--target", default=Options.target, help="a machine's name or file; dsp2048 by default")


def run(args: argparse.Namespace) -> int:
    path = args.output if args.emit == "asm" else object_path(args.output, args.file)
    claim(path)
    machine = load_machine(args.target)
    unit = compile_llvm(read_text(args.file), machine, name=str(args.file), foreign=True)
    if args.emit == "asm":
        write_or_print(path, format_unit(unit))
    else:
        program = (link_part if args.part else link)([unit], machine)
        write_file(path, write_object(program))
    return 0
