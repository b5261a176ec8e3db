"""List the operators that each front end imports."""

import argparse
import json
import textwrap

from rowcast.commands.model_flags import add_plugin_argument
from rowcast.driver.plugins import load_plugins
from rowcast.frontends.catalogue import CATALOGUES

_TITLES = {"onnx": "ONNX", "tensorflow": "TensorFlow, as XLA's HLO opcodes", "tflite": "TFLite"}
_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("format", nargs="?", choices=_TITLES, help="all of them by default")
    parser.add_argument("--json", action="store_true", help="print JSON, with the remarks")
    add_plugin_argument(parser)


def run(args: argparse.Namespace) -> int:
    with load_plugins(args.plugins or ()).operators():
        chosen = {
            name: CATALOGUES[name].supported() for name in _TITLES if args.format in (name, None)
        }
    if args.json:
        print(json.dumps(chosen, indent=2))
    else:
        print("\n\n".join(_section(_TITLES[name], list(chosen[name])) for name in chosen))
    return 0


def _section(title: str, names: list[str]) -> str:
    lines = textwrap.wrap(" ".join(names), _WIDTH, break_on_hyphens=False)
    return "\n  ".join([f"{title} ({len(names)}):", *lines])
