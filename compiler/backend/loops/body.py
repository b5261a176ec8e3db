"""The body of a single-block loop, as the modulo scheduler sees it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from rowcast.backend import memory
from rowcast.backend.cfg import Loop
from rowcast.backend.mir import ADD, Access, Input, Op, Value
from rowcast.backend.slots import Slots
from rowcast.intrinsics.integers import ceil_div
from rowcast.intrinsics.opcode import Effect

_MOST_ACCESS_PAIRS = 60_000


class Source(NamedTuple):
    """A result of the body, made `distance` iterations before it is used."""

    value: Value
    distance: int


class Dependence(NamedTuple):
    """`other` is the place in the body of the op at the other end."""

    other: int
    latency: int
    distance: int


class Pointer(NamedTuple):
    """A stepped variable that serves only as a base. Offsets stand in for its steps, so it puts
    no constraint on the schedule."""

    start: Input
    step: int


@dataclass
class Body:
    ops: list[Op]
    pointers: dict[Input, Pointer]
    sources: dict[Input, Source] = field(default_factory=dict)
    """For every result and every parameter but the pointers."""
    starts: dict[Value, Input] = field(default_factory=dict)
    """What each of those parameters is in the first iteration."""
    maker: dict[Value, int] = field(default_factory=dict)
    users: dict[Value, list[tuple[int, int]]] = field(default_factory=dict)
    """For each result, the places that read it, each with a distance."""
    before: list[list[Dependence]] = field(default_factory=list)
    after: list[list[Dependence]] = field(default_factory=list)

    def depend(self, first: int, second: int, latency: int, distance: int) -> None:
        self.before[second].append(Dependence(first, latency, distance))
        self.after[first].append(Dependence(second, latency, distance))

    def invariants(self) -> dict[Value, None]:
        """The values that the loop reads and does not change, constants among them."""
        return {
            operand: None
            for op in self.ops
            for operand in op.inputs
            if isinstance(operand, Value)
            and operand not in self.sources
            and operand not in self.pointers
        }


def describe(loop: Loop, ops: list[Op], escaping: set[Input], slots: Slots) -> Body | None:
    """None if the loop cannot be pipelined. `escaping` are the values that are used after it."""
    if any(op.opcode.effect not in (Effect.NONE, Effect.LOAD, Effect.STORE) for op in ops):
        return None
    pointers, steps = _find_pointers(loop, ops, escaping)
    body = Body([op for op in ops if op not in steps], pointers)
    for place, op in enumerate(body.ops):
        body.before.append([])
        body.after.append([])
        for result in op.results:
            body.sources[result], body.maker[result] = Source(result, 0), place
            body.users[result] = []
    if not body.ops or not _trace_parameters(loop, body):
        return None
    for place, op in enumerate(body.ops):
        for operand in dict.fromkeys(op.inputs):
            if source := body.sources.get(operand):
                maker = body.maker[source.value]
                body.users[source.value].append((place, source.distance))
                body.depend(maker, place, slots.latency[body.ops[maker].opcode], source.distance)
    return body if _order_accesses(body, loop.header.scopes) else None


def _find_pointers(
    loop: Loop, ops: list[Op], escaping: set[Input]
) -> tuple[dict[Input, Pointer], set[Op]]:
    uses = Counter(operand for op in ops for operand in op.inputs)
    uses.update(loop.back_edge.arguments)
    bases = Counter(op.base for op in ops if op.access)
    additions: dict[Input, Op] = {op.results[0]: op for op in ops if op.opcode is ADD}
    pointers, steps = dict[Input, Pointer](), set()
    starts, nexts = loop.entry_edge.arguments, loop.back_edge.arguments
    for parameter, start, following in zip(loop.header.parameters, starts, nexts, strict=True):
        op = additions.get(following)
        if not op or op.inputs[0] is not parameter or not isinstance(op.inputs[1], int):
            continue
        only_a_base = uses[following] == 1 and uses[parameter] == bases[parameter] + 1 > 1
        if only_a_base and parameter not in escaping and following not in escaping:
            pointers[parameter] = Pointer(start, op.inputs[1])
            steps.add(op)
    return pointers, steps


def _trace_parameters(loop: Loop, body: Body) -> bool:
    """Follows each parameter back to a result of an earlier iteration. This fails for a value
    that feeds two parameters, and for parameters that are only passed round."""
    fed: dict[Input, Value] = {}
    starts, nexts = loop.entry_edge.arguments, loop.back_edge.arguments
    for parameter, start, following in zip(loop.header.parameters, starts, nexts, strict=True):
        if parameter not in body.pointers:
            body.starts[parameter], fed[following] = start, parameter
    traced = 0
    for result in body.maker:
        current, distance = result, 0
        while current in fed:
            current, distance, traced = fed[current], distance + 1, traced + 1
            body.sources[current] = Source(result, distance)
    return traced == len(body.starts)


def _order_accesses(body: Body, scopes: frozenset[str]) -> bool:
    """Accesses are compared in groups that share a base and their alias facts."""
    groups: dict[object, list[tuple[int, memory.Footprint, bool]]] = {}
    for place, op in enumerate(body.ops):
        if op.access:
            if op.access.volatile:
                return False
            mark, stores = memory.footprint(op), op.opcode.effect is Effect.STORE
            key = mark.base, stores, mark.access.target, mark.access.scopes, mark.access.noalias
            groups.setdefault(key, []).append((place, mark, stores))
    listed, pairs = list(groups.values()), 0
    hulls = [_hull([mark for _, mark, _ in group], scopes) for group in listed]
    for number, group in enumerate(listed):
        for other, hull in zip(listed[: number + 1], hulls, strict=False):
            if (group[0][2] or other[0][2]) and memory.may_alias(hulls[number], hull):
                pairs += len(group) * len(other)
                if pairs > _MOST_ACCESS_PAIRS:
                    return False
                for place, mark, _ in group:
                    for other_place, other_mark, _ in other:
                        if other_place < place:
                            _order_pair(body, other_place, other_mark, place, mark)
                        elif other is not group:
                            _order_pair(body, place, mark, other_place, other_mark)
    return True


def _hull(marks: list[memory.Footprint], scopes: frozenset[str]) -> Access:
    access = marks[0].access
    low, high = min(mark.access.low for mark in marks), max(mark.access.high for mark in marks)
    return access._replace(low=low, high=high, noalias=access.noalias - scopes)


def _order_pair(
    body: Body, early: int, first: memory.Footprint, late: int, second: memory.Footprint
) -> None:
    forward, backward = 0, 1
    base = first.base
    if base == second.base and not (isinstance(base, Value) and base in body.sources):
        step = body.pointers[base].step if isinstance(base, Value) and base in body.pointers else 0
        forward, backward = _distance(first, second, step, 0), _distance(second, first, step, 1)
    if forward >= 0:
        body.depend(early, late, 1, forward)
    if backward >= 0:
        body.depend(late, early, 1, backward)


def _distance(first: memory.Footprint, second: memory.Footprint, step: int, least: int) -> int:
    """The fewest iterations, from `least`, after which `second` meets `first`; -1 if none do."""
    low, high = first.start - second.end, first.end - second.start
    if step < 0:
        low, high, step = -high, -low, -step
    distance = max(least, low // step + 1) if step else least
    return distance if low < distance * step < high else -1


def recurrence_bound(body: Body) -> int:
    """The longest latency, for each iteration it spans, of a cycle with one backward edge."""
    bound = 1
    for head, dependences in enumerate(body.before):
        closing = [each for each in dependences if each.other >= head]
        if not closing:
            continue
        reach = {head: 0}
        for place in range(head, max(each.other for each in closing)):
            if place in reach:
                for other, latency, distance in body.after[place]:
                    if not distance:
                        reach[other] = max(reach.get(other, 0), reach[place] + latency)
        for tail, latency, distance in closing:
            if tail in reach:
                bound = max(bound, ceil_div(reach[tail] + latency, distance))
    return bound
