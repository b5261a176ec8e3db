"""HLO's calls, loops and conditionals."""

from collections.abc import Sequence
from typing import Any

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import BOOL
from rowcast.frontends.tensorflow.hlo.counting import find_steps, find_trips
from rowcast.frontends.tensorflow.hlo.movement import RANDOM
from rowcast.frontends.tensorflow.hlo.translator import Instruction, complex_rule, rule
from rowcast.frontends.tensorflow.hlo.values import Value, assemble, leaves
from rowcast.intrinsics.errors import UnsupportedError

_BODY, _CONDITION = 0, 1


@rule("call", "fusion")
@complex_rule("call", "fusion")
def _call(op: Instruction, *arguments: Value) -> Any:
    return op.call(0, *arguments)


@rule("map")
def _map(op: Instruction, *arguments: Tensor) -> Tensor:
    return b.broadcast_to(op.map(*arguments), op.shape)


@rule("while")
@complex_rule("while")
def _while(op: Instruction, start: Value) -> Any:
    """Invariants are used from outside. With a known trip count, counters come from the loop's."""
    initial = leaves(start)
    steps = find_steps(op, len(initial))
    trips = find_trips(op, initial, steps)
    if trips is None:
        steps = {position: step for position, step in steps.items() if step == 0}
    changing = [position for position in range(len(initial)) if position not in steps]

    def state(trip: Tensor, carried: Sequence[Tensor]) -> Any:
        tensors = dict(zip(changing, carried, strict=True))
        for position, step in steps.items():
            tensors[position] = _stepped(initial[position], step, trip)
        return assemble(op.proto.shape, (tensors[position] for position in sorted(tensors)))

    def body(trip: Tensor, carried: Sequence[Tensor]) -> list[Tensor]:
        results = leaves(op.call(_BODY, state(trip, carried)))
        return [results[position] for position in changing]

    first = [initial[position] for position in changing]
    zero = b.constant(0, "int32")
    if trips is None:
        last = b.while_loop(
            lambda carried: op.call(_CONDITION, state(zero, carried)),
            lambda carried: body(zero, carried),
            first,
        )
    else:
        last = body(zero, first) if trips == 1 else b.for_loop(trips, body, first)
    return state(b.constant(trips or 0, "int32"), last)


def _stepped(start: Tensor, step: int, trip: Tensor) -> Tensor:
    if step == 0:
        return start
    if step < 0:
        return start - (trip if step == -1 else trip * -step)
    distance = trip if step == 1 else trip * step
    return distance if start.array is not None and start.array == 0 else start + distance


@rule("conditional")
@complex_rule("conditional")
def _conditional(op: Instruction, selector: Tensor, *arguments: Value) -> Any:
    """A boolean takes the first branch when true. An index out of range takes the last."""

    def branch(index: int) -> list[Tensor]:
        def chosen() -> list[Tensor]:
            return leaves(op.call(index, arguments[index]))

        if index == len(arguments) - 1:
            return chosen()
        is_taken = selector if selector.dtype == BOOL else selector == index
        return b.cond(is_taken, chosen, lambda: branch(index + 1))

    return assemble(op.proto.shape, iter(branch(0)))


@rule("rng", "rng-bit-generator", "rng-get-and-update-state")
def _random(_: Instruction, *_operands: Value) -> Value:
    raise UnsupportedError(RANDOM)
