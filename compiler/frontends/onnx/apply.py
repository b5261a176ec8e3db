"""Calls an operator's importer, with the handling of types that all of them share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import NotBoundable, any_bounded
from rowcast.dialects.types import F16, F32, ShapeError
from rowcast.frontends.onnx.legacy import modernised
from rowcast.frontends.onnx.node import Node, Operator, Results
from rowcast.frontends.onnx.schemas import Schema
from rowcast.frontends.onnx.values import Value, model_dtype, typed
from rowcast.frontends.refusals import MALFORMED
from rowcast.support.errors import ModelError, UnsupportedError


def apply_operator(operator: Operator, node: Node, schema: Schema | None) -> Results:
    with _blaming(node):
        node = modernised(node)
    inputs = list(node.inputs)
    if not operator.takes_sequences and any(isinstance(value, list) for value in inputs):
        b.refuse(f"{node.op_type} takes tensors, not sequences")
    if operator.in_fp32:
        inputs = [x.astype(F32) if isinstance(x, Tensor) and x.dtype == F16 else x for x in inputs]
    with _blaming(node), np.errstate(all="ignore"):
        results = operator.handler(node, *inputs)
    results = [results] if isinstance(results, Tensor) else results
    if operator.keeps_type:
        dtype = model_dtype(node.tensor(0))
        return [typed(x, dtype) if isinstance(x, Tensor) else x for x in results]
    return with_model_types(results, node.inputs, schema)


def with_model_types(results: Results, inputs: Sequence[Value], schema: Schema | None) -> Results:
    """Gives each result the type that the standard gives it."""
    if schema is None:
        return list(results)
    dtypes = [schema.result_dtype(position, inputs) for position in range(len(results))]
    return [
        typed(result, dtype) if isinstance(result, Tensor) and dtype is not None else result
        for result, dtype in zip(results, dtypes, strict=True)
    ]


@contextmanager
def _blaming(node: Node) -> Iterator[None]:
    try:
        yield
    except (ShapeError, UnsupportedError) as error:
        shapes = (value.shape for value in node.inputs if isinstance(value, Tensor))
        if isinstance(error, NotBoundable) or not any(map(any_bounded, shapes)):
            raise
        cause = str(error).removeprefix(f"layer {node.name!r}: ")
        raise NotBoundable(f"with operands of bounded size, {cause}") from None
    except MALFORMED as error:
        types = ", ".join(str(value.type) for value in node.inputs if isinstance(value, Tensor))
        raise ModelError(
            f"{node.label} is malformed: its attributes and operands ({types}) "
            f"do not fit together: {error}"
        ) from error
