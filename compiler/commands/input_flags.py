"""The flags that give a program its inputs: one call's worth, or a sequence of frames."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.intrinsics.signature import SIZE_PREFIX, Port
from rowcast.runtime.port_values import is_sequence
from rowcast.runtime.program import Tensors
from rowcast.runtime.tensor_files import read_tensor, read_tensors
from rowcast.support.errors import InputError


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "inputs", "A tensor with one more leading axis than its input is a sequence of frames."
    ).add_argument
    add("--inputs", dest="inputs_file", type=Path, metavar="FILE", help="an .npz of inputs by name")
    add(
        "--input",
        dest="input_files",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="one input, from an .npy or ONNX .pb file; a model's only input needs no NAME=",
    )
    add("--entry", metavar="NAME", help="which model of a system to call")
    add("--random", action="store_true", help="make up the inputs that no file gives")
    add("--seed", type=natural, default=0, metavar="N", help="of the random inputs; 0 by default")


def natural(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def read_inputs(args: argparse.Namespace, ports: Sequence[Port]) -> Tensors:
    """The tensors that the flags give. With no flag at all, they are random."""
    tensors = given_inputs(args, ports)
    return random_inputs(ports, args.seed) | tensors if makes_up_inputs(args) else tensors


def makes_up_inputs(args: argparse.Namespace) -> bool:
    return bool(args.random or not (args.inputs_file or args.input_files))


def given_inputs(args: argparse.Namespace, ports: Sequence[Port]) -> Tensors:
    """The tensors that files give."""
    tensors: Tensors = {}
    if args.inputs_file:
        tensors = read_tensors(args.inputs_file)
        # `np.savez(file, x)` calls its array arr_0.
        is_unnamed = args.inputs_file.suffix.lower() != ".npz" or "arr_0" in tensors
        if is_unnamed and len(tensors) == len(ports) == 1:
            tensors = {ports[0].name: next(iter(tensors.values()))}
    for text in args.input_files:
        name, path = _split_input(text, ports)
        tensors[name] = read_tensor(Path(path))
    return tensors


def read_frames(args: argparse.Namespace, ports: Sequence[Port]) -> list[Tensors]:
    """The inputs of each call that the flags ask for."""
    tensors = read_inputs(args, ports)
    return split_frames(tensors, ports) or [tensors]


def split_frames(tensors: Tensors, ports: Sequence[Port]) -> list[Tensors]:
    """One call's inputs for each frame, or nothing if no tensor is a sequence."""
    sequences = {
        port.name: tensors[port.name]
        for port in ports
        if port.name in tensors and is_sequence(port, tensors[port.name].shape)
    }
    lengths = {len(sequence) for sequence in sequences.values()}
    if len(lengths) > 1 or 0 in lengths:
        found = ", ".join(f"{name!r} has {len(frames)}" for name, frames in sequences.items())
        raise InputError(f"sequences need one length, of at least one frame, but {found}")
    return [
        tensors | {name: sequence[step] for name, sequence in sequences.items()}
        for step in range(max(lengths, default=0))
    ]


def random_inputs(ports: Sequence[Port], seed: int = 0, share: float = 1) -> Tensors:
    """Normal floats, any bytes, and wider integers of 0 or 1, which are in range as indices.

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
        return rng.integers(0, 256 if dtype in (np.int8, np.uint8) else 2, shape)

    return {
        port.name: np.asarray(values(np.dtype(port.dtype), shape_of(port))).astype(port.dtype)
        for port in ports
    }


def _split_input(text: str, ports: Sequence[Port]) -> tuple[str, str]:
    """Both a name and a path may hold `=`, so the model's own names are tried first."""
    for port in ports:
        if text.startswith(f"{port.name}="):
            return port.name, text.removeprefix(f"{port.name}=")
    if len(ports) == 1 and ("=" not in text or Path(text).exists()):
        return ports[0].name, text
    names = ", ".join(repr(port.name) for port in ports) or "none"
    raise InputError(f"--input takes NAME=FILE, not {text!r}; the inputs are {names}")
