"""The cycles of one block, into which instructions are slotted one at a time.

Instructions arrive in program order, with their registers chosen. Each goes into the first cycle
that its dependences and the slots allow, which may be long before the ones that came ahead of it.
"""

from collections import deque
from dataclasses import dataclass

from rowcast.intrinsics.opcode import Effect, Opcode, Slot
from rowcast.targets.dsp.backend import convention, memory
from rowcast.targets.dsp.backend.mir import SCALAR_SLOTS, VECTOR_SLOTS, Op
from rowcast.targets.dsp.backend.slots import OVERUSED, Slots

_REACH = 400
"""How many cycles back an instruction may move. This keeps long blocks linear."""
_REMEMBERED_ACCESSES = 48
_WAIT_REACH = 32
"""A wait stops the whole core, so it overtakes only a little of the work before it."""
_SPILL_AREAS = (SCALAR_SLOTS, VECTOR_SLOTS)


@dataclass(slots=True)
class Placed:
    op: Op
    reads: list[int | None]
    """The register of each input that is in one."""
    writes: list[int]
    cycle: int
    layer: int
    copies: bool = False
    """The allocator added it, to carry a value from one register or stack slot to another."""


class _Accesses:
    """The latest loads or stores. Older ones are known only by the last cycle among them."""

    def __init__(self) -> None:
        self.recent: deque[tuple[int, memory.Footprint]] = deque()
        self.forgotten = -1
        self.last = -1

    def add(self, cycle: int, mark: memory.Footprint) -> None:
        self.recent.append((cycle, mark))
        if cycle > self.last:
            self.last = cycle
        if len(self.recent) > _REMEMBERED_ACCESSES:
            self.forgotten = max(self.forgotten, self.recent.popleft()[0])

    def clear_from(self, mark: memory.Footprint, start: int, gap: int) -> int:
        """The first cycle from `start` that is `gap` after every access that `mark` may meet."""
        if self.last + gap <= start:
            return start
        start = max(start, self.forgotten + gap)
        for cycle, other in reversed(self.recent):
            if cycle + gap > start and memory.may_overlap(mark, other):
                start = cycle + gap
        return start


class Timeline:
    def __init__(self, slots: Slots, pending: list[int]) -> None:
        """`pending` is the cycle at which each register's value arrives from an earlier block."""
        self.placed: list[Placed] = []
        self.ready = pending
        self.writable = [0] * len(convention.REGISTERS)
        """The first cycle in which each register may be overwritten."""
        self.floor = 0
        self.latency = slots.latency
        self._slots = slots
        self._cycles: list[int] = []
        self._loads, self._stores = _Accesses(), _Accesses()
        self._spill_stored: dict[object, int] = {}
        self._spill_loaded: dict[object, int] = {}
        self._last_transfer = -1
        self._last_wait = 0
        self._divider_free = 0
        self._flag_ready = 0
        self._flag_read = -1

    @property
    def last(self) -> int:
        """The cycle of the last bundle so far."""
        return max(len(self._cycles) - 1, self.floor)

    def pending(self) -> list[int]:
        """When each register is ready, counted from the end of the block."""
        length = len(self._cycles)
        return [ready - length if ready > length else 0 for ready in self.ready]

    def earliest(self, op: Op, reads: list[int | None]) -> int:
        """The first cycle that the op's operands and the order of memory allow."""
        start, ready = self.floor, self.ready
        for register in reads:
            if register is not None and ready[register] > start:
                start = ready[register]
        effect = op.opcode.effect
        if op.opcode.sets_overflow:
            return max(start, self._flag_read)
        if effect is Effect.FLAG:
            return max(start, self._flag_ready, self._flag_read + 1)
        if effect is Effect.NONE:
            return max(start, self._divider_free) if op.opcode.slot is Slot.DIVIDE else start
        if op.access:
            return self._earliest_access(op, start)
        if effect is Effect.DMA:
            return max(start, self._last_transfer + 1, self._loads.last, self._stores.last)
        if effect is Effect.WAIT:
            return max(start, self._last_transfer + 1, self._loads.last, self.last - _WAIT_REACH)
        if effect is Effect.LOOP:
            return start
        # Control leaves the block, so everything else must have issued. A trap acts at once.
        return max(start, len(self._cycles) if effect is Effect.TRAP else self.last)

    def _earliest_access(self, op: Op, start: int) -> int:
        mark, stores = memory.footprint(op), op.opcode.effect is Effect.STORE
        if mark.base in _SPILL_AREAS:
            start = max(start, self._spill_stored.get(op.base, -1) + 1)
            return max(start, self._spill_loaded.get(op.base, 0)) if stores else start
        # An earlier transfer is no constraint: if it could meet the access, a wait lies between.
        start = self._stores.clear_from(mark, max(start, self._last_wait), 1)
        if stores or mark.access.volatile:
            start = self._loads.clear_from(mark, start, int(mark.access.volatile))
        return start

    def first_free(self, opcode: Opcode, start: int) -> int:
        cycles, need = self._cycles, self._slots.need[opcode]
        end = len(cycles)
        while start < end and (cycles[start] + need) & OVERUSED:
            start += 1
        return start

    def last_free(self, opcode: Opcode, known_free: int, limit: int) -> int:
        cycles, need = self._cycles, self._slots.need[opcode]
        end = len(cycles)
        while known_free < limit < end and (cycles[limit] + need) & OVERUSED:
            limit -= 1
        return max(limit, known_free)

    def commit(self, placed: Placed) -> None:
        op, cycle, cycles, writable = placed.op, placed.cycle, self._cycles, self.writable
        opcode = op.opcode
        if cycle >= len(cycles):
            cycles += [self._slots.empty] * (cycle + 1 - len(cycles))
            self.floor = max(self.floor, cycle - _REACH)
        cycles[cycle] += self._slots.need[opcode]
        self.placed.append(placed)
        for register in placed.reads:
            if register is not None and writable[register] < cycle:
                writable[register] = cycle
        arrival = cycle + self.latency[opcode]
        for register in placed.writes:
            writable[register], self.ready[register] = cycle + 1, arrival
        if op.step:
            self.ready[placed.writes[-1]] = cycle + self._slots.machine.latencies.integer
        if opcode.effect is not Effect.NONE:
            self._record_effect(op, cycle)
        elif opcode.slot is Slot.DIVIDE:
            self._divider_free = arrival
        elif opcode.sets_overflow:
            self._flag_ready = max(self._flag_ready, arrival)

    def _record_effect(self, op: Op, cycle: int) -> None:
        effect = op.opcode.effect
        if op.access:
            mark, stores = memory.footprint(op), effect is Effect.STORE
            if mark.base in _SPILL_AREAS:
                times = self._spill_stored if stores else self._spill_loaded
                times[op.base] = max(cycle, times.get(op.base, 0))
            else:
                (self._stores if stores else self._loads).add(cycle, mark)
        elif effect is Effect.DMA:
            self._last_transfer = cycle
        elif effect is Effect.WAIT:
            self._last_transfer = self._last_wait = cycle
        elif effect is Effect.FLAG:
            self._flag_read = cycle
        elif effect in (Effect.CALL, Effect.TRAP):
            self.floor = cycle + 1
            self.ready = [0] * len(self.ready)
