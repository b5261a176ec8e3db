"""The body of a single-block loop, as the modulo scheduler sees it."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from rowcast.intrinsics.opcode import Effect
from rowcast.support.integers import ceil_div
from rowcast.targets.dsp.backend import memory
from rowcast.targets.dsp.backend.cfg import Loop
from rowcast.targets.dsp.backend.mir import ADD, Access, Input, Op, Value
from rowcast.targets.dsp.backend.slots import Slots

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
    for parameter, start, following in loop.carried():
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
    for parameter, start, following in loop.carried():
        if parameter not in body.pointers:
            body.starts[parameter], fed[following] = start, parameter
    traced = 0
    for result in body.maker:
        current, distance = result, 0
        while current in fed:
            current, distance, traced = fed[current], distance + 1, traced + 1
            body.sources[current] = Source(result, distance)
    return traced == len(body.starts)


class _Site(NamedTuple):
    """An access, and its place in the body."""

    place: int
    mark: memory.Footprint


class _Group(NamedTuple):
    """Loads or stores that share a base and their alias facts."""

    sites: list[_Site]
    stores: bool
    hull: Access


def _order_accesses(body: Body, scopes: frozenset[str]) -> bool:
    """False if an access is volatile, or too many pairs of them may meet."""
    if any(op.access and op.access.volatile for op in body.ops):
        return False
    groups, pairs = _groups(body, scopes), 0
    for number, group in enumerate(groups):
        for other in groups[: number + 1]:
            if not (group.stores or other.stores) or not memory.may_alias(group.hull, other.hull):
                continue
            pairs += len(group.sites) * len(other.sites)
            if pairs > _MOST_ACCESS_PAIRS:
                return False
            for site, other_site in itertools.product(group.sites, other.sites):
                if other_site.place < site.place:
                    _order_pair(body, other_site, site)
                elif other is not group:
                    _order_pair(body, site, other_site)
    return True


def _groups(body: Body, scopes: frozenset[str]) -> list[_Group]:
    alike: dict[tuple[bool, object], list[_Site]] = {}
    for place, op in enumerate(body.ops):
        if op.access:
            mark = memory.footprint(op)
            facts = mark.base, mark.access.target, mark.access.scopes, mark.access.noalias
            alike.setdefault((op.opcode.effect is Effect.STORE, facts), []).append(
                _Site(place, mark)
            )
    return [_Group(sites, stores, _hull(sites, scopes)) for (stores, _), sites in alike.items()]


def _hull(sites: list[_Site], scopes: frozenset[str]) -> Access:
    accesses = [site.mark.access for site in sites]
    low, high = min(each.low for each in accesses), max(each.high for each in accesses)
    return accesses[0]._replace(low=low, high=high, noalias=accesses[0].noalias - scopes)


def _order_pair(body: Body, early: _Site, late: _Site) -> None:
    forward: int | None = 0
    backward: int | None = 1
    base = early.mark.base
    if base == late.mark.base and not (isinstance(base, Value) and base in body.sources):
        step = body.pointers[base].step if isinstance(base, Value) and base in body.pointers else 0
        forward = _distance(early.mark, late.mark, step, 0)
        backward = _distance(late.mark, early.mark, step, 1)
    if forward is not None:
        body.depend(early.place, late.place, 1, forward)
    if backward is not None:
        body.depend(late.place, early.place, 1, backward)


def _distance(
    first: memory.Footprint, second: memory.Footprint, step: int, least: int
) -> int | None:
    """The fewest iterations, from `least`, after which `second` meets `first`, if it ever does."""
    low, high = first.start - second.end, first.end - second.start
    if step < 0:
        low, high, step = -high, -low, -step
    distance = max(least, low // step + 1) if step else least
    return distance if low < distance * step < high else None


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
