"""Refuses oversized tensors before TensorFlow or XLA would fill or fold them."""

import itertools
from collections.abc import Iterable
from typing import Any

from rowcast.frontends.limits import check_shape


def check_constants(nodes: Iterable[Any], library: Any) -> None:
    """A constant may list a few values and declare any shape."""
    for node in _with_functions(nodes, library):
        if node.op == "Const" and "value" in node.attr:
            shape = node.attr["value"].tensor.tensor_shape
            check_shape(_sizes(shape), f"the constant {node.name!r}")


def check_results(graph: Any) -> None:
    """Holds each shape that TensorFlow has inferred for a traced graph to the limit."""
    definition = graph.as_graph_def(add_shapes=True)
    for node in _with_functions(definition.node, definition.library):
        if "_output_shapes" in node.attr:
            for shape in node.attr["_output_shapes"].list.shape:
                check_shape(_sizes(shape), f"the result of {node.name!r}")


def _with_functions(nodes: Iterable[Any], library: Any) -> Iterable[Any]:
    return itertools.chain(nodes, *(function.node_def for function in library.function))


def _sizes(shape: Any) -> list[int]:
    return [axis.size for axis in shape.dim]
