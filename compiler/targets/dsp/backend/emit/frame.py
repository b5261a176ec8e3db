"""A function's stack frame."""

import copy

from rowcast.intrinsics.assembly import Symbol
from rowcast.intrinsics.machine import Machine
from rowcast.support.integers import round_up
from rowcast.targets.dsp.backend.mir import (
    CALLER,
    LOCALS,
    SCALAR_SLOTS,
    VECTOR_SLOTS,
    Function,
    Value,
)


class Frame:
    """Hands out spill slots. A slot returns to the pool when its value is needed no more."""

    def __init__(self, machine: Machine) -> None:
        self.slots: dict[Value, Symbol] = {}
        self.sizes = {SCALAR_SLOTS: 4, VECTOR_SLOTS: machine.vector_bytes}
        self._used = dict.fromkeys(self.sizes, 0)
        self._free: dict[str, list[Symbol]] = {area: [] for area in self.sizes}

    @property
    def size(self) -> int:
        return sum(self._used.values())

    def copy(self) -> "Frame":
        twin = copy.copy(self)
        twin.slots, twin._used = dict(self.slots), dict(self._used)
        twin._free = {area: list(slots) for area, slots in self._free.items()}
        return twin

    def slot(self, value: Value) -> Symbol:
        if value not in self.slots:
            area = SCALAR_SLOTS if value.file == "r" else VECTOR_SLOTS
            if not self._free[area]:
                self._free[area].append(Symbol(area, self._used[area]))
                self._used[area] += self.sizes[area]
            self.slots[value] = self._free[area].pop(0)
        return self.slots[value]

    def release(self, value: Value) -> None:
        if slot := self.slots.pop(value, None):
            self._free[slot.name].append(slot)

    def layout(self, function: Function) -> dict[str, int]:
        """Where each part starts, from the stack pointer. The caller's is at the frame's size."""
        alignment = function.local_alignment
        if self._used[VECTOR_SLOTS] or function.callees():
            alignment = self.sizes[VECTOR_SLOTS]
        scalars = round_up(function.local_bytes, 4)
        vectors = round_up(scalars + self._used[SCALAR_SLOTS], alignment)
        size = vectors + self._used[VECTOR_SLOTS]
        return {LOCALS: 0, SCALAR_SLOTS: scalars, VECTOR_SLOTS: vectors, CALLER: size}
