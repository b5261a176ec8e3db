"""Gives registers to the values of a pipelined loop, such that its kernel needs no copies.

The machine's registers do not rotate. So the kernel holds enough copies of the body for the
longest lifetime, and each value of each copy is an arc on the circle of the kernel's cycles.
Arcs that do not overlap may share a colour, that is, a register.
"""

from dataclasses import dataclass
from typing import NamedTuple

from rowcast.backend.loops.body import Body
from rowcast.backend.mir import FILES, Value

_MOST_COPIES = 16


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


def colour(body: Body, times: list[int], interval: int, budget: dict[str, int]) -> Colouring | None:
    """None if the schedule needs more registers than `budget`."""
    lifetimes = {}
    for value, place in body.maker.items():
        ends = [times[user] + distance * interval for user, distance in body.users[value]]
        lifetimes[value] = max(ends, default=times[place] + 1) - times[place]
    if not _fits_at_every_cycle(body, times, interval, lifetimes, budget):
        return None
    fewest = -(-max(lifetimes.values(), default=1) // interval)
    chains = _accumulators(body, times)
    for copies in sorted({fewest, fewest + 1, fewest + 2, 2 * fewest}):
        if copies > _MOST_COPIES:
            break
        colouring = Colouring(copies, {}, dict.fromkeys(FILES, 0))
        for chain in chains:
            file = chain[0].file
            for value in chain:
                for copy in range(copies):
                    colouring.colours[value, copy] = colouring.registers[file]
            colouring.registers[file] += 1
        arcs: dict[str, list[_Arc]] = {file: [] for file in FILES}
        for value, lifetime in lifetimes.items():
            for copy in range(copies if (value, 0) not in colouring.colours else 0):
                start = times[body.maker[value]] % interval + copy * interval
                arcs[value.file].append(_Arc(start, start + lifetime, value, copy))
        for file in FILES:
            _colour_arcs(arcs[file], copies * interval, colouring, file)
        if all(colouring.registers[file] <= budget[file] for file in FILES):
            return colouring
    return None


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
            place = body.maker[current]
            op = body.ops[place]
            # The first result of a double-width product continues its first input, and so on.
            candidates = (
                op.inputs if len(op.results) == 1 else [op.inputs[op.results.index(current)]]
            )
            dying = [
                source
                for operand in candidates
                if (source := body.sources.get(operand))
                and source.value.file == last.file
                and _dies_at(body, times, source.value, place, source.distance)
            ]
            if (last, 1) in dying:
                chains.append(chain)
                taken.update(chain)
            if (last, 1) in dying or not dying or dying[0].distance:
                break
            current = dying[0].value
    return chains


def _dies_at(body: Body, times: list[int], value: Value, place: int, distance: int) -> bool:
    return all(
        user_distance <= distance and (times[user] < times[place] or user == place)
        for user, user_distance in body.users[value]
    )


def _colour_arcs(arcs: list[_Arc], circle: int, colouring: Colouring, file: str) -> None:
    """Arcs that cross the kernel's end come first. The rest fill the gaps that those leave."""
    first = colouring.registers[file]
    gaps: list[list[int]] = []
    for arc in arcs:
        if arc.end >= circle:
            colouring.colours[arc.value, arc.copy] = first + len(gaps)
            gaps.append([arc.end - circle, arc.start])
    for start, end, value, copy in sorted(arcs, key=lambda arc: (arc.start, -arc.end)):
        if end >= circle:
            continue
        fitting = [(gap[1], n) for n, gap in enumerate(gaps) if gap[0] <= start and end <= gap[1]]
        if fitting:
            _, chosen = min(fitting)
            gaps[chosen][0] = end
        else:
            chosen = len(gaps)
            gaps.append([end, circle])
        colouring.colours[value, copy] = first + chosen
    colouring.registers[file] += len(gaps)
