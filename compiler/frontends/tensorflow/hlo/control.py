"""HLO's calls, loops and conditionals."""

from typing import Any

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import BOOL
from rowcast.frontends.tensorflow.hlo.translator import Instruction, complex_rule, rule
from rowcast.frontends.tensorflow.hlo.values import Value, assemble, leaves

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
    """TensorFlow's counters, and the weights that it carries along, are left to the loop pass."""

    def call(computation: int, carried: list[Tensor]) -> Any:
        return op.call(computation, assemble(op.proto.shape, iter(carried)))

    last = b.while_loop(
        lambda carried: call(_CONDITION, carried),
        lambda carried: leaves(call(_BODY, carried)),
        leaves(start),
    )
    return assemble(op.proto.shape, iter(last))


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
