"""Learns about a loop's body by building it where it does no harm."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.build.builder import current
from rowcast.dialects.sizes import highest
from rowcast.dialects.types import I64, TensorType
from rowcast.frontends.limits import MAX_COUNTED_ITERATIONS
from rowcast.frontends.onnx.node import Subgraph
from rowcast.frontends.onnx.schedule import needed_nodes
from rowcast.frontends.onnx.values import Refused, Value, from_array, model_dtype, typed

Step = Callable[[Tensor, Sequence[Value]], list[Value]]
"""From the counter and the carried values to the new carried values, then one row of each scan."""


def results_of(body: Subgraph, step: Step, initial: Sequence[Tensor]) -> list[Value] | None:
    """A step's results for any counter and carried values, or None if it must know them.

    Only the types of the results, and their values where constant, may be used.
    """
    try:
        with body.trial(), _scratch() as unknown:
            return step(unknown(b.constant(0)), [unknown(tensor) for tensor in initial])
    except Refused:
        return None


def count_trips(
    body: Subgraph, most: int | None, going: Tensor, initial: Sequence[Value]
) -> int | None:
    """How often a `Loop` runs, if constants decide that. Only its condition is worked out."""
    steering = _steering_inputs(body)
    positions = [0, *(position - 1 for position in steering if position >= 2)]
    carried: dict[int, Value] = dict(enumerate([going, *initial]))
    try:
        with body.trial(), _scratch():
            for trip in range(MAX_COUNTED_ITERATIONS):
                condition = carried[0]
                if not isinstance(condition, Tensor) or condition.array is None:
                    return None
                if trip == most or not condition:
                    return trip
                if trip == 1 and steering <= {1}:
                    return most
                arguments = [from_array(np.array(trip, I64)), *carried.values()]
                carried.update(zip(positions, body.run(arguments, positions), strict=True))
    except Refused:
        pass
    return None


def _steering_inputs(body: Subgraph) -> set[int]:
    """The positions of the inputs that the condition depends on, in this trip or an earlier one."""
    inputs = [port.name for port in body.graph.input]
    steering: set[int] = set()
    while True:
        positions = {0, *(position - 1 for position in steering if position)}
        outputs = [body.graph.output[position].name for position in positions]
        _, read = needed_nodes(body.graph.node, outputs, inputs)
        found = {position for position, name in enumerate(inputs) if name in read}
        if found == steering:
            return steering
        steering = found


@contextmanager
def _scratch() -> Iterator[Callable[[Tensor], Tensor]]:
    """A block that is erased afterwards, and a way to make run-time values in it."""
    outer = current()
    holder = outer.op("scf.execute_region", regions=1)
    with outer.context, outer.location:
        block = holder.regions[0].blocks.append()

    def unknown(like: Tensor) -> Tensor:
        padded = TensorType(tuple(map(highest, like.shape)), like.element)
        argument = block.add_argument(padded.to_mlir(outer.context), outer.location)
        return typed(Tensor(like.type, argument), model_dtype(like))

    try:
        with b.Builder(ir.InsertionPoint(block), outer.location, outer).active():
            yield unknown
    finally:
        holder.erase()
