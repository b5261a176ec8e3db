"""Compile a model to one object file, which holds its code, weights, signature and machine."""

import argparse
from pathlib import Path

from rowcast.commands.model_flags import add_hop_argument, add_model_arguments, read_options
from rowcast.commands.output import is_printed, object_path, write_or_print
from rowcast.options import OptionError
from rowcast.support.file_guard import claim
from rowcast.support.files import write_file
from rowcast.support.terminal import printable

TEXT_FORMS = {"dsp": ".mlir", "llvm": ".ll", "asm": ".s", "opencl": ".cl"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="by default an object is named after the model, and text is printed",
    )
    add("--emit", choices=[*TEXT_FORMS, "obj"], default="obj", help="obj by default")
    add("--header", type=Path, metavar="FILE", help="also write a C header")
    add_hop_argument(parser)
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from rowcast.driver import pipeline

    options = read_options(args)
    if args.header and args.emit != "obj":
        raise OptionError("--header needs an object to go with it")
    if args.hop and not args.calibration:
        raise OptionError("--hop cuts audio into frames, so it needs --calibration")
    if args.emit in TEXT_FORMS:
        claim(args.output)
        whole = not is_printed(args.output)
        text = pipeline.emit(args.model, options, TEXT_FORMS[args.emit], whole)
        write_or_print(args.output, text)
        return 0

    path = object_path(args.output, args.model)
    claim(path, args.header)
    program = pipeline.build(args.model, options)
    header = program.header() if args.header else ""
    program.save(path)
    if args.header:
        write_file(args.header, header)
    print(f"{printable(str(path))}: {program.summary()}")
    return 0
