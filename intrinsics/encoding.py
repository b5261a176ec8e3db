"""Instructions as bytes.

An instruction is 16 bytes, little-endian: a 64-bit head and two 32-bit immediates. From its lowest
bit, the head holds the opcode's number (11 bits), a flag for the last instruction of a bundle, a
flag for each hardware loop that the bundle ends, and a field for each operand. A register's field
has 5 bits. Where an immediate may stand, it has 6, and 32 means "the next immediate".
"""

import struct
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from rowcast.intrinsics.assembly import (
    ZERO,
    Address,
    Bundle,
    Immediate,
    Instruction,
    M,
    Operand,
    R,
    Register,
    Symbol,
    V,
)
from rowcast.intrinsics.machine import HARDWARE_LOOPS
from rowcast.intrinsics.opcode import OperandKind
from rowcast.intrinsics.table import NUMBERS
from rowcast.support.errors import FormatError

INSTRUCTION = struct.Struct("<QII")
IMMEDIATE_OFFSETS = (8, 12)
MAX_BUNDLE_INSTRUCTIONS = 32

_NOP = 0
_LAST = 1 << 11
_FIRST_LOOP_BIT = 12
_FIRST_FIELD_BIT = 14
_NEXT_IMMEDIATE = 32
_WIDTHS = {
    OperandKind.REGISTER: 5,
    OperandKind.SCALAR: 6,
    OperandKind.VECTOR: 5,
    OperandKind.MASK: 5,
}
_FILES = {
    OperandKind.REGISTER: R,
    OperandKind.SCALAR: R,
    OperandKind.VECTOR: V,
    OperandKind.MASK: M,
}
_NUMBERS_IN_FILE = {
    kind: {register: register.number for register in file} for kind, file in _FILES.items()
}
_OPCODES = {number: opcode for opcode, number in NUMBERS.items()}
_WANTED = {
    OperandKind.REGISTER: "a scalar register",
    OperandKind.SCALAR: "a scalar register or an immediate",
    OperandKind.VECTOR: "a vector register",
    OperandKind.MASK: "a mask register",
    OperandKind.ADDRESS: "an address, such as [r1 + 4]",
}


def encode(instruction: Instruction) -> tuple[int, list[Immediate]]:
    """The head, without the bundle's flags, and the immediates."""
    name = instruction.opcode.name
    head, position = NUMBERS[instruction.opcode], _FIRST_FIELD_BIT
    immediates: list[Immediate] = []
    for place, kind, operand in _fields(instruction):
        if isinstance(operand, Register) and operand in _NUMBERS_IN_FILE.get(kind, ()):
            head |= operand.number << position
        elif kind is OperandKind.SCALAR and not isinstance(operand, Register | Address):
            if not isinstance(operand, Symbol) and not -(1 << 31) <= operand < 1 << 32:
                raise FormatError(f"{name}: {operand} does not fit in 32 bits")
            head |= _NEXT_IMMEDIATE << position
            immediates.append(operand)
        else:
            raise FormatError(f"{name}: operand {place} must be {_WANTED[kind]}")
        position += _WIDTHS[kind]
    return head, immediates


def _fields(instruction: Instruction) -> Iterator[tuple[int, OperandKind, Operand]]:
    kinds, operands = instruction.opcode.operands, instruction.operands
    if len(kinds) != len(operands):
        raise FormatError(
            f"{instruction.opcode.name} takes {len(kinds)} operands, not {len(operands)}"
        )
    for place, (kind, operand) in enumerate(zip(kinds, operands, strict=True), start=1):
        if kind is OperandKind.ADDRESS and isinstance(operand, Address):
            yield place, OperandKind.REGISTER, operand.base
            yield place, OperandKind.SCALAR, operand.offset or ZERO
            yield place, OperandKind.SCALAR, operand.step or ZERO
        else:
            yield place, kind, operand


def encode_bundle(bundle: Bundle) -> list[tuple[int, list[Immediate]]]:
    words = [encode(instruction) for instruction in bundle.instructions] or [(_NOP, [])]
    flags = _LAST | sum(1 << (_FIRST_LOOP_BIT + level) for level in set(bundle.ends_loops))
    head, immediates = words[-1]
    return [*words[:-1], (head | flags, immediates)]


def decode(head: int, immediates: Sequence[Immediate]) -> Instruction | None:
    """The instruction, or None for a `nop`."""
    number = head & (_LAST - 1)
    if number == _NOP:
        return None
    if number not in _OPCODES:
        raise FormatError(f"no instruction has the number {number:#x}")
    opcode = _OPCODES[number]
    fields, unused = head >> _FIRST_FIELD_BIT, list(immediates)

    def take(kind: OperandKind) -> Register | Immediate:
        nonlocal fields
        fields, field = divmod(fields, 1 << _WIDTHS[kind])
        if field == _NEXT_IMMEDIATE:
            return unused.pop(0)
        if field >= len(_FILES[kind]):
            raise FormatError(f"{opcode.name} names a register that does not exist")
        return _FILES[kind][field]

    def take_address() -> Address:
        base, offset, step = (
            take(OperandKind.REGISTER),
            take(OperandKind.SCALAR),
            take(OperandKind.SCALAR),
        )
        offset, step = (0 if part == ZERO else part for part in (offset, step))
        if not isinstance(base, Register) or isinstance(offset, Register):
            raise FormatError(f"{opcode.name} has a register as its offset")
        if isinstance(step, Symbol):
            raise FormatError(f"{opcode.name} has a symbol as its increment")
        return Address(base, offset, step)

    operands = [
        take_address() if kind is OperandKind.ADDRESS else take(kind) for kind in opcode.operands
    ]
    return Instruction(opcode, tuple(operands))


def decode_bundle(heads: Sequence[int], immediates: Sequence[Sequence[Immediate]]) -> Bundle:
    if len(heads) > MAX_BUNDLE_INSTRUCTIONS:
        raise FormatError(f"a bundle has more than {MAX_BUNDLE_INSTRUCTIONS} instructions")
    instructions = [decode(head, pair) for head, pair in zip(heads, immediates, strict=True)]
    flags = heads[-1] >> _FIRST_LOOP_BIT
    loops = [level for level in range(HARDWARE_LOOPS) if flags >> level & 1]
    return Bundle([entry for entry in instructions if entry is not None], tuple(loops))


def heads_of(text: bytes | memoryview) -> NDArray[np.uint64]:
    return np.frombuffer(text, "<u8")[::2]


def bundle_starts(text: bytes | memoryview) -> NDArray[np.int64]:
    """The index of each bundle's first instruction, and last the number of instructions."""
    if len(text) % INSTRUCTION.size:
        raise FormatError("the code ends inside an instruction")
    heads = heads_of(text)
    starts = np.concatenate([[0], np.flatnonzero(heads & np.uint64(_LAST)) + 1])
    if starts[-1] != len(heads):
        raise FormatError("the code ends inside a bundle")
    return starts
