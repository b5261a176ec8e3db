"""`insert-waits`: waits for a transfer just before the core would touch its bytes.

The engine works in order: transfers never wait for one another, and a wait covers all before it.
"""

from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.memory.arena import occupied_bytes
from rowcast.passes.plan.steps import (
    Buffer,
    Plan,
    Step,
    Transfer,
    Wait,
    views_of,
    walk,
    written_by,
)
from rowcast.passes.settings import Settings


def insert_waits(plan: Plan, settings: Settings) -> None:
    if settings.hardware.memory.is_flat:
        return
    for block in plan.blocks():
        block[:] = _with_waits(block, settings)


INSERT_WAITS = plan_pass("insert-waits", "Wait for each transfer as late as is safe.", insert_waits)


def _with_waits(block: list[Step], settings: Settings) -> list[Step]:
    steps: list[Step] = []
    pending: list[Transfer] = []
    queue = settings.hardware.memory.engine.queue

    def wait_for(count: int, layer: str) -> None:
        if count:
            steps.append(Wait(pending[count - 1], layer))
            del pending[:count]

    for step in block:
        if isinstance(step, Transfer):
            # A transfer with a full queue behind it is over, so this wait is free.
            wait_for(queue if len(pending) > 2 * queue else 0, step.layer)
            pending.append(step)
        elif settings.opt_level < 2:
            wait_for(len(pending), step.layer)
        else:
            clashes = (
                at
                for at, each in enumerate(pending, 1)
                if _clash(each, step, settings.hardware.memory)
            )
            wait_for(max(clashes, default=0), step.layer)
        steps.append(step)
    if pending:
        wait_for(len(pending), pending[-1].layer)
    return steps


def _clash(transfer: Transfer, step: Step, memory: MemoryModel) -> bool:
    """Whether the core touches what the transfer writes, or may write what it reads."""
    source, target = transfer.source.buffer, transfer.target.buffer
    for each in walk([step]):
        if isinstance(each, Transfer):
            continue
        for buffer in (view.buffer for view in views_of(each)):
            # Any other buffer at the source's address counts: it may be a routine's workspace.
            may_write = buffer is not source or buffer is written_by(each)
            if _overlap(buffer, target, memory) or (may_write and _overlap(buffer, source, memory)):
                return True
    return False


def _overlap(first: Buffer, second: Buffer, memory: MemoryModel) -> bool:
    if first.address is None or second.address is None or first.space is not second.space:
        return first is second
    distance = second.address - first.address
    return -occupied_bytes(second, memory) < distance < occupied_bytes(first, memory)
