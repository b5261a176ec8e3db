"""The machine's issue slots and latencies, in a form that a scheduler can test quickly.

What a bundle holds is one integer with a byte for each resource. A byte starts at 127 less the
resource's capacity, so its top bit comes on exactly when the resource is overused.
"""

import functools
from collections import Counter
from collections.abc import Iterable

from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.opcode import Opcode, Resource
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

    def bound(self, opcodes: Iterable[Opcode]) -> int:
        """The fewest cycles in which these instructions can issue, whatever they depend on."""
        total: Counter[Resource] = Counter()
        for opcode, times in Counter(opcodes).items():
            for kind, count in self.machine.usage(opcode).items():
                total[kind] += count * times
        total[Resource.DIVIDER] *= self.machine.latencies.divide
        return max(1, *(-(-count // self.machine.capacity[kind]) for kind, count in total.items()))


@functools.lru_cache(maxsize=8)
def slots_of(machine: Machine) -> Slots:
    return Slots(machine)
