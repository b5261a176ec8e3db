"""What a model keeps between calls, and which operators use it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import Array
from rowcast.frontends.tflite.model import (
    ABSENT,
    RECURRENT,
    Model,
    Operator,
    Subgraph,
    TensorInfo,
    text,
)
from rowcast.support.errors import UnsupportedError


@dataclass
class Variables:
    """Each variable becomes a state port when it is read before it has been assigned."""

    graph: b.Graph
    initial: dict[str, Array] = field(default_factory=dict)
    current: dict[str, Tensor] = field(default_factory=dict)
    ports: list[str] = field(default_factory=list)

    def read(self, name: str, info: TensorInfo) -> Tensor:
        if name not in self.current:
            zero = info.quantisation.zero_point if info.quantisation else 0
            start = self.initial.get(name, np.full(info.shape, zero, info.dtype))
            self.current[name] = self.graph.state(name, start)
            self.ports.append(name)
        return self.current[name]

    def read_all(self, variables: Mapping[str, TensorInfo]) -> list[Tensor]:
        return [self.read(name, info) for name, info in variables.items()]

    def assign_all(self, names: Iterable[str], values: Iterable[Tensor]) -> None:
        self.current.update(zip(names, values, strict=True))

    def finish(self) -> None:
        for name in self.ports:
            self.graph.update(name, self.current[name])


@dataclass
class Uses:
    """The variables that an operator reads and assigns, in the subgraphs below it too."""

    read: set[str] = field(default_factory=set)
    assigned: dict[str, TensorInfo] = field(default_factory=dict)

    def include(self, others: Iterable["Uses"]) -> None:
        for other in others:
            self.read |= other.read
            self.assigned |= other.assigned


def handle_name(operator: Operator) -> str:
    """The variable that a VAR_HANDLE stands for."""
    parts = [operator.options.read(key) for key in ("container", "shared_name")]
    return "/".join(map(text, filter(None, parts)))


def uses_in_call(model: Model, index: int, arguments: Sequence[object]) -> Uses:
    """Those of a whole subgraph. An argument that is a string is the handle of that variable."""
    graph, total = model.subgraphs[index], Uses()
    pairs = zip(graph.inputs, arguments, strict=False)
    handles = {port: name for port, name in pairs if isinstance(name, str)}
    total.include(uses_by_operator(model, graph, handles).values())
    return total


def uses_by_operator(
    model: Model, graph: Subgraph, handles: Mapping[int, str]
) -> dict[Operator, Uses]:
    """`handles` gives the variable of each input that is a handle."""
    names, found = dict(handles), {}
    for operator in graph.operators:
        uses = found[operator] = Uses()
        infos = [graph.tensors[index] for index in operator.inputs if index != ABSENT]
        passed = [names.get(index) for index in operator.inputs]
        states = {info.variable: info for info in infos if info.variable}
        uses.read.update(states)
        if operator.name.endswith(RECURRENT) or operator.is_signal:
            uses.assigned.update(states)
        match operator.name, passed, infos:
            case "VAR_HANDLE", _, _:
                names |= dict.fromkeys(operator.outputs, handle_name(operator))
            case "READ_VARIABLE", [str(name)], _:
                uses.read.add(name)
            case "ASSIGN_VARIABLE", [str(name), _], [_, value]:
                uses.assigned[name] = value
            case "READ_VARIABLE" | "ASSIGN_VARIABLE", _, _:
                raise UnsupportedError(
                    f"layer {graph.layer_name(operator)!r}: "
                    "the variable must come from a VAR_HANDLE"
                )
            case "WHILE", _, _:
                pairs = zip(operator.outputs, passed, strict=False)
                names |= {index: name for index, name in pairs if name is not None}
        arguments = passed[1:] if operator.name == "IF" else passed
        uses.include(uses_in_call(model, index, arguments) for index in operator.called)
    return found
