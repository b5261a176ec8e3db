"""Builds a whole network in the `dsp` dialect.

A block that is on no cycle computes all its steps at once. Only a recurrence becomes a loop.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from rowcast.dialects import build as b
from rowcast.frontends.nnl.emit_block import BlockBuilder
from rowcast.frontends.nnl.network import Edge, Network, Node, Terminal
from rowcast.frontends.nnl.schedule import Stage, schedule
from rowcast.frontends.nnl.signals import Signal, Span, added, common_span


def emit_network(
    network: Network,
    sources: Mapping[str, b.Tensor],
    batch: int | None = None,
    differentiable: bool = False,
    presence: b.Tensor | None = None,
) -> dict[str, b.Tensor]:
    """The outputs, given the inputs and parameters by name.

    With a `batch`, inputs and outputs have that leading axis. A `differentiable` network keeps each
    `backward:` as a rule for the `differentiate` pass, which must then run. Those rules give no
    gradient for an item of the batch whose `presence` is 0.
    """
    emitter = _Emitter(network, differentiable, presence)
    for nodes, size in ((network.inputs, batch or 1), (network.parameters, 1)):
        for node in nodes:
            emitter.add_source(node, sources[node.name], size)
    for stage in schedule(network):
        if stage.feedback:
            emitter.add_recurrence(stage)
        elif stage.nodes[0].name not in sources:
            emitter.add_node(stage.nodes[0])
    return {node.name: emitter.output(node, batch) for node in network.outputs}


class _Emitter:
    def __init__(self, network: Network, differentiable: bool, presence: b.Tensor | None) -> None:
        self._network = network
        self._steps = network.cycle or 1
        self._differentiable = differentiable
        self._presence = presence
        self._signals: dict[Terminal, Signal] = {}

    def add_source(self, node: Node, value: b.Tensor, batch: int) -> None:
        ((port, shape),) = node.out_ports.items()
        with b.layer(node.name):
            self._signals[Terminal(node, port)] = Signal.of_host(value.reshape(batch, -1, *shape))

    def output(self, node: Node, batch: int | None) -> b.Tensor:
        """A stream has every step, and a portblock the last."""
        signal, shape = self._signals[node.result], self._network.host_shape(node)
        with b.layer(node.name):
            if self._network.is_stream(node):
                signal = signal.widened(Span(self._steps, batch or 1))
            else:
                signal = signal.at(self._steps - 1).widened(Span(1, batch or 1))
            return signal.for_host().reshape((batch, *shape) if batch else shape)

    def add_node(self, node: Node) -> None:
        steps = self._steps if node.behaviour and node.behaviour.uses_step else 1
        step = Signal(b.constant(np.arange(1, steps + 1), np.float32), Span(steps))
        with b.layer(node.name):
            ports = self._arrivals(node, self._network.incoming[node])
            self._signals |= self._compute(node, ports, step)

    def add_recurrence(self, stage: Stage) -> None:
        """One loop. It carries the values that delayed edges read, and the results so far."""
        members = set(stage.nodes)
        outer = {}
        for node in stage.nodes:
            with b.layer(node.name):
                edges = (e for e in self._network.incoming[node] if e.source.node not in members)
                outer[node] = self._arrivals(node, edges)
        batch = common_span([signal for ports in outer.values() for signal in ports.values()]).batch
        depths: dict[Terminal, int] = {}
        for edge in stage.feedback:
            depths[edge.source] = max(depths.get(edge.source, 0), self._delay(edge))
        results = self._read_outside(stage)

        def body(counter: b.Tensor, carried: list[b.Tensor]) -> list[b.Tensor]:
            index = self._steps - 1 - counter if stage.runs_backward else counter
            history = dict(zip(depths, carried, strict=False))
            now = self._one_step(outer, history, index)
            rows = {end: now[end].widened(Span(1, batch)).grid() for end in (*depths, *results)}
            recent = [b.concatenate([rows[end], past[:-1]]) for end, past in history.items()]
            stacks = zip(results, carried[len(depths) :], strict=True)
            return recent + [b.dynamic_update_slice(s, rows[end], index) for end, s in stacks]

        lengths = [*depths.items(), *((end, self._steps) for end in results)]
        with b.layer(stage.nodes[0].name):
            initial = [b.zeros((n, batch, *end.node.out_ports[end.port])) for end, n in lengths]
            stacks = b.for_loop(self._steps, body, initial)[len(depths) :]
            self._signals.update(zip(results, map(Signal.of_grid, stacks), strict=True))

    def _one_step(
        self,
        outer: Mapping[Node, Mapping[str, Signal]],
        history: Mapping[Terminal, b.Tensor],
        index: b.Tensor,
    ) -> dict[Terminal, Signal]:
        """`outer` is what reaches each member from outside. `history` starts at the latest step."""
        now: dict[Terminal, Signal] = {}
        step = Signal((index + 1).astype(np.float32).reshape(1), Span())

        def carried(edge: Edge) -> Signal:
            if not edge.offset:
                return now[edge.source]
            return Signal.of_grid(history[edge.source]).at(self._delay(edge) - 1)

        for node, arrivals in outer.items():
            with b.layer(node.name):
                parts = [(port, signal.at(index)) for port, signal in arrivals.items()]
                inner = (edge for edge in self._network.incoming[node] if edge.source.node in outer)
                parts += [(edge.target.port, carried(edge)) for edge in inner]
                now |= self._compute(node, _by_port(node, parts), step)
        return now

    def _read_outside(self, stage: Stage) -> list[Terminal]:
        members = set(stage.nodes)
        edges = (edge for node in stage.nodes for edge in self._network.outgoing[node])
        ends = [edge.source for edge in edges if edge.target.node not in members]
        ends += [node.result for node in self._network.outputs if node in members]
        return list(dict.fromkeys(ends))

    def _delay(self, edge: Edge) -> int:
        return min(abs(edge.offset), self._steps)

    def _compute(
        self, node: Node, ports: Mapping[str, Signal], step: Signal
    ) -> dict[Terminal, Signal]:
        if node.behaviour is None:
            return {node.result: ports["In"]}
        span = common_span([step, *ports.values()])
        operands = {port: signal.operand(span) for port, signal in ports.items()}
        builder = BlockBuilder(node.name, node.behaviour, span.samples, self._differentiable)
        results = builder.build(operands, step.operand(span), self._presence_over(span))
        return {Terminal(node, port): Signal(tensor, span) for port, tensor in results.items()}

    def _presence_over(self, span: Span) -> b.Tensor:
        """A value that the whole batch shares, such as a formula of weights, is always present."""
        if self._presence is None or span.batch == 1:
            return b.full((1,), 1.0)
        return Signal(self._presence, Span(1, span.batch)).operand(span)

    def _arrivals(self, node: Node, edges: Iterable[Edge]) -> dict[str, Signal]:
        """The sum at each in-port of edges whose sources are complete."""
        parts = []
        for edge in edges:
            signal = self._signals[edge.source]
            if edge.step:
                signal = signal.at(edge.step - 1)
            elif edge.offset:
                signal = signal.shifted(edge.offset, self._steps)
            parts.append((edge.target.port, signal))
        return _by_port(node, parts)


def _by_port(node: Node, parts: Iterable[tuple[str, Signal]]) -> dict[str, Signal]:
    groups = defaultdict(list)
    for port, signal in parts:
        groups[port].append(signal)
    return {port: added(signals, node.in_ports[port]) for port, signals in groups.items()}
