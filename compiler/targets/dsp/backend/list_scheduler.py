"""List scheduling, cycle by cycle, that cannot run out of registers.

The tasks come in an order that is known to fit the registers. The scheduler keeps the pressure at
every point of what remains of that order, and lets a task go early only if, with its result alive
that much longer, the rest would still fit. So the first remaining task can always go.
"""

from bisect import insort
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from rowcast.targets.dsp.backend.mir import FILES
from rowcast.targets.dsp.backend.slots import OVERUSED

_CANDIDATES = 24


class Name(NamedTuple):
    """A value: its register file, and anything that tells it from the others."""

    file: str
    identity: Hashable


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
        count = {file: sum(name.file == file for name in lasting) for file in FILES}
        for file, profile in self._before.items():
            profile[-1] = count[file]
        for place in reversed(range(len(tasks))):
            for name in tasks[place].writes:
                if name in lasting or name in self._readers:
                    count[name.file] -= 1
            for name in tasks[place].reads:
                if name not in lasting:
                    count[name.file] += name not in self._readers
                    self._readers.setdefault(name, []).append(place)
            for file, profile in self._before.items():
                profile[place] = count[file]

    def growth(self, place: int) -> int:
        """How many more registers of its result's file are taken once a task has gone."""
        task = self._tasks[place]
        if not task.writes:
            return 0
        file, growth = task.writes[0].file, len(task.writes)
        for name in task.reads:
            if name.file == file and len(self._readers.get(name, ())) == 1:
                growth -= 1
        return growth

    def allows(self, front: int, place: int, growth: int) -> bool:
        file = self._tasks[place].writes[0].file
        return max(self._before[file][front : place + 1]) + growth <= self._budget[file]

    def take(self, front: int, place: int) -> None:
        """A task goes early. Up to its old place its results are now alive, and the operands
        that it was the last to read are not."""
        task = self._tasks[place]
        changes = Counter((name.file, front) for name in task.writes)
        for name in task.reads:
            if readers := self._readers.get(name):
                if readers[0] == place:
                    changes[name.file, readers[1] + 1 if len(readers) > 1 else front] -= 1
                readers.remove(place)
        if place == front:
            return
        for (file, start), amount in changes.items():
            if amount:
                profile, stretch = self._before[file], slice(start, place + 1)
                profile[stretch] = [count + amount for count in profile[stretch]]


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
        candidates = [(place, tasks[place].need) for _, place in ready[:_CANDIDATES]]
        if (tasks[front].due, front) in ready[_CANDIDATES:]:
            candidates.append((front, tasks[front].need))
        for place, need in candidates:
            task = tasks[place]
            if (used + need) & OVERUSED:
                if need != task.fallback:
                    candidates.append((place, task.fallback))
                continue
            growth = pressure.growth(place) if place != front else 0
            if growth > 0 and (task.due > horizon or not pressure.allows(front, place, growth)):
                continue
            used += need
            cycles[place] = cycle
            ready.remove((task.due, place))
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
