"""Fits a model's declared inputs to the user's request: shapes, pinned values and state."""

import difflib
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowcast.dialects.sizes import Size, highest, lowest, symbol
from rowcast.frontends.dimensions import Bounds, bounds_of, extent_of, is_range, whole_size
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


@dataclass(frozen=True, eq=False)
class Input:
    """An input with every size known. `dtype` is the model's own, before narrowing."""

    name: str
    dtype: np.dtype[Any]
    shape: Shape
    value: NDArray[Any] | None = None
    """The pinned value, or for a state input the initial one."""
    updated_by: str | None = None
    """For a state input, the output that it takes its next value from."""
    dimensions: tuple[str, ...] = ()
    """For each axis, its symbol or formula if that is bounded, or "". `shape` has the bounds."""
    sizes: Mapping[str, int | Bounds] = field(default_factory=dict)
    """What the symbols stand for."""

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


def expand_state(
    state: Mapping[str, str], inputs: Iterable[str], flag: str = "--state"
) -> dict[str, str]:
    """Each `*` stands for the same text on both sides."""
    names, found = list(inputs), {}
    for pattern, source in state.items():
        if "*" not in pattern or pattern in names:
            found[pattern] = source
            continue
        if pattern.count("*") != source.count("*"):
            raise ModelError(f"{flag} {pattern}={source}: both sides need as many stars")
        expression = re.compile("(.*?)".join(map(re.escape, pattern.split("*"))))
        matches = list(filter(None, map(expression.fullmatch, names)))
        check_names([] if matches else [pattern], names, flag, "input")
        for match in matches:
            pieces = zip(source.split("*"), [*match.groups(), ""], strict=True)
            found[match[0]] = "".join(text + star for text, star in pieces)
    return found


def resolve_inputs(declared: Sequence[DeclaredInput], request: ImportRequest) -> list[Input]:
    """Gives each input its shape and its role, in the declared order."""
    names = [port.name for port in declared]
    state = expand_state(request.state, names)
    check_names(request.shapes, names, "--shape", "input")
    check_names(request.constants, names, "--const", "input")
    check_names(state, names, "--state", "input")
    declared, request, bounds = _at_upper_bounds(declared, request)

    values = {
        port.name: _cast_constant(port, request.constants[port.name])
        for port in declared
        if port.name in request.constants
    }
    sizes = {name: whole_size(size, f"--dim {name}") for name, size in request.dims.items()}
    shapes = _given_shapes(declared, request, values, sizes)
    shapes |= _defaulted_shapes([p for p in declared if p.name not in shapes], sizes, request)
    known = sizes | {name: symbol(name, *ends, None) for name, ends in bounds.items()}

    inputs = []
    for port in declared:
        extents = [
            extent_of(each, known) if isinstance(each, str) else 0 for each in port.shape or ()
        ]
        pairs = zip(port.shape or (), extents, strict=True)
        dimensions = tuple(str(each) * isinstance(extent, Size) for each, extent in pairs)
        shape = least = shapes[port.name]
        if any(dimensions):
            axes = list(zip(dimensions, extents, shape, strict=True))
            shape, least = (
                tuple(end(extent or 0) if name else size for name, extent, size in axes)
                for end in (highest, lowest)
            )
        check_shape(shape, f"input {port.name!r}")
        if (value := values.get(port.name)) is not None:
            if any(dimensions) and port.name not in state:
                raise ModelError(f"--const {port.name}: an input of bounded size cannot be fixed")
            value = _fit_constant(port.name, value, least)
        elif port.name in state:
            value = np.zeros(least, port.dtype)
        found = Input(port.name, port.dtype, shape, value, state.get(port.name))
        if any(dimensions):
            found = replace(found, dimensions=dimensions, sizes={**sizes, **bounds})
        inputs.append(found)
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
        own = [name or size for name, size in zip_longest(port.dimensions, port.shape)]
        fits = len(own) == len(shape) and all(
            isinstance(size, str) or size == new for size, new in zip(own, shape, strict=True)
        )
        if not fits or dtype != port.dtype:
            raise ModelError(
                f"--state {port.name}={port.updated_by}: the input is {port.dtype} "
                f"{_spell(own)} but the output is {dtype} {_spell(shape)}"
            )


def _symbols(declared: Sequence[DeclaredInput]) -> list[str]:
    return [size for port in declared for size in port.shape or () if isinstance(size, str)]


