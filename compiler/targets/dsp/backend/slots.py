"""The machine's issue slots and latencies, in a form that a scheduler can test quickly.

What a bundle holds is one integer with a byte for each resource. A byte starts at 127 less the
resource's capacity, so its top bit comes on exactly when the resource is overused.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterable

from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.opcode import Opcode, Resource, Slot
from rowcast.intrinsics.table import OPCODES

_SHIFT = {resource: 8 * place for place, resource in enumerate(Resource)}
OVERUSED = sum(0x80 << shift for shift in _SHIFT.values())


class Slots:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.empty = sum(127 - count << _SHIFT[kind] for kind, count in machine.capacity.items())
        self.latency = {opcode: machine.latency(opcode) for opcode in OPCODES.values()}
        self.need = {
            opcode: sum(count << _SHIFT[kind] for kind, count in machine.usage(opcode).items())
            for opcode in OPCODES.values()
        }

    def balanced_needs(self, opcodes: list[Opcode]) -> dict[Opcode, int]:
        """As `need`, with what may take either vector slot sent to the one with less to do."""
        count, slots = Counter(opcode.slot for opcode in opcodes), self.machine.slots
        alu_is_idler = count[Slot.ALU] * slots.multiply <= count[Slot.MULTIPLY] * slots.alu
        idler = 1 << _SHIFT[Resource.ALU if alu_is_idler else Resource.MULTIPLY]
        return {
            opcode: self.need[opcode] + idler * (opcode.slot is Slot.EITHER_VECTOR)
            for opcode in set(opcodes)
        }

    def load(self, opcodes: Iterable[Opcode]) -> dict[Resource, float]:
        """For how many cycles these instructions would fill each resource."""
        total = dict.fromkeys(Resource, 0)
        for opcode, times in Counter(opcodes).items():
            for kind, count in self.machine.usage(opcode).items():
                total[kind] += count * times
        total[Resource.DIVIDER] *= self.machine.latencies.divide
        return {kind: count / self.machine.capacity[kind] for kind, count in total.items()}

    def bound(self, opcodes: Iterable[Opcode]) -> int:
        """The fewest cycles in which these instructions can issue, whatever they depend on."""
        return max(1, math.ceil(max(self.load(opcodes).values())))


@functools.lru_cache(maxsize=8)
def slots_of(machine: Machine) -> Slots:
    return Slots(machine)
