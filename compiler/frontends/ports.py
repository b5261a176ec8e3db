"""Gives @main its inputs, outputs and state, in the same way for every format."""

from collections.abc import Mapping, Sequence

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import DType
from rowcast.frontends.signature import Input, check_state


def add_input(graph: b.Graph, port: Input) -> Tensor:
    """An argument, a state tensor or, for a pinned input, a constant."""
    if port.value is None:
        return graph.input(port.name, port.shape, port.dtype)
    return b.constant(port.value) if port.is_pinned else graph.state(port.name, port.value)


def add_outputs(
    graph: b.Graph,
    inputs: Sequence[Input],
    results: Mapping[str, Tensor],
    dtypes: Mapping[str, DType],
) -> None:
    """A result that updates a state input is no output. `dtypes` are the model's own."""
    check_state(inputs, {name: (x.shape, dtypes[name]) for name, x in results.items()})
    updates = {port.name: port.updated_by for port in inputs if port.updated_by is not None}
    for name, result in results.items():
        if name not in updates.values():
            graph.output(name, result, dtypes[name])
    for state, name in updates.items():
        graph.update(state, results[name])
