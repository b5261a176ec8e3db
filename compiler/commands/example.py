"""Write one of the example models to a file. With no name, list them."""

import argparse
from pathlib import Path

from rowcast.intrinsics.files import write_file
from rowcast.models.catalogue import EXAMPLES
from rowcast.reports.table import format_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", choices=EXAMPLES, metavar="NAME", help="which model")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="NAME.onnx by default")


def run(args: argparse.Namespace) -> int:
    if args.name is None:
        rows = [(name, "seeded", example.build.__doc__) for name, example in EXAMPLES.items()]
        print(format_table(("name", "weights", "what it is"), rows))
        return 0
    path = args.output or Path(f"{args.name}.onnx")
    write_file(path, EXAMPLES[args.name].build().SerializeToString())
    print(f"wrote {path}, whose weights are seeded, not trained")
    return 0
