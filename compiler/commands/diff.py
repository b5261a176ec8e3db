"""Run two objects on the same inputs, and compare their cycles by layer, and their sizes."""

import argparse
import json
from pathlib import Path

from rowcast.commands.flag_types import positive
from rowcast.commands.input_flags import add_input_arguments, read_inputs
from rowcast.commands.measuring import add_format_arguments
from rowcast.options import OptionError
from rowcast.reports.difference import Difference
from rowcast.reports.summary import shown_name
from rowcast.support.terminal import printable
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
    before, after = (x.measure(read_inputs(args, x.signature.inputs).frame(0))[1] for x in programs)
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
