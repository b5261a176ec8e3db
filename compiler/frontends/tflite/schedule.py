"""Which operators must be built, and which subgraphs they call."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache

from rowcast.frontends.limits import MAX_NESTING, MAX_NODES
from rowcast.frontends.tflite.model import Model, Operator, Subgraph
from rowcast.frontends.tflite.variables import uses_by_operator
from rowcast.support.errors import LimitError


def live_operators(
    model: Model, graph: Subgraph, given: Collection[int], wanted: Collection[int]
) -> list[Operator]:
    """Those that the wanted tensors depend on, in this call or, through a variable, a later one."""
    uses = uses_by_operator(model, graph, {})
    read: set[str] = set()
    while True:
        assigning = {operator for operator, own in uses.items() if read & own.assigned.keys()}
        live = _needed(graph, given, wanted, assigning)
        before, read = read, {name for operator in live for name in uses[operator].read}
        if read == before:
            return live


def called_operators(model: Model, graph: Subgraph) -> list[Operator]:
    """In a subgraph that is called, every assignment counts."""
    assigning = {operator for operator in graph.operators if _has_effect(model, graph, operator)}
    return _needed(graph, graph.inputs, graph.outputs, assigning)


def _needed(
    graph: Subgraph, given: Iterable[int], wanted: Iterable[int], kept: Collection[Operator]
) -> list[Operator]:
    stops = set(given)
    needed, live = set(wanted) - stops, []
    for operator in reversed(graph.operators):
        if operator in kept or needed.intersection(operator.outputs):
            needed |= set(operator.inputs) - stops
            live.append(operator)
    return live[::-1]


def with_called(
    model: Model, graph: Subgraph, operators: Iterable[Operator]
) -> Iterator[tuple[Subgraph, Operator]]:
    """The operators and, once each, those of the subgraphs below them, with their owners."""
    pending = [(graph, operator) for operator in operators][::-1]
    seen = set()
    while pending:
        owner, operator = pending.pop()
        yield owner, operator
        for index in operator.called:
            if index not in seen:
                seen.add(index)
                called = model.subgraphs[index]
                pending += [(called, inner) for inner in reversed(called.operators)]


def check_size(model: Model, index: int) -> None:
    """Refuses a subgraph that is too large once its calls are inlined, without inlining them."""

    @cache
    def size(index: int, depth: int) -> int:
        if depth > MAX_NESTING:
            raise LimitError(
                f"subgraphs are nested more than {MAX_NESTING} deep, or one calls itself"
            )
        total = 0
        for operator in model.subgraphs[index].operators:
            builds = 2 if operator.name == "WHILE" else 1  # A loop is tried before it is built.
            total += 1 + builds * sum(size(called, depth + 1) for called in operator.called)
        return total

    if (total := size(index, 0)) > MAX_NODES:
        raise LimitError(f"the model expands to {total:,} operators; the limit is {MAX_NODES:,}")


def _has_effect(model: Model, graph: Subgraph, operator: Operator) -> bool:
    """An operator without results is there for what it assigns."""
    return any(not inner.outputs for _, inner in with_called(model, graph, [operator]))
