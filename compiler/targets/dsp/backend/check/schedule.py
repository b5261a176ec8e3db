"""Proves that bundles are legal, that memory keeps its order, and that a pipelined loop runs at
the interval that its listing states.

Each pair of accesses, transfers and calls that the schedule has swapped, or put in one bundle, is
put to the rules of the machine. Whether two accesses can meet is taken on trust from `memory`, and
dependences through registers are left to `allocation`.
"""

import itertools

from rowcast.intrinsics.assembly import Bundle, Unit
from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.opcode import Effect
from rowcast.intrinsics.rules import broken_rule
from rowcast.targets.dsp.backend import memory
from rowcast.targets.dsp.backend.check.allocation import CheckError
from rowcast.targets.dsp.backend.emit.allocate import Allocation
from rowcast.targets.dsp.backend.emit.timeline import Placed
from rowcast.targets.dsp.backend.mir import BasicBlock

_CONTROL = (Effect.CALL, Effect.RETURN, Effect.BRANCH, Effect.TRAP)
_TRANSFERS = (Effect.DMA, Effect.WAIT)


def check_bundles(unit: Unit, machine: Machine) -> None:
    for item in unit.text:
        if isinstance(item, Bundle) and (rule := broken_rule(item, machine)):
            raise CheckError(rule)


def check_schedule(allocation: Allocation, machine: Machine) -> None:
    for block, code in allocation.code.items():
        name = allocation.function.name
        if block.kernel:
            _check_interval(name, block, code, machine)
        else:
            _check_order(name, code)


def _check_order(name: str, code: list[Placed]) -> None:
    by_cycle: dict[int, list[Placed]] = {}
    last = -1
    for second in code:
        for cycle in range(second.cycle, last + 1):
            for first in by_cycle.get(cycle, ()):
                gap = _gap(first, second)
                if gap is not None and second.cycle < first.cycle + gap:
                    raise CheckError(
                        f"{name}: {second.op.opcode.name} in cycle {second.cycle} comes too soon "
                        f"after {first.op.opcode.name} in cycle {first.cycle}"
                    )
        by_cycle.setdefault(second.cycle, []).append(second)
        last = max(last, second.cycle)


def _gap(first: Placed, second: Placed) -> int | None:
    """The fewest cycles from one instruction to a later one, if their order matters at all."""
    early, late = first.op.opcode.effect, second.op.opcode.effect
    if early in _CONTROL or (early in _TRANSFERS and late in _TRANSFERS):
        return 1
    if late in _CONTROL:
        return 0
    if late is Effect.FLAG and (early is Effect.FLAG or first.op.opcode.sets_overflow):
        return 1
    if early is Effect.FLAG and second.op.opcode.sets_overflow:
        return 0
    if first.op.access and second.op.access:
        if Effect.STORE not in (early, late) or first.copies != second.copies:
            return None
        meet = memory.may_overlap(memory.footprint(first.op), memory.footprint(second.op))
        return int(early is Effect.STORE) if meet else None
    # No transfer touches the allocator's stack slots, or the constants that it reloads.
    access = first.op.access or second.op.access
    if access and access.size and not first.copies and not second.copies:
        return 0 if early is Effect.WAIT or late is Effect.DMA else None
    return None


def _check_interval(name: str, block: BasicBlock, code: list[Placed], machine: Machine) -> None:
    """Runs the kernel twice at its stated pace, and expects no operand to be late."""
    assert block.kernel
    length = block.kernel.interval * block.kernel.copies
    if len(code) != len(block.ops) or any(placed.cycle >= length for placed in code):
        raise CheckError(f"{name}: a kernel is longer than its interval allows")
    ready: dict[int | None, int] = {}
    for start in (0, length):
        for cycle, group in itertools.groupby(code, key=lambda placed: placed.cycle):
            bundle, now = list(group), start + cycle
            for placed in bundle:
                if any(ready.get(register, 0) > now for register in placed.reads):
                    raise CheckError(f"{name}: {placed.op.opcode.name} stalls a pipelined loop")
            for placed in bundle:
                opcode = placed.op.opcode
                for register in placed.writes[: len(opcode.results)]:
                    ready[register] = now + machine.latency(opcode)
