"""Orders the nodes that a graph's outputs need, whatever order the file lists them in."""

from collections.abc import Container, Iterable, Iterator

import onnx

from rowcast.support.errors import ModelError


def needed_nodes(
    nodes: Iterable[onnx.NodeProto], outputs: Iterable[str], given: Container[str] = ()
) -> tuple[list[onnx.NodeProto], list[str]]:
    """The nodes behind `outputs`, producers first, and the names that they read from outside.

    The search stops at the names in `given`. Nodes that are already in order keep their order.
    """
    nodes = list(nodes)
    producers = _producers(nodes)
    reads: dict[int, list[str]] = {}
    free: dict[str, None] = {}
    pending = list(outputs)
    while pending:
        name = pending.pop()
        if name in given or name not in producers:
            free[name] = None
        elif (position := producers[name]) not in reads:
            reads[position] = list(names_read(nodes[position]))
            pending += reads[position]
    sources = {
        position: [producers[name] for name in names if name not in free]
        for position, names in reads.items()
    }
    return [nodes[position] for position in _sorted(sources, nodes)], list(free)


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """A node's inputs, and the outer values that its subgraphs use."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        own = {port.name for port in graph.input} | set(initializer_names(graph))
        _, free = needed_nodes(graph.node, [port.name for port in graph.output], own)
        yield from (name for name in free if name not in own)


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def initializer_names(graph: onnx.GraphProto) -> list[str]:
    dense = [tensor.name for tensor in graph.initializer]
    return dense + [tensor.values.name for tensor in graph.sparse_initializer]


def tensor_names(graph: onnx.GraphProto) -> Iterator[str]:
    """Every name at which the graph can be cut."""
    yield from (port.name for port in graph.input)
    yield from (name for node in graph.node for name in node.output if name)
    yield from initializer_names(graph)


def _producers(nodes: list[onnx.NodeProto]) -> dict[str, int]:
    producers: dict[str, int] = {}
    for position, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producers:
                raise ModelError(f"the graph is damaged: two nodes compute {name!r}")
            producers[name] = position
    return producers


def _sorted(sources: dict[int, list[int]], nodes: list[onnx.NodeProto]) -> list[int]:
    """A depth-first order, with its own stack because chains are thousands of nodes long."""
    finished: dict[int, None] = {}
    for root in sorted(sources):
        path = {root: iter(sources[root])}
        while path:
            position = next(reversed(path))
            source = next((other for other in path[position] if other not in finished), None)
            if source is None:
                finished[position] = None
                del path[position]
            elif source in path:
                raise ModelError(f"the graph has a cycle through {nodes[source].output[0]!r}")
            else:
                path[source] = iter(sources[source])
    return list(finished)
