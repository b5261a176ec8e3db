"""Gives the innermost two levels of counted loops to the hardware, and counters to the rest."""

from rowcast.intrinsics.machine import HARDWARE_LOOPS
from rowcast.intrinsics.table import OPCODES
from rowcast.targets.dsp.backend.cfg import Loop, Shape
from rowcast.targets.dsp.backend.mir import Op, Value


def assign_hardware_loops(shape: Shape) -> None:
    used: dict[Loop, int] = {}
    """How many levels each loop needs, with those inside it. A call clobbers them all."""
    for loop in shape.loops:
        level = max((used[child] for child in loop.children), default=0)
        own = (block for block in loop.blocks if shape.innermost[block] is loop)
        if any(block.callees() for block in own):
            level = HARDWARE_LOOPS
        used[loop] = level
        if not loop.is_counted:
            continue
        if level < HARDWARE_LOOPS:
            _start_in_hardware(loop, level)
            used[loop] += 1
        else:
            _count_down(loop)


def _start_in_hardware(loop: Loop, level: int) -> None:
    """The first input is a placeholder for the label of the block that follows."""
    latch = loop.latch
    assert latch.trips is not None
    layer = next((op.layer for op in loop.header.ops if op.layer), 0)
    loop.preheader.ops.append(Op(OPCODES[f"loop{level}"], [], [0, latch.trips], layer))
    latch.level = level
    if isinstance(latch.trips, Value):
        latch.trips = 0


def _count_down(loop: Loop) -> None:
    latch, counter = loop.latch, Value("r")
    assert latch.trips is not None
    remaining = latch.add("add", counter, -1)
    loop.header.parameters.append(counter)
    loop.entry_edge.arguments.append(latch.trips)
    loop.back_edge.arguments.append(remaining)
    latch.trips, latch.branch = None, Op(OPCODES["bne"], [], [remaining, 0])
