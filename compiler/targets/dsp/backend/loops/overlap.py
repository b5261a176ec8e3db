"""Two-stage pipelining, for bodies too long and too tight to be placed in a modulo table.

One iteration is scheduled alone and cut in two at some cycle. The second part of one iteration
and the first part of the next then make one block, which is list scheduled, and its length is the
interval. Where registers or slots run short the interval grows a little, instead of failing.
"""

from rowcast.support.integers import ceil_div
from rowcast.targets.dsp.backend.list_scheduler import Name, Task, list_schedule
from rowcast.targets.dsp.backend.loops.body import Body
from rowcast.targets.dsp.backend.slots import Slots

_REACH = 3
"""Anything that takes a register further ahead of its time starves what is due now."""


def overlap(
    body: Body, alone: list[int], cut: int, pace: int, budget: dict[str, int], slots: Slots
) -> tuple[list[int], int]:
    """The times and the interval. `alone` has the times of one iteration by itself, and `pace`
    is the interval to aim for."""
    stages = [int(time >= cut) for time in alone]
    order = sorted(
        range(len(alone)),
        key=lambda place: (
            -stages[place],
            alone[place],
            bool(body.ops[place].results),
            bool(body.ops[place].access),
        ),
    )
    position = {place: number for number, place in enumerate(order)}
    needs = slots.balanced_needs([op.opcode for op in body.ops])
    tasks = []
    for place in order:
        op, stage = body.ops[place], stages[place]
        sources = (body.sources.get(operand) for operand in dict.fromkeys(op.inputs))
        reads = [
            Name(each.value.file, (each.value, stage + each.distance)) for each in sources if each
        ]
        writes = [Name(result.file, (result, stage)) for result in op.results]
        task = Task(needs[op.opcode], slots.need[op.opcode], reads, writes)
        task.due = alone[place] - cut + (0 if stage else pace)
        for other, latency, distance in body.before[place]:
            if not distance and stages[other] < stage:
                task.release = max(task.release, alone[other] + latency - cut)
        for other, latency, distance in body.after[place]:
            if distance + stages[other] == stage:
                task.after.append((position[other], latency))
        tasks.append(task)
    lasting: set[Name] = set()
    for value, users in body.users.items():
        oldest = max((stages[user] + distance for user, distance in users), default=0)
        ages = range(stages[body.maker[value]], oldest)
        lasting.update(Name(value.file, (value, age)) for age in ages)
    cycles = list_schedule(tasks, lasting, budget, slots.empty, _REACH)
    cycle_of = [cycles[position[place]] for place in range(len(alone))]
    interval = max(cycles) + 1
    for place, dependences in enumerate(body.after):
        for other, latency, distance in dependences:
            if laps := distance + stages[other] - stages[place]:
                shortfall = cycle_of[place] + latency - cycle_of[other]
                interval = max(interval, ceil_div(shortfall, laps))
    times = [cycle + stage * interval for cycle, stage in zip(cycle_of, stages, strict=True)]
    return times, interval
