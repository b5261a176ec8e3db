"""Writes a plan's loops and branches as `scf`, for whichever dialect its other steps are in."""

from abc import ABC, abstractmethod

from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value
from rowcast.passes.plan.steps import (
    Buffer,
    Call,
    For,
    If,
    Load,
    Scalar,
    Step,
    Store,
    Transfer,
    View,
    While,
    views_of,
)

CALLS = "dspk.calls"


class StepWriter(ABC):
    def __init__(self) -> None:
        self.values: dict[Scalar | Transfer, Value] = {}

    @abstractmethod
    def operands(self, cursor: Cursor, step: Step) -> list[Value]:
        """A value for each view of a step."""

    @abstractmethod
    def action(self, cursor: Cursor, step: Step, pointers: list[Value]) -> None:
        """Write a step that holds no others."""

    def block(
        self, cursor: Cursor, steps: list[Step], terminator: str | None = "scf.yield"
    ) -> None:
        for step in steps:
            self._step(cursor.in_layer(step.layer), step)
        if terminator:
            cursor.op(terminator)

    def _step(self, cursor: Cursor, step: Step) -> None:
        match step:
            case For():
                _, body, (self.values[step.counter],) = cursor.loop(step.counter.trips)
                self.block(body, step.body)
            case While():
                loop = cursor.op("scf.while", regions=2)
                head, _ = cursor.enter(loop, 0)
                self.block(head, step.head, None)
                head.op("scf.condition", [self._truth(head, step.condition)])
                self.block(cursor.enter(loop, 1)[0], step.body)
            case If():
                truth = self._truth(cursor, step.condition, step.threshold)
                stated = {} if step.threshold is None else {CALLS: step.calls}
                branch = cursor.op("scf.if", [truth], (), stated, regions=2)
                self.block(cursor.enter(branch, 0)[0], step.then)
                self.block(cursor.enter(branch, 1)[0], step.otherwise)
            case _:
                self.action(cursor, step, self.operands(cursor, step))

    def _truth(self, cursor: Cursor, scalar: Scalar, threshold: int | None = None) -> Value:
        relation = "ne" if threshold is None else "sge"
        return cursor.compare(relation, self.values[scalar], cursor.integer(threshold or 0))


class AddressedStepWriter(StepWriter):
    """For a plan whose kernels are functions, and whose buffers all have their places."""

    @abstractmethod
    def place(self, cursor: Cursor, buffer: Buffer) -> tuple[Value, int]:
        """A pointer, and how many bytes past it the buffer starts."""

    def operands(self, cursor: Cursor, step: Step) -> list[Value]:
        return [self._pointer(cursor, view) for view in views_of(step)]

    def _pointer(self, cursor: Cursor, view: View) -> Value:
        base, offset = self.place(cursor, view.buffer)
        pointer = cursor.moved(base, offset + view.offset)
        for scalar, step in view.terms:
            pointer = cursor.moved(pointer, cursor.scaled(self.values[scalar], step))
        return pointer

    def action(self, cursor: Cursor, step: Step, pointers: list[Value]) -> None:
        """The steps that every target does alike."""
        match step:
            case Call():
                cursor.call(str(step.kernel), pointers)
            case Load():
                self.values[step.scalar] = cursor.value("llvm.load", pointers, cursor.types.i32)
            case Store():
                cursor.op("llvm.store", [self.values[step.scalar], *pointers])
