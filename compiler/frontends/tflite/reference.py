"""Runs a TFLite model on LiteRT's reference kernels, for `rowcast verify`."""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rowcast.frontends.request import ImportRequest
from rowcast.frontends.tensorflow import Tensors
from rowcast.frontends.tensorflow.runtime import blaming, quiet, require
from rowcast.frontends.tflite.importer import select_ports
from rowcast.frontends.tflite.model import read_model
from rowcast.intrinsics.errors import ModelError


def _interpreter(content: bytes, keeps_tensors: bool) -> Any:
    if importlib.util.find_spec("ai_edge_litert"):
        runtime = importlib.import_module("ai_edge_litert.interpreter")
    elif importlib.util.find_spec("tensorflow"):
        require("tensorflow")
        runtime = importlib.import_module("tensorflow.lite.python.interpreter")
    else:
        raise ModelError("running the original model needs LiteRT: pip install ai-edge-litert")
    load = partial(
        runtime.Interpreter, model_content=content, experimental_preserve_all_tensors=keeps_tensors
    )
    kernels = runtime.OpResolverType
    try:
        return load(experimental_op_resolver_type=kernels.BUILTIN_REF)
    except ValueError:
        # The reference set lacks a few operators, such as CEIL and ELU.
        return load(experimental_op_resolver_type=kernels.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def reference_runner(path: Path, request: ImportRequest) -> Callable[[Tensors], Tensors]:
    """State lasts from call to call."""
    content = Path(path).read_bytes()
    model = read_model(content)
    ports = select_ports(model, replace(request, note=lambda _: None))
    if ports.subgraph or not set(ports.inputs) <= set(model.subgraphs[0].inputs):
        raise ModelError("LiteRT runs a model only from the inputs of its first signature")
    with quiet(), blaming("LiteRT cannot load the model"):
        interpreter = _interpreter(content, keeps_tensors=bool(request.outputs))
        for index, port in ports.inputs.items():
            interpreter.resize_tensor_input(index, list(port.shape))
        interpreter.allocate_tensors()
    kept = {port.name: port.value for port in ports.inputs.values() if port.value is not None}

    def run(given: Tensors) -> Tensors:
        fed = {**given, **kept}
        with blaming("LiteRT cannot run the model"):
            for index, port in ports.inputs.items():
                interpreter.set_tensor(index, np.array(fed[port.name], port.dtype))
            interpreter.invoke()
            outputs = {name: interpreter.get_tensor(index) for name, index in ports.outputs.items()}
        kept.update({name: outputs[output] for name, output in request.state.items()})
        return outputs

    return run
