"""List the operators that each front end imports."""

import argparse
import json
import textwrap

from rowcast.frontends import tensorflow, tflite
from rowcast.frontends.onnx import catalogue

_TITLES = {"onnx": "ONNX", "tensorflow": "TensorFlow, as XLA's HLO opcodes", "tflite": "TFLite"}
_WIDTH = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("format", nargs="?", choices=_TITLES, help="all of them by default")
    parser.add_argument("--json", action="store_true", help="print JSON, with ONNX's remarks")


def run(args: argparse.Namespace) -> int:
    remarks = {
        "onnx": {entry.name: entry.remark for entry in catalogue.supported_operators()},
        "tensorflow": dict.fromkeys(tensorflow.supported_operators(), ""),
        "tflite": dict.fromkeys(tflite.supported_operators(), ""),
    }
    chosen = {args.format: remarks[args.format]} if args.format else remarks
    if args.json:
        print(json.dumps(chosen, indent=2))
    else:
        print("\n\n".join(_section(_TITLES[name], list(chosen[name])) for name in chosen))
    return 0


def _section(title: str, names: list[str]) -> str:
    lines = textwrap.wrap(" ".join(names), _WIDTH, break_on_hyphens=False)
    return "\n  ".join([f"{title} ({len(names)}):", *lines])
