"""Run a model or an object, and show where its cycles or instructions go, layer by layer."""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

from rowcast.commands.input_flags import add_input_arguments, read_frames
from rowcast.commands.measuring import add_format_arguments, compile_to_measure
from rowcast.commands.model_flags import add_model_arguments, read_options
from rowcast.commands.output import own_name
from rowcast.intrinsics import elf
from rowcast.options import OptionError, Options
from rowcast.reports.html import html_page
from rowcast.reports.instructions import InstructionReport
from rowcast.reports.summary import profile_csv, profile_table
from rowcast.reports.timeline import chrome_trace
from rowcast.runtime.program import Program
from rowcast.support.file_guard import claim
from rowcast.support.files import write_file
from rowcast.targets.base import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_format_arguments(parser)
    add = parser.add_argument
    add("--html", type=Path, metavar="FILE", help="also write a page that works offline")
    add("--trace", type=Path, metavar="FILE", help="also write a trace for Perfetto")
    add_input_arguments(parser)
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = read_options(args)
    claim(args.html, args.trace)
    with tempfile.TemporaryDirectory() as scratch:
        stages: list[Path] = []
        if _is_object(args.model):
            program, how = _load(args.model, options), "from an object"
        elif args.html:
            from rowcast.passes.dump_folder import stage_files

            dumps = Path(options.dump_ir or scratch)
            program = compile_to_measure(args.model, replace(options, dump_ir=dumps))
            stages, how = stage_files(dumps), _describe(options)
        else:
            program, how = compile_to_measure(args.model, options), _describe(options)
        program = program.entry(args.entry)
        report = program.measure(read_frames(args, program.signature.inputs)[0])[1]
        if isinstance(report, InstructionReport):
            return _print_instructions(report, args)
        if args.html:
            write_file(args.html, html_page(report, own_name(args.model), how, stages))
    if args.trace:
        write_file(args.trace, chrome_trace(report))
    if args.json:
        print(json.dumps(report.to_dict(), indent=2))
    elif args.csv:
        print(profile_csv(report), end="")
    else:
        print(profile_table(report))
    return 0


def _print_instructions(report: InstructionReport, args: argparse.Namespace) -> int:
    if args.html or args.trace:
        raise OptionError(f"--html and --trace need cycles, which {report.target} does not count")
    if args.json:
        print(json.dumps(report.to_dict(), indent=2))
    else:
        print(report.to_csv().rstrip("\n") if args.csv else report.to_table())
    return 0


def _is_object(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.read(len(elf.MAGIC)) == elf.MAGIC


def _load(path: Path, options: Options) -> Program:
    if options != Options(note=options.note):
        raise OptionError(f"{path} is compiled already, so the flags of `compile` do not apply")
    return load(path)


def _describe(options: Options) -> str:
    code = "handwritten library" if options.library else f"-O{options.opt_level}"
    return f"{options.precision}, {code}"
