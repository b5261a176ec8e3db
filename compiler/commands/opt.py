"""Run passes on an MLIR file, such as a dump, and print the result. With none, just check it."""

import argparse
import re
import sys
from dataclasses import dataclass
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
from rowcast.dialects.structure import check_graph, is_graph
from rowcast.driver.resume import blaming_dump, provenance_of, resumed_target
from rowcast.driver.stages import all_passes, watching
from rowcast.options import OptionError
from rowcast.passes.autodiff import DIFFERENTIATE
from rowcast.passes.cleanup import CSE, DCE
from rowcast.passes.dumps import module_text, parse_dump, whole_text
from rowcast.passes.manager import Pass, PassRunner
from rowcast.passes.math import EXPAND_MATH
from rowcast.passes.provenance import Provenance, read_provenance
from rowcast.reports.table import format_table
from rowcast.support.errors import FormatError, RowcastError
from rowcast.support.file_guard import claim
from rowcast.support.files import read_text
from rowcast.targets.base import Target, target_of

_ON_ANY_MODULE = (CSE, DCE, EXPAND_MATH)
_FORMING = ("form-kernels", "form-calls")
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
    if args.file is None and not args.list:
        raise OptionError("name a file of IR, or pass --list")
    text = "" if args.list else _read_stdin() if str(args.file) == "-" else read_text(args.file)
    provenance = read_provenance(text, str(args.file))
    target = resumed_target(provenance, options, args.file) if provenance else target_of(options)
    with watching(target) as runner:
        passes = runner.with_added([DIFFERENTIATE, *all_passes(target, runner.settings)])
        known = {step.name: step for step in passes}
        if args.list:
            rows = [(step.name, step.summary) for step in known.values()]
            print(format_table(("pass", "what it does"), rows))
            return 0
        names = [name for names in args.passes for name in names.split(",")]
        if unknown := [name for name in names if name not in known]:
            raise OptionError(f"there is no pass {unknown[0]!r}; there are {', '.join(known)}")
        job = _Job(args, target, runner, [known[name] for name in names], provenance)
        results, errors = job.run_on_parts(text)
    # The good parts of a file are shown, but a file is written only if all are good.
    if args.output is None or not errors:
        write_or_print(args.output, "// -----\n".join(results))
    if errors:
        sys.stdout.flush()
        raise RowcastError("\nerror: ".join(errors))
    return 0


@dataclass(frozen=True)
class _Job:
    args: argparse.Namespace
    target: Target
    runner: PassRunner
    passes: list[Pass]
    provenance: Provenance | None

    def run_on_parts(self, text: str) -> tuple[list[str], list[str]]:
        """The result of each good part of the file, and the error of each bad one."""
        if not text.strip():
            raise FormatError(f"{self.args.file}: the file is empty")
        results, errors, lines_before = [], [], 0
        for part in _SPLIT_MARK.split(text) if self.args.split_input_file else [text]:
            try:
                module = parse_dump("\n" * lines_before + part, self.args.file, self._note_missing)
                results.append(self._run(module))
            except RowcastError as error:
                errors.append(str(error))
            lines_before += part.count("\n")
        return results, errors

    def _run(self, module: ir.Module) -> str:
        """A file that is written has all that `rowcast compile` needs to go on from it."""
        runner, has_locations = self.runner, not self.args.no_locations
        self._check_fits(module)
        runner.provenance = self.provenance
        with blaming_dump(self.args.file):
            for step in self.passes:
                if step.name in _FORMING and is_graph(module):
                    runner.provenance = provenance_of(module, self.target)
                runner.run(module, [step])
        if is_printed(self.args.output):
            return module_text(module, has_locations)
        ending = runner.provenance.as_comment(".mlir") if runner.provenance else ""
        return whole_text(module, has_locations) + ending

    def _note_missing(self, lack: str) -> None:
        if not is_printed(self.args.output):
            raise FormatError(
                f"{self.args.file}: {lack}; without -o, random values stand in for them"
            )
        self.runner.settings.note(f"{lack}; using random values")

    def _check_fits(self, module: ir.Module) -> None:
        """The lowering checks what it reads. The passes above it count on a tensor graph."""
        lowering = [step.name for step in self.runner.with_added(self.target.passes())]
        lowered = lowering[max(at for at, name in enumerate(lowering) if name in _FORMING) + 1 :]
        first = next((step for step in self.passes if step not in _ON_ANY_MODULE), None)
        if first is None or first.name in lowered:
            return
        try:
            check_graph(module)
            if first.name in _FORMING:
                function_named(module)
        except RowcastError as error:
            raise FormatError(f"{self.args.file}: {first.name} cannot run: {error}") from None


def _read_stdin() -> str:
    try:
        # Some locales let stray bytes through as surrogates, which cannot be encoded again.
        return sys.stdin.read().encode().decode("utf-8-sig")
    except UnicodeError:
        raise FormatError("stdin is not text in UTF-8") from None
