"""Runs a TFLite model on LiteRT's reference kernels or TFLite Micro's, for `rowcast verify`."""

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
from rowcast.frontends.tflite.model import Model, Subgraph, custom
from rowcast.frontends.tflite.reader import read_model
from rowcast.support.errors import ModelError, RowcastError

Tensors = Mapping[str, Array]
Kernels = Callable[[dict[int, Array]], dict[int, Array]]
"""From the inputs to the outputs, both by their tensor index."""
_DELEGATED = custom("Convolution2DTransposeBias")
"""Only LiteRT's default delegate has it."""
_MICRO_ARENA_BYTES = 1 << 26


def _interpreter(content: bytes, ports: Ports, keeps_tensors: bool) -> tuple[Any, Any]:
    """The interpreter, and what invokes it."""
    from ai_edge_litert import interpreter as runtime  # Compiling does not need its kernels.

    load = partial(
        runtime.Interpreter, model_content=content, experimental_preserve_all_tensors=keeps_tensors
    )
    kernels = runtime.OpResolverType
    # The reference set lacks CEIL, ELU and a few others, and blockwise weights.
    wider = kernels.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    if any(operator.name == _DELEGATED for operator in ports.operators):
        wider = kernels.AUTO
    try:
        interpreter = load(experimental_op_resolver_type=kernels.BUILTIN_REF)
        return interpreter, _invoker(interpreter, ports)
    except (ValueError, RuntimeError):
        interpreter = load(experimental_op_resolver_type=wider)
        return interpreter, _invoker(interpreter, ports)


def _on_litert(content: bytes, ports: Ports, keeps_tensors: bool) -> Kernels:
    with quiet(), blaming("LiteRT cannot load the model"):
        interpreter, invoke = _interpreter(content, ports, keeps_tensors)

    def run(fed: dict[int, Array]) -> dict[int, Array]:
        with blaming("LiteRT cannot run the model"):
            invoke(fed)
            return {at: interpreter.get_tensor(at, ports.subgraph) for at in ports.outputs.values()}

    return run


def _on_micro(content: bytes, ports: Ports, graph: Subgraph) -> Kernels:
    try:
        from tflite_micro.python.tflite_micro import runtime
    except ImportError:
        raise RowcastError("verifying Signal operators needs: pip install tflite-micro") from None
    if ports.subgraph or not set(ports.outputs.values()) <= set(graph.outputs):
        raise ModelError("TFLite Micro gives only the outputs of a model's first signature")
    with blaming("TFLite Micro cannot load the model"):
        interpreter = runtime.Interpreter.from_bytes(content, arena_size=_MICRO_ARENA_BYTES)

    def run(fed: dict[int, Array]) -> dict[int, Array]:
        with blaming("TFLite Micro cannot run the model"):
            for index, value in fed.items():
                interpreter.set_input(value, graph.inputs.index(index))
            interpreter.invoke()
            return {at: interpreter.get_output(place) for place, at in enumerate(graph.outputs)}

    return run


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


def reference_name(path: Path) -> str:
    is_micro = _needs_micro(read_model(path.read_bytes()))
    return "TFLite Micro" if is_micro else "LiteRT's reference kernels"


def _needs_micro(model: Model) -> bool:
    return any(operator.is_signal for each in model.subgraphs for operator in each.operators)


def reference_runner(path: Path, request: ImportRequest) -> Callable[[Tensors], Tensors]:
    """State lasts from call to call."""
    content = Path(path).read_bytes()
    model = read_model(content)
    ports = select_ports(model, replace(request, note=lambda _: None))
    graph = model.subgraphs[ports.subgraph]
    if request.noise_inputs or not set(ports.inputs) <= set(graph.inputs):
        raise ModelError("LiteRT runs a model only from its own inputs")
    if _needs_micro(model):
        kernels = _on_micro(content, ports, graph)
    else:
        kernels = _on_litert(content, ports, keeps_tensors=bool(request.outputs))
    kept = {port.name: port.value for port in ports.inputs.values() if port.value is not None}
    updates = {port.name: port.updated_by for port in ports.inputs.values() if port.updated_by}

    def run(given: Tensors) -> Tensors:
        fed = {**given, **kept}
        found = kernels({i: np.array(fed[x.name], x.dtype) for i, x in ports.inputs.items()})
        outputs = {name: found[index] for name, index in ports.outputs.items()}
        kept.update({name: outputs[output] for name, output in updates.items()})
        return outputs

    return run
