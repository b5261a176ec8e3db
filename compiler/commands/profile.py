"""Run a model or an object, and show where its cycles or instructions go, layer by layer."""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

from rowcast.commands.flag_types import positive
from rowcast.commands.input_flags import add_input_arguments, read_inputs
from rowcast.commands.measuring import (
    add_format_arguments,
    add_timing_arguments,
    compile_to_measure,
    first_frame,
    read_timing,
)
from rowcast.commands.model_flags import add_model_arguments, read_options
from rowcast.commands.output import own_name
from rowcast.intrinsics import elf
from rowcast.options import OptionError, Options
from rowcast.reports.grouping import Arrangement
from rowcast.reports.html import html_page
from rowcast.reports.instructions import InstructionReport
from rowcast.reports.layers import Report
from rowcast.reports.real_time import Timing
from rowcast.reports.summary import profile_csv, profile_table
from rowcast.reports.timeline import chrome_trace
from rowcast.runtime.program import Program
from rowcast.support.errors import MemoryBoundError
from rowcast.support.file_guard import claim
from rowcast.support.files import write_file
from rowcast.targets.base import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_format_arguments(parser)
    add = parser.add_argument
    add("--html", type=Path, metavar="FILE", help="also write a page that works offline")
    add("--trace", type=Path, metavar="FILE", help="also write a trace for Perfetto")
    add("--group-by", choices=("operator", "prefix"), help="one row for each group of layers")
    add("--depth", type=positive, metavar="N", help="the parts of a name that make its prefix")
    add("--top", type=positive, metavar="N", help="only the largest rows, and one for the rest")
    add("--least-memory", action="store_true", help="also find the least --memory that compiles")
    add_input_arguments(parser)
    add_timing_arguments(parser)
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = read_options(args)
    claim(args.html, args.trace)
    if args.least_memory and _is_object(args.model):
        raise OptionError(f"--least-memory compiles the model again, and {args.model} is an object")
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
        inputs = read_inputs(args, program.signature.inputs)
        timing = read_timing(args, program, inputs)
        _, report = program.measure(first_frame(inputs))
        if args.html or args.trace:
            _write_files(args, report, timing, how, stages)
    _print(args, report, timing, _least_memory(args.model, options) if args.least_memory else None)
    return 0


def _write_files(
    args: argparse.Namespace,
    report: Report | InstructionReport,
    timing: Timing,
    how: str,
    stages: list[Path],
) -> None:
    if not isinstance(report, Report):
        raise OptionError(f"--html and --trace need cycles, which {report.target} does not count")
    if args.html:
        write_file(args.html, html_page(report, own_name(args.model), how, stages, timing))
    if args.trace:
        write_file(args.trace, chrome_trace(report))


def _print(
    args: argparse.Namespace, report: Report | InstructionReport, timing: Timing, least: int | None
) -> None:
    group_by = args.group_by or ("prefix" if args.depth else None)
    report = report.arranged(Arrangement(group_by, args.depth, args.top))
    count = sum(report.counts.values())
    if args.json:
        more = timing.figures(count, report.unit) | ({"least_memory": least} if least else {})
        print(json.dumps(report.to_dict() | more, indent=2))
    elif args.csv:
        print(profile_csv(report) if isinstance(report, Report) else report.to_csv(), end="")
    else:
        lines = [profile_table(report) if isinstance(report, Report) else report.to_table()]
        lines += [f"the least --memory that compiles: {least:,} bytes"] if least else []
        print("\n".join([*lines, *timing.lines(count, report.unit)]))


def _least_memory(model: Path, options: Options) -> int:
    try:
        compile_to_measure(model, replace(options.quietly(), memory=0))
    except MemoryBoundError as error:
        return error.least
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
