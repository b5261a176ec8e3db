"""Gives registers to the values of a pipelined loop, such that its kernel needs no copies.

The machine's registers do not rotate. So the kernel holds enough copies of the body for the
longest lifetime, and each value of each copy is an arc on the circle of the kernel's cycles.
Arcs that do not overlap may share a colour, that is, a register.
"""

from dataclasses import dataclass
from typing import NamedTuple

from rowcast.support.integers import ceil_div
from rowcast.targets.dsp.backend.loops.body import Body, Source
from rowcast.targets.dsp.backend.mir import FILES, Value

_MOST_COPIES = 16
_CUTS = 5


@dataclass
class Colouring:
    copies: int
    colours: dict[tuple[Value, int], int]
    """By a result of the body and the copy that makes it."""
    registers: dict[str, int]


class _Arc(NamedTuple):
    start: int
    end: int
    value: Value
    copy: int


@dataclass(slots=True, order=True)
class _Gap:
    """The cycles in which a colour is free."""

    until: int
    since: int
    colour: int


def colour(body: Body, times: list[int], interval: int, budget: dict[str, int]) -> Colouring | None:
    """None if the schedule needs more registers than `budget`."""
    lifetimes = {}
    for value, place in body.maker.items():
        ends = [times[user] + distance * interval for user, distance in body.users[value]]
        lifetimes[value] = max(ends, default=times[place] + 1) - times[place]
    if not _fits_at_every_cycle(body, times, interval, lifetimes, budget):
        return None
    fewest = ceil_div(max(lifetimes.values(), default=1), interval)
    chains = _accumulators(body, times)
    for copies in sorted({fewest, fewest + 1, fewest + 2, 2 * fewest}):
        if copies > _MOST_COPIES:
            break
        colouring = _colour_accumulators(chains, copies)
        arcs: dict[str, list[_Arc]] = {file: [] for file in FILES}
        for value, lifetime in lifetimes.items():
            if (value, 0) in colouring.colours:
                continue
            for copy in range(copies):
                start = times[body.maker[value]] % interval + copy * interval
                arcs[value.file].append(_Arc(start, start + lifetime, value, copy))
        if all(_add_colours(colouring, arcs[file], interval, file, budget[file]) for file in FILES):
            return colouring
    return None


def _colour_accumulators(chains: list[list[Value]], copies: int) -> Colouring:
    """Each chain has one register, in every copy."""
    colouring = Colouring(copies, {}, dict.fromkeys(FILES, 0))
    for chain in chains:
        file = chain[0].file
        for value in chain:
            for copy in range(copies):
                colouring.colours[value, copy] = colouring.registers[file]
        colouring.registers[file] += 1
    return colouring


def _add_colours(
    colouring: Colouring, arcs: list[_Arc], interval: int, file: str, budget: int
) -> bool:
    first = colouring.registers[file]
    colours = _colour_circle(arcs, colouring.copies * interval, budget - first)
    if colours is None:
        return False
    for arc, number in zip(arcs, colours, strict=True):
        colouring.colours[arc.value, arc.copy] = first + number
    colouring.registers[file] += max(colours, default=-1) + 1
    return True


def _fits_at_every_cycle(
    body: Body, times: list[int], interval: int, lifetimes: dict[Value, int], budget: dict[str, int]
) -> bool:
    changes = {file: [0] * interval for file in FILES}
    for value, lifetime in lifetimes.items():
        start = times[body.maker[value]] % interval
        laps, end = divmod(start + lifetime, interval)
        change = changes[value.file]
        change[0] += laps
        change[start] += 1
        change[end] -= 1
    for file, change in changes.items():
        live = 0
        for difference in change:
            live += difference
            if live > budget[file]:
                return False
    return True


def _accumulators(body: Body, times: list[int]) -> list[list[Value]]:
    """Cycles of values, each made just as the one before it dies, which fill one register."""
    chains, taken = [], set()
    for parameter in body.starts:
        last, distance = body.sources[parameter]
        chain, current = [], last
        while distance == 1 and current not in taken:
            chain.append(current)
            dying = _dying_operands(body, times, current)
            if (last, 1) in dying:
                chains.append(chain)
                taken.update(chain)
                break
            if not dying or dying[0].distance:
                break
            current = dying[0].value
    return chains


def _dying_operands(body: Body, times: list[int], result: Value) -> list[Source]:
    """The operands whose register a result could take over."""
    place = body.maker[result]
    op = body.ops[place]
    # The first result of a double-width product continues its first input, and so on.
    operands = op.inputs if len(op.results) == 1 else [op.inputs[op.results.index(result)]]
    sources = (body.sources[operand] for operand in operands if operand in body.sources)
    return [
        source
        for source in sources
        if source.value.file == result.file
        and _dies_at(body, times, source.value, place, source.distance)
    ]


def _dies_at(body: Body, times: list[int], value: Value, place: int, distance: int) -> bool:
    return all(
        user_distance <= distance and (times[user] < times[place] or user == place)
        for user, user_distance in body.users[value]
    )


def _colour_circle(arcs: list[_Arc], circle: int, most: int) -> list[int] | None:
    """A colour below `most` for each arc. The circle is cut at several places and read in both
    directions, as the greedy colouring can be unlucky at any one."""
    for cut in sorted({circle * share // _CUTS for share in range(_CUTS)}):
        for starts in ([arc.start - cut for arc in arcs], [cut - arc.end for arc in arcs]):
            spans = [
                (start % circle, start % circle + arc.end - arc.start)
                for start, arc in zip(starts, arcs, strict=True)
            ]
            if (colours := _colour_spans(spans, circle, most)) is not None:
                return colours
    return None


def _colour_spans(spans: list[tuple[int, int]], circle: int, most: int) -> list[int] | None:
    """Spans that cross the cut come first. The rest fill the gaps that those leave."""
    colours = [-1] * len(spans)
    gaps: list[_Gap] = []
    for number, (start, end) in enumerate(spans):
        if end > circle:
            colours[number] = len(gaps)
            gaps.append(_Gap(start, end - circle, len(gaps)))
    gaps.sort()
    for number in sorted(range(len(spans)), key=lambda at: (spans[at][0], -spans[at][1])):
        start, end = spans[number]
        if end > circle:
            continue
        for gap in gaps:
            if gap.since <= start and end <= gap.until:
                break
        else:
            gap = _Gap(circle, 0, len(gaps))
            gaps.append(gap)
            if len(gaps) > most:
                return None
        gap.since, colours[number] = end, gap.colour
    return colours if len(gaps) <= most else None
