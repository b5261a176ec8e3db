"""Run passes on an MLIR file, such as a dump, and print the result. With none, just check it."""

import argparse
import re
import sys
from dataclasses import replace
from pathlib import Path

from mlir import ir

from rowcast.commands.model_flags import (
    add_precision_arguments,
    add_target_arguments,
    add_watch_arguments,
    read_options,
)
from rowcast.commands.output import is_printed, write_or_print
from rowcast.dialects.read import function_named
from rowcast.dialects.structure import check_graph
from rowcast.driver.precision import plan_of
from rowcast.driver.stages import watching
from rowcast.options import OptionError, Options
from rowcast.passes.autodiff import DIFFERENTIATE
from rowcast.passes.cleanup import CSE, DCE
from rowcast.passes.dumps import module_text, parse_dump, whole_text
from rowcast.passes.graph import graph_passes
from rowcast.passes.kernels.builder import FORM_KERNELS
from rowcast.passes.manager import Pass, PassRunner
from rowcast.passes.math import EXPAND_MATH
from rowcast.passes.precision import PrecisionPlan, precision_pass
from rowcast.passes.settings import Settings
from rowcast.reports.table import format_table
from rowcast.support.errors import FormatError, RowcastError
from rowcast.support.file_guard import claim
from rowcast.support.files import read_text
from rowcast.targets.dsp.lowering.pipeline import dsp_passes

_ON_ANY_MODULE = (CSE, DCE, EXPAND_MATH)
_SPLIT_MARK = re.compile(r"^// -----$", re.MULTILINE)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", nargs="?", type=Path, metavar="FILE", help="an .mlir file, or - for stdin")
    add(
        "-p",
        "--passes",
        action="append",
        default=[],
        metavar="A,B",
        help="the passes to run, in order",
    )
    add("-o", "--output", type=Path, metavar="FILE", help="write here instead of printing")
    add("--list", action="store_true", help="list the passes")
    add("--no-locations", action="store_true", help="leave out the layers' names")
    add("--split-input-file", action="store_true", help="treat the parts between `// -----` apart")
    add_target_arguments(parser)
    add_precision_arguments(parser)
    add_watch_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = read_options(args)
    claim(args.output)
    with watching(options) as runner:
        known = _named_passes(options, runner.settings)
        if args.list:
            rows = [(step.name, step.summary) for step in known.values()]
            print(format_table(("pass", "what it does"), rows))
            return 0
        if args.file is None:
            raise OptionError("name a file of IR, or pass --list")
        names = [name for names in args.passes for name in names.split(",")]
        if unknown := [name for name in names if name not in known]:
            raise OptionError(f"there is no pass {unknown[0]!r}; there are {', '.join(known)}")
        results, errors = _run_on_parts(args, runner, [known[name] for name in names])
    # The good parts of a file are shown, but a file is written only if all are good.
    if args.output is None or not errors:
        write_or_print(args.output, "// -----\n".join(results))
    if errors:
        sys.stdout.flush()
        raise RowcastError("\nerror: ".join(errors))
    return 0


def _named_passes(options: Options, settings: Settings) -> dict[str, Pass]:
    """Every pass, in the order of a compilation, whatever the level of optimisation."""

    def choose_precisions(module: ir.Module, settings: Settings) -> None:
        precision_pass(plan_of(module, options)).run(module, settings)

    precision = replace(precision_pass(PrecisionPlan()), run=choose_precisions)
    tensor_passes = graph_passes(replace(settings, opt_level=2), precision)
    return {step.name: step for step in [DIFFERENTIATE, *tensor_passes, *dsp_passes()]}


def _run_on_parts(
    args: argparse.Namespace, runner: PassRunner, passes: list[Pass]
) -> tuple[list[str], list[str]]:
    """The result of each good part of the file, and the error of each bad one."""
    text = _read_stdin() if str(args.file) == "-" else read_text(args.file)
    if not text.strip():
        raise FormatError(f"{args.file}: the file is empty")
    as_text = module_text if is_printed(args.output) else whole_text

    def note_missing(lack: str) -> None:
        if not is_printed(args.output):
            raise FormatError(f"{args.file}: {lack}; without -o, random values stand in for them")
        runner.settings.note(f"{lack}; using random values")

    results, errors, lines_before = [], [], 0
    for part in _SPLIT_MARK.split(text) if args.split_input_file else [text]:
        try:
            module = parse_dump("\n" * lines_before + part, args.file, note_missing)
            _check_fits(module, passes, args.file)
            runner.run(module, passes)
            results.append(as_text(module, locations=not args.no_locations))
        except RowcastError as error:
            errors.append(str(error))
        lines_before += part.count("\n")
    return results, errors


def _read_stdin() -> str:
    try:
        # Some locales let stray bytes through as surrogates, which cannot be encoded again.
        return sys.stdin.read().encode().decode("utf-8-sig")
    except UnicodeError:
        raise FormatError("stdin is not text in UTF-8") from None


def _check_fits(module: ir.Module, passes: list[Pass], path: Path) -> None:
    """The lowering checks what it reads. The passes above it count on a tensor graph."""
    first = next((step for step in passes if step not in _ON_ANY_MODULE), None)
    if first is None or (first in dsp_passes() and first != FORM_KERNELS):
        return
    try:
        check_graph(module)
        if first == FORM_KERNELS:
            function_named(module)
    except RowcastError as error:
        raise FormatError(f"{path}: {first.name} cannot run: {error}") from None
