"""Which operators and types compile, and what to tell users about the rest."""

from collections.abc import Sequence

from rowcast.frontends.refusals import Refusals
from rowcast.frontends.tflite.model import ABSENT, Model, Operator, Subgraph
from rowcast.frontends.tflite.node import MOVES, REAL
from rowcast.frontends.tflite.schedule import with_called

_REASONS = {
    "WHERE": "the shape of its result depends on the data",
    "UNIQUE": "the shape of its result depends on the data",
    "RANDOM_UNIFORM": "random numbers are not supported",
    "RANDOM_STANDARD_NORMAL": "random numbers are not supported",
}
_KINDS = {
    *("float16", "float32", "float64", "complex64", "bool", "resource"),
    *("int4", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
}


def refuse_unsupported(model: Model, graph: Subgraph, operators: Sequence[Operator]) -> None:
    """Lists at once every operator and type without a rule, here and in the called subgraphs."""
    refusals = Refusals()
    for owner, operator in with_called(model, graph, operators):
        if reason := _obstacle(owner, operator):
            refusals.add(owner.layer_name(operator), reason)
    refusals.raise_if_any()


def _obstacle(graph: Subgraph, operator: Operator) -> str | None:
    if operator.name in _REASONS:
        return f"{operator.name}: {_REASONS[operator.name]}"
    if not any(operator.name in table for table in (MOVES, REAL)):
        return f"{operator.name} is not supported"
    for index in (*operator.inputs, *operator.outputs):
        if index != ABSENT and graph.tensors[index].kind not in _KINDS:
            return f"tensors of {graph.tensors[index].kind} are not supported"
        if index != ABSENT and graph.tensors[index].is_sparse:
            return "sparse tensors are not supported; convert without EXPERIMENTAL_SPARSITY"
    return None
