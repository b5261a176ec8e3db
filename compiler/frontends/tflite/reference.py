"""Runs a TFLite model on LiteRT's reference kernels, for `rowcast verify`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rowcast.dialects.types import Array
from rowcast.frontends.frameworks import blaming, quiet
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.tflite.importer import Ports, select_ports
from rowcast.frontends.tflite.reader import read_model
from rowcast.support.errors import ModelError

Tensors = Mapping[str, Array]


def _interpreter(content: bytes, ports: Ports, keeps_tensors: bool) -> tuple[Any, Any]:
    """The interpreter, and what invokes it."""
    from ai_edge_litert import interpreter as runtime  # Compiling does not need its kernels.

    load = partial(
        runtime.Interpreter, model_content=content, experimental_preserve_all_tensors=keeps_tensors
    )
    kernels = runtime.OpResolverType
    try:
        interpreter = load(experimental_op_resolver_type=kernels.BUILTIN_REF)
        return interpreter, _invoker(interpreter, ports)
    except (ValueError, RuntimeError):
        # The reference set lacks CEIL, ELU and a few others, and blockwise weights.
        interpreter = load(experimental_op_resolver_type=kernels.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
        return interpreter, _invoker(interpreter, ports)


def _invoker(interpreter: Any, ports: Ports) -> Callable[[dict[int, Any]], object]:
    """Takes the inputs by their tensor index. Only a signature reaches a later subgraph."""
    if ports.subgraph:
        runner = interpreter.get_signature_runner(ports.signature)
        details = runner.get_input_details().items()
        return lambda fed: runner(
            **{key: fed.get(x["index"], np.zeros(x["shape"], x["dtype"])) for key, x in details}
        )

    def allocate(shapes: dict[int, tuple[int, ...]]) -> None:
        for index, shape in shapes.items():
            interpreter.resize_tensor_input(index, list(shape))
        interpreter.allocate_tensors()

    allocate({index: port.shape for index, port in ports.inputs.items()})

    def invoke(fed: dict[int, Any]) -> None:
        if any(port.dimensions for port in ports.inputs.values()):
            allocate({index: value.shape for index, value in fed.items()})
        for index, value in fed.items():
            interpreter.set_tensor(index, value)
        interpreter.invoke()

    return invoke


def reference_runner(path: Path, request: ImportRequest) -> Callable[[Tensors], Tensors]:
    """State lasts from call to call."""
    content = Path(path).read_bytes()
    model = read_model(content)
    ports = select_ports(model, replace(request, note=lambda _: None))
    if not set(ports.inputs) <= set(model.subgraphs[ports.subgraph].inputs):
        raise ModelError("LiteRT runs a model only from its own inputs")
    with quiet(), blaming("LiteRT cannot load the model"):
        interpreter, invoke = _interpreter(content, ports, keeps_tensors=bool(request.outputs))
    kept = {port.name: port.value for port in ports.inputs.values() if port.value is not None}
    updates = {port.name: port.updated_by for port in ports.inputs.values() if port.updated_by}

    def run(given: Tensors) -> Tensors:
        fed = {**given, **kept}
        with blaming("LiteRT cannot run the model"):
            invoke({i: np.array(fed[port.name], port.dtype) for i, port in ports.inputs.items()})
            outputs = {
                name: interpreter.get_tensor(index, ports.subgraph)
                for name, index in ports.outputs.items()
            }
        kept.update({name: outputs[output] for name, output in updates.items()})
        return outputs

    return run
