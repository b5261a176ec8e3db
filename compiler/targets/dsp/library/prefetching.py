"""Has `main` fetch a call's weights while the calls before it run, as firmware would.

The weights go to SRAM that the activations of those calls leave free. A call that streams its
operands needs the DMA for itself, so no prefetch starts before one.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from rowcast.intrinsics.machine import Machine
from rowcast.passes.plan.steps import Call, Plan, Role, Space, Step, Transfer, View, redirect
from rowcast.support.integers import round_up
from rowcast.targets.dsp.library.binding import Placed
from rowcast.targets.dsp.library.call import B


def prefetch_weights(
    plan: Plan, calls: Sequence[Placed], limit: int, machine: Machine
) -> list[Placed]:
    """`limit` is the end of the SRAM that activations and tiles may take."""
    placed = {each.pending.step: each for each in calls}
    taken: dict[Step, list[range]] = {}
    for block in plan.blocks():
        for step in [each for each in block if isinstance(each, Call) and each in placed]:
            each = placed[step]
            weights = each.pending.views[B].buffer if B in each.pending.views else None
            if not weights or weights.role is not Role.CONSTANT or weights.space is Space.SRAM:
                continue
            bound = each.pending.bound({weights}, 0, machine)
            if bound is None or bound.workspace is not None or not each.pending.call.sizes[B]:
                continue
            size = round_up(weights.nbytes, machine.vector_bytes) + machine.vector_bytes
            exposed = machine.dma.latency + size / machine.dma.bytes_per_cycle
            window, address = [step], None
            for earlier in _calls_before(step, block, placed):
                wider = [earlier, *window]
                if placed[earlier].bound.workspace is not None or exposed <= 0:
                    break
                floor = max(placed[call].top for call in wider) + machine.vector_bytes
                busy = [span for call in wider for span in taken.get(call, [])]
                if (found := _highest_room(size, range(floor, limit), busy)) is None:
                    break
                window, address = wider, found
                exposed -= placed[earlier].bound.code.cycles
            if address is None or bound.code.cycles + max(exposed, 0) >= each.bound.code.cycles:
                continue
            near = replace(weights, role=Role.STAGING, data=None, space=Space.SRAM, address=address)
            transfer = Transfer(View(near), View(weights), weights.nbytes, (), step.layer)
            block.insert(block.index(window[0]), transfer)
            redirect([step], {weights: near})
            placed[step] = replace(each, bound=bound)
            for call in window:
                taken.setdefault(call, []).append(range(address, address + size))
    return list(placed.values())


def _calls_before(call: Call, block: list[Step], routines: Container[Call]) -> Iterator[Call]:
    """Backwards, as far as there are only calls of routines and transfers."""
    for step in reversed(block[: block.index(call)]):
        if isinstance(step, Call) and step in routines:
            yield step
        elif not isinstance(step, Transfer):
            return


def _highest_room(size: int, free: range, busy: Sequence[range]) -> int | None:
    starts = sorted({free.stop - size, *(span.start - size for span in busy)}, reverse=True)
    for start in starts:
        is_clear = all(span.stop <= start or start + size <= span.start for span in busy)
        if start >= free.start and is_clear:
            return start
    return None
