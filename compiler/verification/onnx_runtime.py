"""Runs an ONNX model in onnxruntime, with the cuts, constants and state of its compilation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from rowcast.dialects.types import Array
from rowcast.frontends import ImportRequest
from rowcast.frontends.onnx.operators.random import RANDOM
from rowcast.frontends.onnx.reader import read_model
from rowcast.frontends.onnx.schedule import needed_nodes
from rowcast.frontends.signature import expand_state
from rowcast.support.errors import ModelError, RowcastError

_FATAL_ONLY = 4


class OnnxRuntime:
    """A callable reference. `extra` names more tensors to give beside the outputs."""

    def __init__(
        self,
        path: Path,
        request: ImportRequest,
        state: Mapping[str, Array],
        extra: Sequence[str] = (),
    ) -> None:
        request = replace(request, state=expand_state(request.state, state))
        self._path, self._request, self._state = path, request, dict(state)
        self._model = read_model(path)
        graph = self._model.graph
        self.outputs = list(request.outputs or [port.name for port in graph.output])
        self._asked = list(dict.fromkeys([*self.outputs, *request.state.values(), *extra]))
        self._session = None
        self._noise = _slice_noise(graph) if request.noise_inputs else {}

    def layers(self) -> dict[str, str]:
        """The layer of each tensor that the outputs need, in the order of computing."""
        nodes, _ = needed_nodes(self._model.graph.node, self._asked, self._request.inputs or ())
        return {
            name: node.name or next(filter(None, node.output))
            for node in nodes
            if node.op_type != "Constant"
            for name in filter(None, node.output)
        }

    def __call__(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        try:
            import onnxruntime
        except ImportError:
            message = "verifying an ONNX model needs onnxruntime: pip install onnxruntime"
            raise RowcastError(message) from None
        feeds = {**self._constants(), **inputs, **self._state}
        feeds = {self._noise.get(name, name): value for name, value in feeds.items()}
        settings = onnxruntime.SessionOptions()
        settings.log_severity_level = _FATAL_ONLY
        settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        folder = "session.model_external_initializers_file_folder_path"
        settings.add_session_config_entry(folder, str(self._path.resolve().parent))
        try:
            session = self._session or onnxruntime.InferenceSession(
                self._cut(feeds), settings, ["CPUExecutionProvider"]
            )
            results = dict(zip(self._asked, session.run(self._asked, feeds), strict=True))
        except Exception as error:  # onnxruntime's errors share no base class.
            raise ModelError(f"onnxruntime cannot run {self._path}: {error}") from None
        self._session = session
        self._state = {name: results[source] for name, source in self._request.state.items()}
        return results

    def _constants(self) -> dict[str, Array]:
        graph = self._model.graph
        declared = {port.name: port.type.tensor_type for port in (*graph.value_info, *graph.input)}
        constants = {}
        for name, value in self._request.constants.items():
            tensor = declared.get(name, onnx.TypeProto.Tensor())
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type or onnx.TensorProto.FLOAT)
            array = np.asarray(value).astype(dtype)
            shape = self._request.shapes.get(name, [d.dim_value or 1 for d in tensor.shape.dim])
            constants[name] = np.full(shape, array.item(), dtype) if array.size == 1 else array
        return constants

    def _cut(self, feeds: Mapping[str, Array]) -> bytes:
        """The model from the tensors that are fed to those that are asked for."""
        graph = self._model.graph
        nodes, _ = needed_nodes(graph.node, self._asked, feeds)
        nodes = [
            onnx.helper.make_node("Identity", node.input, node.output)
            if node.op_type == "ZipMap"
            else node
            for node in nodes
        ]
        ports = [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim
            )
            for name, array in feeds.items()
        ]
        weights = [tensor for tensor in graph.initializer if tensor.name not in feeds]
        results = [onnx.ValueInfoProto(name=name) for name in self._asked]
        part = onnx.helper.make_graph(
            nodes, "main", ports, results, weights, sparse_initializer=graph.sparse_initializer
        )
        model = onnx.helper.make_model(
            part,
            opset_imports=self._model.opset_import,
            functions=self._model.functions,
            ir_version=max(self._model.ir_version, 4),
        )
        return bytes(model.SerializeToString())


def _slice_noise(graph: onnx.GraphProto) -> dict[str, str]:
    """A port of noise has its largest shape. Gives the new name under which each is to be fed."""
    make, names = onnx.helper.make_node, {}
    for node in [node for node in graph.node if node.op_type in RANDOM and node.input]:
        (like,), (result,) = node.input, node.output
        names[result], ends, starts = (f"{result}/{part}" for part in ("port", "ends", "starts"))
        node.CopyFrom(make("Slice", [names[result], starts, ends], [result]))
        graph.node.extend([make("Shape", [like], [ends]), make("Sub", [ends, ends], [starts])])
    return names
