"""From the precision options, and the calibration data that they name, to the graph passes."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
from mlir import ir
from numpy.typing import ArrayLike

from rowcast.dialects.ports import read_ports
from rowcast.intrinsics.errors import InputError
from rowcast.intrinsics.files import read_text
from rowcast.intrinsics.signature import Port
from rowcast.options import OptionError, Options, Samples, StrPath
from rowcast.passes.graph import graph_passes
from rowcast.passes.manager import Pass
from rowcast.passes.precision import Plan, precision_pass
from rowcast.passes.precision.calibrate import DEFAULT_METHOD, Sample
from rowcast.passes.precision.table import parse_table
from rowcast.passes.settings import Settings
from rowcast.port_values import stored_inputs
from rowcast.tensor_files import read_tensors
from rowcast.terminal import progress

_SAMPLE_SUFFIXES = (".npz", ".npy")
_SAMPLE_MAGICS = (b"PK", b"\x93N")


def tensor_passes(module: ir.Module, options: Options, settings: Settings) -> list[Pass]:
    """Every pass between the front end and the target."""
    if options.precision == "fp32" and not options.layer_precision and options.max_error is None:
        if options.calibration is not None:
            options.note("--calibration has no effect without --precision or --max-error")
        return graph_passes(settings)
    return graph_passes(settings, precision_pass(plan_of(module, options)))


def plan_of(module: ir.Module, options: Options) -> Plan:
    source, table, samples = options.calibration, None, []
    if isinstance(source, str | PathLike) and _is_table(Path(source)):
        table = parse_table(read_text(source), str(source))
        if options.max_error is not None:
            raise OptionError(f"--max-error needs sample inputs, but {source} is a table")
        if options.calibration_method is not None:
            options.note(f"--calibration-method has no effect, as {source} is a table")
    elif source is not None:
        samples = read_samples(source, input_ports(module))
    method = options.calibration_method or DEFAULT_METHOD
    layers = options.layer_precision
    return Plan(options.precision, layers, table, samples, method, options.max_error, progress)


def input_ports(module: ir.Module) -> list[Port]:
    """A module's inputs, as a compiled program describes them."""
    return [
        Port(port.name, port.type.shape, port.host_dtype.name, port.type.dtype.name, "")
        for port in read_ports(module).inputs
    ]


def _is_table(path: Path) -> bool:
    if path.is_dir() or path.suffix.lower() in _SAMPLE_SUFFIXES:
        return False
    try:
        with path.open("rb") as file:
            return file.read(2) not in _SAMPLE_MAGICS
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_samples(source: StrPath | Samples, ports: Sequence[Port]) -> list[Sample]:
    """Checked samples. A file or a dict with a leading sample axis is one sequence."""
    samples: list[Sample] = []
    for where, tensors in _groups(source):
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


def _groups(source: StrPath | Samples) -> Iterator[tuple[str, Mapping[str, ArrayLike]]]:
    if not isinstance(source, str | PathLike):
        yield from ((f"calibration sample {n}", tensors) for n, tensors in enumerate(source))
        return
    files = [Path(source)]
    if files[0].is_dir():
        files = sorted(f for f in files[0].glob("[!.]*") if f.suffix.lower() in _SAMPLE_SUFFIXES)
    yield from ((str(file), read_tensors(file)) for file in files)


def _samples_in(tensors: Mapping[str, ArrayLike], ports: Sequence[Port]) -> Iterator[Sample]:
    names = [port.name for port in ports]
    if len(names) == len(tensors) == 1:
        tensors = {names[0]: next(iter(tensors.values()))}
    if missing := [name for name in names if name not in tensors]:
        held = ", ".join(map(repr, tensors)) or "nothing"
        raise InputError(f"input {missing[0]!r} is missing; it holds {held}")
    try:
        arrays = {name: np.asarray(tensors[name]) for name in names}
    except ValueError as error:
        raise InputError(f"an input is not an array of numbers: {error}") from None
    counts = {port.name: _sample_count(arrays[port.name].shape, port) for port in ports}
    lengths = set(counts.values()) - {None}
    if len(lengths) > 1:
        found = ", ".join(f"{name!r} has {n}" for name, n in counts.items() if n is not None)
        raise InputError(f"the inputs need one number of samples, but {found}")
    for index in range(max(filter(None, lengths), default=0) if lengths else 1):
        call = {n: array if counts[n] is None else array[index] for n, array in arrays.items()}
        inputs = dict(zip(names, stored_inputs(ports, call), strict=True))
        for name, array in inputs.items():
            if not np.isfinite(array).all():
                which = f" of sample {index}" if lengths else ""
                raise InputError(f"input {name!r}{which} holds a NaN or an infinity")
        yield Sample(inputs, starts_sequence=bool(lengths) and index == 0)


def _sample_count(shape: tuple[int, ...], port: Port) -> int | None:
    """The length of the leading sample axis, or None for a single sample."""
    if port.shape in (shape, (1, *shape)):
        return None
    if shape and port.shape in (shape[1:], (1, *shape[1:])):
        return shape[0]
    expected = ", ".join(["samples", *map(str, port.shape)])
    raise InputError(f"input {port.name!r} has shape {list(shape)}, where [{expected}] is needed")
