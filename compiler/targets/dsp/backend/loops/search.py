"""Looks for the shortest interval at which a loop body can run within the registers."""

from collections import Counter
from dataclasses import dataclass

from rowcast.targets.dsp.backend import convention
from rowcast.targets.dsp.backend.loops.body import Body, recurrence_bound
from rowcast.targets.dsp.backend.loops.colouring import Colouring, colour
from rowcast.targets.dsp.backend.loops.modulo import ModuloScheduler
from rowcast.targets.dsp.backend.loops.overlap import overlap
from rowcast.targets.dsp.backend.mir import FILES
from rowcast.targets.dsp.backend.slots import Slots

_SCALARS_FOR_EDGES = 2
_LONG_BODY = 24
"""From this interval up, a body is long enough to be cut in two."""
_CUTS = ((0.55, 1.0), (0.7, 1.06))
"""Where to cut an iteration, as a share of its length, and what multiple of the bound to aim at."""
_GOOD_ENOUGH = 1.03
_MOST_BOUNDS_IN_TWO_STAGES = 2.5
"""An iteration longer than this many times the bound needs more than two stages."""
_SHARES = (1, 0.7, 0.45)
"""Of the spare registers, what one iteration is allowed to hold, in the order tried."""


@dataclass
class Schedule:
    body: Body
    times: list[int]
    interval: int
    colouring: Colouring

    @property
    def stages(self) -> int:
        return max(self.times) // self.interval + 1


class Search:
    def __init__(self, body: Body, slots: Slots) -> None:
        self.body = body
        self.resource_bound = slots.bound(op.opcode for op in body.ops)
        self.recurrence_bound = recurrence_bound(body)
        self.bound = max(self.resource_bound, self.recurrence_bound)
        self.budget = {file: len(convention.ALLOCATABLE[file]) for file in FILES}
        """The registers that are left for the values that the body makes."""
        self.budget["r"] -= len(body.pointers) + _SCALARS_FOR_EDGES
        for value in body.invariants():
            self.budget[value.file] -= 1
        self._slots, self._scheduler = slots, ModuloScheduler(body, slots)
        longest = sum(slots.latency[op.opcode] + 1 for op in body.ops)
        self._alone = self._scheduler.schedule(longest, self.budget) or [longest] * len(body.ops)
        self.length = max(max(self._alone) + 1, self.bound)
        """The cycles of one iteration by itself."""

    def at(self, interval: int, shares: tuple[float, ...] = _SHARES[:1]) -> Schedule | None:
        """Tries one interval, letting an iteration hold each share of the spare registers."""
        carried = Counter(parameter.file for parameter in self.body.starts)
        for share in shares:
            throttle = {
                file: carried[file] + max(2, int((count - carried[file]) * share))
                for file, count in self.budget.items()
            }
            times = self._scheduler.schedule(interval, throttle)
            if times is None:
                return None
            if schedule := self._coloured(times, interval):
                return schedule
        return None

    def above_bound(self) -> Schedule | None:
        """The best that can be found, for a body that does not run at its bound."""
        best = None
        is_long = self.bound >= _LONG_BODY and self.length < _MOST_BOUNDS_IN_TWO_STAGES * self.bound
        for share, pace in _CUTS if is_long else ():
            budget = {**self.budget, "v": self.budget["v"] - 1}
            cut, aim = int(share * self.length), int(pace * self.bound)
            times, interval = overlap(self.body, self._alone, cut, aim, budget, self._slots)
            if interval < (best.interval if best else self.length):
                best = self._coloured(times, interval) or best
            if best and best.interval <= self.bound * _GOOD_ENOUGH:
                return best
        limit = best.interval if best else self.length
        if is_long:
            return self._bisect(limit) or best
        interval, misses = self.bound, 0
        while interval < limit:
            # At the bound itself, the first share has been tried already.
            if schedule := self.at(interval, _SHARES if misses else _SHARES[1:]):
                return schedule
            misses += 1
            interval += max(1, interval * misses // 64)
        return None

    def _bisect(self, limit: int) -> Schedule | None:
        best, failed = None, self.bound
        while limit - failed > max(1, self.bound // 25):
            middle = (failed + 2 * limit) // 3
            if schedule := self.at(middle):
                best, limit = schedule, middle
            else:
                failed = middle
                if not best:
                    break
        return best

    def _coloured(self, times: list[int], interval: int) -> Schedule | None:
        colouring = colour(self.body, times, interval, self.budget)
        return Schedule(self.body, times, interval, colouring) if colouring else None
