"""Run an object, once or on a sequence of frames, and print its outputs and cycles."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.commands.input_flags import (
    add_input_arguments,
    natural,
    read_inputs,
    split_frames,
)
from rowcast.options import OptionError
from rowcast.runtime.program import Program, Result, Tensors
from rowcast.runtime.tensor_files import npz_bytes
from rowcast.support.errors import InputError
from rowcast.support.file_guard import claim
from rowcast.support.files import write_file
from rowcast.support.terminal import printable, progress
from rowcast.targets.base import load

_SHOWN_VALUES = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("object", type=Path, metavar="OBJECT", help="what `rowcast compile` wrote")
    add("--outputs", type=Path, metavar="FILE", help="write the outputs to this .npz")
    add("--trace", action="store_true", help="list the bundles as they issue")
    add("--max-cycles", type=natural, metavar="N", help="stop a call that takes longer")
    add("--json", action="store_true", help="print JSON")
    add_input_arguments(parser)


def run(args: argparse.Namespace) -> int:
    claim(args.outputs)
    program = load(args.object).entry(args.entry)
    ports = program.signature.inputs
    if ports and not (args.inputs_file or args.input_files or args.random):
        needed = "; ".join(map(str, ports))
        raise InputError(f"pass --inputs, --input or --random: {args.object} takes {needed}")
    tensors = read_inputs(args, ports)
    frames = split_frames(tensors, ports)
    call = _caller(program, args)
    results = [call(frame) for frame in progress(frames or [tensors], "running", "frame")]

    outputs = results[0].outputs
    if frames:
        outputs = _gathered([each.outputs for each in results])
    if args.outputs:
        write_file(args.outputs, npz_bytes(outputs))
    cycles = [result.cycles for result in results if result.cycles is not None]
    instructions = [each.instructions for each in results if each.instructions is not None]
    if args.json:
        print(_as_json(outputs, cycles, instructions))
    else:
        unit = "cycles" if cycles else "emulated instructions"
        print(_as_text(outputs, cycles or instructions, unit))
    return 0


def _gathered(frames: list[Tensors]) -> Tensors:
    """An output whose size changes cannot be stacked, and is `NAME/FRAME` for each frame."""
    outputs = {}
    for name in frames[0]:
        values = [frame[name] for frame in frames]
        if len({value.shape for value in values}) == 1:
            outputs[name] = np.stack(values)
        else:
            outputs |= {f"{name}/{at}": value for at, value in enumerate(values)}
    return outputs


def _caller(program: Program, args: argparse.Namespace) -> Callable[[Tensors], Result]:
    if args.trace and args.json:
        raise OptionError("--trace prints a listing, which cannot go with --json")
    if args.trace or args.max_cycles is not None:
        return program.monitored(args.max_cycles, args.trace)
    return program.run


def _as_text(outputs: Tensors, counts: list[int], unit: str) -> str:
    lines = [f"{printable(name)}: {_preview(tensor)}" for name, tensor in outputs.items()]
    if len(counts) > 1:
        lines.append(
            f"{sum(counts):,} {unit} in {len(counts):,} frames, at most {max(counts):,} each"
        )
    elif counts:
        lines.append(f"{counts[0]:,} {unit}")
    return "\n".join(lines)


def _preview(tensor: NDArray[Any]) -> str:
    values = tensor.flat[:_SHOWN_VALUES].tolist()
    shown = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in values]
    shown += ["..."] * (tensor.size > _SHOWN_VALUES)
    return f"{tensor.dtype}{list(tensor.shape)} {' '.join(shown)}".rstrip()


def _as_json(outputs: Tensors, cycles: list[int], instructions: list[int]) -> str:
    """The values themselves are for `--outputs`: JSON has no NaN and no fp32."""
    described = {
        name: {"dtype": tensor.dtype.name, "shape": tensor.shape}
        for name, tensor in outputs.items()
    }
    counts = {"cycles": sum(cycles) if cycles else None, "frame_cycles": cycles}
    if instructions:
        counts |= {"instructions": sum(instructions), "frame_instructions": instructions}
    return json.dumps({"outputs": described, **counts}, indent=2)
