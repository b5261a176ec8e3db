"""Loads one signature of a SavedModel, written by TensorFlow 1 or 2."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.python.saved_model import loader_impl

from rowcast.frontends.frameworks import blaming
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import check_names
from rowcast.frontends.tensorflow.functions import inlined
from rowcast.frontends.tensorflow.graph_def import Graph, graph_source
from rowcast.frontends.tensorflow.replay import tensor_name
from rowcast.frontends.tensorflow.sizes import check_constants
from rowcast.frontends.tensorflow.source import Source, declare_input, node_path
from rowcast.frontends.tensorflow.substitutes.tables import table_of
from rowcast.support.errors import ModelError, UnsupportedError

_DEFAULT_SIGNATURE = "serving_default"


def load_saved_model(folder: Path, request: ImportRequest) -> Source:
    with blaming("the SavedModel cannot be loaded"):
        meta_graphs = loader_impl.parse_saved_model(str(folder)).meta_graphs
        if not meta_graphs:
            raise ModelError("the SavedModel holds no graph")
        meta = min(meta_graphs, key=lambda graph: list(graph.meta_info_def.tags) != ["serve"])
        check_constants(meta.graph_def.node, meta.graph_def.library)
        if meta.HasField("object_graph_def"):
            return _load_version_2(folder, meta, request)
        return _load_version_1(folder, meta, request)


def _choose_signature(names: Iterable[str], asked: str | None) -> str:
    known = sorted(name for name in names if not name.startswith("__saved_model_"))
    if asked is not None:
        check_names([asked], known, "--signature", "signature")
        return asked
    if _DEFAULT_SIGNATURE in known:
        return _DEFAULT_SIGNATURE
    if not known:
        raise ModelError(
            "the SavedModel has no signature; save it with tf.saved_model.save(..., signatures=...)"
        )
    if len(known) > 1:
        listed = ", ".join(map(repr, known))
        raise ModelError(f"the SavedModel has the signatures {listed}; choose with --signature")
    return known[0]


def _load_version_2(folder: Path, meta: Any, request: ImportRequest) -> Source:
    name = _choose_signature(meta.signature_def, request.signature)
    model = tf.saved_model.load(str(folder), tags=list(meta.meta_info_def.tags))
    function = model.signatures[name]
    specs = dict(sorted(function.structured_input_signature[1].items()))
    results = dict(sorted(function.structured_outputs.items()))
    for key, spec in (specs | results).items():
        if not isinstance(spec, tf.TensorSpec | tf.Tensor):
            raise UnsupportedError(f"{key!r} is sparse or ragged; only dense tensors compile")
    takes_strings = any(spec.dtype == tf.string for spec in specs.values())
    if request.inputs or request.outputs or takes_strings:
        return _cut_function(function, list(specs), list(results), request, model)

    def call(arguments: list[tf.Tensor]) -> list[tf.Tensor]:
        computed = function(**dict(zip(specs, arguments, strict=True)))
        return [computed[key] for key in results]

    inputs = [declare_input(key, spec.dtype, spec.shape) for key, spec in specs.items()]
    return Source(inputs, list(results), call, owner=model)


def _cut_function(
    function: Any, inputs: Sequence[str], outputs: Sequence[str], request: ImportRequest, model: Any
) -> Source:
    """Inlines the signature's calls, so that its inner tensors can be named."""
    flat = inlined(function)
    captured = zip(function.inputs[len(inputs) :], function.captured_inputs, strict=True)
    graph = Graph(
        flat,
        bound={placeholder.name: value for placeholder, value in captured},
        aliases={node_path(node.name): node.name for node in flat.node},
        owner=model,
        results=[tensor.name for tensor in function.outputs],
    )
    return graph_source(
        graph,
        request,
        inputs={key: tensor.name for key, tensor in zip(inputs, function.inputs, strict=False)},
        outputs={key: tensor.name for key, tensor in zip(outputs, function.outputs, strict=True)},
    )


def _load_version_1(folder: Path, meta: Any, request: ImportRequest) -> Source:
    inputs, outputs = {}, {}
    if request.signature or (meta.signature_def and not (request.inputs and request.outputs)):
        signature = meta.signature_def[_choose_signature(meta.signature_def, request.signature)]
        inputs = {key: tensor_name(info.name) for key, info in sorted(signature.inputs.items())}
        outputs = {key: tensor_name(info.name) for key, info in sorted(signature.outputs.items())}
    values = _restored_variables(folder, meta)
    bound, variables = {}, []
    for node in meta.graph_def.node:
        if node.name not in values:
            continue
        if node.op == "VarHandleOp":
            variables.append(tf.Variable(values[node.name], name=node.name))
            bound[f"{node.name}:0"] = variables[-1].handle
        elif node.op == "HashTableV2":
            variables.append(table_of(*values[node.name]))
            bound[f"{node.name}:0"] = variables[-1].resource_handle
        else:
            bound[f"{node.name}:0"] = tf.constant(values[node.name])
    results = list(outputs.values()) or _default_results(meta)
    graph = Graph(meta.graph_def, bound, owner=variables, results=results)
    return graph_source(graph, request, inputs, outputs)


def _default_results(meta: Any) -> list[str]:
    """A model that is cut at both ends needs no signature, but follows the default one if any."""
    try:
        signature = meta.signature_def[_choose_signature(meta.signature_def, None)]
    except ModelError:
        return []
    return [tensor_name(info.name) for info in signature.outputs.values()]


def _restored_variables(folder: Path, meta: Any) -> dict[str, Any]:
    """Each variable and table, by node. Only the graph's own ops know where their values are."""
    values = {}
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        tf.compat.v1.saved_model.load(session, list(meta.meta_info_def.tags), str(folder))
        for op in graph.get_operations():
            if op.type == "VarHandleOp":
                read = tf.raw_ops.ReadVariableOp(resource=op.outputs[0], dtype=op.get_attr("dtype"))
            elif op.type in ("Variable", "VariableV2"):
                read = op.outputs[0]
            elif op.type == "HashTableV2":
                types = {"Tkeys": op.get_attr("key_dtype"), "Tvalues": op.get_attr("value_dtype")}
                read = tf.raw_ops.LookupTableExportV2(table_handle=op.outputs[0], **types)
            else:
                continue
            try:
                values[op.name] = session.run(read)
            except (
                tf.errors.FailedPreconditionError,
                tf.errors.NotFoundError,
                tf.errors.AbortedError,
            ):
                continue  # Not saved. The replay refuses it by name if an output needs it.
    return values
