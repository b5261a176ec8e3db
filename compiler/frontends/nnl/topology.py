"""Topology analysis: gives every port its shape, and finds the inputs, parameters and outputs."""

import math
from collections import deque
from dataclasses import replace

from rowcast.dialects.types import Shape
from rowcast.frontends.nnl import behaviour
from rowcast.frontends.nnl.affine import check_size, spell
from rowcast.frontends.nnl.behaviour import Behaviour
from rowcast.frontends.nnl.network import Edge, Kind, Network, Node, Terminal
from rowcast.frontends.nnl.source import NnlError, Position
from rowcast.frontends.request import ImportRequest
from rowcast.frontends.signature import check_names
from rowcast.support.errors import ModelError


def analyse(network: Network, request: ImportRequest, start: Position) -> Network:
    """The checked network, cut as `request` asks, without the nodes that no output needs."""
    joined = [node for node in network.nodes if network.incoming[node] or network.outgoing[node]]
    if not joined:
        raise NnlError(start, "there is no network here: add instances, and join them with '->'")
    network = replace(network, nodes=joined)
    _infer_shapes(network, request)
    _check_edges(network)
    _analyse_blocks(network)
    network = _with_hidden_edges(network)
    outputs = _outputs(network, request, start)
    network = _with_sources(_cut(network, outputs, request), request)
    _check_totals(network)
    return network


def _is_open(node: Node) -> bool:
    if node.shape is not None:
        return False
    return not node.block or None in (*node.block.inputs.values(), *node.block.outputs.values())


def _infer_shapes(network: Network, request: ImportRequest) -> None:
    """Hands shapes along the edges: downstream wherever that is possible, and else upstream."""
    downstream, upstream = deque(network.edges), deque(network.edges)

    def settle(node: Node, shape: Shape | None) -> None:
        if shape is not None:
            node.shape = shape
            downstream.extend(network.outgoing[node])
            upstream.extend(network.incoming[node])

    def propagate() -> None:
        while downstream or upstream:
            is_downstream = bool(downstream)
            edge = downstream.popleft() if is_downstream else upstream.popleft()
            given, wanted = _shapes(edge)
            if wanted is None:
                settle(edge.target.node, given)
            elif given is None and not is_downstream:
                settle(edge.source.node, wanted)

    propagate()
    for node in network.nodes:
        if _is_open(node) and (shape := _requested_shape(network, node, request)):
            settle(node, shape)
            propagate()
    for node in filter(_is_open, network.nodes):
        hint = "give it one, as in portblock(3, 4), or pass --shape"
        raise NnlError(node.at, f"nothing gives {node.name} a size; {hint}")


def _requested_shape(network: Network, node: Node, request: ImportRequest) -> Shape | None:
    if node.name not in request.shapes:
        return None
    sizes = request.shapes[node.name]
    if not all(isinstance(size, int) and size > 0 for size in sizes):
        raise ModelError(f"--shape {node.name}: sizes must be whole numbers of 1 or more")
    check_size(tuple(sizes), node.at, node.name)
    leading_axes = sum(["batch" in request.dims, network.is_stream(node)])
    return tuple(sizes)[leading_axes:]


def _shapes(edge: Edge) -> tuple[Shape | None, Shape | None]:
    source, target = edge.source, edge.target
    return source.node.output_shape(source.port), target.node.input_shape(target.port)


def _check_edges(network: Network) -> None:
    for edge in network.edges:
        given, wanted = (shape or () for shape in _shapes(edge))
        if math.prod(given) != math.prod(wanted):
            sizes = f"{edge.source} is {spell(given)}, but {edge.target} is {spell(wanted)}"
            raise NnlError(edge.at, f"the port sizes disagree: {sizes}")


def _analyse_blocks(network: Network) -> None:
    known: dict[tuple[int, Shape | None], Behaviour] = {}
    for node in network.nodes:
        key = (id(node.block), node.shape)
        if node.block and key not in known:
            try:
                known[key] = behaviour.analyse(node.block, node.shape or ())
            except NnlError as error:
                error.add_context(node.at, f"in the instance {node.name!r}")
                raise
        node.behaviour = known.get(key)
    for edge in network.edges:
        target = edge.target
        if edge.is_synapse and target.port not in target.node.in_ports:
            raise NnlError(edge.at, f"{target.node.name} does not use its {target.port}")


