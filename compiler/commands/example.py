"""Write one of the example models to a file. With no name, list them."""

import argparse
from pathlib import Path

from rowcast.models.catalogue import EXAMPLES, NNL_EXAMPLES
from rowcast.options import OptionError
from rowcast.reports.table import format_table
from rowcast.support.files import read_text, write_file
from rowcast.support.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = [*EXAMPLES, *NNL_EXAMPLES]
    parser.add_argument("name", nargs="?", choices=names, metavar="NAME", help="which model")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="FILE", help="named after it by default"
    )


def run(args: argparse.Namespace) -> int:
    if args.name is None:
        rows = [(name, "ONNX", example.build.__doc__) for name, example in EXAMPLES.items()]
        rows += [(name, "NNL", _first_comment(path)) for name, path in NNL_EXAMPLES.items()]
        print(format_table(("name", "format", "what it is"), rows))
        return 0
    if args.name in EXAMPLES:
        suffix, content = ".onnx", EXAMPLES[args.name].build().SerializeToString()
    else:
        suffix, content = ".nnl", NNL_EXAMPLES[args.name].read_bytes()
    path = args.output or Path(args.name + suffix)
    if args.output is None and path.exists() and path.read_bytes() != content:
        raise OptionError(f"{path} exists; pass -o FILE to replace it, or to name another")
    write_file(path, content)
    print(f"wrote {printable(str(path))}; its weights are seeded, not trained")
    return 0


def _first_comment(path: Path) -> str:
    return read_text(path).partition("\n")[0].lstrip("# ")
