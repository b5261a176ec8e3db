"""What the commands that count cycles share."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from rowcast.commands.flag_types import explained
from rowcast.commands.input_flags import Inputs
from rowcast.options import OptionError, Options
from rowcast.reports.real_time import Timing
from rowcast.runtime.program import Program, Tensors
from rowcast.support.quantities import parse_hertz, parse_seconds
from rowcast.support.terminal import print_note
from rowcast.targets.base import kind_named


def add_format_arguments(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON in place of the table")
    formats.add_argument("--csv", action="store_true", help="print CSV in place of the table")


def add_timing_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("real time").add_argument
    add("--clock", type=explained(parse_hertz), metavar="400MHz", help="or the machine file's")
    add(
        "--frame",
        type=explained(parse_seconds),
        metavar="20ms",
        help="how much signal one call stands for; with audio, the hop",
    )


def read_timing(args: argparse.Namespace, program: Program, inputs: Inputs) -> Timing:
    frame = args.frame
    for clip in inputs.clips[:1]:
        frame = clip.hop / clip.rate
        if args.frame and not math.isclose(frame, args.frame, rel_tol=0.01):
            raise OptionError(
                f"--frame is {args.frame * 1e3:g} ms, but the frames of {clip.path} are "
                f"{frame * 1e3:g} ms apart; leave it out, or change --hop"
            )
    return Timing(args.clock or program.clock, frame)


def first_frame(inputs: Inputs, note: Callable[[str], None] = print_note) -> Tensors:
    if len(inputs) > 1:
        note(f"this measures the first of {len(inputs):,} frames; `run` gives the longest")
    return inputs.frame(0)


def check_counts_work(options: Options) -> None:
    if not kind_named(options.target).counts_work:
        raise OptionError(f"--target {options.target} counts no cycles")


def compile_to_measure(model: Path, options: Options) -> Program:
    from rowcast.driver.pipeline import build

    check_counts_work(options)
    return build(model, options)
