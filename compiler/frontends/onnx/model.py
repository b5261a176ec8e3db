"""Settles a model's inputs and outputs, and builds @main between them."""

import contextlib
import fnmatch
from dataclasses import replace
from pathlib import Path

import onnx
from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.build.bounded import BoundFound
from rowcast.frontends.dimensions import bounds_of, is_range
from rowcast.frontends.noise import NoisePorts
from rowcast.frontends.onnx.functions import Functions
from rowcast.frontends.onnx.importer import Importer, Scope
from rowcast.frontends.onnx.inputs import declared_inputs, dimension_names
from rowcast.frontends.onnx.reader import TensorReader, read_model
from rowcast.frontends.onnx.schedule import tensor_names
from rowcast.frontends.onnx.schemas import NEWEST_OPSET, opsets_of
from rowcast.frontends.onnx.values import Refused, Value, is_native, model_dtype, typed
from rowcast.frontends.ports import add_inputs, add_outputs
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import check_names, expand_state, resolve_inputs
from rowcast.support.errors import ModelError, UnsupportedError


def import_model(path: Path, request: ImportRequest) -> ir.Module:
    model = read_model(path)
    _check_opset(model)
    if request.outputs:
        own = [port.name for port in model.graph.output]
        named = (fnmatch.filter(own, name) if "*" in name else [] for name in request.outputs)
        pairs = zip(named, request.outputs, strict=True)
        request = replace(
            request, outputs=[each for found, name in pairs for each in found or [name]]
        )
    check_names(request.inputs or (), tensor_names(model.graph), "--input-at", "tensor")
    check_names(request.outputs or (), tensor_names(model.graph), "--output-at", "tensor")
    layers = {Scope({}).layer_name(node) for node in model.graph.node}
    bounds = {
        name: bounds_of(size, f"--dim {name}")[1]
        for name, size in request.dims.items()
        if name in layers and is_range(size) and name not in dimension_names(model.graph)
    }
    request = replace(
        request,
        dims={name: size for name, size in request.dims.items() if name not in bounds},
        state=expand_state(request.state, (port.name for port in model.graph.input)),
    )
    while True:
        try:
            return _built(model, TensorReader(path), request, bounds)
        except BoundFound as found:
            bounds[found.name] = found.bound
            request = replace(request, note=lambda _: None)


def _built(
    model: onnx.ModelProto, tensors: TensorReader, request: ImportRequest, bounds: dict[str, int]
) -> ir.Module:
    names = list(dict.fromkeys(request.outputs or [port.name for port in model.graph.output]))
    with b.Graph(bounds) as graph:
        importer = Importer(Functions(model), tensors, NoisePorts(graph, request))
        declared, refused = declared_inputs(model, names, request, importer.refusals)
        inputs = resolve_inputs(declared, request)
        scope = Scope(opsets_of(model))
        given = zip(inputs, add_inputs(graph, inputs, request), strict=True)
        scope.values.update({port.name: typed(tensor, port.dtype) for port, tensor in given})
        scope.values.update(dict.fromkeys(refused, Refused()))
        try:
            with contextlib.suppress(Refused):
                results = importer.run_graph(model.graph, names, scope)
        except ModelError:
            importer.refusals.raise_if_any()
            raise
        importer.refusals.raise_if_any()
        outputs = {name: _port(name, result) for name, result in zip(names, results, strict=True)}
        add_outputs(graph, inputs, outputs, {name: model_dtype(x) for name, x in outputs.items()})
    return graph.module


def _check_opset(model: onnx.ModelProto) -> None:
    opset = opsets_of(model).get("")
    if opset is None and any(not node.domain for node in model.graph.node):
        raise ModelError("not a valid ONNX model: it names no version of the default operator set")
    if opset is not None and opset > NEWEST_OPSET:
        raise UnsupportedError(
            f"the model uses opset {opset}, and the newest supported is {NEWEST_OPSET}; "
            "export it again, or convert it with onnx.version_converter"
        )


def _port(name: str, result: Value) -> Tensor:
    if not isinstance(name, str):
        raise ModelError(f"the graph is damaged: the output's name {name!r} is not text")
    if not isinstance(result, Tensor) or not is_native(model_dtype(result)):
        kind = model_dtype(result) if isinstance(result, Tensor) else "a sequence or an optional"
        raise UnsupportedError(
            f"output {name!r} is {kind}, which a port cannot be; choose others with --output-at"
        )
    return result
