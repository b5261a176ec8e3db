"""Which operators and types compile, and what to tell users about the rest."""

from collections.abc import Sequence

from rowcast.frontends.noise import reason_to_refuse_noise
from rowcast.frontends.refusals import Refusals
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.tflite import operators  # noqa: F401 (fills the tables of rules)
from rowcast.frontends.tflite.model import ABSENT, PACKED_BITS, RANDOM, Model, Operator, Subgraph
from rowcast.frontends.tflite.node import MOVES, REAL
from rowcast.frontends.tflite.schedule import with_called

_BLOCKWISE = {"DEQUANTIZE", "EMBEDDING_LOOKUP", "FULLY_CONNECTED"}
_PACKING = {"QUANTIZE", "GATHER", "RESHAPE", "SLICE", "TRANSPOSE"}
"""The operators that may give elements of less than a byte."""
_KINDS = {
    *("float16", "float32", "float64", "complex64", "bool", "resource"),
    *PACKED_BITS,
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
}


def refuse_unsupported(
    model: Model, graph: Subgraph, live: Sequence[Operator], request: ImportRequest
) -> None:
    """Lists at once every operator and type without a rule, here and in the called subgraphs."""
    refusals = Refusals()
    for owner, operator in with_called(model, graph, live):
        reason = _obstacle(owner, operator, is_called=owner is not graph)
        if operator.name in RANDOM:
            reason = reason_to_refuse_noise(request, operator.name, owner is not graph) or reason
        if reason:
            refusals.add(owner.layer_name(operator), reason)
    refusals.raise_if_any()


def _obstacle(graph: Subgraph, operator: Operator, is_called: bool) -> str | None:
    if not any(operator.name in table for table in (MOVES, REAL)):
        return f"{operator.name} is not supported"
    infos = [graph.tensors[i] for i in (*operator.inputs, *operator.outputs) if i != ABSENT]
    for info in infos:
        if info.kind not in _KINDS:
            return f"tensors of {info.kind} are not supported"
        if info.obstacle:
            return info.obstacle
        if info.variable and is_called and not operator.is_signal:
            # LiteRT clears its state whenever the subgraph is entered, which no model intends.
            return "a fused recurrent layer inside a loop or a branch is not supported"
        if info.quantisation and info.quantisation.block and operator.name not in _BLOCKWISE:
            return f"{operator.name} with blockwise quantisation is not supported"
    for index in operator.outputs:
        if graph.tensors[index].kind in PACKED_BITS and operator.name not in _PACKING:
            return f"{operator.name} with a result of {graph.tensors[index].kind} is not supported"
    return operator.obstacle
