"""Builds a whole network in the `dsp` dialect.

Steps and batch share one leading axis of samples, steps outermost. A block that is on no cycle
computes all its steps at once; only a recurrence becomes a loop.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects import build as b
from rowcast.frontends.nnl.affine import Shape
from rowcast.frontends.nnl.emit_block import BlockBuilder, for_each_sample
from rowcast.frontends.nnl.network import Edge, Network, Node, Terminal
from rowcast.frontends.nnl.schedule import Stage, schedule


@dataclass(frozen=True)
class _Signal:
    """The value at a port, and what its leading axis runs over."""

    tensor: b.Tensor
    is_timed: bool = False
    is_batched: bool = False


def emit_network(
    network: Network,
    sources: Mapping[str, b.Tensor],
    batch: int | None = None,
    differentiable: bool = False,
) -> dict[str, b.Tensor]:
    """The outputs, given the inputs and parameters by name.

    With a `batch`, inputs and outputs have that leading axis. A `differentiable` network keeps each
    `backward:` as a rule for the `differentiate` pass, which must then run.
    """
    emitter = _Emitter(network, batch or 1, differentiable)
    for node in (*network.inputs, *network.parameters):
        with b.layer(node.name):
            emitter.add_source(node, sources[node.name], node in network.inputs)
    for stage in schedule(network):
        if stage.feedback:
            emitter.add_recurrence(stage)
        elif network.incoming[stage.nodes[0]] or stage.nodes[0].name not in sources:
            emitter.add_node(stage.nodes[0])
    outputs = {}
    for node in network.outputs:
        with b.layer(node.name):
            shape = network.host_shape(node)
            outputs[node.name] = emitter.output(node).reshape((batch, *shape) if batch else shape)
    return outputs


class _Emitter:
    def __init__(self, network: Network, batch: int, differentiable: bool) -> None:
        self._network = network
        self._steps = network.cycle or 1
        self._batch = batch
        self._differentiable = differentiable
        self._signals: dict[Terminal, _Signal] = {}

    def add_source(self, node: Node, value: b.Tensor, is_batched: bool) -> None:
        ((port, shape),) = node.out_ports.items()
        is_timed = self._network.is_stream(node)
        grid = value.reshape(self._batch if is_batched else 1, -1, *shape)
        tensor = _swapped(grid).reshape(-1, *shape)
        self._signals[Terminal(node, port)] = _Signal(tensor, is_timed, is_batched)

    def output(self, node: Node) -> b.Tensor:
        """[batch, steps, ...] for a stream. A portblock takes the last step."""
        port = "Out" if "Out" in node.out_ports else next(iter(node.out_ports))
        signal = self._signals[Terminal(node, port)]
        is_stream = self._network.is_stream(node)
        if not is_stream:
            signal = self._at_step(signal, self._steps)
        return _swapped(self._grid(self._widened(signal, is_stream, is_batched=True)))

    def add_node(self, node: Node) -> None:
        with b.layer(node.name):
            ports = self._arrivals(node, self._network.incoming[node])
            is_timed = any(signal.is_timed for signal in ports.values())
            is_timed |= bool(node.behaviour and node.behaviour.uses_step)
            is_batched = any(signal.is_batched for signal in ports.values())
            counted = np.arange(1, self._steps + 1 if is_timed else 2, dtype=np.float32)
            step = self._widened(_Signal(b.constant(counted), is_timed), is_timed, is_batched)
            values = {name: self._operand(s, is_timed, is_batched) for name, s in ports.items()}
            results = self._compute(node, values, step.tensor, step.tensor.shape[0])
        for port, tensor in results.items():
            self._signals[Terminal(node, port)] = _Signal(tensor, is_timed, is_batched)

    def add_recurrence(self, stage: Stage) -> None:
        """One loop. It carries the values that delayed edges read, and the results so far."""
        members = set(stage.nodes)
        outer = {}
        for node in stage.nodes:
            with b.layer(node.name):
                edges = (e for e in self._network.incoming[node] if e.source.node not in members)
                outer[node] = self._arrivals(node, edges)
        is_batched = any(s.is_batched for ports in outer.values() for s in ports.values())
        samples = self._batch if is_batched else 1
        depths: dict[Terminal, int] = {}
        for edge in stage.feedback:
            depths[edge.source] = max(depths.get(edge.source, 0), self._delay(edge))
        kept = self._read_outside(stage)

        def body(counter: b.Tensor, carried: list[b.Tensor]) -> list[b.Tensor]:
            index = self._steps - 1 - counter if stage.runs_backward else counter
            history = dict(zip(depths, carried, strict=False))
            now: dict[Terminal, b.Tensor] = {}
            for node in stage.nodes:
                with b.layer(node.name):
                    parts = [
                        (port, self._row(signal, index)) for port, signal in outer[node].items()
                    ]
                    for edge in self._network.incoming[node]:
                        if edge.source.node in members:
                            past = (
                                history[edge.source][self._delay(edge) - 1] if edge.offset else None
                            )
                            parts.append(
                                (edge.target.port, now[edge.source] if past is None else past)
                            )
                    step = (index + 1).astype(np.float32).reshape(1)
                    results = self._compute(node, _summed(node, parts), step, samples)
                now |= {Terminal(node, port): tensor for port, tensor in results.items()}
            recent = [b.concatenate([now[end][None], past[:-1]]) for end, past in history.items()]
            stacks = zip(kept, carried[len(depths) :], strict=True)
            return recent + [b.dynamic_update_slice(s, now[end][None], index) for end, s in stacks]

        lengths = [*depths.items(), *((end, self._steps) for end in kept)]
        with b.layer(stage.nodes[0].name):
            initial = [b.zeros((length, samples, *_shape(end))) for end, length in lengths]
            results = b.for_loop(self._steps, body, initial)
            for end, stack in zip(kept, results[len(depths) :], strict=True):
                self._signals[end] = _Signal(stack.reshape(-1, *_shape(end)), True, is_batched)

    def _read_outside(self, stage: Stage) -> list[Terminal]:
        members = set(stage.nodes)
        edges = (edge for node in stage.nodes for edge in self._network.outgoing[node])
        ends = [edge.source for edge in edges if edge.target.node not in members]
        outputs = (node for node in self._network.outputs if node in members)
        ends += [Terminal(node, port) for node in outputs for port in node.out_ports]
        return list(dict.fromkeys(ends))

    def _delay(self, edge: Edge) -> int:
        return min(abs(edge.offset), self._steps)

    def _compute(
        self, node: Node, ports: Mapping[str, b.Tensor], step: b.Tensor, samples: int
    ) -> dict[str, b.Tensor]:
        if node.behaviour is None:
            return {"Out": for_each_sample(ports["In"], samples)}
        builder = BlockBuilder(node.name, node.behaviour, samples, self._differentiable)
        return builder.build(ports, step)

    def _arrivals(self, node: Node, edges: Iterable[Edge]) -> dict[str, _Signal]:
        """The sum at each in-port of those edges whose sources are built."""
        groups: dict[str, list[_Signal]] = {}
        for edge in edges:
            groups.setdefault(edge.target.port, []).append(self._carried(edge))
        arrivals = {}
        for port, signals in groups.items():
            is_timed = any(signal.is_timed for signal in signals)
            is_batched = any(signal.is_batched for signal in signals)
            parts = [(port, self._operand(signal, is_timed, is_batched)) for signal in signals]
            arrivals[port] = _Signal(_summed(node, parts)[port], is_timed, is_batched)
        return arrivals

    def _carried(self, edge: Edge) -> _Signal:
        signal = self._signals[edge.source]
        if edge.step:
            return self._at_step(signal, edge.step)
        if not edge.offset:
            return signal
        grid = self._grid(self._widened(signal, True, signal.is_batched))
        shift = -self._delay(edge) if edge.offset > 0 else self._delay(edge)
        rest = [0] * (grid.ndim - 1)
        shifted = b.pad(
            grid[max(-shift, 0) : self._steps - max(shift, 0)],
            [max(shift, 0), *rest],
            [max(-shift, 0), *rest],
        )
        return _Signal(shifted.reshape(-1, *grid.shape[2:]), True, signal.is_batched)

    def _grid(self, signal: _Signal) -> b.Tensor:
        """[steps or 1, batch or 1, ...]."""
        steps = self._steps if signal.is_timed else 1
        return signal.tensor.reshape(steps, -1, *signal.tensor.shape[1:])

    def _at_step(self, signal: _Signal, step: int) -> _Signal:
        if not signal.is_timed:
            return signal
        return _Signal(self._grid(signal)[step - 1], False, signal.is_batched)

    def _row(self, signal: _Signal, index: b.Tensor) -> b.Tensor:
        if not signal.is_timed:
            return signal.tensor
        return b.squeeze(b.dynamic_slice(self._grid(signal), index, 1), 0)

    def _widened(self, signal: _Signal, is_timed: bool, is_batched: bool) -> _Signal:
        shape = signal.tensor.shape[1:]
        steps, batch = self._steps if is_timed else 1, self._batch if is_batched else 1
        if signal.tensor.shape[0] == steps * batch:
            return _Signal(signal.tensor, is_timed, is_batched)
        grid = b.broadcast_to(self._grid(signal), (steps, batch, *shape))
        return _Signal(grid.reshape(-1, *shape), is_timed, is_batched)

    def _operand(self, signal: _Signal, is_timed: bool, is_batched: bool) -> b.Tensor:
        """A value that all samples share stays single, so that a weight is still one matrix."""
        if signal.tensor.shape[0] == 1:
            return signal.tensor
        return self._widened(signal, is_timed, is_batched).tensor


def _shape(end: Terminal) -> Shape:
    return end.node.out_ports[end.port]


def _swapped(grid: b.Tensor) -> b.Tensor:
    if 1 in grid.shape[:2]:
        return grid.reshape(grid.shape[1], grid.shape[0], *grid.shape[2:])
    return b.swapaxes(grid, 0, 1)


def _summed(node: Node, parts: Sequence[tuple[str, b.Tensor]]) -> dict[str, b.Tensor]:
    """Adds up what reaches each in-port, in that port's shape."""
    groups: dict[str, list[b.Tensor]] = {}
    for port, tensor in parts:
        groups.setdefault(port, []).append(tensor.reshape(-1, *node.in_ports[port]))
    return {port: functools.reduce(b.add, tensors) for port, tensors in groups.items()}
