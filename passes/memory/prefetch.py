"""Overlaps transfers with kernels: queues loads early, and lets stores finish late.

Both only lengthen the life of a buffer, which may move to make room. So double buffering inside
a kernel and prefetching across kernels are one mechanism, and where SRAM is short they yield to
a blocking transfer.
"""

from bisect import bisect_right
from itertools import accumulate

from rowcast.passes.memory.arena import Arena, Life, Timeline
from rowcast.passes.memory.footprint import dma_cycles
from rowcast.passes.plan.steps import (
    Buffer,
    Call,
    CheckOverflow,
    Load,
    Role,
    Space,
    Step,
    Transfer,
    views_of,
    walk,
    written_by,
)

# Estimates are rough, so a load is queued as if it took this much longer.
_MARGIN = 1.5
# The places of the DMA queue that are left for stores.
_QUEUE_SPARE = 4


def is_load(step: Step) -> bool:
    return isinstance(step, Transfer) and step.target.buffer.space is Space.SRAM


class Overlap:
    """Moves the loads of one block. Positions count the block's steps in their first order."""

    def __init__(self, block: list[Step], timeline: Timeline, arena: Arena) -> None:
        self.block, self.timeline, self.arena = block, timeline, arena
        self.loads = {
            step: at
            for at, step in enumerate(block)
            if isinstance(step, Transfer) and is_load(step)
        }
        self.queued = dict(self.loads)
        """The position in front of which each load is queued."""
        self.dropped: set[Transfer] = set()
        self._may_move_all = False
        """Until all tiles have their places, the tiler's count of the room must hold."""
        self._kernels = [
            at for at, step in enumerate(block) if not isinstance(step, Transfer | CheckOverflow)
        ]

    def double_buffer(self, limit: int, across_layers: bool) -> None:
        """Let each transfer run beside one kernel."""
        for at, step in enumerate(self.block):
            if not isinstance(step, Transfer) or step in self.dropped:
                continue
            neighbour = bisect_right(self._kernels, at) - (step in self.loads)
            if not 0 <= neighbour < len(self._kernels):
                continue
            beside = self.block[self._kernels[neighbour]]
            if not isinstance(beside, Call) or not (across_layers or beside.layer == step.layer):
                continue
            if step in self.loads:
                self._hoist(step, self._kernels[neighbour], limit, across_layers)
            else:
                self._lengthen(step.source.buffer, beside, limit)

    def look_ahead(self, limit: int, across_layers: bool) -> None:
        """Queue each load early enough to be done in time, with all that is queued before it."""
        memory = self.arena.memory
        clock = self.clock()
        loads = [load for load in self.loads if load not in self.dropped]
        stores = [
            (clock[at], clock[at] + dma_cycles(step.run, step.strides, memory))
            for at, step in enumerate(self.block)
            if isinstance(step, Transfer) and step not in self.loads
        ]
        wanted, start = {}, float("inf")
        self._may_move_all = True
        for load in reversed(loads):
            start = min(start, clock[self.loads[load]])
            start -= dma_cycles(load.run, load.strides, memory) * _MARGIN
            # A load that would wait behind a store goes in front of it.
            while stores and start < stores[-1][1]:
                start = min(start, stores.pop()[0])
            wanted[load] = max(0, bisect_right(clock, start - memory.engine.latency * _MARGIN) - 1)

        ahead = max(1, memory.engine.queue - _QUEUE_SPARE)
        earliest = sooner = kernel = 0
        for number, load in enumerate(loads):
            # The queue is served in order, so no load passes those of an earlier kernel.
            if (next_kernel := bisect_right(self._kernels, self.loads[load])) != kernel:
                earliest, kernel = sooner, next_kernel
            backlog = self.loads[loads[number - ahead]] if number >= ahead else 0
            self._hoist(load, max(wanted[load], earliest, backlog), limit, across_layers)
            if load.target.buffer.role is Role.STAGING:
                sooner = max(sooner, self.queued[load])

    def clock(self) -> list[int]:
        """The estimated cycles of computing before each position."""
        repeats = self.timeline.repeats
        costs = (
            sum(run.cycles * repeats[run] for run in walk([step]) if isinstance(run, Call))
            // repeats[step]
            for step in self.block
        )
        return [0, *accumulate(costs)]

    def finish(self) -> None:
        """Put the block in its new order."""
        places = {step: (at, 1) for at, step in enumerate(self.block)}
        places |= {load: (at, 0) for load, at in self.queued.items()}
        kept = (step for step in self.block if step not in self.dropped)
        self.block[:] = sorted(kept, key=places.__getitem__)

    def _hoist(self, load: Transfer, goal: int, limit: int, across_layers: bool) -> None:
        for at in range(self.queued[load] - 1, goal - 1, -1):
            step = self.block[at]
            if at < goal or not (across_layers or step.layer == load.layer):
                return
            if _depends(load, step):
                if not isinstance(step, Transfer) or step not in self.queued:
                    return
                goal = max(goal, self.queued[step])
            if isinstance(step, Transfer) and at > goal:
                continue
            if not self._lengthen(load.target.buffer, step, limit):
                return
            self.queued[load] = at

    def _lengthen(self, buffer: Buffer, through: Step, limit: int) -> bool:
        life, moment = self.arena.lives[buffer], self.timeline.moment[through]
        longer = Life(min(life.first, moment), max(life.last, moment))
        if buffer.address is None:
            self.arena.lives[buffer] = longer
            return True
        may_move = self._may_move_all or buffer.role is Role.STAGING
        return self.arena.extend(buffer, longer, limit, may_move)


def store_early(block: list[Step]) -> None:
    """Queue each output's transfer as soon as its bytes are ready."""
    for at, store in enumerate(block):
        if isinstance(store, Transfer) and store.target.buffer.role is Role.OUTPUT:
            to = at
            while to and not _depends(store, block[to - 1]):
                to -= 1
            block.insert(to, block.pop(at))


def _depends(transfer: Transfer, step: Step) -> bool:
    source, target = (view.buffer for view in views_of(transfer))
    scalars = [scalar for view in views_of(transfer) for scalar, _ in view.terms]
    for each in walk([step]):
        if isinstance(each, Load) and each.scalar in scalars:
            return True
        if written_by(each) is source:
            return True
        beside = is_load(each) and target.role is Role.STAGING
        if not beside and any(view.buffer is target for view in views_of(each)):
            return True
    return False
