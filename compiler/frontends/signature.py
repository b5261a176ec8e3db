"""Fits a model's declared inputs to the user's request: shapes, pinned values and state."""

import difflib
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.frontends.limits import check_shape
from rowcast.frontends.request import ImportRequest
from rowcast.support.errors import ModelError

Shape = tuple[int, ...]
Dimension = int | str | None
"""A size, the name of a symbolic size, or None for an open one without a name."""

_NAMES_SHOWN = 12


@dataclass(frozen=True)
class DeclaredInput:
    """An input as the model states it. `shape` is None when even the rank is open."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[Dimension, ...] | None


@dataclass(frozen=True)
class Input:
    """An input with every size known. `dtype` is the model's own, before narrowing."""

    name: str
    dtype: np.dtype[Any]
    shape: Shape
    value: NDArray[Any] | None = None
    """The pinned value, or for a state input the initial one."""
    updated_by: str | None = None
    """For a state input, the output that it takes its next value from."""

    @property
    def is_pinned(self) -> bool:
        """A pinned input is a constant, and no port of the program."""
        return self.value is not None and self.updated_by is None


def check_names(asked: Iterable[str], known: Iterable[str], flag: str, kind: str) -> None:
    """Refuses a name given with `flag` that is not among the model's names of that `kind`."""
    names = list(dict.fromkeys(known))
    for name in asked:
        if name in names:
            continue
        if not names:
            hint = "it has none"
        elif len(names) <= _NAMES_SHOWN:
            hint = "it has " + ", ".join(map(repr, names))
        else:
            nearest = difflib.get_close_matches(str(name), names[:5000], n=5, cutoff=0)
            hint = "the nearest names are " + ", ".join(map(repr, nearest))
        raise ModelError(f"{flag}: the model has no {kind} named {name!r}; {hint}")


def resolve_inputs(declared: Sequence[DeclaredInput], request: ImportRequest) -> list[Input]:
    """Gives each input its static shape and its role, in the declared order."""
    names = [port.name for port in declared]
    check_names(request.shapes, names, "--shape", "input")
    check_names(request.constants, names, "--const", "input")
    check_names(request.state, names, "--state", "input")
    symbols = [size for port in declared for size in port.shape or () if isinstance(size, str)]
    check_names(request.dims, symbols, "--dim", "symbolic dimension")

    values = {
        port.name: _cast_constant(port, request.constants[port.name])
        for port in declared
        if port.name in request.constants
    }
    sizes = {name: _size(size, f"--dim {name}") for name, size in request.dims.items()}
    shapes = _given_shapes(declared, request, values, sizes)
    shapes |= _defaulted_shapes([p for p in declared if p.name not in shapes], sizes, request)

    inputs = []
    for port in declared:
        shape, value = shapes[port.name], values.get(port.name)
        check_shape(shape, f"input {port.name!r}")
        if value is not None:
            value = _fit_constant(port.name, value, shape)
        elif port.name in request.state:
            value = np.zeros(shape, port.dtype)
        inputs.append(Input(port.name, port.dtype, shape, value, request.state.get(port.name)))
    return inputs


def check_state(
    inputs: Sequence[Input], outputs: Mapping[str, tuple[Shape, np.dtype[Any]]]
) -> None:
    """Checks that each state input is updated by an output of its own shape and type."""
    for port in inputs:
        if port.updated_by is None:
            continue
        check_names([port.updated_by], outputs, "--state", "output")
        shape, dtype = outputs[port.updated_by]
        if (tuple(shape), dtype) != (port.shape, port.dtype):
            raise ModelError(
                f"--state {port.name}={port.updated_by}: the input is {port.dtype} "
                f"{_spell(port.shape)} but the output is {dtype} {_spell(shape)}"
            )


def _given_shapes(
    declared: Sequence[DeclaredInput],
    request: ImportRequest,
    values: Mapping[str, NDArray[Any]],
    sizes: dict[str, int],
) -> dict[str, Shape]:
    """The shapes that the request states or implies. They bind the symbols in `sizes`."""
    shapes = {}
    for port in declared:
        value = values.get(port.name)
        if port.name in request.shapes:
            flag = f"--shape {port.name}"
            shape = tuple(_size(size, flag) for size in _axes(request.shapes[port.name], flag))
        elif value is not None and (port.shape is None or len(port.shape) == value.ndim):
            shape, flag = value.shape, f"--const {port.name}"
        else:
            continue
        _match(port, shape, flag, request)
        for symbol, size in zip(port.shape or (), shape, strict=False):
            if isinstance(symbol, str):
                sizes.setdefault(symbol, size)
        shapes[port.name] = shape
    return shapes


