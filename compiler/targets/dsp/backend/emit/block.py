"""Walks the instructions of a block, and tells the issuer what it cannot see for itself: when
values die, and how soon results are needed."""

from rowcast.intrinsics.opcode import Effect, Slot
from rowcast.targets.dsp.backend import convention
from rowcast.targets.dsp.backend.emit.issuer import Issuer
from rowcast.targets.dsp.backend.emit.prepare import KEPT_FOR_CALLER
from rowcast.targets.dsp.backend.emit.shuffle import shuffle
from rowcast.targets.dsp.backend.emit.timeline import Placed
from rowcast.targets.dsp.backend.mir import FILES, BasicBlock, Op, Value, by_number

_LOOKAHEAD = 3


class BlockWalk:
    def __init__(self, block: BasicBlock, issuer: Issuer, lasting: set[Value]) -> None:
        """`issuer.next_use` holds the values that outlive the block, and `lasting` those whose
        stack slots must."""
        self._ops, self._issuer, self._lasting = block.ops, issuer, lasting
        self._latency = issuer.timeline.latency
        # For each op, where each of its operands and results is next read; None if nowhere.
        self._futures: list[list[tuple[Value, int | None]]] = []
        self._first_use: dict[Value, int | None] = {}
        upcoming = issuer.next_use
        for position in reversed(range(len(block.ops))):
            op, future = block.ops[position], []
            for result in op.results:
                self._first_use[result] = upcoming.pop(result, None)
            for operand in op.inputs:
                if isinstance(operand, Value) and (after := upcoming.get(operand)) != position:
                    future.append((operand, after))
                    upcoming[operand] = position
            self._futures.append(future)
        self._futures.reverse()

    def run(self) -> None:
        issuer = self._issuer
        for value in list(issuer.file.where):
            if value not in issuer.next_use:
                self._retire(value)
        for position, op in enumerate(self._ops):
            issuer.position = position
            issuer.layer = op.layer or issuer.layer
            effect = op.opcode.effect
            if effect is Effect.CALL:
                self._call(op)
            elif effect is Effect.RETURN:
                self._return(op)
            else:
                self._instruction(op)
            for result in op.results:
                first = self._first_use[result]
                if first is None:
                    issuer.file.unbind(result)
                else:
                    issuer.next_use[result] = first
        issuer.position = len(self._ops)

    def _instruction(self, op: Op) -> None:
        issuer = self._issuer
        reads = issuer.fetch(op)
        earliest = issuer.timeline.earliest(op, reads)
        freed = self._advance()
        adds_pressure = op.results and op.results[0].file not in freed
        wanted = self._needed_at(op, earliest) if adds_pressure and not op.step else 0
        # Making room for a result must not disturb a register that this op has yet to read.
        if op.results and op.results[0].file == "m" and not issuer.file.free["m"]:
            self._hold_until_issued(op, reads)
        issuer.issue(op, reads, earliest, wanted)

    def _hold_until_issued(self, op: Op, reads: list[int | None]) -> None:
        """Spilling a mask takes a vector register, which must not be one of the op's operands."""
        issuer = self._issuer
        stand_ins = {Value("v"): each for each in issuer.file.free["v"] if each in reads}
        for value, register in stand_ins.items():
            issuer.file.bind(value, register)
        if not issuer.file.free["v"]:
            issuer.evict(issuer.victim("v", (*op.inputs, *stand_ins)))
        issuer.evict(issuer.victim("m", ()))
        for value in sorted(stand_ins, key=lambda value: issuer.file.where[value]):
            issuer.file.unbind(value)

    def _advance(self) -> set[str]:
        """Steps past the current op's reads. Gives the files in which that frees registers."""
        issuer, freed = self._issuer, set()
        for value, after in self._futures[issuer.position]:
            if after is None:
                del issuer.next_use[value]
                self._retire(value)
                freed.add(value.file)
            else:
                issuer.next_use[value] = after
        return freed

    def _retire(self, value: Value) -> None:
        state = self._issuer.file
        if value in state.where:
            state.unbind(value)
        if value in state.saved:
            state.saved.remove(value)
            if value not in self._lasting:
                self._issuer.frame.release(value)

    def _needed_at(self, op: Op, cycle: int) -> int:
        """The latest that an op can issue without holding up the next few that depend on it."""
        timeline, where = self._issuer.timeline, self._issuer.file.where
        wanted = behind = 0
        for depth in range(_LOOKAHEAD):
            position = self._first_use[op.results[0]] if op.results else None
            if position is None or position >= len(self._ops):
                break
            behind += self._latency[op.opcode]
            cycle += self._latency[op.opcode]
            op = self._ops[position]
            for operand in op.inputs:
                if operand in where and timeline.ready[where[operand]] > cycle:
                    cycle = timeline.ready[where[operand]]
            cycle = timeline.first_free(op.opcode, cycle)
            wanted = max(wanted, cycle - behind - depth)
            if op.opcode.slot is Slot.MULTIPLY:
                break
        return wanted

    def _call(self, op: Op) -> None:
        issuer, state = self._issuer, self._issuer.file
        arguments = [each for each in op.inputs if isinstance(each, Value)]
        places = _registers_for(arguments)
        dying = {value for value, after in self._futures[issuer.position] if after is None}
        surviving = {value for value in state.where if value not in dying}
        for file in FILES:
            for value in state.held(file):
                # Saving a mask may have evicted a vector already.
                register = state.where.get(value)
                if value in surviving and register not in (None, *convention.PRESERVED):
                    issuer.save(value)
        preserved = {each for each in surviving if state.where.get(each) in convention.PRESERVED}
        targets = {state.where[each]: each for each in sorted(preserved, key=by_number)}
        targets.update(zip(places, arguments, strict=True))
        shuffle(issuer, targets, set())
        self._advance()
        for value in list(state.where):
            if value not in preserved:
                state.unbind(value)
        timeline = issuer.timeline
        start = max(timeline.earliest(op, []), timeline.writable[convention.LINK])
        results = _registers_for(op.results)
        for result, register in zip(op.results, results, strict=True):
            state.bind(result, register)
        cycle = timeline.first_free(op.opcode, start)
        timeline.commit(Placed(op, [None, *places], results, cycle, op.layer))

    def _return(self, op: Op) -> None:
        issuer, timeline = self._issuer, self._issuer.timeline
        values = [each for each in op.inputs if isinstance(each, Value)]
        places = [*_registers_for(values[: -len(KEPT_FOR_CALLER)]), *KEPT_FOR_CALLER]
        shuffle(issuer, dict(zip(places, values, strict=True)), set())
        cycle = timeline.first_free(op.opcode, timeline.earliest(op, [convention.LINK]))
        timeline.commit(Placed(op, list(places), [], cycle, issuer.layer))


def _registers_for(values: list[Value]) -> list[int]:
    places = convention.argument_registers([value.file for value in values])
    return [place for place in places if place is not None]


def issue_kernel(block: BasicBlock, issuer: Issuer, live_out: set[Value]) -> None:
    """A pipelined loop's cycles and colours are settled. It remains to name the colours."""
    kernel, state = block.kernel, issuer.file
    assert kernel
    registers = {(each.file, kernel.colours[each]): state.where[each] for each in block.parameters}
    spare = {file: sorted(state.free[file], reverse=True) for file in FILES}
    where = dict(state.where)
    for op in block.ops:
        for result in op.results:
            colour = result.file, kernel.colours[result]
            if colour not in registers:
                registers[colour] = spare[result.file].pop()
            where[result] = registers[colour]
        reads = [where[operand] if isinstance(operand, Value) else None for operand in op.inputs]
        writes = [where[result] for result in op.results]
        issuer.layer = op.layer or issuer.layer
        issuer.timeline.commit(Placed(op, reads, writes, op.cycle, issuer.layer))
    for parameter in block.parameters:
        state.unbind(parameter)
    for value in sorted(live_out, key=by_number):
        if value in kernel.colours:
            state.bind(value, where[value])
