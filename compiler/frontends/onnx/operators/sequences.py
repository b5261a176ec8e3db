"""Sequences and optionals. Both exist at compile time only: as lists, and as a value or None."""

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I64
from rowcast.frontends.limits import MAX_UNROLLED_ITERATIONS
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.values import Value, model_dtype, typed
from rowcast.support.errors import LimitError

_POSITION = "constant position"


@operator("SequenceConstruct SequenceEmpty")
def construct(_node: Node, *tensors: Tensor) -> list[Value]:
    return [list(tensors)]


@operator("SequenceLength", takes_sequences=True)
def length(_node: Node, sequence: list[Tensor]) -> Tensor:
    return b.constant(len(sequence), I64)


@operator("SequenceAt", _POSITION, takes_sequences=True)
def at(node: Node, sequence: list[Tensor], position: Tensor) -> Tensor:
    return sequence[node.integer(position, "position")]


@operator("SequenceInsert", _POSITION, takes_sequences=True)
def insert(
    node: Node, sequence: list[Tensor], tensor: Tensor, position: Tensor | None = None
) -> list[Value]:
    index = len(sequence) if position is None else node.integer(position, "position")
    if abs(index) > len(sequence):
        b.refuse(f"a sequence of {len(sequence)} has no position {index}")
    return [[*sequence[:index], tensor, *sequence[index:]]]


@operator("SequenceErase", _POSITION, takes_sequences=True)
def erase(node: Node, sequence: list[Tensor], position: Tensor | None = None) -> list[Value]:
    shorter = list(sequence)
    del shorter[-1 if position is None else node.integer(position, "position")]
    return [shorter]


@operator("ConcatFromSequence", takes_sequences=True)
def join(node: Node, sequence: list[Tensor]) -> Tensor:
    joined = (b.stack if node["new_axis"] else b.concatenate)(sequence, node["axis"])
    return typed(joined, model_dtype(sequence[0]))


@operator("SplitToSequence", "constant sizes")
def split(node: Node, x: Tensor, sizes: Tensor | None = None) -> list[Value]:
    axis = b.axis_in(node["axis"], x.ndim)
    if sizes is not None and sizes.ndim:
        parts = b.split(x, node.integers(sizes, "sizes"), axis)
    else:
        each = 1 if sizes is None else node.integer(sizes, "size")
        if each < 1:
            b.refuse(f"a tensor cannot be split into parts of {each}")
        starts = range(0, x.shape[axis], each)
        if len(starts) > MAX_UNROLLED_ITERATIONS:
            raise LimitError(
                f"{node.label} makes {len(starts):,} tensors; "
                f"the limit is {MAX_UNROLLED_ITERATIONS:,}"
            )
        parts = [b.slice_axis(x, axis, start, start + each) for start in starts]
    if sizes is None and not node["keepdims"]:
        parts = [b.squeeze(part, axis) for part in parts]
    return [[typed(part, model_dtype(x)) for part in parts]]


@operator("Optional", takes_sequences=True)
def optional(_node: Node, value: Value = None) -> list[Value]:
    return [value]


@operator("OptionalHasElement", takes_sequences=True)
def has_element(_node: Node, value: Value = None) -> Tensor:
    return b.constant(value is not None)


@operator("OptionalGetElement", takes_sequences=True)
def get_element(_node: Node, value: Value) -> list[Value]:
    if value is None:
        b.refuse("the optional holds nothing")
    return [value]


@operator("SequenceMap", takes_sequences=True)
def map_over(node: Node, first: list[Tensor], *others: Tensor | list[Tensor]) -> list[Value]:
    body = node.subgraph("body")
    columns = [other if isinstance(other, list) else [other] * len(first) for other in others]
    runs = [body.run(arguments) for arguments in zip(first, *columns, strict=True)]
    return [
        [result for run in runs if isinstance(result := run[position], Tensor)]
        for position in range(len(body.graph.output))
    ]