def _match(port: DeclaredInput, shape: Shape, flag: str, request: ImportRequest) -> None:
    if port.shape is None:
        return
    fixed = [request.dims.get(size) if isinstance(size, str) else size for size in port.shape]
    if len(fixed) != len(shape) or any(
        wanted not in (None, size) for wanted, size in zip(fixed, shape, strict=True)
    ):
        wanted = [
            own if size is None else size for size, own in zip(fixed, port.shape, strict=True)
        ]
        raise ModelError(f"{flag}: the shape {_spell(shape)} does not fit {_spell(wanted)}")


def _defaulted_shapes(
    declared: Sequence[DeclaredInput], sizes: dict[str, int], request: ImportRequest
) -> dict[str, Shape]:
    """Takes an open leading dimension as 1, and refuses all other open ones at once."""
    for port in declared:
        leading = port.shape[0] if port.shape else 1
        if leading is None:
            request.note(f"the first dimension of {port.name!r} is open; taking 1 (see --shape)")
        elif isinstance(leading, str) and leading not in sizes:
            request.note(f"the leading dimension {leading!r} is open; taking 1 (see --dim)")
            sizes[leading] = 1

    shapes, problems = {}, []
    for port in declared:
        if port.shape is None:
            problems.append(f"input {port.name!r} has no shape: pass --shape {port.name}=1x...")
            continue
        known = [sizes.get(size, size) if isinstance(size, str) else size for size in port.shape]
        if known and known[0] is None:
            known[0] = 1
        shapes[port.name] = tuple(size for size in known if isinstance(size, int))
        if len(shapes[port.name]) < len(known):
            problems.append(_open_dimension_advice(port.name, known))
    if problems:
        raise ModelError("; ".join(problems))
    return shapes


def _open_dimension_advice(name: str, shape: Sequence[Dimension]) -> str:
    example = "x".join(str(size) if isinstance(size, int) else "N" for size in shape)
    advice = f"input {name!r} has the open shape {_spell(shape)}: pass --shape {name}={example}"
    if None not in shape:
        symbols = dict.fromkeys(size for size in shape if isinstance(size, str))
        advice += " or " + " ".join(f"--dim {symbol}=N" for symbol in symbols)
    return advice


def _cast_constant(port: DeclaredInput, given: Any) -> NDArray[Any]:
    try:
        value = np.asarray(given)
    except ValueError:
        value = np.asarray(None)
    if value.dtype.kind not in "biuf":
        raise ModelError(f"--const {port.name}: {given!r} is not a number or an array of numbers")
    with np.errstate(all="ignore"):
        cast = value.astype(port.dtype)
    if port.dtype.kind in "biu" and not np.array_equal(cast, value):
        raise ModelError(f"--const {port.name}: the input's type {port.dtype} cannot hold {given}")
    return cast


def _fit_constant(name: str, value: NDArray[Any], shape: Shape) -> NDArray[Any]:
    if value.size == 1:
        return np.broadcast_to(value.reshape(()), shape)
    if value.size == math.prod(shape) and (value.ndim == 1 or value.shape == shape):
        return value.reshape(shape)
    raise ModelError(f"--const {name}: the shape {_spell(value.shape)} is not {_spell(shape)}")


def _axes(shape: Any, flag: str) -> list[Any]:
    if isinstance(shape, str | bytes) or not isinstance(shape, Iterable):
        raise ModelError(f"{flag}: {shape!r} is not a sequence of sizes")
    return list(shape)


def _size(given: Any, flag: str) -> int:
    try:
        size = operator.index(given)
    except TypeError:
        size = -1
    if size < 0:
        raise ModelError(f"{flag}: the size {given!r} is not a whole number of 0 or more")
    return size


def _spell(shape: Sequence[Dimension]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"
