"""Settles a model's inputs and outputs, and builds @main between them."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.onnx.functions import Functions
from rowcast.frontends.onnx.importer import Importer, Scope
from rowcast.frontends.onnx.inputs import declared_inputs
from rowcast.frontends.onnx.narrowing import require_fit
from rowcast.frontends.onnx.reader import TensorReader, read_model
from rowcast.frontends.onnx.schedule import tensor_names
from rowcast.frontends.onnx.schemas import NEWEST_OPSET, opsets_of
from rowcast.frontends.onnx.values import Refused, Value, from_array, is_native, model_dtype, typed
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import Input, check_names, check_state, resolve_inputs
from rowcast.intrinsics.errors import ModelError, UnsupportedError


def import_model(path: Path, request: ImportRequest) -> ir.Module:
    model = read_model(path)
    _check_opset(model)
    importer = Importer(Functions(model), TensorReader(path))
    check_names(request.inputs or (), tensor_names(model.graph), "--input-at", "tensor")
    check_names(request.outputs or (), tensor_names(model.graph), "--output-at", "tensor")
    names = list(dict.fromkeys(request.outputs or [port.name for port in model.graph.output]))
    declared, refused = declared_inputs(model, names, request, importer.refusals)
    inputs = resolve_inputs(declared, request)
    if any(port.dtype == np.float64 and not port.is_pinned for port in inputs):
        request.note("the model's float64 tensors are computed in fp32")

    with b.Graph() as graph:
        scope = Scope(opsets_of(model))
        scope.values.update({port.name: _argument(graph, port) for port in inputs})
        scope.values.update(dict.fromkeys(refused, Refused()))
        try:
            with contextlib.suppress(Refused):
                results = importer.run_graph(model.graph, names, scope)
        except ModelError:
            importer.refusals.raise_if_any()
            raise
        importer.refusals.raise_if_any()
        _add_outputs(graph, inputs, dict(zip(names, map(_port, names, results), strict=True)))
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


def _argument(graph: b.Graph, port: Input) -> Tensor:
    if port.value is None:
        return typed(graph.input(port.name, port.shape, port.dtype), port.dtype)
    if port.is_pinned:
        return from_array(port.value)
    return typed(graph.state(port.name, port.value), port.dtype)


def _port(name: str, result: Value) -> Tensor:
    if not isinstance(name, str):
        raise ModelError(f"the graph is damaged: the output's name {name!r} is not text")
    if not isinstance(result, Tensor) or not is_native(model_dtype(result)):
        kind = model_dtype(result) if isinstance(result, Tensor) else "a sequence or an optional"
        raise UnsupportedError(
            f"output {name!r} is {kind}, which a port cannot be; choose others with --output-at"
        )
    require_fit([result])
    return result


def _add_outputs(graph: b.Graph, inputs: Sequence[Input], outputs: dict[str, Tensor]) -> None:
    check_state(inputs, {name: (out.shape, model_dtype(out)) for name, out in outputs.items()})
    updates = {port.name: port.updated_by for port in inputs if port.updated_by is not None}
    for name, result in outputs.items():
        if name not in updates.values():
            graph.output(name, result, model_dtype(result))
    for state, name in updates.items():
        graph.update(state, outputs[name])
