"""Print an object as assembly. With --data, `rowcast as` makes the same program from it again."""

import argparse
from pathlib import Path

from rowcast.commands.output import write_or_print
from rowcast.intrinsics.disassembler import disassemble
from rowcast.intrinsics.object_file import load_object
from rowcast.intrinsics.objects import HostObject
from rowcast.reports.summary import size_line
from rowcast.support.errors import FormatError
from rowcast.support.file_guard import claim
from rowcast.support.terminal import printable

SHOWN_DATA_BYTES = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("object", type=Path, metavar="OBJECT")
    add("-o", "--output", type=Path, metavar="FILE", help="write here instead of printing")
    add("--data", action="store_true", help="show the content of large data, such as weights")


def run(args: argparse.Namespace) -> int:
    claim(args.output)
    program = load_object(args.object)
    if isinstance(program, HostObject):
        raise FormatError(
            f"{args.object} is for {program.target}, not for the DSP; "
            "`rowcast compile --dump-ir DIR` shows its code"
        )
    heading = f"# For {printable(program.machine.name)}: {size_line(program)}\n"
    listing = disassemble(program, None if args.data else SHOWN_DATA_BYTES)
    write_or_print(args.output, heading + listing)
    return 0
