"""Run an object, once or on a sequence of frames, and print its outputs and cycles."""

import argparse
import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from rowcast.commands.flag_types import natural
from rowcast.commands.input_flags import Inputs, add_input_arguments, named_file, read_inputs
from rowcast.commands.measuring import add_timing_arguments, read_timing
from rowcast.options import OptionError
from rowcast.runtime.audio import AUDIO_SUFFIXES
from rowcast.runtime.collected import Collected
from rowcast.runtime.program import Program, Result, Tensors
from rowcast.runtime.recording import Recording
from rowcast.runtime.tensor_files import write_npz
from rowcast.support.errors import InputError
from rowcast.support.file_guard import claim
from rowcast.support.files import writing
from rowcast.support.terminal import print_note, printable, progress
from rowcast.targets.base import load

_SHOWN_VALUES = 6
_OTHER_SOUND_SUFFIXES = (".aac", ".aif", ".aiff", ".m4a", ".mp3", ".ogg", ".opus")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("object", type=Path, metavar="OBJECT", help="what `rowcast compile` wrote")
    add(
        "--outputs",
        action="append",
        default=[],
        metavar="FILE",
        help="an .npz of all, or one output as WAV or FLAC; may be repeated",
    )
    add("--overlap", choices=("add", "mean"), help="how frames of sound that overlap are joined")
    add("--trace", action="store_true", help="list the bundles as they issue")
    add("--max-cycles", type=natural, metavar="N", help="stop a call that takes longer")
    add("--json", action="store_true", help="print JSON")
    add_input_arguments(parser)
    add_timing_arguments(parser)


def run(args: argparse.Namespace) -> int:
    sounds = [text for text in args.outputs if Path(text).suffix.lower() in AUDIO_SUFFIXES]
    archives = [Path(text) for text in args.outputs if text not in sounds]
    claim(*archives)
    program = load(args.object).entry(args.entry)
    _check_archives(archives, program)
    if args.overlap and not sounds:
        raise OptionError("--overlap joins frames of sound, so it needs --outputs FILE.wav")
    ports = program.signature.inputs
    if ports and not (args.inputs_file or args.input_files or args.random):
        needed = "; ".join(map(str, ports))
        raise InputError(f"pass --inputs, --input or --random: {args.object} takes {needed}")
    inputs = read_inputs(args, ports)
    timing, call = read_timing(args, program, inputs), _caller(program, args)
    counts: list[int] = []
    with Collected() as collected:
        with ExitStack() as stack:
            players = [stack.enter_context(_sound(text, args, program, inputs)) for text in sounds]
            for frame in progress(inputs, "running", "frame"):
                result = call(frame)
                counts += [n for n in (result.cycles, result.instructions) if n is not None]
                collected.add(result.outputs)
                for play in players:
                    play(result.outputs)
        outputs = collected.stacked() if inputs.sequences else result.outputs
        for path in archives:
            with writing(path) as stream:
                write_npz(stream, outputs)
        unit, most = "instructions" if result.cycles is None else "cycles", max(counts, default=0)
        if args.json:
            timed = timing.figures(most, unit) if counts else {}
            print(json.dumps(_as_dict(outputs, counts, unit) | timed, indent=2))
        else:
            which = "the longest call" if len(counts) > 1 else "the call"
            timed_lines = timing.lines(most, unit, which) if counts else []
            print("\n".join([*_as_lines(outputs, counts, unit), *timed_lines]))
    return 0


def _check_archives(paths: list[Path], program: Program) -> None:
    for path in paths:
        if path.suffix.lower() in _OTHER_SOUND_SUFFIXES:
            raise OptionError(f"--outputs writes sound as WAV or FLAC, which {path} is not")
        if any(str(path).startswith(f"{port.name}=") for port in program.signature.outputs):
            raise OptionError(f"an .npz holds every output, so {path} cannot name one")


@contextmanager
def _sound(
    text: str, args: argparse.Namespace, program: Program, inputs: Inputs
) -> Iterator[Callable[[Tensors], None]]:
    source, ports = next(iter(inputs.clips), None), program.signature.outputs
    port, path = named_file(text, ports, "--outputs")
    claim(path)
    if not (rate := source.rate if source else args.rate):
        raise OptionError(f"no input is audio, so {path} needs its sample rate: pass --rate")
    recording = Recording(path, port, source, rate, args.overlap == "mean")
    if recording.overlaps and not args.overlap:
        print_note("the frames overlap, and are added; --overlap mean averages them instead")
    if source and recording.framing.length < source.hop:
        print_note("the hop is longer than a frame, so the sound has silent gaps")
    if source and recording.framing.length == source.hop:
        inputs.cover_every_hop()
    with recording.opened() as write:
        yield lambda outputs: write(outputs[port.name])
    if recording.clipped:
        print_note(f"{recording.clipped:,} samples were past full scale, and are clipped")


def _caller(program: Program, args: argparse.Namespace) -> Callable[[Tensors], Result]:
    if args.trace and args.json:
        raise OptionError("--trace prints a listing, which cannot go with --json")
    if args.trace or args.max_cycles is not None:
        return program.monitored(args.max_cycles, args.trace)
    return program.run


def _as_lines(outputs: Tensors, counts: list[int], unit: str) -> list[str]:
    lines = [f"{printable(name)}: {_preview(tensor)}" for name, tensor in outputs.items()]
    unit = unit if unit == "cycles" else f"emulated {unit}"
    if len(counts) > 1:
        lines.append(
            f"{sum(counts):,} {unit} in {len(counts):,} frames, at most {max(counts):,} each"
        )
    elif counts:
        lines.append(f"{counts[0]:,} {unit}")
    return lines


def _preview(tensor: NDArray[Any]) -> str:
    values = tensor.flat[:_SHOWN_VALUES].tolist()
    shown = [f"{value:.4g}" if isinstance(value, float) else str(value) for value in values]
    shown += ["..."] * (tensor.size > _SHOWN_VALUES)
    return f"{tensor.dtype}{list(tensor.shape)} {' '.join(shown)}".rstrip()


def _as_dict(outputs: Tensors, counts: list[int], unit: str) -> dict[str, Any]:
    """The values themselves are for `--outputs`: JSON has no NaN and no fp32."""
    described = {
        name: {"dtype": tensor.dtype.name, "shape": tensor.shape}
        for name, tensor in outputs.items()
    }
    counted = {unit: sum(counts), f"frame_{unit}": counts} if counts else {}
    return {"outputs": described, "cycles": None, "frame_cycles": [], **counted}
