"""Gives @main its inputs, outputs and state, in the same way for every format.

The true size of a bounded dimension is one more input, or if a state tensor has it, more state.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import highest, lowest
from rowcast.dialects.types import I32, DType
from rowcast.frontends.dimensions import extent_of
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import Input, check_state
from rowcast.intrinsics.signature import SIZE_PREFIX
from rowcast.support.errors import ModelError


def add_inputs(graph: b.Graph, inputs: Sequence[Input], request: ImportRequest) -> list[Tensor]:
    """For each an argument, a state tensor or, for a pinned input, a constant."""
    b.current().padder.clears_padding = request.clears_padding
    kept = {name for port in inputs if port.updated_by for name in port.dimensions}
    sizes: dict[str, int] = {}
    for name, size in next((port.sizes for port in inputs if port.sizes), {}).items():
        if isinstance(size, tuple):
            size = _add_size(graph, name, size, request.narrowed.get(name, size), name in kept)
        sizes[name] = size
    tensors = []
    for port in inputs:
        if not port.dimensions:
            tensors.append(_add_argument(graph, port, port.shape))
            continue
        axes = zip(port.dimensions, port.shape, strict=True)
        shape = [extent_of(name, sizes) or 0 if name else size for name, size in axes]
        padded = _add_argument(graph, port, tuple(map(highest, shape)))
        names = [
            name and _size_port(graph, port, axis, shape[axis], name in kept)
            for axis, name in enumerate(port.dimensions)
        ]
        graph.describe(port.name, sizes=tuple(names))
        tensor = b.with_shape(padded, shape, is_zero_padded=port.updated_by is not None)
        tensors.append(b.zero_padded(tensor) if request.clears_padding else tensor)
    return tensors


def _add_argument(graph: b.Graph, port: Input, shape: tuple[int, ...]) -> Tensor:
    if port.value is None:
        return graph.input(port.name, shape, port.dtype)
    if port.is_pinned:
        return b.constant(port.value)
    spare = [(0, room - size) for room, size in zip(shape, port.value.shape, strict=True)]
    return graph.state(port.name, np.pad(port.value, spare) if port.dimensions else port.value)


def _add_size(
    graph: b.Graph, name: str, whole: tuple[int, int], served: tuple[int, int], is_state: bool
) -> int:
    port, (least, most) = SIZE_PREFIX + name, served
    given = graph.state(port, np.array(whole[0], I32)) if is_state else graph.input(port, (), I32)
    graph.describe(port, bounds=served)
    message = f"the size {name} is outside its bounds, {whole[0]}..{whole[1]}"
    with b.layer(f"{name}={least}..{most}"):
        holds = (given >= least) & (given <= most)
        b.check(holds, f"the state is full: {message}" if is_state else message)
        return b.run_time_size(given, name, most, least)


def _size_port(graph: b.Graph, port: Input, axis: int, extent: int, is_kept: bool) -> str:
    """A size that follows from others, or from the state, is given too, and is checked."""
    dimension = port.dimensions[axis]
    if dimension in port.sizes and is_kept == bool(port.updated_by):
        return SIZE_PREFIX + dimension
    if port.updated_by:
        raise ModelError(
            f"--state {port.name}: bound its dimension {dimension!r} itself, with --dim"
        )
    name = f"{port.name}.size{axis}"
    given = graph.input(name, (), I32)
    graph.describe(name, bounds=(lowest(extent), highest(extent)))
    with b.layer(port.name):
        b.check(given == extent, f"axis {axis} of input {port.name!r} is not {dimension} long")
    return name


def add_outputs(
    graph: b.Graph,
    inputs: Sequence[Input],
    results: Mapping[str, Tensor],
    dtypes: Mapping[str, DType],
) -> None:
    """A result that updates a state input is no output. `dtypes` are the model's own."""
    check_state(inputs, {name: (x.shape, dtypes[name]) for name, x in results.items()})
    updates = {port: results[port.updated_by] for port in inputs if port.updated_by is not None}
    for name, result in results.items():
        if name not in (port.updated_by for port in updates):
            is_cleared = b.current().padder.clears_padding and result.dtype.kind == "f"
            graph.output(name, b.zero_padded(result) if is_cleared else result, dtypes[name])
    lengths: dict[str, int] = {}
    for port, result in updates.items():
        for name, extent in zip(port.dimensions, result.shape, strict=False):
            if name and lengths.setdefault(name, extent) != extent:
                raise ModelError(
                    f"--state {port.name}: its {name} becomes {extent}, but that of "
                    f"another state becomes {lengths[name]}"
                )
        with b.layer(port.name):
            graph.update(port.name, _with_room(graph, port, result) if port.dimensions else result)
    for name, extent in lengths.items():
        graph.update(SIZE_PREFIX + name, b.constant(extent, I32))


def _with_room(graph: b.Graph, port: Input, result: Tensor) -> Tensor:
    """Past its true size a state tensor holds zeros, so that its readers need no mask."""
    padded = b.at_bounds(result, 0)
    room = tuple(map(max, padded.shape, graph.shape_of(port.name)))
    spare = [most - size for most, size in zip(room, padded.shape, strict=True)]
    padded = b.pad(padded, [0] * len(room), spare)
    graph.grow(port.name, room)
    return padded
