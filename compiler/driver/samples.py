"""Calibration samples, from files, a folder of them, or a caller's dicts."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rowcast.dialects.types import Array
from rowcast.intrinsics.signature import Port
from rowcast.options import Options, Samples, StrPath
from rowcast.passes.precision.calibrate import Sample
from rowcast.runtime.audio import AUDIO_SUFFIXES, Clip, audio_port, is_audio, require_one_rate
from rowcast.runtime.port_values import fits, is_sequence, stored_inputs
from rowcast.runtime.tensor_files import NUMPY_MAGICS, TENSOR_SUFFIXES, read_tensors
from rowcast.support.errors import InputError


def holds_samples(path: Path) -> bool:
    """What does not is taken for a calibration table."""
    if path.is_dir() or path.suffix.lower() in TENSOR_SUFFIXES or is_audio(path):
        return True
    try:
        with path.open("rb") as file:
            return file.read(max(map(len, NUMPY_MAGICS))).startswith(NUMPY_MAGICS)
    except OSError as error:
        raise InputError(f"{path}: cannot read it: {error.strerror}") from None


def sample_files(source: Path) -> list[Path]:
    """A file itself, or the files of a folder that hold samples."""
    if not source.is_dir():
        return [source]
    # A folder of ONNX tensors would hold the expected outputs as well.
    files = sorted(source.glob("[!.]*"))
    return [file for file in files if file.suffix.lower() in (".npz", ".npy", *AUDIO_SUFFIXES)]


def read_samples(
    source: StrPath | Samples, ports: Sequence[Port], options: Options
) -> list[Sample]:
    """Checked samples. A file or a dict with a leading sample axis is one sequence."""
    samples: list[Sample] = []
    for where, tensors in _groups(source, ports, options):
        if not isinstance(tensors, Mapping):
            raise InputError(f"{where} is a {type(tensors).__name__}, not a dict of inputs by name")
        try:
            samples += _samples_in(tensors, ports)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    if not samples:
        where = str(source) if isinstance(source, str | PathLike) else "the calibration data"
        raise InputError(f"{where} holds no samples")
    return samples


def _groups(
    source: StrPath | Samples, ports: Sequence[Port], options: Options
) -> Iterator[tuple[str, Mapping[str, ArrayLike]]]:
    """Each file or dict, with its name for messages."""
    if not isinstance(source, str | PathLike):
        for number, tensors in enumerate(source):
            yield f"calibration sample {number}", tensors
    else:
        clips: list[Clip] = []
        for file in sample_files(Path(source)):
            if not is_audio(file):
                yield str(file), read_tensors(file)
                continue
            port = audio_port(list(ports), file)
            clips = [*clips[:1], Clip(file, port, options.hop, options.note)]
            require_one_rate(clips)
            yield str(file), {port.name: clips[-1].whole()}


def _samples_in(tensors: Mapping[str, ArrayLike], ports: Sequence[Port]) -> Iterator[Sample]:
    """An input without a sample axis goes with every sample of the others."""
    arrays = _input_arrays(tensors, [port.name for port in ports])
    lengths = _sequence_lengths(arrays, ports)
    for index in range(max(lengths.values(), default=1)):
        call = arrays | {name: arrays[name][index] for name in lengths}
        inputs = dict(zip(arrays, stored_inputs(ports, call), strict=True))
        for name, array in inputs.items():
            if not np.isfinite(array).all():
                which = f" of sample {index}" if lengths else ""
                raise InputError(f"input {name!r}{which} holds a NaN or an infinity")
        yield Sample(inputs, starts_sequence=bool(lengths) and index == 0)


def _input_arrays(tensors: Mapping[str, ArrayLike], names: list[str]) -> dict[str, Array]:
    """In the order of the names. The only tensor for an only input may have any name."""
    if len(names) == len(tensors) == 1:
        tensors = {names[0]: next(iter(tensors.values()))}
    if missing := [name for name in names if name not in tensors]:
        held = ", ".join(map(repr, tensors)) or "nothing"
        raise InputError(f"input {missing[0]!r} is missing; it holds {held}")
    try:
        return {name: np.asarray(tensors[name]) for name in names}
    except ValueError as error:
        raise InputError(f"an input is not an array of numbers: {error}") from None


def _sequence_lengths(arrays: Mapping[str, Array], ports: Sequence[Port]) -> dict[str, int]:
    """The number of samples, which is one and the same, of each input that has a sample axis."""
    lengths = {}
    for port in ports:
        shape = arrays[port.name].shape
        if is_sequence(port, shape):
            lengths[port.name] = shape[0]
        elif not fits(port, shape):
            expected = ", ".join(["samples", *map(str, port.shape)])
            raise InputError(
                f"input {port.name!r} has shape {list(shape)}, where [{expected}] is needed"
            )
    if len(set(lengths.values())) > 1:
        found = ", ".join(f"{name!r} has {length}" for name, length in lengths.items())
        raise InputError(f"the inputs need one number of samples, but {found}")
    return lengths