def _with_hidden_edges(network: Network) -> Network:
    """Adds the delay that carries each lasting variable, and a parameter for each free weight."""
    nodes = []
    edges = [edge for edge in network.edges if edge.target.port in edge.target.node.in_ports]
    for node in network.nodes:
        fed = {edge.target.port for edge in network.incoming[node]}
        for port, shape in node.in_ports.items():
            terminal = Terminal(node, port)
            if behaviour.is_kept(port):
                edges.append(Edge(terminal, terminal, node.at, offset=-1))
            elif node.behaviour and port not in fed and port in ("Weight", *node.behaviour.initial):
                weight = Node(f"{node.name}.{port}", Kind.PORT, node.at, shape=shape)
                nodes.append(weight)
                edges.append(Edge(Terminal(weight, "Out"), terminal, node.at, is_synapse=True))
        nodes.append(node)
    return replace(network, nodes=nodes, edges=edges)


def _outputs(network: Network, request: ImportRequest, start: Position) -> list[Node]:
    if request.outputs:
        named = {node.name: node for node in network.nodes}
        check_names(request.outputs, named, "--output-at", "instance")
        return [named[name] for name in dict.fromkeys(request.outputs)]
    ends = [node for node in network.nodes if node.is_outermost and not network.outgoing[node]]
    outputs = [node for node in ends if node.kind in (Kind.PORT, Kind.STREAM)]
    if not outputs:
        hint = "end it in a portblock or a streamblock that feeds nothing else"
        raise NnlError(ends[0].at if ends else start, f"the network has no output; {hint}")
    return outputs


def _cut(network: Network, outputs: list[Node], request: ImportRequest) -> Network:
    """Keeps what the outputs need, up to the instances that `request` turns into inputs."""
    cuts = set(request.inputs or ())
    check_names(
        request.inputs or (), (node.name for node in network.nodes), "--input-at", "instance"
    )
    needed, stack = set(outputs), list(outputs)
    while stack:
        node = stack.pop()
        if node.name in cuts:
            continue
        sources = {edge.source.node for edge in network.incoming[node]} - needed
        needed |= sources
        stack += sources
    nodes = [node for node in network.nodes if node in needed]
    for node in nodes:
        if node.name in cuts and len(node.out_ports) > 1:
            raise ModelError(f"--input-at: {node.name} has several out-ports or keeps variables")
    edges = [e for e in network.edges if e.target.node in needed and e.target.node.name not in cuts]
    ports = (node for node in network.nodes if node.kind in (Kind.PORT, Kind.STREAM))
    unused = [node.name for node in ports if node not in needed and not network.incoming[node]]
    cut_off = unused if request.inputs or request.outputs else []
    return Network(nodes, edges, network.cycle, outputs=outputs, cut_off=cut_off)


def _with_sources(network: Network, request: ImportRequest) -> Network:
    """Sorts the ports that nothing feeds into inputs and parameters."""
    inputs, parameters = [], []
    for node in network.nodes:
        fed = {edge.target.port for edge in network.incoming[node]}
        unfed = [port for port in node.in_ports if port not in fed]
        is_port = node.kind in (Kind.PORT, Kind.STREAM)
        if node.name in (request.inputs or ()):
            inputs.append(node)
        elif unfed and is_port and node in network.weight_sources:
            parameters.append(node)
        elif unfed and is_port and node.is_outermost:
            inputs.append(node)
        elif unfed:
            raise NnlError(node.at, f"nothing is joined to {Terminal(node, unfed[0])}")
    return replace(network, inputs=inputs, parameters=parameters)


def _check_totals(network: Network) -> None:
    """Refuses a network that is too large before any of its weights is drawn."""
    weights, parameters = 0, set(network.parameters)
    for node in network.nodes:
        if node in parameters:
            weights += math.prod(network.host_shape(node))
            check_size((weights,), node.at, "the list of all weights")
        elif node not in network.weight_sources:
            for shape in node.out_ports.values():
                check_size((network.cycle or 1, *shape), node.at, f"{node.name}, over all steps,")
