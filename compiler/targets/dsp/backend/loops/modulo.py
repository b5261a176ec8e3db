"""Modulo scheduling: gives each op of a loop body a time, such that starting an iteration every
`interval` cycles breaks no dependence and overuses no slot.

Ops are placed in source order, which the producer chose to need few registers. Each takes the
earliest slot it can, except that an op which only adds to the pressure waits for its user, and
that an iteration may hold only so many registers at once. A last pass shortens lifetimes.
"""

from bisect import bisect_right, insort

from rowcast.targets.dsp.backend.loops.body import Body
from rowcast.targets.dsp.backend.mir import Value
from rowcast.targets.dsp.backend.slots import OVERUSED, Slots

_ATTEMPTS = 4
_LOOKAHEAD = 3
_PAIRING_REACH = 2
_UNPLACED = -(1 << 30)


class _NoSlotError(Exception):
    pass


class ModuloScheduler:
    def __init__(self, body: Body, slots: Slots) -> None:
        self._body = body
        self._empty = slots.empty
        self._need = [slots.need[op.opcode] for op in body.ops]
        self._latency = [slots.latency[op.opcode] for op in body.ops]
        self._released = self._last_uses()
        self._first_user = [
            min((other for other, _, distance in after if not distance), default=None)
            for after in body.after
        ]
        self._has_unaligned = any(op.opcode.unaligned for op in body.ops)
        self._interval = 1
        self._table: list[int] = []
        self._times: list[int] = []

    def schedule(self, interval: int, budget: dict[str, int]) -> list[int] | None:
        """The ops' times, from 0. `budget` is the registers that one iteration may hold."""
        self._interval = interval
        floors = [0] * len(self._need)
        for _ in range(_ATTEMPTS):
            try:
                self._place_all(floors, budget)
            except _NoSlotError:
                return None
            if not self._delay_early_ops(floors):
                self._shorten_lifetimes()
                first = min(self._times)
                return [time - first for time in self._times]
        return None

    def _last_uses(self) -> list[list[tuple[Value, list[int]]]]:
        """For each op, the values that it is the last to read, each with all its readers."""
        body = self._body
        readers: dict[Value, list[int]] = {}
        for place, op in enumerate(body.ops):
            for operand in op.inputs:
                if isinstance(operand, Value) and operand in body.sources:
                    readers.setdefault(operand, []).append(place)
        released: list[list[tuple[Value, list[int]]]] = [[] for _ in body.ops]
        for value, places in readers.items():
            source, distance = body.sources[value]
            if all(later <= distance for _, later in body.users[source]):
                released[places[-1]].append((value, places))
        return released

    def _place_all(self, floors: list[int], budget: dict[str, int]) -> None:
        body, interval = self._body, self._interval
        self._table = [self._empty] * interval
        times = self._times = [_UNPLACED] * len(floors)
        # When each register that no value holds came free, in rising order.
        free = {file: [0] * count for file, count in budget.items()}
        for parameter in body.starts:
            del free[parameter.file][-1:]
        for place, op in enumerate(body.ops):
            earliest = self._earliest(place, floors[place])
            pool = free[op.results[0].file] if op.results else []
            reused = 0
            for value, readers in self._released[place]:
                if free[value.file] is pool:
                    insort(pool, max(earliest, *(times[reader] for reader in readers)))
                    reused += 1
            if pool:
                earliest = max(earliest, pool[min(len(op.results), len(pool)) - 1])
            time = self._first_free(place, earliest)
            if op.results and not reused:
                time = self._paired(place, time, self._needed_at(place, time))
            times[place] = time
            self._table[time % interval] += self._need[place]
            for _ in op.results:
                if pool:
                    del pool[max(bisect_right(pool, time) - 1, 0)]
            for value, readers in self._released[place]:
                if free[value.file] is not pool:
                    insort(free[value.file], max(times[reader] for reader in readers))

    def _earliest(self, place: int, floor: int) -> int:
        times, interval = self._times, self._interval
        for other, latency, distance in self._body.before[place]:
            ready = times[other] + latency - distance * interval
            if ready > floor:
                floor = ready
        return floor

    def _first_free(self, place: int, start: int) -> int:
        table, interval, need = self._table, self._interval, self._need[place]
        for time in range(start, start + interval):
            if not (table[time % interval] + need) & OVERUSED:
                return time
        raise _NoSlotError

    def _last_free(self, place: int, known_free: int, limit: int) -> int:
        table, interval, need = self._table, self._interval, self._need[place]
        for time in range(limit, known_free, -1):
            if not (table[time % interval] + need) & OVERUSED:
                return time
        return known_free

    def _paired(self, place: int, known_free: int, limit: int) -> int:
        """As `_last_free`, but an access goes a little early to share a cycle with another, and
        so leave whole cycles for the unaligned ones."""
        time, need = self._last_free(place, known_free, limit), self._need[place]
        if self._has_unaligned and self._body.ops[place].access:
            for earlier in range(time, max(known_free, time - _PAIRING_REACH) - 1, -1):
                used = self._table[earlier % self._interval] + need
                if not used & OVERUSED and (used + need) & OVERUSED:
                    return earlier
        return time

    def _needed_at(self, place: int, time: int) -> int:
        """The latest that an op can issue without holding up the next few that depend on it."""
        wanted, behind = time, 0
        for depth in range(_LOOKAHEAD):
            user = self._first_user[place]
            if user is None:
                break
            behind += self._latency[place]
            time = self._first_free(user, self._earliest(user, time + self._latency[place]))
            wanted, place = max(wanted, time - behind - depth), user
        return wanted

    def _delay_early_ops(self, floors: list[int]) -> bool:
        """Finds ops that run before the previous iteration has what they need."""
        found = False
        for place, time in enumerate(self._times):
            earliest = self._earliest(place, time)
            if earliest > time:
                floors[place], found = earliest, True
        return found

    def _shorten_lifetimes(self) -> None:
        """Moves ops towards their users, where that keeps no operand alive for longer."""
        body, times, interval = self._body, self._times, self._interval
        for place in reversed(range(len(times))):
            op = body.ops[place]
            limits = [
                times[other] + distance * interval - latency
                for other, latency, distance in body.after[place]
                if other != place
            ]
            if not op.results or not limits or min(limits) <= times[place]:
                continue
            for operand in op.inputs:
                if source := body.sources.get(operand):
                    users = body.users[source.value]
                    end = max(times[user] + distance * interval for user, distance in users)
                    limits.append(end - source.distance * interval)
            self._table[times[place] % interval] -= self._need[place]
            times[place] = self._paired(place, times[place], min(limits))
            self._table[times[place] % interval] += self._need[place]
