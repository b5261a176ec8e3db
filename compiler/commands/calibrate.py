"""Measure the ranges that int8 needs on sample inputs, and write them as a table.

The table is JSON that can be edited, and `--calibration` takes it in place of the samples.
"""

import argparse
from pathlib import Path

from rowcast.commands.model_flags import add_hop_argument, add_model_arguments, read_options
from rowcast.commands.output import write_or_print
from rowcast.driver.pipeline import import_graph
from rowcast.driver.precision import plan_of
from rowcast.driver.stages import watching
from rowcast.options import OptionError
from rowcast.passes.graph import CLEAN_UP
from rowcast.passes.precision import measured_table
from rowcast.passes.precision.table import format_table
from rowcast.support.file_guard import claim
from rowcast.targets.base import target_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="write here instead of printing"
    )
    add_hop_argument(parser)
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    options = read_options(args)
    claim(args.output)
    if options.calibration is None:
        raise OptionError("pass sample inputs with --calibration: an .npz, or a folder of them")
    module = import_graph(args.model, options)
    with watching(target_of(options)) as runner:
        plan = plan_of(module, options, runner.settings)
        if not plan.samples:
            raise OptionError(f"{options.calibration} is a table already; pass sample inputs")
        runner.run(module, runner.with_added(CLEAN_UP))
    table = measured_table(module, plan, for_bytes=True)
    write_or_print(args.output, format_table(table))
    return 0
