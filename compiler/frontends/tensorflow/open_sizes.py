"""Imports a TensorFlow model with bounded sizes, by way of TensorFlow's own TFLite converter.

XLA folds each shape into the numbers of one size. The converter keeps the arithmetic on shapes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import tensorflow as tf
from mlir import ir

from rowcast.frontends.frameworks import cause_of, quiet
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import Input
from rowcast.frontends.tensorflow.replay import is_write
from rowcast.frontends.tensorflow.screening import all_nodes
from rowcast.frontends.tensorflow.source import Source
from rowcast.frontends.tflite.importer import build_module, select_ports
from rowcast.frontends.tflite.model import Model
from rowcast.frontends.tflite.reader import read_model
from rowcast.support.errors import UnsupportedError

_DROPPED_CHECKS = ("Assert", "CheckNumerics", "CheckNumericsV2")


def converted(source: Source, inputs: Sequence[Input], note: Callable[[str], None]) -> Model:
    """Its inputs are those that are not pinned, and its outputs those of the source, in order."""
    specs = [
        tf.TensorSpec(_open_shape(port), port.dtype, f"input{at}")
        for at, port in enumerate(inputs)
        if not port.is_pinned
    ]
    traced = None
    try:
        with quiet():
            traced = source.function(inputs, through_xla=False).get_concrete_function(*specs)
            content = tf.lite.TFLiteConverter.from_concrete_functions([traced]).convert()
    except Exception as error:  # The converter's errors share no base class.
        cause = cause_of(error)
        if traced is not None and (writers := _layers_with(_assigns_variable, source, traced)):
            cause = (
                f"it keeps state in variables, assigned at {writers}; "
                "fix the sizes, or pass the state as inputs and outputs, with --state"
            )
        raise UnsupportedError(f"its sizes cannot be bounded: {cause}") from error
    if checks := _layers_with(lambda node: node.op in _DROPPED_CHECKS, source, traced):
        note(f"with bounded sizes, these checks are left out and never stop the program: {checks}")
    return read_model(bytes(content))


def _assigns_variable(node: Any) -> bool:
    return is_write(node) and not node.op.startswith("TensorArray")


def _layers_with(matches: Callable[[Any], bool], source: Source, traced: Any) -> str:
    nodes = all_nodes(traced.graph.as_graph_def())
    layers = dict.fromkeys(source.layer_name(name) for name, node in nodes if matches(node))
    return ", ".join(map(repr, layers))


def _open_shape(port: Input) -> list[int | None]:
    names = port.dimensions or [""] * len(port.shape)
    return [None if name else size for name, size in zip(names, port.shape, strict=True)]


def module_of(
    model: Model, inputs: Sequence[Input], outputs: Sequence[str], request: ImportRequest
) -> ir.Module:
    graph, free = model.subgraphs[0], [port for port in inputs if not port.is_pinned]
    fed = dict(zip(graph.inputs, free, strict=True))
    shapes = {graph.tensors[index].name: port.shape for index, port in fed.items()}
    ports = select_ports(model, ImportRequest(shapes=shapes))
    named = dict(zip(outputs, graph.outputs, strict=True))
    return build_module(model, replace(ports, inputs=fed, outputs=named), request)
