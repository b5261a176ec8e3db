"""Run two objects on the same inputs, and compare their cycles by layer, and their sizes."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from rowcast.commands.flag_types import positive
from rowcast.commands.input_flags import add_input_arguments, read_inputs
from rowcast.commands.measuring import add_format_arguments, first_frame
from rowcast.intrinsics.signature import Port
from rowcast.options import OptionError
from rowcast.reports.difference import Difference
from rowcast.reports.summary import shown_name
from rowcast.support.terminal import print_note, printable
from rowcast.targets.base import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("before", type=Path, metavar="A", help="an object")
    add("after", type=Path, metavar="B", help="another, whose change from A is shown")
    add("--top", type=positive, metavar="N", help="only the largest changes, and one for the rest")
    add_format_arguments(parser)
    add_input_arguments(parser)


def run(args: argparse.Namespace) -> int:
    paths = args.before, args.after
    programs = [load(path).entry(args.entry) for path in paths]
    ports, note = [program.signature.inputs for program in programs], cache(print_note)
    frames = [first_frame(read_inputs(args, _within(*two)), note) for two in (ports, ports[::-1])]
    if len({tuple(sorted(np.shape(x) for x in frame.values())) for frame in frames}) > 1:
        note("the two objects take inputs of different shapes")
    before, after = (x.measure(frame)[1] for x, frame in zip(programs, frames, strict=True))
    if before.unit != after.unit:
        raise OptionError(
            f"{args.before} counts {before.unit} and {args.after} counts {after.unit}, "
            "which cannot be compared"
        )
    difference = Difference(before, after, args.top)
    if args.json:
        print(json.dumps(difference.to_dict(), indent=2))
    elif args.csv:
        print(difference.to_csv(), end="")
    else:
        print(difference.to_table(*(printable(shown_name(str(path))) for path in paths)))
    return 0


def _within(ports: Sequence[Port], others: Sequence[Port]) -> list[Port]:
    """The ports, with each upper bound lowered to what the other object takes."""

    def lowered(port: Port) -> Port:
        for other in others:
            if port.least and (other.name, len(other.shape)) == (port.name, len(port.shape)):
                common = map(min, port.shape, other.shape)
                return replace(port, shape=tuple(map(max, port.least, common)))
        return port

    return list(map(lowered, ports))
