"""Where values are, at one point of a function."""

from dataclasses import dataclass, field

from rowcast.targets.dsp.backend import convention
from rowcast.targets.dsp.backend.mir import Value


@dataclass
class Locations:
    """A value may be in a register, in its stack slot, or in both. A constant needs neither."""

    registers: dict[Value, int] = field(default_factory=dict)
    saved: set[Value] = field(default_factory=set)

    def restricted(self, values: set[Value]) -> "Locations":
        registers = {value: where for value, where in self.registers.items() if value in values}
        return Locations(registers, self.saved & values)


class RegisterFile:
    """`Locations`, together with the registers that they leave free."""

    def __init__(self, start: Locations) -> None:
        self.where = dict(start.registers)
        self.saved = set(start.saved)
        self.holder = {register: value for value, register in self.where.items()}
        self.free = {
            file: [register for register in registers if register not in self.holder]
            for file, registers in convention.ALLOCATABLE.items()
        }

    def bind(self, value: Value, register: int) -> None:
        self.free[value.file].remove(register)
        self.where[value], self.holder[register] = register, value

    def unbind(self, value: Value) -> None:
        register = self.where.pop(value)
        del self.holder[register]
        self.free[value.file].append(register)

    def is_clean(self, value: Value) -> bool:
        """Whether its register can be taken without a store."""
        return value.recipe is not None or value in self.saved

    def held(self, file: str) -> list[Value]:
        return [value for value in self.where if value.file == file]

    def locations(self) -> Locations:
        return Locations(self.where, self.saved)
