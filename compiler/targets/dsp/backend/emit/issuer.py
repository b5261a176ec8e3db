"""Issues the instructions of one block: gives each its registers and its cycle together.

Instructions are taken in program order, so a register is free exactly when it would be in
sequential code, and nothing spills that would not spill there. Scheduling comes from the choice
among the free registers: one that has been idle for long lets an instruction move far back.
"""

from collections.abc import Collection

from rowcast.intrinsics.table import OPCODES
from rowcast.targets.dsp.backend.emit.frame import Frame
from rowcast.targets.dsp.backend.emit.registers import Locations, RegisterFile
from rowcast.targets.dsp.backend.emit.timeline import Placed, Timeline
from rowcast.targets.dsp.backend.mir import ADDRESS_AT, LOADS, MOVES, STORES, Access, Op, Value

_NEVER = 1 << 30
_FAR = 24
"""A constant that is not read for this many instructions gives way to one that would wait."""
_CLEAN_BONUS = 3
"""Evicting a value that needs no store is as good as evicting one this many times further off."""


class Issuer:
    def __init__(self, timeline: Timeline, frame: Frame, start: Locations) -> None:
        self.timeline, self.frame = timeline, frame
        self.file = RegisterFile(start)
        self.position = 0
        self.next_use: dict[Value, int] = {}
        """The position in the block at which each live value is next read."""
        self.hints: dict[Value, int] = {}
        """The register in which a value must end up, at the end of its loop."""
        self.reserved: set[int] = set()
        self.pinned: Collection[Value] = ()
        self.layer = 0

    def fetch(self, op: Op) -> list[int | None]:
        """Brings the op's operands into registers, each just in time, and says which they are."""
        where = self.file.where
        reads = [where.get(each) if isinstance(each, Value) else None for each in op.inputs]
        if None not in reads:
            return reads
        values = [operand for operand in op.inputs if isinstance(operand, Value)]
        if all(value in where for value in values):
            return reads
        needed = self.timeline.first_free(op.opcode, self.timeline.earliest(op, reads))
        for value in sorted(values, key=lambda value: value.file):
            if value not in where:
                maker = value.recipe.opcode if value.recipe else LOADS["r"]
                self.restore(value, values, wanted=needed - self.timeline.latency[maker])
        return self._reads(op)

    def _reads(self, op: Op) -> list[int | None]:
        return [self.file.where[each] if isinstance(each, Value) else None for each in op.inputs]

    def issue(
        self,
        op: Op,
        reads: list[int | None],
        earliest: int,
        wanted: int = 0,
        protected: Collection[object] = (),
        targets: list[int] | None = None,
        copies: bool = False,
    ) -> None:
        """Places an op as near `wanted` as it can. Operands that die here are already unbound."""
        timeline, opcode = self.timeline, op.opcode
        cycle = timeline.first_free(opcode, earliest)
        if wanted > cycle:
            cycle = timeline.last_free(opcode, cycle, wanted)
        writes = [0] * len(op.results)
        if op.step:
            base = reads[ADDRESS_AT[opcode]]
            assert base is not None
            self.file.bind(op.results[-1], base)
            writes[-1] = base
        count = len(timeline.placed)
        for place in range(len(writes) - bool(op.step)):
            result = op.results[place]
            if targets:
                writes[place] = targets[place]
            else:
                own = reads[place] if place < len(reads) else None
                writes[place] = self._choose(result, cycle, own, op, protected)
            self.file.bind(result, writes[place])
        start = cycle
        for register in writes:
            if timeline.writable[register] > start:
                start = timeline.writable[register]
        if start > cycle or len(timeline.placed) > count:
            cycle = timeline.first_free(opcode, start)
        timeline.commit(Placed(op, reads, writes, cycle, op.layer or self.layer, copies))

    def _choose(
        self, value: Value, cycle: int, own: int | None, op: Op, protected: Collection[object]
    ) -> int:
        """A register for a result that would like to issue at `cycle`. `own` is the register of
        the operand that it continues, if it is an accumulator."""
        free, writable = self.file.free[value.file], self.timeline.writable
        if (hint := self.hints.get(value)) in free:
            return hint
        if own in free and writable[own] <= cycle:
            return own
        if not free:
            self.evict(self.victim(value.file, (*op.results, *protected)))
        register = self.best_free(free, cycle)
        if writable[register] > cycle:
            idle = self._idle_constant(value.file, cycle, op)
            if idle and idle not in protected:
                register = self.file.where[idle]
                self.file.unbind(idle)
        return register

    def best_free(self, free: list[int], cycle: int) -> int:
        """The register that came free last before `cycle`, or else the one that does so first."""
        writable, reserved = self.timeline.writable, self.reserved
        best, best_score = free[0], -_NEVER
        for register in free:
            since = writable[register]
            score = since if since <= cycle else -since
            if register in reserved:
                score -= _NEVER // 2
            if score > best_score:
                best, best_score = register, score
        return best

    def _idle_constant(self, file: str, cycle: int, op: Op) -> Value | None:
        best, furthest = None, self.position + _FAR
        for value, register in self.file.where.items():
            if value.recipe and value.file == file and self.timeline.writable[register] <= cycle:
                distance = self.next_use.get(value, _NEVER)
                if distance > furthest and value not in self.pinned and value not in op.inputs:
                    best, furthest = value, distance
        return best

    def victim(self, file: str, protected: Collection[object]) -> Value:
        """The value whose next use is furthest off; a constant, if any is held."""
        position, next_use, saved = self.position, self.next_use, self.file.saved

        def remoteness(value: Value) -> tuple[bool, int]:
            distance = next_use.get(value, _NEVER) - position
            return value.recipe is not None, distance * (_CLEAN_BONUS if value in saved else 1)

        return max((each for each in self.file.held(file) if each not in protected), key=remoteness)

    def evict(self, value: Value) -> None:
        self.save(value)
        self.file.unbind(value)

    def save(self, value: Value) -> None:
        """Makes sure that a value, which is in a register, is in its slot too."""
        if self.file.is_clean(value):
            return
        slot, stored = self.frame.slot(value), value
        if value.file == "m":
            stored = Value("v")
            self._carry(Op(OPCODES["vfrommask"], [stored], [value]))
        access = Access(self.frame.sizes[slot.name])
        self._carry(Op(STORES[stored.file], [], [stored, slot], access=access))
        if stored is not value:
            self.file.unbind(stored)
        self.file.saved.add(value)

    def restore(
        self,
        value: Value,
        protected: Collection[object] = (),
        wanted: int = 0,
        target: int | None = None,
        into: Value | None = None,
    ) -> None:
        """Loads or remakes a value, and binds the register to it, or to `into`."""
        result, targets = into or value, None if target is None else [target]
        if value.recipe:
            recipe = value.recipe
            access = Access(0) if recipe.opcode in ADDRESS_AT else None
            op = Op(recipe.opcode, [result], recipe.inputs, access=access)
            self.issue(op, [None], self.timeline.floor, wanted, protected, targets)
            return
        slot = self.frame.slot(value)
        access = Access(self.frame.sizes[slot.name])
        if value.file != "m":
            load = Op(LOADS[value.file], [result], [slot], access=access)
            self._carry(load, wanted, protected, targets)
            return
        if target is None and not self.file.free["m"]:
            self.evict(self.victim("m", protected))
        loaded = Value("v")
        self._carry(Op(LOADS["v"], [loaded], [slot], access=access), wanted, protected)
        self._carry(Op(OPCODES["vtomask"], [result], [loaded]), 0, protected, targets)
        self.file.unbind(loaded)

    def move(self, value: Value, target: int, into: Value | None = None) -> None:
        """Moves a value to a free register, or with `into` copies it there."""
        op = Op(MOVES[value.file], [into or value], [value])
        reads = self._reads(op)
        if not into:
            self.file.unbind(value)
        self.issue(op, reads, self.timeline.earliest(op, reads), targets=[target], copies=True)

    def _carry(
        self,
        op: Op,
        wanted: int = 0,
        protected: Collection[object] = (),
        targets: list[int] | None = None,
    ) -> None:
        reads = self._reads(op)
        earliest = self.timeline.earliest(op, reads)
        self.issue(op, reads, earliest, wanted, (*protected, *op.inputs), targets, copies=True)
