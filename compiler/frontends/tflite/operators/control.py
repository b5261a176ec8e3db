"""Loops, branches and variables."""

from dataclasses import replace
from functools import partial

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import highest
from rowcast.frontends.limits import MAX_UNROLLED_ITERATIONS
from rowcast.frontends.tflite.node import Node, moves
from rowcast.frontends.tflite.variables import Variables, handle_name, uses_in_call
from rowcast.support.errors import ModelError, UnsupportedError


@moves("IF")
def _if(node: Node, flag: Tensor, *operands: Tensor) -> list[Tensor]:
    """The variables that either branch assigns are further results."""
    model, variables = node.interpreter.model, node.interpreter.variables
    branches = node.option("then_subgraph_index"), node.option("else_subgraph_index")
    then, otherwise = (uses_in_call(model, index, operands).assigned for index in branches)
    assigned = then | otherwise
    before = variables.read_all(assigned)

    def branch(index: int) -> list[Tensor]:
        variables.assign_all(assigned, before)
        return node.interpreter.call(index, operands) + variables.read_all(assigned)

    results = b.cond(flag, *(partial(branch, index) for index in branches))
    variables.assign_all(assigned, results[len(node.outputs) :])
    return results[: len(node.outputs)]


@moves("STABLEHLO_COMPOSITE")
def _composite(node: Node, *operands: Tensor) -> list[Tensor]:
    """A named group of operators. Its name and attributes only help delegates to recognise it."""
    labels = "name", "version", "composite_attributes", "composite_attributes_format"
    node.operator.options.ignore(*labels)
    return node.interpreter.call(node.option("decomposition_subgraph_index"), operands)


@moves("WHILE")
def _while(node: Node, *initial: Tensor) -> list[Tensor]:
    """A loop stays a loop, unless its body needs the counter's value to know its shapes."""
    model, variables = node.interpreter.model, node.interpreter.variables
    if uses_in_call(model, node.option("cond_subgraph_index"), initial).assigned:
        raise UnsupportedError("a loop whose condition assigns a variable is not supported")
    blanks = {name: np.zeros(x.shape, x.dtype) for name, x in variables.current.items()}
    try:
        with b.Graph() as scratch:
            trial = node.interpreter.with_variables(Variables(scratch, variables.initial | blanks))
            stand_ins = [
                scratch.input(str(number), tuple(map(highest, x.shape)), x.dtype)
                if isinstance(x, Tensor) and x.array is None
                else x
                for number, x in enumerate(map(_at_most, initial))
            ]
            _rolled(replace(node, interpreter=trial), stand_ins)
    except ModelError:
        return _unrolled(node, list(initial))
    return _rolled(node, list(initial))


def _at_most(x: Tensor) -> Tensor:
    """Sizes belong to the true graph, so the trial takes their upper bounds."""
    if not isinstance(x, Tensor) or x.sizes is None:
        return x
    return b.constant(np.frompyfunc(highest, 1, 1)(x.sizes), x.dtype)


def _rolled(node: Node, initial: list[Tensor]) -> list[Tensor]:
    """The loop carries the operands that its body changes, then the variables that it assigns."""
    condition, body = node.option("cond_subgraph_index"), node.option("body_subgraph_index")
    graph = node.interpreter.model.subgraphs[body]
    ports = zip(graph.inputs, graph.outputs, strict=True)
    changing = [position for position, (before, after) in enumerate(ports) if before != after]
    variables = node.interpreter.variables
    assigned = uses_in_call(node.interpreter.model, body, initial).assigned

    def unpack(carried: list[Tensor]) -> list[Tensor]:
        variables.assign_all(assigned, carried[len(changing) :])
        changed = dict(zip(changing, carried, strict=False))
        return [changed.get(position, x) for position, x in enumerate(initial)]

    def pack(operands: list[Tensor]) -> list[Tensor]:
        return [operands[position] for position in changing] + variables.read_all(assigned)

    def step(carried: list[Tensor]) -> list[Tensor]:
        return pack(node.interpreter.call(body, unpack(carried)))

    def proceeds(carried: list[Tensor]) -> Tensor:
        flag: Tensor = node.interpreter.call(condition, unpack(carried))[0]
        return flag

    return unpack(b.while_loop(proceeds, step, pack(initial)))


def _unrolled(node: Node, state: list[Tensor]) -> list[Tensor]:
    for _ in range(MAX_UNROLLED_ITERATIONS + 1):
        (flag,) = node.interpreter.call(node.option("cond_subgraph_index"), state)
        if flag.array is not None and not flag.array.all():
            return state
        state = node.interpreter.call(node.option("body_subgraph_index"), state)
        if flag.array is None:
            break
    raise UnsupportedError(
        "the loop's shapes change from trip to trip, and it does not end "
        f"within {MAX_UNROLLED_ITERATIONS} trips known at compile time"
    )


@moves("VAR_HANDLE")
def _handle(node: Node) -> str:
    return handle_name(node.operator)


@moves("READ_VARIABLE")
def _read(node: Node, name: str) -> Tensor:
    return node.interpreter.variables.read(name, node.outputs[0])


@moves("ASSIGN_VARIABLE")
def _assign(node: Node, name: str, value: Tensor) -> list[Tensor]:
    node.interpreter.variables.current[name] = value
    return []


@moves("CALL_ONCE")
def _initialise(node: Node) -> list[Tensor]:
    """Runs at compile time: what it assigns is the state's initial value."""
    variables = node.interpreter.variables
    index = node.option("init_subgraph_index")
    graph = node.interpreter.model.subgraphs[index]
    if variables.current or any(operator.name == node.name for operator in graph.operators):
        raise UnsupportedError("CALL_ONCE is supported only before any use of a variable")
    node.interpreter.call(index, [])
    for name, value in variables.current.items():
        if value.array is None:
            raise UnsupportedError(f"the initial value of {name!r} must be a constant")
        variables.initial[name] = value.array
    variables.current.clear()
    return []
