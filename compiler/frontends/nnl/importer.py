"""From an NNL file to the `dsp` dialect."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from mlir import ir

from rowcast.dialects import build as b
from rowcast.frontends.nnl import syntax, topology
from rowcast.frontends.nnl.emit import emit_network
from rowcast.frontends.nnl.instances import instantiate
from rowcast.frontends.nnl.network import Network
from rowcast.frontends.nnl.parameters import values_to_compile
from rowcast.frontends.nnl.parser import parse
from rowcast.frontends.nnl.schedule import schedule
from rowcast.frontends.nnl.source import read_source
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import DeclaredInput, check_names, check_state, resolve_inputs
from rowcast.support.errors import ModelError, UnsupportedError

LIBRARY = Path(__file__).with_name("library.nnl")
_F32 = np.dtype(np.float32)


@cache
def library_blocks() -> tuple[syntax.Block, ...]:
    """The standard blocks, which every program may use."""
    return parse(read_source(LIBRARY)).blocks


def read_network(path: Path, request: ImportRequest) -> Network:
    """The checked topology of a file."""
    program = parse(read_source(path))
    network = topology.analyse(instantiate(program, library_blocks()), request, program.at)
    schedule(network)
    return network


def import_model(path: Path, request: ImportRequest) -> ir.Module:
    """The network's forward pass, with its parameters as constants."""
    if request.has_bounds:
        raise UnsupportedError("the sizes of an NNL network are fixed, and cannot be bounded")
    network = read_network(path, request)
    known = [node.name for node in (*network.inputs, *network.parameters)]
    allowed = known + network.cut_off
    check_names(request.constants, allowed, "--weights or --const", "parameter or input")
    given = {name: value for name, value in request.constants.items() if name in known}
    weights = values_to_compile(network, given, request.note)

    batch = _batch(network, request)
    leading = ("batch",) if batch else ()
    declared = [
        DeclaredInput(node.name, _F32, (*leading, *network.host_shape(node)))
        for node in network.inputs
    ]
    pinned = {name: value for name, value in given.items() if name not in weights}
    dims = {**request.dims, "batch": batch} if batch else request.dims
    inputs = resolve_inputs(declared, replace(request, constants=pinned, dims=dims))

    with b.Graph() as graph:
        sources = {name: b.constant(value) for name, value in weights.items()}
        for port in inputs:
            if port.value is None:
                sources[port.name] = graph.input(port.name, port.shape)
            elif port.is_pinned:
                sources[port.name] = b.constant(port.value)
            else:
                sources[port.name] = graph.state(port.name, port.value)
        outputs = emit_network(network, sources, batch)
        check_state(inputs, {name: (tensor.shape, _F32) for name, tensor in outputs.items()})
        updates = {port.name: port.updated_by for port in inputs if port.updated_by}
        for name, tensor in outputs.items():
            if name not in updates.values():
                graph.output(name, tensor)
        for name, output in updates.items():
            graph.update(name, outputs[output])
    return graph.module


def _batch(network: Network, request: ImportRequest) -> int | None:
    """The size of the leading axis that `--dim batch=N`, or a `--shape` with one more, asks for."""
    sizes = [request.dims["batch"]] if "batch" in request.dims else []
    for node in network.inputs:
        shape = request.shapes.get(node.name, ())
        if len(shape) == len(network.host_shape(node)) + 1:
            sizes.append(shape[0])
    if sizes and sizes[0] < 1:
        raise ModelError("a batch must have 1 sample or more")
    return int(sizes[0]) if sizes else None