def with_open_axes_named(
    declared: Sequence[DeclaredInput], request: ImportRequest
) -> Sequence[DeclaredInput]:
    """For TensorFlow, which names no dimension. A lone `--dim batch` stands for the open leading
    ones. Any other name stands for the open ones behind those, or else for them too."""
    free = [port for port in declared if port.name not in request.shapes and port.shape]
    if _symbols(declared) or len(request.dims) != 1:
        return declared
    (name,) = request.dims
    is_leading = "batch" in name.lower() or not any(None in (x.shape or ())[1:] for x in free)

    def named(port: DeclaredInput) -> DeclaredInput:
        axes = enumerate(port.shape or ())
        shape = tuple(
            name if size is None and is_leading == (at == 0) else size for at, size in axes
        )
        return replace(port, shape=shape) if port in free else port

    ports = list(map(named, declared))
    if len(_symbols(ports)) > 1:
        taken = (f"{x.name!r} as {_spell(x.shape or ())}" for x in ports if _symbols([x]))
        request.note(f"the model names no dimension; taking {', '.join(taken)} (see --shape)")
    return ports


def _at_upper_bounds(
    declared: Sequence[DeclaredInput], request: ImportRequest
) -> tuple[list[DeclaredInput], ImportRequest, dict[str, Bounds]]:
    """Gives each bounded axis a symbol, and the request the upper bounds as its sizes."""
    check_names(request.dims, _symbols(declared), "--dim", "symbolic dimension")
    bounds = {
        name: bounds_of(size, f"--dim {name}")
        for name, size in request.dims.items()
        if is_range(size)
    }
    ports, shapes = [], dict(request.shapes)
    for port in declared:
        flag = f"--shape {port.name}"
        given = _axes(shapes[port.name], flag) if port.name in shapes else []
        axes = list(port.shape or [None] * len(given))
        for at, size in enumerate(given):
            if is_range(size) and at < len(axes):
                ends = bounds_of(size, flag)
                given[at] = ends[1]
                if isinstance(axes[at], int) and ends[0] < ends[1]:
                    raise ModelError(f"{flag}: the model fixes axis {at} at {axes[at]}")
                axes[at] = axes[at] or f"{port.name}.{at}"
                bounds.setdefault(str(axes[at]), ends)
                shapes[port.name] = given
        ports.append(replace(port, shape=tuple(axes)) if axes else port)
    dims = {**request.dims, **{name: most for name, (_, most) in bounds.items()}}
    bounds = {name: ends for name, ends in bounds.items() if ends[0] < ends[1]}
    return ports, replace(request, dims=dims, shapes=shapes), bounds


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
            shape = tuple(whole_size(size, flag) for size in _axes(request.shapes[port.name], flag))
        elif value is not None and (port.shape is None or len(port.shape) == value.ndim):
            shape, flag = value.shape, f"--const {port.name}"
        else:
            continue
        _match(port, shape, flag, request)
        for name, size in zip(port.shape or (), shape, strict=False):
            if isinstance(name, str):
                sizes.setdefault(name, size)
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
        elif isinstance(leading, str) and extent_of(leading, sizes) is None:
            request.note(f"the leading dimension {leading!r} is open; taking 1 (see --dim)")
            sizes[leading] = 1

    shapes, problems = {}, []
    for port in declared:
        if port.shape is None:
            problems.append(f"input {port.name!r} has no shape: pass --shape {port.name}=1x...")
            continue
        known = [_known(size, sizes) for size in port.shape]
        if known and known[0] is None:
            known[0] = 1
        shapes[port.name] = tuple(size for size in known if isinstance(size, int))
        if len(shapes[port.name]) < len(known):
            problems.append(_open_dimension_advice(port.name, known))
    if problems:
        raise ModelError("; ".join(problems))
    return shapes


def _known(size: Dimension, sizes: Mapping[str, int]) -> Dimension:
    extent = extent_of(size, sizes) if isinstance(size, str) else None
    return size if extent is None else max(extent, 0)


def _open_dimension_advice(name: str, shape: Sequence[Dimension]) -> str:
    example = "x".join(str(size) if isinstance(size, int) else "N" for size in shape)
    advice = f"input {name!r} has the open shape {_spell(shape)}: pass --shape {name}={example}"
    if None not in shape:
        symbols = dict.fromkeys(size for size in shape if isinstance(size, str))
        advice += " or " + " ".join(f"--dim {each}=N" for each in symbols)
    return f"{advice}; a size such as 1..512 may change from call to call"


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


def _spell(shape: Sequence[Dimension]) -> str:
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"
