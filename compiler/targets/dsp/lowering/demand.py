"""What a stretch of vector code asks of a machine's slots."""

from dataclasses import dataclass

from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.opcode import Slot
from rowcast.intrinsics.table import OPCODES

# Unaligned accesses take both slots, and leave holes that single ones cannot all fill.
_MEMORY_HOLES = 1.15
# A schedule that leaves no slack in any slot is rarely reached: the cycles lost, an instruction.
_FRICTION = 0.008


@dataclass
class Demand:
    """Instructions, by the slot that they need. An unaligned access counts twice in `memory`."""

    multiply: float = 0
    alu: float = 0
    either: float = 0
    memory: float = 0
    store: float = 0

    def add(self, other: "Demand", times: float = 1) -> None:
        self.multiply += other.multiply * times
        self.alu += other.alu * times
        self.either += other.either * times
        self.memory += other.memory * times
        self.store += other.store * times

    @property
    def size(self) -> float:
        return self.multiply + self.alu + self.either + self.memory

    def cycles(self, machine: Machine) -> float:
        if machine.serial:
            return self.size
        slots = machine.slots
        busiest = max(
            self.multiply / slots.multiply,
            self.alu / slots.alu,
            (self.multiply + self.alu + self.either) / (slots.multiply + slots.alu),
            self.memory / slots.memory * _MEMORY_HOLES,
            self.store / slots.store,
        )
        return busiest + _FRICTION * self.size


@dataclass(frozen=True)
class Counter:
    """Issues nothing, but counts. Its values are the cycles at which results are ready."""

    machine: Machine
    demand: Demand

    def __call__(self, name: str, *operands: int) -> int:
        if name in ("vsplat.32", "mfirst"):
            return 0
        opcode = OPCODES[name]
        self.demand.multiply += opcode.slot is Slot.MULTIPLY
        self.demand.alu += opcode.slot is Slot.ALU
        self.demand.either += opcode.slot is Slot.EITHER_VECTOR
        return max(operands) + self.machine.latency(opcode)
