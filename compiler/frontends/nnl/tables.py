"""The paper's in-port, out-port and synapse tables, and the memory that data merging saves.

Without merging, every entry of the tables has a buffer of its own. With it, an in-port or a wire
that one plain edge feeds shares the buffer of that edge's source. The `dsp` dialect carries this
out, since a value there is stored once however many ops read it.
"""

import math
from dataclasses import dataclass
from pathlib import Path

from rowcast.dialects.types import Shape
from rowcast.frontends.nnl.affine import spell
from rowcast.frontends.nnl.behaviour import is_kept
from rowcast.frontends.nnl.importer import read_network
from rowcast.frontends.nnl.network import Edge, Network, Node, Terminal
from rowcast.frontends.nnl.schedule import schedule
from rowcast.frontends.request import ImportRequest
from rowcast.reports.table import format_table

_ELEMENT_BYTES = 4


@dataclass(frozen=True)
class Entry:
    """A row of a table. `buffer` counts the buffers that are left after merging."""

    port: str
    shape: Shape
    buffer: int
    joined: str
    status: str = ""

    @property
    def bytes(self) -> int:
        return _ELEMENT_BYTES * math.prod(self.shape)


@dataclass(frozen=True)
class Tables:
    """Sizes are those of one sample at one step. A weight is listed once, as a synapse."""

    in_ports: list[Entry]
    out_ports: list[Entry]
    synapses: list[Entry]

    @property
    def separate_bytes(self) -> int:
        return sum(entry.bytes for entry in self._entries)

    @property
    def merged_bytes(self) -> int:
        return sum({entry.buffer: entry.bytes for entry in self._entries}.values())

    @property
    def _entries(self) -> list[Entry]:
        return self.in_ports + self.out_ports + self.synapses


def tabulate(network: Network) -> Tables:
    """The tables of a network, in the order in which its blocks run."""
    nodes = [node for stage in schedule(network) for node in stage.nodes]
    tables = Tables([], [], [])
    numbers: dict[tuple[Terminal, bool], int] = {}
    outputs: dict[Terminal, int] = {}

    def own_buffer(end: Terminal, is_input: bool) -> int:
        return numbers.setdefault((end, is_input), len(numbers))

    for node in nodes:
        buffer = None
        for port, shape in node.in_ports.items() if network.incoming[node] else ():
            end = Terminal(node, port)
            edges = [edge for edge in network.incoming[node] if edge.target == end]
            is_merged = len(edges) == 1 and not edges[0].offset and not edges[0].step
            buffer = outputs[edges[0].source] if is_merged else own_buffer(end, is_input=True)
            if node.block or not is_merged:
                is_synapse = any(edge.is_synapse for edge in edges)
                entry = Entry(str(end), shape, buffer, " + ".join(map(_source, edges)))
                (tables.synapses if is_synapse else tables.in_ports).append(entry)
        for port, shape in node.out_ports.items():
            end = Terminal(node, port)
            is_wire = buffer is not None and not node.block
            outputs[end] = buffer if buffer is not None and is_wire else own_buffer(end, False)
            status = _status(network, node)
            if node.block or status:
                edges = [edge for edge in network.outgoing[node] if edge.source == end]
                targets = ", ".join(str(edge.target) for edge in edges)
                tables.out_ports.append(Entry(str(end), shape, outputs[end], targets, status))
    return tables


def _source(edge: Edge) -> str:
    if is_kept(edge.source.port):
        return "the step before"
    if edge.offset:
        return f"{edge.source}<t{edge.offset:+}>"
    return f"{edge.source}<{edge.step}>" if edge.step else str(edge.source)


def _status(network: Network, node: Node) -> str:
    roles = {"start": network.inputs, "termination": network.outputs}
    return " and ".join(role for role, nodes in roles.items() if node in nodes)


def _format(title: str, entries: list[Entry], joined: str, has_status: bool = False) -> str:
    header = ["port", "dimensions", "bytes", "buffer", joined, "status"]
    rows = [
        [row.port, spell(row.shape), f"{row.bytes:,}", str(row.buffer), row.joined, row.status]
        for row in entries
    ]
    columns = len(header) if has_status else len(header) - 1
    return f"{title}\n{format_table(header[:columns], [row[:columns] for row in rows])}"


def render_tables(path: Path, request: ImportRequest) -> str:
    """The text that `--dump-ir` writes for an NNL model."""
    tables = tabulate(read_network(path, request))
    parts = [
        _format("in-port table", tables.in_ports, "from"),
        _format("out-port table", tables.out_ports, "to", has_status=True),
        _format("synapse table", tables.synapses, "from"),
    ]
    separate, merged = tables.separate_bytes, tables.merged_bytes
    saving = f"{separate:,} bytes become {merged:,}, {1 - merged / separate:.1%} less"
    return "\n\n".join([*parts, f"data merging: {saving}\n"])
