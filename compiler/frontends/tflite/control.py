"""Loops, branches and variables."""

from dataclasses import replace

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.limits import MAX_UNROLLED_ITERATIONS
from rowcast.frontends.tflite.interpreter import Variables
from rowcast.frontends.tflite.node import Node, moves
from rowcast.intrinsics.errors import ModelError, UnsupportedError


@moves("IF")
def _if(node: Node, flag: Tensor, *operands: Tensor) -> list[Tensor]:
    return b.cond(
        flag,
        lambda: node.interpreter.call(node.option("then_subgraph_index"), operands),
        lambda: node.interpreter.call(node.option("else_subgraph_index"), operands),
    )


@moves("WHILE")
def _while(node: Node, *initial: Tensor) -> list[Tensor]:
    """A loop stays a loop, unless its body needs the counter's value to know its shapes."""
    try:
        with b.Graph() as scratch:
            trial = replace(node.interpreter, variables=Variables(scratch))
            stand_ins = [
                scratch.input(str(number), x.shape, x.dtype)
                if isinstance(x, Tensor) and x.array is None
                else x
                for number, x in enumerate(initial)
            ]
            _rolled(replace(node, interpreter=trial), stand_ins)
    except ModelError:
        return _unrolled(node, list(initial))
    return _rolled(node, list(initial))


def _rolled(node: Node, initial: list[Tensor]) -> list[Tensor]:
    condition, body = node.option("cond_subgraph_index"), node.option("body_subgraph_index")
    graph = node.interpreter.model.subgraphs[body]
    ports = zip(graph.inputs, graph.outputs, strict=True)
    changing = [position for position, (before, after) in enumerate(ports) if before != after]

    def whole(carried: list[Tensor]) -> list[Tensor]:
        changed = dict(zip(changing, carried, strict=True))
        return [changed.get(position, x) for position, x in enumerate(initial)]

    def step(carried: list[Tensor]) -> list[Tensor]:
        results = node.interpreter.call(body, whole(carried))
        return [results[position] for position in changing]

    def proceeds(carried: list[Tensor]) -> Tensor:
        flag: Tensor = node.interpreter.call(condition, whole(carried))[0]
        return flag

    return whole(b.while_loop(proceeds, step, [initial[position] for position in changing]))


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
    parts = [node.option(key, None) for key in ("container", "shared_name")]
    return "/".join(part.decode(errors="replace") for part in parts if part)


@moves("READ_VARIABLE")
def _read(node: Node, name: str) -> Tensor:
    return node.interpreter.variables.read(name, node.outputs[0])


@moves("ASSIGN_VARIABLE")
def _assign(node: Node, name: str, value: Tensor) -> list[Tensor]:
    node.interpreter.assign(name, value)
    return []


@moves("CALL_ONCE")
def _initialise(node: Node) -> list[Tensor]:
    """Runs at compile time: what it assigns is the state's initial value."""
    variables = node.interpreter.variables
    graph = node.interpreter.model.subgraphs[node.option("init_subgraph_index")]
    if variables.current or any(operator.name == node.name for operator in graph.operators):
        raise UnsupportedError("CALL_ONCE is supported only before any use of a variable")
    node.interpreter.run(graph, {}, [])
    for name, value in variables.current.items():
        node.known(value, "initial values")
        variables.initial[name] = value.array
    variables.current.clear()
    return []
