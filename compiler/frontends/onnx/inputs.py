"""Finds the inputs of a model, or of the part of it between the user's cuts."""

import math
from collections.abc import Sequence

import onnx
from onnx import helper, shape_inference

from rowcast.frontends.onnx.reader import element_dtype
from rowcast.frontends.onnx.schedule import initializer_names, needed_nodes
from rowcast.frontends.onnx.values import is_native
from rowcast.frontends.refusals import Refusals
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import DeclaredInput, Dimension
from rowcast.support.errors import ModelError, UnsupportedError

_LARGEST_SHAPE_OPERAND = 64


def declared_inputs(
    model: onnx.ModelProto, outputs: Sequence[str], request: ImportRequest, refusals: Refusals
) -> tuple[list[DeclaredInput], list[str]]:
    """The inputs, and the names of those whose type is refused.

    An input with an initializer is a weight, unless the request names it.
    """
    graph, cuts = model.graph, list(request.inputs or ())
    named = {*cuts, *request.constants, *request.state}
    weights = set(initializer_names(graph)) - named
    types = {port.name: port.type for port in graph.input if port.name not in weights}
    if cuts or request.outputs:
        _, read = needed_nodes(graph.node, outputs, cuts)
        kept = {*read, *named, *request.shapes}
        types = {name: port for name, port in types.items() if name in kept}
    if cuts:
        inferred = _inferred_types(model)
        types = {name: inferred.get(name, onnx.TypeProto()) for name in cuts} | types

    declared, refused = [], []
    for name, port in types.items():
        try:
            declared.append(_declared(name, port))
        except UnsupportedError as error:
            refusals.add(name, f"{error}; cut the graph behind this input with --input-at")
            refused.append(name)
    return declared, refused


def dimension_names(graph: onnx.GraphProto) -> set[str]:
    return {dim.dim_param for port in graph.input for dim in port.type.tensor_type.shape.dim}


def _declared(name: str, port: onnx.TypeProto) -> DeclaredInput:
    if not isinstance(name, str) or not name:
        raise ModelError(f"the graph is damaged: {name!r} is no name for an input")
    if port.HasField("optional_type"):
        port = port.optional_type.elem_type
    if port.WhichOneof("value") not in (None, "tensor_type"):
        raise UnsupportedError("inputs must be dense tensors, not sequences or maps")
    # Shape inference leaves no type behind an unknown operator; fp32 is then the likely one.
    dtype = element_dtype(port.tensor_type.elem_type or onnx.TensorProto.FLOAT)
    if not is_native(dtype):
        raise UnsupportedError(f"inputs of type {dtype} are not supported")
    if not port.tensor_type.HasField("shape"):
        return DeclaredInput(name, dtype, None)
    return DeclaredInput(name, dtype, tuple(map(_dimension, port.tensor_type.shape.dim)))


def _dimension(dim: onnx.TensorShapeProto.Dimension) -> Dimension:
    if dim.HasField("dim_value"):
        return dim.dim_value if dim.dim_value >= 0 else None
    return None if dim.dim_param in ("", "?", "None", "-1") else str(dim.dim_param)


def _inferred_types(model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    """The types of inner tensors, from ONNX's own inference on a copy without the weights."""
    graph = model.graph
    weights = [
        helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in graph.initializer
    ]
    operands = [
        tensor
        for tensor in graph.initializer
        if math.prod(tensor.dims) <= _LARGEST_SHAPE_OPERAND and not tensor.external_data
    ]
    inputs = list({port.name: port for port in [*weights, *graph.input]}.values())
    light = helper.make_model(
        helper.make_graph(graph.node, "", inputs, graph.output, operands, "", graph.value_info),
        opset_imports=model.opset_import,
        functions=model.functions,
    )
    try:
        graph = shape_inference.infer_shapes(light, data_prop=True).graph
    except (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        graph = light.graph
    return {port.name: port.type for port in [*graph.value_info, *graph.output, *graph.input]}
