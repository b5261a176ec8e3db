"""Global variables, and the pool of vector constants."""

from rowcast.intrinsics.assembly import DATA_SECTIONS, Datum, Symbol
from rowcast.intrinsics.machine import DRAM_BYTES, Machine
from rowcast.support.errors import LimitError, UnsupportedError
from rowcast.targets.dsp.backend.llvm import ir
from rowcast.targets.dsp.backend.llvm.types import Type

_LARGEST_IN_SRAM = 0.5
"""A variable that names no section goes to DRAM if it is more than this share of SRAM."""


def select_global(variable: ir.Global, machine: Machine) -> Datum:
    """The datum of a variable that the module defines."""
    value, size = variable.initializer, variable.type.size
    assert value is not None
    if size > DRAM_BYTES:
        raise LimitError(f"@{variable.name} takes {size} bytes, more than the machine's memory")
    is_zero = isinstance(value, ir.Number) and not value.bits
    section = variable.section
    if section is None:
        memory = "dram" if size > machine.sram_bytes * _LARGEST_IN_SRAM else "sram"
        section = f".{memory}.{'bss' if is_zero else 'data'}"
    if section not in DATA_SECTIONS:
        raise UnsupportedError(
            f"@{variable.name} is in section {section}; use one of {', '.join(DATA_SECTIONS)}"
        )
    if is_zero:
        return Datum(variable.name, section, size, variable.align)
    content, pointers = encode(value)
    section = section.replace(".bss", ".data")
    return Datum(variable.name, section, size, variable.align, content, pointers)


def encode(value: ir.Value) -> tuple[bytes, tuple[tuple[int, Symbol], ...]]:
    """A constant's bytes, and the places in them that hold addresses."""
    content = bytearray(value.type.size)
    pointers = []
    waiting = [(0, value)]
    while waiting:
        start, part = waiting.pop()
        if isinstance(part, ir.Address):
            pointers.append((start, Symbol(part.symbol, part.offset)))
        elif isinstance(part, ir.Number) and part.bits:
            content[start : start + part.type.size] = part.bits.to_bytes(part.type.size, "little")
        elif isinstance(part, ir.Aggregate):
            if isinstance(part.elements, bytes):
                content[start : start + len(part.elements)] = part.elements
            else:
                _require_whole_bytes(part.type)
                for index, element in enumerate(part.elements):
                    _, offset = part.type.member(index)
                    waiting.append((start + offset, element))
    return bytes(content), tuple(reversed(pointers))


def _require_whole_bytes(of_type: Type) -> None:
    """Unlike an array, a vector packs its elements bit by bit."""
    if of_type.kind == "vector" and of_type.members[0].bits != 8 * of_type.members[0].size:
        raise UnsupportedError(f"a constant {of_type.text} cannot be put in memory")


class ConstantPool:
    """Vectors that no one instruction makes."""

    def __init__(self) -> None:
        self.data: dict[bytes, Datum] = {}

    def symbol(self, content: bytes) -> Symbol:
        name, size = f".Lconstant{len(self.data)}", len(content)
        datum = self.data.setdefault(content, Datum(name, ".sram.data", size, size, content))
        return Symbol(datum.name)
