"""Keeps the code of the first overflow check that failed, without a branch.

A branch after each kernel would keep it from sharing bundles with the next. So the program runs
on, and stops at its end, at the head of a `while` loop, or where it would have trapped anyway.
"""

from dataclasses import dataclass

from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value
from rowcast.intrinsics.machine import Machine
from rowcast.passes.plan import steps
from rowcast.targets.dsp.lowering.instructions import intrinsic


@dataclass(eq=False)
class Report(steps.Trap):
    """Trap if an overflow has been recorded."""

    message: str = ""
    layer: str = ""


def insert_reports(plan: steps.Plan) -> bool:
    """Whether the plan has checks, and so now has reports."""
    every = list(steps.walk(plan.steps))
    if not any(isinstance(step, steps.CheckOverflow) and step.message for step in every):
        return False
    for step in every:
        if isinstance(step, steps.While):
            step.head.insert(0, Report())
    # The check comes before the final waits, so that its branch overlaps the transfers.
    waits_last = isinstance(plan.steps[-1], steps.Wait)
    plan.steps.insert(len(plan.steps) - waits_last, Report())
    return True


class FirstOverflow:
    """A variable that holds a trap's code, or 0. LLVM keeps it in a register."""

    def __init__(self, entry: Cursor, machine: Machine) -> None:
        self._machine, types = machine, entry.types
        one = entry.integer(1)
        self._cell = entry.value("llvm.alloca", [one], types.pointer, elem_type=types.i32)
        entry.op("llvm.store", [entry.integer(0), self._cell])

    def code(self, cursor: Cursor) -> Value:
        return cursor.load(self._cell)

    def code_or(self, cursor: Cursor, other: Value) -> Value:
        code = self.code(cursor)
        is_set = cursor.compare("ne", code, cursor.integer(0))
        return cursor.value("arith.select", [is_set, code, other], code.type)

    def record(self, cursor: Cursor, code: int) -> None:
        flag = intrinsic(cursor, self._machine, "overflow").result
        cursor.op("llvm.store", [self.code_or(cursor, cursor.scaled(flag, code)), self._cell])
