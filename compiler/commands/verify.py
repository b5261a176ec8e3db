"""Run the compiled model and its own framework on the same inputs, and compare their outputs.

The exit status is 1 if an output misses the tolerance, or if the inputs show nothing of it.
"""

import argparse
import json
import math
from dataclasses import asdict, dataclass
from typing import Any

from rowcast.commands.input_flags import (
    Inputs,
    add_input_arguments,
    given_inputs,
    makes_up_inputs,
    random_inputs,
)
from rowcast.commands.model_flags import add_model_arguments, read_options
from rowcast.commands.tolerance import add_tolerance_argument
from rowcast.driver.pipeline import build
from rowcast.driver.system_file import read_system
from rowcast.frontends import Format, detect_format
from rowcast.options import OptionError, Options
from rowcast.reports.table import format_table
from rowcast.runtime.audio import Clip
from rowcast.runtime.program import Tensors
from rowcast.support.precisions import Precision
from rowcast.support.terminal import printable
from rowcast.verification.checks import Trial, Verifier
from rowcast.verification.evidence import draws
from rowcast.verification.metrics import Difference
from rowcast.verification.systems import Entry, producers_first

# Each round of made-up inputs has bounded sizes this much smaller.
_SIZE_SHARE = 0.43


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--layers", action="store_true", help="name the first layer that goes wrong")
    add("--passes", action="store_true", help="name the first graph pass that changes the result")
    defaults = ", ".join(f"{precision.tolerance:g} in {precision}" for precision in Precision)
    add_tolerance_argument(parser, f"{defaults}, or the bound of --max-error")
    add("--json", action="store_true", help="print JSON")
    add_input_arguments(parser)
    add_model_arguments(parser)


@dataclass(frozen=True)
class Section:
    """One table of the report."""

    subject: str
    """What a row is: an output, a layer or a pass."""
    reference: str
    rows: list[Difference]
    tolerance: float

    @property
    def first_wrong(self) -> str | None:
        return next((row.name for row in self.rows if not row.is_within(self.tolerance)), None)

    @property
    def first_blank(self) -> str | None:
        return next((row.name for row in self.rows if row.shows_nothing), None)

    def _mark(self, row: Difference) -> str:
        if not row.is_within(self.tolerance):
            return "WRONG"
        return "SHOWS NOTHING" if row.shows_nothing else ""

    def to_text(self) -> str:
        header = (self.subject, "largest error", "relative", "SNR dB", "cosine", "")
        cells = [
            (
                row.name,
                f"{row.largest:.2e}",
                f"{row.relative:.2e}",
                f"{row.snr:.1f}" if math.isfinite(row.snr) else "",
                f"{row.cosine:.6f}",
                self._mark(row),
            )
            for row in self.rows
        ]
        against = f"{self.tolerance:g} of {self.reference}"
        verdict = f"every {self.subject} is within {against}"
        if self.first_wrong is not None:
            verdict = (
                f"the first {self.subject} not within {against}: {printable(self.first_wrong)}"
            )
        elif self.first_blank is not None:
            verdict = f"the first {self.subject} that shows nothing: {printable(self.first_blank)}"
        return f"{format_table(header, cells)}\n{verdict}"

    def to_dict(self) -> dict[str, Any]:
        rows = [_finite(asdict(row)) | {"ok": not self._mark(row)} for row in self.rows]
        return {"reference": self.reference, "first_wrong": self.first_wrong, "rows": rows}


def run(args: argparse.Namespace) -> int:
    options = read_options(args)
    if detect_format(args.model)[0] is Format.SYSTEM:
        return _verify_system(args, options)
    if args.entry is not None:
        raise OptionError(f"--entry needs a system, and {args.model} is one model")
    return _verify(args, options, Verifier(args.model, options))


def _verify_system(args: argparse.Namespace, options: Options) -> int:
    if args.entry is None and (args.inputs_file or args.input_files or args.json):
        raise OptionError("--inputs, --input and --json are for one model; name it with --entry")
    system, status = build(args.model, options), 0
    if args.entry is not None:
        system.entry(args.entry)
    for member in producers_first(read_system(args.model, options)):
        if args.entry in (None, member.name):
            print(f"{member.name}:\n" * (args.entry is None), end="")
            verifier = Verifier(member.path, member.options.quietly(), Entry(system, member))
            status |= _verify(args, member.options, verifier)
        else:
            model = system.entry(member.name)
            model.run(random_inputs(model.signature.inputs, args.seed))
    return status


def _verify(args: argparse.Namespace, options: Options, verifier: Verifier) -> int:
    tolerance = _default_tolerance(options) if args.tolerance is None else args.tolerance
    trial = _trial(args, verifier, tolerance)
    sections = {}
    if args.passes:
        rows = verifier.passes(trial, tolerance)
        sections["passes"] = Section("pass", "the graph as imported", rows, tolerance)
    if args.layers:
        sections["layers"] = Section("layer", *verifier.layers(trial.frames), tolerance)
    sections["outputs"] = Section("output", trial.reference, verifier.outputs(trial), tolerance)
    is_right = sections["outputs"].first_wrong is None and not trial.blank
    if args.json:
        tables = {key: section.to_dict() for key, section in sections.items()}
        print(json.dumps({"ok": is_right, "tolerance": tolerance, **tables}, indent=2))
    else:
        print("\n\n".join(section.to_text() for section in sections.values()))
        if not is_right:
            print(_advice(sections), end="")
    return 0 if is_right else 1


def _trial(args: argparse.Namespace, verifier: Verifier, tolerance: float) -> Trial:
    ports = verifier.inputs
    files = given_inputs(args, ports).items()
    given = {name: x.whole() if isinstance(x, Clip) else x for name, x in files}
    missing = [port for port in ports if port.name not in given and makes_up_inputs(args)]

    def drawn(number: int) -> Tensors:
        return random_inputs(missing, args.seed + number, _SIZE_SHARE**number)

    made_up = draws(drawn) if missing else [{}]
    rounds = (list(Inputs(ports, each | given)) for each in made_up)
    return verifier.trial(rounds, [port.name for port in missing], tolerance)


def _finite(figures: dict[str, Any]) -> dict[str, Any]:
    """JSON has no infinity, so null stands for it."""
    return {
        key: None if value in (math.inf, -math.inf) else value for key, value in figures.items()
    }


def _default_tolerance(options: Options) -> float:
    return options.max_error or max(precision.tolerance for precision in options.precisions)


def _advice(sections: dict[str, Section]) -> str:
    if sections["outputs"].first_wrong is None:
        return (
            "it has no finite value, or made-up inputs do not change it, so a wrong program would "
            "agree too; give typical inputs with --inputs\n"
        )
    if "layers" not in sections:
        return "pass --layers to find the layer\n"
    if sections["layers"].first_wrong is None:
        return "no layer shows it: the fault is in the import, or in layers that are fused\n"
    return ""
