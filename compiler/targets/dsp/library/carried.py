"""Computes what a loop carries straight into its variable, if the old value is done with."""

from collections import Counter
from collections.abc import Mapping

from rowcast.passes.plan.steps import (
    Call,
    For,
    Plan,
    Role,
    View,
    buffers_of,
    redirect,
    walk,
    written_by,
)
from rowcast.targets.dsp.library.binding import Pending
from rowcast.targets.dsp.library.call import OUT
from rowcast.targets.dsp.library.routines.cells import Cell
from rowcast.targets.dsp.library.routines.lanewise import Lanewise


def update_in_place(plan: Plan, routines: Mapping[Call, Pending]) -> None:
    writers = Counter(written_by(step) for step in walk(plan.steps))
    for body in [step.body for step in walk(plan.steps) if isinstance(step, For)]:
        calls = [step for step in body if isinstance(step, Call) and step in routines]
        for copy in (call for call in calls if _copies_all(routines[call])):
            new, old = (view.buffer for view in copy.views)
            maker = next((call for call in calls if written_by(call) is new), None)
            if maker is None or writers[new] > 1 or not _may_overwrite(routines[maker], View(old)):
                continue
            later = [step for step in body[body.index(maker) + 1 :] if step is not copy]
            if old not in buffers_of(later):
                body.remove(copy)
                redirect(list(walk(body)), {new: old})


def _copies_all(pending: Pending) -> bool:
    """Of one temporary to another, byte for byte."""
    if pending.call.routine.name != "copy" or len(pending.call.loops) > 1:
        return False
    nbytes = pending.call.loops[0].extent * pending.call.sizes[OUT]
    buffers = (view.buffer for view in pending.step.views)
    return all(each.role is Role.TEMPORARY and each.nbytes == nbytes for each in buffers)


def _may_overwrite(pending: Pending, variable: View) -> bool:
    """It does not read the variable, or reads each element just before it would write it."""
    views, call = pending.views, pending.call
    return all(
        isinstance(call.routine, Cell | Lanewise)
        and view == variable == View(view.buffer, views[OUT].offset, views[OUT].terms)
        and all(loop.strides[operand] == loop.strides[OUT] for loop in call.loops)
        for operand, view in views.items()
        if view.buffer is variable.buffer
    )
