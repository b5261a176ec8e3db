"""Build a model with the compiler and with the handwritten library, run both, and compare them.

The exit status is 1 if their outputs disagree.
"""

import argparse
import json
import sys
from dataclasses import replace

from rowcast.commands.input_flags import add_input_arguments, read_inputs
from rowcast.commands.measuring import add_format_arguments, compile_to_measure, first_frame
from rowcast.commands.model_flags import add_model_arguments, read_options
from rowcast.commands.tolerance import add_tolerance_argument
from rowcast.options import OptionError, Options
from rowcast.reports.comparison import Comparison
from rowcast.reports.layers import Report
from rowcast.support.terminal import printable
from rowcast.targets.base import kind_named, target_of
from rowcast.verification import metrics

_FP32_TOLERANCE, _NARROW_TOLERANCE = 2e-4, 2e-2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_format_arguments(parser)
    add_tolerance_argument(parser, f"{_FP32_TOLERANCE} in fp32, and otherwise {_NARROW_TOLERANCE}")
    add_input_arguments(parser)
    add_model_arguments(parser)


def run(args: argparse.Namespace) -> int:
    if args.library:
        raise OptionError("compare builds both with and without --library; leave it out")
    if args.target and "library" not in kind_named(args.target).own_options:
        raise OptionError(f"compare needs a simulated DSP, as {args.target} has no library")
    options = read_options(argparse.Namespace(**vars(args) | {"library": True}))
    target_of(options)
    compiled = compile_to_measure(args.model, replace(options, library=False, routines=()))
    compiled = compiled.entry(args.entry)
    inputs = first_frame(read_inputs(args, compiled.signature.inputs))
    our_outputs, ours = compiled.measure(inputs)
    their_outputs, theirs = compile_to_measure(args.model, _baseline(options)).measure(inputs)
    assert isinstance(ours, Report) and isinstance(theirs, Report)

    tolerance = _default_tolerance(options) if args.tolerance is None else args.tolerance
    differences = metrics.compare([our_outputs], [their_outputs])
    differing = [each.name for each in differences if not each.is_within(tolerance)]
    comparison = Comparison(library=theirs, compiled=ours)
    if args.json:
        print(json.dumps(comparison.to_dict() | {"outputs_agree": not differing}, indent=2))
    elif args.csv:
        print(comparison.to_csv(), end="")
    else:
        print(comparison.to_table())
    for name in differing:
        print(f"the two builds disagree on {printable(name)}, beyond {tolerance}", file=sys.stderr)
    return 1 if differing else 0


def _baseline(options: Options) -> Options:
    """The library at its best and quietly, whatever is switched off or watched in the compiler."""
    return replace(
        options.quietly(), opt_level=2, fusion=True, cross_scheduling=True, prefetch=True
    )


def _default_tolerance(options: Options) -> float:
    return _FP32_TOLERANCE if options.keeps_precision else _NARROW_TOLERANCE
