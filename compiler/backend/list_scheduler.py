"""List scheduling, cycle by cycle, that cannot run out of registers.

The tasks come in an order that is known to fit the registers. The scheduler keeps the pressure at
every point of what remains of that order, and lets a task go early only if, with its result alive
that much longer, the rest would still fit. So the first remaining task can always go.
"""

from bisect import insort
from collections.abc import Hashable
from dataclasses import dataclass, field

from rowcast.backend.mir import FILES
from rowcast.backend.slots import OVERUSED

Name = tuple[str, Hashable]
"""A value: its register file, and anything that tells it from the others."""

_CANDIDATES = 24


@dataclass(slots=True)
class Task:
    need: int
    """The slots that it takes, as `Slots.need` gives them."""
    fallback: int
    """What it takes instead, if `need` cannot be had and nothing else wants the slots."""
    reads: list[Name]
    writes: list[Name]
    due: float = 0
    """Of the tasks that are ready, those due soonest go first."""
    release: int = 0
    after: list[tuple[int, int]] = field(default_factory=list)
    """The later tasks that depend on it, each with a latency."""


class _Pressure:
    def __init__(self, tasks: list[Task], lasting: set[Name], budget: dict[str, int]) -> None:
        self._tasks, self._budget = tasks, budget
        self._readers: dict[Name, list[int]] = {}
        self._before = {file: [0] * (len(tasks) + 1) for file in FILES}
        """How many values are alive before each task, if the remaining ones go in order."""
        count = {file: sum(name[0] == file for name in lasting) for file in FILES}
        for place in reversed(range(len(tasks) + 1)):
            for name in tasks[place].writes if place < len(tasks) else ():
                count[name[0]] -= name in lasting or name in self._readers
            for name in tasks[place].reads if place < len(tasks) else ():
                if name not in lasting:
                    count[name[0]] += name not in self._readers
                    self._readers.setdefault(name, []).append(place)
            for file, profile in self._before.items():
                profile[place] = count[file]

    def growth(self, place: int) -> int:
        """How many more registers of its result's file are taken once a task has gone."""
        task = self._tasks[place]
        if not task.writes:
            return 0
        file, growth = task.writes[0][0], len(task.writes)
        for name in task.reads:
            if name[0] == file and len(self._readers.get(name, ())) == 1:
                growth -= 1
        return growth

    def allows(self, front: int, place: int, growth: int) -> bool:
        file = self._tasks[place].writes[0][0]
        return max(self._before[file][front : place + 1]) + growth <= self._budget[file]

    def take(self, front: int, place: int) -> None:
        task, end = self._tasks[place], place + 1
        changes = [(name[0], front, 1) for name in task.writes]
        for name in task.reads:
            if readers := self._readers.get(name):
                if readers[0] == place:
                    change = name[0], readers[1] + 1 if len(readers) > 1 else front, -1
                    if (name[0], front, 1) in changes and change[1] == front:
                        changes.remove((name[0], front, 1))
                    else:
                        changes.append(change)
                readers.remove(place)
        for file, start, amount in changes if place != front else ():
            profile = self._before[file]
            profile[start:end] = [count + amount for count in profile[start:end]]


def list_schedule(
    tasks: list[Task], lasting: set[Name], budget: dict[str, int], empty: int, reach: float
) -> list[int]:
    """The cycle of each task. `lasting` values outlive them all. A task that takes a register
    waits until it is due within `reach` of the most urgent one."""
    pressure = _Pressure(tasks, lasting, budget)
    blockers, release = [0] * len(tasks), [task.release for task in tasks]
    for task in tasks:
        for later, _ in task.after:
            blockers[later] += 1
    arriving: dict[int, list[int]] = {}
    for place, count in enumerate(blockers):
        if not count:
            arriving.setdefault(release[place], []).append(place)
    by_due = sorted(range(len(tasks)), key=lambda place: tasks[place].due, reverse=True)
    ready: list[tuple[float, int]] = []
    cycles, front, cycle = [-1] * len(tasks), 0, 0
    while front < len(tasks):
        for place in arriving.pop(cycle, ()):
            insort(ready, (tasks[place].due, place))
        while cycles[by_due[-1]] >= 0:
            by_due.pop()
        horizon, used = tasks[by_due[-1]].due + reach, empty
        candidates = [(entry, tasks[entry[1]].need) for entry in ready[:_CANDIDATES]]
        if (first := (tasks[front].due, front)) in ready[_CANDIDATES:]:
            candidates.append((first, tasks[front].need))
        for entry, need in candidates:
            due, place = entry
            task = tasks[place]
            if (used + need) & OVERUSED:
                if need != task.fallback:
                    candidates.append((entry, task.fallback))
                continue
            growth = pressure.growth(place) if place != front else 0
            if growth > 0 and (due > horizon or not pressure.allows(front, place, growth)):
                continue
            used += need
            cycles[place] = cycle
            ready.remove(entry)
            pressure.take(front, place)
            while front < len(tasks) and cycles[front] >= 0:
                front += 1
            for later, latency in task.after:
                release[later] = max(release[later], cycle + max(latency, 1))
                blockers[later] -= 1
                if not blockers[later]:
                    arriving.setdefault(release[later], []).append(later)
        cycle += 1
    return cycles
