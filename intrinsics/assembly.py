"""A unit of assembly in memory: what the back end and the assembler both build."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rowcast.intrinsics.machine import MASK_REGISTERS, SCALAR_REGISTERS, VECTOR_REGISTERS
from rowcast.intrinsics.opcode import Effect, Opcode
from rowcast.intrinsics.signature import Signature

DATA_SECTIONS = (".sram.data", ".sram.bss", ".dram.data", ".dram.bss")


class Register(NamedTuple):
    file: str
    """`r`, `v` or `m`."""
    number: int

    def __str__(self) -> str:
        return f"{self.file}{self.number}"


R = tuple(Register("r", number) for number in range(SCALAR_REGISTERS))
V = tuple(Register("v", number) for number in range(VECTOR_REGISTERS))
M = tuple(Register("m", number) for number in range(MASK_REGISTERS))

# The calling convention. Every register that is not listed as preserved is the callee's to use.
ZERO = R[0]
STACK_POINTER = R[30]
LINK = R[31]
SCALAR_ARGUMENTS = R[1:17]
VECTOR_ARGUMENTS = V[:8]
MASK_ARGUMENTS = M[:4]
PRESERVED = R[24:31]


@dataclass(frozen=True)
class Symbol:
    """The address of a datum, or the bundle number of a label, plus an offset."""

    name: str
    offset: int = 0


Immediate = int | Symbol
"""32 bits, signed or unsigned. A float is given as its bits."""


@dataclass(frozen=True)
class Address:
    """Access `base + offset`, then add `step` to `base`."""

    base: Register
    offset: Immediate = 0
    step: int | Register = 0


Operand = Register | Immediate | Address


@dataclass(frozen=True)
class Instruction:
    opcode: Opcode
    operands: tuple[Operand, ...]
    """The results, then the inputs."""

    def reads(self) -> list[Register]:
        registers = [LINK] if self.opcode.effect is Effect.RETURN else []
        for operand in self.operands[len(self.opcode.results) :]:
            parts = (operand.base, operand.step) if isinstance(operand, Address) else (operand,)
            registers += [part for part in parts if isinstance(part, Register)]
        return registers

    def writes(self) -> list[Register]:
        registers = [LINK] if self.opcode.effect is Effect.CALL else []
        for place, operand in enumerate(self.operands):
            if isinstance(operand, Register) and place < len(self.opcode.results):
                registers.append(operand)
            elif isinstance(operand, Address) and operand.step != 0:
                registers.append(operand.base)
        return [register for register in registers if register != ZERO]

    def symbols(self) -> list[Symbol]:
        values = (part.offset if isinstance(part, Address) else part for part in self.operands)
        return [value for value in values if isinstance(value, Symbol)]


@dataclass
class Bundle:
    """Instructions that issue together. With none, it is a `nop`."""

    instructions: list[Instruction] = field(default_factory=list)
    ends_loops: tuple[int, ...] = ()
    """The hardware loops, 0 or 1 or both, whose body ends with this bundle."""
    layer: int = 0
    """The source layer that its cycles go to; 0 is none."""
    comment: str = ""


@dataclass(frozen=True)
class Label:
    """Names the next bundle. A name that starts with `.L` marks a place inside a function."""

    name: str


@dataclass(frozen=True)
class Comment:
    text: str


@dataclass(frozen=True)
class Datum:
    """A named piece of one of the `DATA_SECTIONS`."""

    name: str
    section: str
    size: int
    alignment: int = 4
    content: bytes | memoryview | None = None
    """None is zeros, as is whatever lies between the end of the content and `size`."""
    pointers: tuple[tuple[int, Symbol], ...] = ()
    """Byte offsets at which the linker writes a symbol's 32-bit value."""


@dataclass
class Unit:
    """One file's worth of code and data."""

    text: list[Bundle | Label | Comment] = field(default_factory=list)
    data: list[Datum] = field(default_factory=list)
    exports: set[str] = field(default_factory=set)
    """The names that other units may use. A name used but not defined is theirs."""
    stack_bytes: int = 0
    """The deepest stack that this unit's own functions need. The linker adds the units' needs."""
    name: str = "unit"
    signature: Signature | None = None
    """The ports and names that an assembly file declares."""
