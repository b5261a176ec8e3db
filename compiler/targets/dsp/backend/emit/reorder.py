"""Another order for a block: longest dependence chain first, as far as the registers allow.

Source order finishes one chain before it starts the next. That needs few registers, but a block
of long chains, such as the gates of a recurrent cell, runs faster with them interleaved.
"""

from collections import deque
from typing import NamedTuple

from rowcast.intrinsics.opcode import Effect
from rowcast.targets.dsp.backend import memory
from rowcast.targets.dsp.backend.list_scheduler import Name, Task, list_schedule
from rowcast.targets.dsp.backend.mir import Op, Value, variables
from rowcast.targets.dsp.backend.slots import Slots

_MOVABLE = (Effect.NONE, Effect.LOAD, Effect.STORE)
_LONGEST_RUN = 1000
_SHORTEST_RUN = 16
_REMEMBERED_ACCESSES = 48
_BUDGET = {"r": 24, "v": 26, "m": 6}
"""The rest of the registers are for constants."""


class Strategy(NamedTuple):
    pace: float
    """Chains are due to end in source order, this many cycles apart for each op between them."""
    reach: int
    """How many cycles before it is due an op may take a register."""


STRATEGIES = (Strategy(0.5, 30), Strategy(0, 12))
"""A few chains at a time, which suits many; and all at once, which suits few."""


def by_critical_path(
    ops: list[Op], live_out: set[Value], strategy: Strategy, slots: Slots
) -> list[Op]:
    """Reorders each run of ops between calls and transfers."""
    live, end = set(live_out), len(ops)
    runs: list[list[Op]] = []
    while end:
        start = end
        while start and end - start < _LONGEST_RUN and _can_move(ops[start - 1]):
            start -= 1
        run = ops[min(start, end - 1) : end]
        runs.append(_reorder(run, live, strategy, slots) if len(run) >= _SHORTEST_RUN else run)
        for op in reversed(run):
            live.difference_update(op.results)
            live.update(variables(op.inputs))
        end -= len(run)
    return [op for run in reversed(runs) for op in run]


def _can_move(op: Op) -> bool:
    """A post-increment must stay the last use of its pointer."""
    return op.opcode.effect in _MOVABLE and not op.step


def _reorder(ops: list[Op], live: set[Value], strategy: Strategy, slots: Slots) -> list[Op]:
    needs = slots.balanced_needs([op.opcode for op in ops])
    tasks: list[Task] = []
    maker: dict[Value, int] = {}
    for place, op in enumerate(ops):
        operands = variables(op.inputs)
        reads = [Name(each.file, each) for each in operands]
        writes = [Name(each.file, each) for each in op.results]
        tasks.append(Task(needs[op.opcode], slots.need[op.opcode], reads, writes))
        for source in (maker[each] for each in operands if each in maker):
            tasks[source].after.append((place, slots.latency[ops[source].opcode]))
        maker.update(dict.fromkeys(op.results, place))
    _order_accesses(ops, tasks)
    for place, task in reversed(list(enumerate(tasks))):
        dues = (tasks[later].due - latency for later, latency in task.after)
        task.due = min(dues, default=place * strategy.pace)
    lasting = {Name(value.file, value) for value in live}
    cycles = list_schedule(tasks, lasting, _BUDGET, slots.empty, strategy.reach)
    return [ops[place] for place in sorted(range(len(ops)), key=cycles.__getitem__)]


def _order_accesses(ops: list[Op], tasks: list[Task]) -> None:
    """An access is compared with the recent ones. Older ones are taken to conflict with it, which
    a chain through them says in few edges."""
    # Both are by whether the access writes.
    recent: dict[bool, deque[tuple[int, memory.Footprint]]] = {False: deque(), True: deque()}
    forgotten: dict[bool, int] = {}
    for place, op in enumerate(ops):
        if not op.access:
            continue
        mark, writes = memory.footprint(op), op.opcode.effect is Effect.STORE or op.access.volatile
        rivals = (False, True) if writes else (True,)
        for rival in rivals:
            conflicts = [other for other, its in recent[rival] if memory.may_overlap(mark, its)]
            if rival in forgotten:
                conflicts.append(forgotten[rival])
            for other in conflicts:
                tasks[other].after.append((place, 1))
        recent[writes].append((place, mark))
        if len(recent[writes]) > _REMEMBERED_ACCESSES:
            oldest, _ = recent[writes].popleft()
            if writes in forgotten:
                tasks[forgotten[writes]].after.append((oldest, 0))
            forgotten[writes] = oldest
