"""The TensorFlow front end: SavedModel, Keras and frozen graphs, all by way of XLA's HLO.

Importing this package does not import TensorFlow, which is an optional extra.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from rowcast.frontends.formats import Format, detect_format
from rowcast.frontends.frameworks import blaming, quiet, require
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import Input, resolve_inputs, with_open_axes_named
from rowcast.frontends.tensorflow.keras_config import read_config
from rowcast.support.errors import ModelError

if TYPE_CHECKING:
    from mlir import ir

    from rowcast.frontends.tensorflow.source import Source

__all__ = ["import_model", "reference_runner"]

Tensors = Mapping[str, NDArray[Any]]


def import_model(path: Path, request: ImportRequest) -> "ir.Module":
    if request.has_bounds:
        return _import_bounded(path, request)
    source, inputs = _load(path, request)
    from rowcast.frontends.tensorflow.xla import build_module, compile_source

    with quiet():
        compiled = compile_source(source, inputs)
    return build_module(source, inputs, compiled, request)


def _import_bounded(path: Path, request: ImportRequest) -> "ir.Module":
    """All versions of the model share one conversion."""
    require("tensorflow")
    from rowcast.frontends.tensorflow.open_sizes import converted, module_of

    if path not in request.shared:
        source, inputs = _load(path, request)
        request.shared[path] = converted(source, inputs, request.note), inputs, source.outputs
    model, inputs, outputs = request.shared[path]
    return module_of(model, inputs, outputs, request)


def reference_runner(path: Path, request: ImportRequest) -> Callable[[Tensors], Tensors]:
    """Runs the model in TensorFlow itself, without XLA. State lasts from call to call."""
    if request.noise_inputs:
        raise ModelError("TensorFlow draws its own random numbers; cut there with --input-at")
    source, inputs = _load(path, replace(request, note=lambda _: None))
    function = source.function(inputs, through_xla=False)
    free = [port for port in inputs if not port.is_pinned]
    state = {port.name: port.value for port in free if port.value is not None}

    def run(given: Tensors) -> Tensors:
        fed = {**given, **state}
        with quiet(), blaming("TensorFlow cannot run the model"):
            results = function(*(np.asarray(fed[port.name], port.dtype) for port in free))
        outputs = dict(zip(source.outputs, map(np.asarray, results), strict=True))
        state.update({port.name: outputs[port.updated_by] for port in free if port.updated_by})
        return outputs

    return run


def _load(path: Path, request: ImportRequest) -> tuple["Source", list[Input]]:
    kind, path = detect_format(Path(path))
    # A Keras file that is damaged, or holds weights only, is refused before TensorFlow starts.
    config = read_config(path, kind) if kind in (Format.KERAS, Format.H5) else None
    require("tensorflow")
    from rowcast.frontends.tensorflow import graph_def, keras_model, saved_model

    with quiet():
        if config is not None:
            source = keras_model.load_keras_model(path, config, request)
        elif kind is Format.SAVED_MODEL:
            source = saved_model.load_saved_model(path, request)
        else:
            request = graph_def.with_tensor_names(request)
            source = graph_def.load_frozen_graph(path, request)
    return source, resolve_inputs(with_open_axes_named(source.inputs, request), request)
