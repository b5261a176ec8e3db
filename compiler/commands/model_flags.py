"""The flags that every command which takes a MODEL shares, and the `Options` that they make."""

import argparse
import json
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from rowcast.commands.flag_types import explained, positive
from rowcast.options import CALIBRATION_METHODS, PRECISIONS, Extent, Options
from rowcast.runtime.tensor_files import TENSOR_SUFFIXES, read_tensor
from rowcast.support.precisions import MIN_SNR
from rowcast.support.quantities import parse_bytes
from rowcast.support.terminal import print_note


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model",
        type=Path,
        metavar="MODEL",
        help="an ONNX, TensorFlow, TFLite or NNL model, a system, or a dump",
    )
    _add_import_arguments(parser)
    add_target_arguments(parser)
    add_precision_arguments(parser)
    add_watch_arguments(parser)


def read_options(args: argparse.Namespace) -> Options:
    """The options among a command's arguments: each flag's `dest` is its option's name."""
    given = {option.name: getattr(args, option.name, None) for option in fields(Options)}
    if given["constants"]:
        given["constants"] = {
            name: read_tensor(value) if isinstance(value, Path) else value
            for name, value in given["constants"].items()
        }
    given["hop"] = given["calibration"] and given["hop"]  # The inputs of a run take it too.
    return Options.from_keywords(given | {"note": print_note})


class NamedValues(argparse.Action):
    """Gathers a repeated `NAME=VALUE` flag into a dict. `const` reads the value."""

    def __call__(
        self, parser: Any, namespace: argparse.Namespace, text: Any, flag: str | None = None
    ) -> None:
        name, _, value = text.rpartition("=")
        gathered = getattr(namespace, self.dest) or {}
        if not name:
            parser.error(f"{flag} takes {self.metavar}, not {text!r}")
        if name in gathered:
            parser.error(f"{flag} names {name!r} twice")
        try:
            setattr(namespace, self.dest, gathered | {name: (self.const or str)(value)})
        except ValueError:
            parser.error(f"{flag} takes {self.metavar}, not {text!r}")


def _add_import_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the model").add_argument
    add(
        "--shape",
        dest="shapes",
        action=NamedValues,
        const=_read_shape,
        metavar="NAME=1x49x10",
        help="fix the shape of an input",
    )
    add(
        "--dim",
        dest="dims",
        action=NamedValues,
        const=_read_extent,
        metavar="NAME=SIZE",
        help="fix a symbolic dimension, or with a SIZE such as 1..512, bound it",
    )
    add("--versions", type=int, metavar="N", help="the most versions of code for bounded sizes")
    add(
        "--const",
        dest="constants",
        action=NamedValues,
        const=_read_constant,
        metavar="NAME=VALUE",
        help="fix an input to a number, a list such as 1,2,3, or a .npy file",
    )
    add("--input-at", dest="inputs", action="append", metavar="TENSOR", help="start the graph here")
    add("--output-at", dest="outputs", action="append", metavar="TENSOR", help="end the graph here")
    add(
        "--state",
        action=NamedValues,
        metavar="IN=OUT",
        help="keep output OUT in the object, as input IN of the next call",
    )
    add("--noise-inputs", action="store_true", help="make each random operator's result an input")
    add("--signature", metavar="KEY", help="which signature of a SavedModel or a TFLite file")
    add("--weights", type=Path, metavar="FILE", help="an .npz of an NNL network's parameters")


def add_target_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the code").add_argument
    add("--target", help="dsp2048 (the default), another of `rowcast targets`, or a machine file")
    add(
        "-O",
        dest="opt_level",
        type=int,
        choices=range(3),
        help="0: scalar loops; 1: vectors, without register blocking; 2 (the default): everything",
    )
    add("--library", action="store_true", help="call the handwritten kernels")
    add(
        "--routine",
        dest="routines",
        action="append",
        type=Path,
        metavar="FILE",
        help="assembly that adds routines to the library, or replaces them",
    )
    for option, meaning in {
        "fusion": "give each elementwise operator a kernel of its own",
        "fast-algorithms": "do every multiplication that the model spells out",
        "cross-scheduling": "keep the bundles of one kernel apart from those of the next",
        "prefetch": "start a kernel's transfers only when it starts",
    }.items():
        add(f"--no-{option}", dest=option.replace("-", "_"), action="store_false", help=meaning)
    add(
        "--memory",
        type=explained(parse_bytes),
        metavar="BYTES",
        help="the most SRAM that the object may take, such as 256K; on a chip, RAM with the ports",
    )
    add_plugin_argument(parser)
    _add_native_arguments(parser)


def add_hop_argument(parser: argparse._ActionsContainer) -> None:
    meaning = "samples from one frame of audio to the next; a whole frame by default"
    parser.add_argument("--hop", type=positive, metavar="N", help=meaning)


def add_plugin_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        dest="plugins",
        action="append",
        type=Path,
        metavar="FILE",
        help="a Python file that adds operators, rewrites or passes",
    )


def add_precision_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("precision").add_argument
    add("--precision", choices=PRECISIONS, help="of products and convolutions; fp32 by default")
    add(
        "--layer-precision",
        action=NamedValues,
        metavar="PATTERN=PRECISION",
        help="the precision of the layers that match a name or glob",
    )
    add(
        "--calibration",
        type=Path,
        metavar="FILE",
        help="sample inputs (.npz, audio, or a folder), or a table from `rowcast calibrate`",
    )
    add("--calibration-method", choices=CALIBRATION_METHODS, help="how samples become ranges")
    add(
        "--max-error",
        type=float,
        metavar="E",
        help="find a fast mix of precisions that keeps the outputs within E on the samples",
    )
    add(
        "--min-snr",
        type=float,
        metavar="DB",
        help=f"the least that the outputs must lie above their error; {MIN_SNR:g} by default",
    )
    add("--fp16-accumulate", action="store_true", help="sum fp16 products in fp16")


def _add_native_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("native code").add_argument
    add("--threads", type=int, metavar="N", help="threads for large products; 1 by default")
    add("--triple", help="cross-compile for this LLVM target triple")
    add("--cpu", metavar="NAME", help="the processor to compile for, as LLVM names it")
    add("--features", metavar="LIST", help="LLVM target features, such as +sve,sve-bits=2048")
    add("--symbol-prefix", metavar="NAME", help="names the object's C functions; model by default")


def add_watch_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("watching the compiler").add_argument
    add("--dump-ir", type=Path, metavar="DIR", help="write a numbered file after every pass")
    add("--print-ir-after", action="append", metavar="PASS", help="print the IR after this pass")
    add("--print-ir-after-change", action="store_true", help="print the IR whenever it changes")
    add("--time-passes", action="store_true", help="print the time that each pass takes")


def _read_extent(text: str) -> Extent:
    least, dots, most = text.partition("..")
    return (int(least), int(most)) if dots else int(text)


def _read_shape(text: str) -> tuple[Extent, ...]:
    sizes = text.strip("()[], ")
    return tuple(map(_read_extent, re.split("[xX,]", sizes))) if sizes else ()


def _read_constant(text: str) -> Any:
    """A value, or the path of a file that holds it."""
    if Path(text).suffix.lower() in TENSOR_SUFFIXES:
        return Path(text)
    if text.startswith("["):
        return json.loads(text.lower())
    values = [_read_scalar(word) for word in text.split(",")]
    return values if len(values) > 1 else values[0]


def _read_scalar(word: str) -> float:
    if word.strip().lower() in ("true", "false"):
        return word.strip().lower() == "true"
    try:
        return int(word)
    except ValueError:
        return float(word)
