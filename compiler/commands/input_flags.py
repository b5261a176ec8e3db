"""The flags that give a program its inputs: one call's worth, or a sequence of frames."""

import argparse
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.commands.flag_types import natural, positive
from rowcast.commands.model_flags import add_hop_argument
from rowcast.intrinsics.signature import SIZE_PREFIX, Port
from rowcast.runtime.audio import FULL_SCALE, Clip, audio_port, is_audio, require_one_rate
from rowcast.runtime.port_values import is_sequence
from rowcast.runtime.program import Tensors
from rowcast.runtime.tensor_files import read_tensor, read_tensors
from rowcast.support.errors import InputError
from rowcast.support.terminal import print_note


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "inputs", "A tensor with one more leading axis than its input is a sequence of frames."
    )
    add = group.add_argument
    add("--inputs", dest="inputs_file", type=Path, metavar="FILE", help="an .npz of inputs by name")
    add(
        "--input",
        dest="input_files",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="one input: .npy, ONNX .pb, WAV or FLAC; a model's only input needs no NAME=",
    )
    add_hop_argument(group)
    add(
        "--rate",
        type=positive,
        metavar="HZ",
        help="the sample rate that audio must have",
    )
    add("--entry", metavar="NAME", help="which model of a system to call")
    add("--random", action="store_true", help="make up the inputs that no file gives")
    add("--seed", type=natural, default=0, metavar="N", help="of the random inputs; 0 by default")


@dataclass(frozen=True)
class Inputs:
    """The inputs of a run of calls. A tensor that is no sequence goes with every frame."""

    ports: Sequence[Port]
    tensors: Mapping[str, NDArray[Any] | Clip]

    @cached_property
    def sequences(self) -> dict[str, NDArray[Any] | Clip]:
        given = (
            (port, self.tensors[port.name]) for port in self.ports if port.name in self.tensors
        )
        found = {port.name: x for port, x in given if is_sequence(port, x.shape)}
        lengths = {len(sequence) for sequence in found.values()}
        if len(lengths) > 1 or 0 in lengths:
            told = ", ".join(f"{name!r} has {len(frames)}" for name, frames in found.items())
            raise InputError(f"sequences need one length, of at least one frame, but {told}")
        return found

    @property
    def clips(self) -> list[Clip]:
        return [each for each in self.tensors.values() if isinstance(each, Clip)]

    def cover_every_hop(self) -> None:
        """Lengthens the clips, unless other sequences would then end before them."""
        clips = self.clips
        if len(clips) == len(self.sequences) and len({clip.samples for clip in clips}) == 1:
            for clip in clips:
                clip.cover_every_hop()

    def __len__(self) -> int:
        return max(map(len, self.sequences.values()), default=1)

    def __iter__(self) -> Iterator[Tensors]:
        return map(self.frame, range(len(self)))

    def frame(self, number: int) -> Tensors:
        fixed = {name: x for name, x in self.tensors.items() if not isinstance(x, Clip)}
        return fixed | {name: sequence[number] for name, sequence in self.sequences.items()}


def read_inputs(args: argparse.Namespace, ports: Sequence[Port]) -> Inputs:
    """The tensors that the flags give. With no flag at all, they are random."""
    made_up = random_inputs(ports, args.seed) if makes_up_inputs(args) else {}
    return Inputs(ports, {**made_up, **given_inputs(args, ports)})


def makes_up_inputs(args: argparse.Namespace) -> bool:
    return bool(args.random or not (args.inputs_file or args.input_files))


def given_inputs(args: argparse.Namespace, ports: Sequence[Port]) -> dict[str, NDArray[Any] | Clip]:
    """The tensors that files give."""
    tensors: dict[str, NDArray[Any] | Clip] = {}
    files = [named_file(text, ports, "--input") for text in args.input_files]
    if args.inputs_file and is_audio(args.inputs_file):
        files.insert(0, (audio_port(list(ports), args.inputs_file), args.inputs_file))
    elif args.inputs_file:
        tensors |= read_tensors(args.inputs_file)
        # `np.savez(file, x)` calls its array arr_0.
        is_unnamed = args.inputs_file.suffix.lower() != ".npz" or "arr_0" in tensors
        if is_unnamed and len(tensors) == len(ports) == 1:
            tensors = {ports[0].name: next(iter(tensors.values()))}
    for port, path in files:
        if sum(other == port for other, _ in files) > 1:
            raise InputError(f"two files are given for the input {port.name!r}")
        tensors[port.name] = (
            Clip(path, port, args.hop, print_note) if is_audio(path) else read_tensor(path)
        )
    clips = Inputs(ports, tensors).clips
    require_one_rate(clips, args.rate)
    if args.hop and not (clips or getattr(args, "calibration", None)):
        raise InputError("--hop cuts audio into frames, but no input is a WAV or FLAC file")
    return tensors


def random_inputs(ports: Sequence[Port], seed: int = 0, share: float = 1) -> Tensors:
    """Normal floats, any bytes, int16 as noise, and other integers of 0 or 1, to suit as indices.

    Bounded sizes lie that `share` of the way to their upper bounds. They are the least where some
    follow from others, as from the length of a cache.
    """
    rng = np.random.default_rng(seed)
    names = [name.rpartition("/")[2] for port in ports for name in port.sizes if name]
    share *= all(name.startswith(SIZE_PREFIX) for name in names)

    def shape_of(port: Port) -> tuple[int, ...]:
        axes = zip(port.least or port.shape, port.shape, strict=True)
        return tuple(least + int(share * (most - least)) for least, most in axes)

    def values(dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
        if dtype.kind == "f":
            return rng.normal(size=shape)
        if dtype == np.int16:
            return rng.integers(-FULL_SCALE // 4, FULL_SCALE // 4, shape)
        return rng.integers(0, 256 if dtype in (np.int8, np.uint8) else 2, shape)

    return {
        port.name: np.asarray(values(np.dtype(port.dtype), shape_of(port))).astype(port.dtype)
        for port in ports
    }


def named_file(text: str, ports: Sequence[Port], flag: str) -> tuple[Port, Path]:
    """Both a name and a path may hold `=`, so the model's own names are tried first."""
    for port in ports:
        if text.startswith(f"{port.name}="):
            return port, Path(text.removeprefix(f"{port.name}="))
    if "=" not in text or Path(text).exists():
        if len(ports) == 1:
            return ports[0], Path(text)
        with suppress(InputError):
            if is_audio(Path(text)):
                return audio_port(list(ports), Path(text)), Path(text)
    names = ", ".join(repr(port.name) for port in ports) or "none"
    kind = flag.strip("-").removesuffix("s")
    raise InputError(f"{flag} takes NAME=FILE, not {text!r}; the {kind}s are {names}")
