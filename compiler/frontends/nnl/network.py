"""A network with its nested blocks opened: nodes, and the edges between their ports."""

from collections import defaultdict
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from rowcast.dialects.types import Shape
from rowcast.frontends.nnl.behaviour import BasicBlock, Behaviour
from rowcast.frontends.nnl.source import Position


class Kind(Enum):
    PORT = "portblock"
    STREAM = "streamblock"
    PASS = "passblock"
    BLOCK = "block"


@dataclass(eq=False)
class Node:
    """An instance of a basic block, or a wire, which hands its In on to its Out."""

    name: str
    """The instance's name, after those of the instances that hold it: `lstm.cell`."""
    kind: Kind
    at: Position
    block: BasicBlock | None = None
    shape: Shape | None = None
    """The shape of a wire, or of those ports of a block that are declared without sizes."""
    behaviour: Behaviour | None = None

    @property
    def is_outermost(self) -> bool:
        return "." not in self.name

    def input_shape(self, port: str) -> Shape | None:
        if self.behaviour and port in self.behaviour.inputs:
            return self.behaviour.inputs[port]
        declared = self.block.inputs[port] if self.block else None
        return self.shape if declared is None else declared

    def output_shape(self, port: str) -> Shape | None:
        if self.behaviour:
            return self.behaviour.outputs[port].shape
        declared = self.block.outputs[port] if self.block else None
        return self.shape if declared is None else declared

    @property
    def in_ports(self) -> dict[str, Shape]:
        """The in-ports in use, once shapes are known."""
        return dict(self.behaviour.inputs) if self.behaviour else {"In": self.shape or ()}

    @property
    def out_ports(self) -> dict[str, Shape]:
        if self.behaviour:
            return {name: term.shape for name, term in self.behaviour.outputs.items()}
        return {"Out": self.shape or ()}

    @property
    def result(self) -> "Terminal":
        """The out-port that the node's name stands for: Out, or else the first."""
        return Terminal(self, "Out" if "Out" in self.out_ports else next(iter(self.out_ports)))


@dataclass(frozen=True)
class Terminal:
    """One port of one node."""

    node: Node
    port: str

    def __str__(self) -> str:
        return f"{self.node.name}({self.port})" if self.node.block else self.node.name


@dataclass(frozen=True)
class Edge:
    source: Terminal
    target: Terminal
    at: Position
    is_synapse: bool = False
    offset: int = 0
    """At step t the target takes the source's value of step t + offset."""
    step: int | None = None
    """The one step, from 1, whose value the target always takes."""


@dataclass(frozen=True)
class Network:
    nodes: list[Node]
    edges: list[Edge]
    cycle: int | None
    inputs: list[Node] = field(default_factory=list)
    parameters: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    cut_off: list[str] = field(default_factory=list)
    """The names of the inputs and parameters that `--input-at` or `--output-at` left out."""

    @cached_property
    def incoming(self) -> dict[Node, list[Edge]]:
        edges = defaultdict(list)
        for edge in self.edges:
            edges[edge.target.node].append(edge)
        return edges

    @cached_property
    def outgoing(self) -> dict[Node, list[Edge]]:
        edges = defaultdict(list)
        for edge in self.edges:
            edges[edge.source.node].append(edge)
        return edges

    def host_shape(self, node: Node) -> Shape:
        """The shape of an input, a parameter or an output, for one sample."""
        shape = node.out_ports[node.result.port]
        return (self.cycle, *shape) if self.cycle and self.is_stream(node) else shape

    def is_stream(self, node: Node) -> bool:
        """A network cut at a block has a stream there, since blocks run at every step."""
        return self.cycle is not None and node.kind is not Kind.PORT

    def wired_edges(self, node: Node) -> list[Edge]:
        """The edges that carry the value of `node`, directly or through wires."""
        edges, seen, stack = [], {node}, [node]
        while stack:
            for edge in self.outgoing[stack.pop()]:
                edges.append(edge)
                if not edge.target.node.block and edge.target.node not in seen:
                    seen.add(edge.target.node)
                    stack.append(edge.target.node)
        return edges

    @cached_property
    def weight_sources(self) -> set[Node]:
        """The nodes whose value reaches a `^`, directly or through wires."""
        stack = [edge.source.node for edge in self.edges if edge.is_synapse]
        found = set(stack)
        while stack:
            node = stack.pop()
            sources = {edge.source.node for edge in self.incoming[node] if not node.block} - found
            found |= sources
            stack += sources
        return found
