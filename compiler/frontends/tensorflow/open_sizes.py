"""Imports a TensorFlow model with bounded sizes, by way of TensorFlow's own TFLite converter.

XLA folds each shape into the numbers of one size. The converter keeps the arithmetic on shapes.
"""

from collections.abc import Sequence
from dataclasses import replace

import tensorflow as tf
from mlir import ir

from rowcast.frontends.frameworks import cause_of, quiet
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import Input
from rowcast.frontends.tensorflow.source import Source
from rowcast.frontends.tflite.importer import build_module, select_ports
from rowcast.frontends.tflite.model import Model
from rowcast.frontends.tflite.reader import read_model
from rowcast.support.errors import UnsupportedError


def converted(source: Source, inputs: Sequence[Input]) -> Model:
    """Its inputs are those that are not pinned, and its outputs those of the source, in order."""
    specs = [
        tf.TensorSpec(_open_shape(port), port.dtype, f"input{at}")
        for at, port in enumerate(inputs)
        if not port.is_pinned
    ]
    try:
        with quiet():
            traced = source.function(inputs, through_xla=False).get_concrete_function(*specs)
            content = tf.lite.TFLiteConverter.from_concrete_functions([traced]).convert()
    except Exception as error:  # The converter's errors share no base class.
        raise UnsupportedError(f"its sizes cannot be bounded: {cause_of(error)}") from error
    return read_model(bytes(content))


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
