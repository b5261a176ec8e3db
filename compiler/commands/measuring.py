"""What `profile` and `compare` share."""

import argparse
from pathlib import Path

from rowcast.options import OptionError, Options
from rowcast.runtime.program import Program
from rowcast.targets.base import kind_named


def add_format_arguments(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON in place of the table")
    formats.add_argument("--csv", action="store_true", help="print CSV in place of the table")


def compile_to_measure(model: Path, options: Options) -> Program:
    from rowcast.driver.pipeline import build

    if not kind_named(options.target).counts_work:
        raise OptionError(f"--target {options.target} counts no cycles")
    return build(model, options)
