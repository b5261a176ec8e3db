"""Builds the module for a TFLite model: its ports, its cuts and its state."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from mlir import ir

from rowcast.dialects import build as b
from rowcast.frontends.ports import add_input, add_outputs
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import DeclaredInput, Input, check_names, resolve_inputs
from rowcast.frontends.tflite import (
    control,
    elementwise,
    indexing,
    integer_elementwise,
    movement,
    products,
    recurrent,
    reductions,
    softmax,
)
from rowcast.frontends.tflite.interpreter import Interpreter, Variables
from rowcast.frontends.tflite.model import Model, Subgraph, TensorInfo
from rowcast.frontends.tflite.schedule import check_size, live_operators
from rowcast.frontends.tflite.support import refuse_unsupported
from rowcast.intrinsics.errors import ModelError, UnsupportedError

RULE_MODULES = (
    *(control, elementwise, indexing, integer_elementwise, movement),
    *(products, recurrent, reductions, softmax),
)
"""Importing these fills the tables of rules."""

_PORT_KINDS = ("bool", "int", "uint", "float")


@dataclass(frozen=True)
class Ports:
    """The part of a model that a request asks for. Tensors are given by their index."""

    subgraph: int
    inputs: dict[int, Input]
    outputs: dict[str, int]


def select_ports(model: Model, request: ImportRequest) -> Ports:
    number = 0
    if request.signature is not None:
        check_names([request.signature], model.signatures, "--signature", "signature")
        number = model.signatures[request.signature]
    check_size(model, number)
    graph = model.subgraphs[number]
    wanted = _find(graph, request.outputs or (), "--output-at") or list(graph.outputs)
    if not wanted:
        raise ModelError("the model has no outputs")
    fed = _find(graph, request.inputs or (), "--input-at")
    operators = live_operators(model, graph, fed or graph.inputs, wanted)
    refuse_unsupported(model, graph, operators)
    used = {*wanted, *(index for operator in operators for index in operator.inputs)}
    is_cut = request.inputs or request.outputs
    fed += [index for index in graph.inputs if index in used or not is_cut]
    names = _port_names(graph, fed)
    declared = [
        DeclaredInput(name, _host_dtype(graph.tensors[index]), graph.tensors[index].open_shape)
        for name, index in names.items()
    ]
    inputs = dict(zip(names.values(), resolve_inputs(declared, request), strict=True))
    return Ports(number, inputs, _port_names(graph, wanted))


def _find(graph: Subgraph, names: Iterable[str], flag: str) -> list[int]:
    """A fused tensor also answers to its layer's name: the first of those that it lists."""
    known = {info.name.split(";")[0]: index for index, info in enumerate(graph.tensors)}
    known |= {info.name: index for index, info in enumerate(graph.tensors)}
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
    if not info.kind.startswith(_PORT_KINDS) or info.kind == "int4":
        raise UnsupportedError(
            f"the port {info.name!r} has type {info.kind}, but a program takes and gives real "
            "numbers and booleans only; cut the graph with --input-at or --output-at"
        )
    return np.dtype(info.kind)


def build_module(model: Model, request: ImportRequest) -> ir.Module:
    ports = select_ports(model, request)
    subgraph, inputs = model.subgraphs[ports.subgraph], list(ports.inputs.values())
    dtypes = {name: _host_dtype(subgraph.tensors[index]) for name, index in ports.outputs.items()}
    with b.Graph() as graph, np.errstate(all="ignore"):
        given = {index: add_input(graph, port) for index, port in ports.inputs.items()}
        interpreter = Interpreter(model, Variables(graph), cache(request.note))
        found = interpreter.run(subgraph, given, list(ports.outputs.values()))
        if not all(isinstance(result, b.Tensor) for result in found):
            raise ModelError("an output is not of the type that the file says")
        interpreter.variables.finish()
        add_outputs(graph, inputs, dict(zip(ports.outputs, found, strict=True)), dtypes)
    return graph.module
