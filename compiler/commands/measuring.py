"""What `profile` and `compare` share."""

import argparse
from pathlib import Path

from rowcast.options import OptionError, Options
from rowcast.reports.layers import Report, make_report
from rowcast.runtime.program import DspProgram, Tensors


def add_format_arguments(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON in place of the table")
    formats.add_argument("--csv", action="store_true", help="print CSV in place of the table")


def compile_for_dsp(model: Path, options: Options) -> DspProgram:
    from rowcast.driver.pipeline import build

    if not options.is_dsp:
        raise OptionError(f"only the DSP counts cycles, and --target {options.target} is not one")
    program = build(model, options)
    assert isinstance(program, DspProgram)
    return program


def measure(program: DspProgram, inputs: Tensors) -> tuple[Tensors, Report]:
    """The outputs of one call, and where its cycles went."""
    result = program.run(inputs)
    assert result.profile is not None
    return result.outputs, make_report(program.object, result.profile)
