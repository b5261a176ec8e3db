"""Builds the module for a TFLite model: its ports, its cuts and its state."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from mlir import ir

from rowcast.dialects import build as b
from rowcast.frontends.noise import NoisePorts
from rowcast.frontends.ports import add_inputs, add_outputs
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import (
    DeclaredInput,
    Input,
    check_names,
    resolve_inputs,
    with_open_axes_named,
)
from rowcast.frontends.tflite.interpreter import Interpreter
from rowcast.frontends.tflite.model import PACKED_BITS, Model, Operator, Subgraph, TensorInfo
from rowcast.frontends.tflite.schedule import check_size, live_operators
from rowcast.frontends.tflite.support import refuse_unsupported
from rowcast.frontends.tflite.variables import Variables
from rowcast.support.errors import ModelError, UnsupportedError

_PORT_KINDS = ("bool", "int", "uint", "float")
_DEFAULT_SIGNATURE = "serving_default"


@dataclass(frozen=True)
class Ports:
    """The part of a model that a request asks for. Tensors are given by their index."""

    signature: str | None
    subgraph: int
    operators: Sequence[Operator]
    inputs: dict[int, Input]
    outputs: dict[str, int]


def select_ports(model: Model, request: ImportRequest) -> Ports:
    signature = _signature(model, request)
    number = 0 if signature is None else model.signatures[signature]
    check_size(model, number)
    graph = model.subgraphs[number]
    wanted = _find(graph, request.outputs or (), "--output-at") or list(graph.outputs)
    if not wanted:
        raise ModelError("the model has no outputs")
    fed = _find(graph, request.inputs or (), "--input-at")
    operators = live_operators(model, graph, fed or graph.inputs, wanted)
    refuse_unsupported(model, graph, operators, request)
    used = {*wanted, *(index for operator in operators for index in operator.inputs)}
    is_cut = request.inputs or request.outputs
    fed += [index for index in graph.inputs if index in used or not is_cut]
    names = _port_names(graph, fed)
    declared = [
        DeclaredInput(name, _host_dtype(graph.tensors[index]), graph.tensors[index].open_shape)
        for name, index in names.items()
    ]
    resolved = resolve_inputs(with_open_axes_named(declared, request), request)
    inputs = dict(zip(names.values(), resolved, strict=True))
    return Ports(signature, number, operators, inputs, _port_names(graph, wanted))


def _signature(model: Model, request: ImportRequest) -> str | None:
    if request.signature is not None:
        check_names([request.signature], model.signatures, "--signature", "signature")
        return request.signature
    if _DEFAULT_SIGNATURE in model.signatures:
        return _DEFAULT_SIGNATURE
    if len(set(model.signatures.values())) > 1:
        raise ModelError(
            f"the model has no signature {_DEFAULT_SIGNATURE!r}; "
            f"choose one with --signature: {', '.join(model.signatures)}"
        )
    return next(iter(model.signatures), None)


def _find(graph: Subgraph, names: Iterable[str], flag: str) -> list[int]:
    """A tensor answers to its name, to its layer's name, and to either followed by `#index`."""
    known = {graph.layer_name(op): op.outputs[0] for op in graph.operators if op.outputs}
    known |= {info.name.split(";")[0]: i for i, info in enumerate(graph.tensors) if info.name}
    known |= {info.name or f"#{index}": index for index, info in enumerate(graph.tensors)}
    for name in names:
        twins = [index for index, info in enumerate(graph.tensors) if info.name == name]
        if len(twins) > 1:
            choices = ", ".join(f"{name}#{index}" for index in twins)
            raise ModelError(f"{flag}: several tensors are named {name!r}; choose from {choices}")
        for index, info in enumerate(graph.tensors):
            if name in (f"{stem}#{index}" for stem in ("", info.name, info.name.split(";")[0])):
                known.setdefault(name, index)
    check_names(names, known, flag, "tensor")
    return [known[name] for name in names]


def _port_names(graph: Subgraph, indices: Iterable[int]) -> dict[str, int]:
    """A tensor whose name is empty or taken, as in a stripped model, gets its index added."""
    ports: dict[str, int] = {}
    for index in dict.fromkeys(indices):
        name = graph.tensors[index].name
        ports[name if name and name not in ports else f"{name}#{index}"] = index
    return ports


def _host_dtype(info: TensorInfo) -> np.dtype[Any]:
    if info.obstacle:
        raise UnsupportedError(f"the port {info.name!r}: {info.obstacle}")
    if not info.kind.startswith(_PORT_KINDS) or info.kind in PACKED_BITS or "_" in info.kind:
        raise UnsupportedError(
            f"the port {info.name!r} has type {info.kind}, which a program cannot take or "
            "give; cut the graph with --input-at or --output-at"
        )
    return np.dtype(info.kind)


def build_module(model: Model, ports: Ports, request: ImportRequest) -> ir.Module:
    subgraph, inputs = model.subgraphs[ports.subgraph], list(ports.inputs.values())
    dtypes = {name: _host_dtype(subgraph.tensors[index]) for name, index in ports.outputs.items()}
    with b.Graph() as graph, np.errstate(all="ignore"):
        given = dict(zip(ports.inputs, add_inputs(graph, inputs, request), strict=True))
        interpreter = Interpreter(
            model, Variables(graph), cache(request.note), NoisePorts(graph, request)
        )
        found = interpreter.run(subgraph, ports.operators, given, list(ports.outputs.values()))
        if not all(isinstance(result, b.Tensor) for result in found):
            raise ModelError("an output is not of the type that the file says")
        interpreter.variables.finish()
        add_outputs(graph, inputs, dict(zip(ports.outputs, found, strict=True)), dtypes)
        named = {port.name: index for index, port in ports.inputs.items()} | ports.outputs
        for name, index in named.items():
            grid = subgraph.tensors[index].quantisation
            if grid and grid.scales.size == 1 and np.isfinite(grid.scale):
                graph.describe(name, scale=grid.scale, zero_point=grid.zero_point)
    return graph.module
