"""Selects addresses, loads and stores."""

from rowcast.intrinsics.table import OPCODES
from rowcast.support.errors import LimitError, UnsupportedError
from rowcast.support.integers import wrap
from rowcast.targets.dsp.backend import cfg
from rowcast.targets.dsp.backend.llvm import ir, types
from rowcast.targets.dsp.backend.mir import Access, Input
from rowcast.targets.dsp.backend.select.builder import Builder, Rule

_LOADS = {1: "load.u8", 2: "load.u16", 4: "load.32"}


def _element_pointer(builder: Builder, operation: ir.Operation) -> list[Input]:
    """The constant part comes last, where an access can take it as its offset."""
    if operation.type.kind != "ptr":
        raise UnsupportedError("vectors of addresses are not supported")
    address, offset = builder.operand(operation.operands[0]), 0
    current = None
    for index in operation.operands[1:]:
        constant = index.signed if isinstance(index, ir.Number) else 0
        if current is None:
            current, step = operation.pointee, constant * operation.pointee.size
        else:
            current, step = current.member(constant)
        offset += step
        if not isinstance(index, ir.Number):
            if index.type.kind != "int":
                raise UnsupportedError("vectors of addresses are not supported")
            count = builder.signed(builder.parts(index)[0], min(index.type.bits, 32))
            address = builder.emit("add", address, builder.emit("mul", count, wrap(current.size)))
    return [builder.emit("add", address, wrap(offset)) if offset else address]


def reserve(builder: Builder, size: int, alignment: int) -> Input:
    machine = builder.machine
    if alignment > machine.vector_bytes:
        raise UnsupportedError(f"the stack aligns to at most {machine.vector_bytes} bytes")
    if builder.function.local_bytes + size > machine.sram_bytes:
        raise LimitError(f"the local variables do not fit the {machine.sram_bytes} bytes of SRAM")
    return builder.function.reserve(size, alignment)


def _alloca(builder: Builder, operation: ir.Operation) -> list[Input]:
    count = operation.operands[0]
    if not isinstance(count, ir.Number):
        raise UnsupportedError("arrays of variable length are not supported")
    block = builder.block
    if any(block in cfg.reverse_postorder(edge.target) for edge in block.edges):
        raise UnsupportedError("the stack cannot grow in a loop")
    return [reserve(builder, count.bits * operation.pointee.size, operation.align)]


def _load_word(builder: Builder, address: Input, offset: int, access: Access, align: int) -> Input:
    """Loads `access.size` bytes, in pieces if they may not be aligned."""
    piece = min(access.size, align)
    word: Input = 0
    for start in range(0, access.size, piece):
        op = builder.append(OPCODES[_LOADS[piece]], [address], access._replace(size=piece))
        op.offset = offset + start
        part = op.results[0]
        word = builder.emit("or", word, builder.emit("shl", part, 8 * start)) if start else part
    return word


def _store_word(
    builder: Builder, word: Input, address: Input, offset: int, access: Access, align: int
) -> None:
    piece = min(access.size, align)
    for start in range(0, access.size, piece):
        part = builder.emit("shru", word, 8 * start) if start else word
        opcode = OPCODES[f"store.{8 * piece}"]
        builder.append(opcode, [part, address], access._replace(size=piece)).offset = offset + start


def _word_size(builder: Builder, of_type: types.Type) -> int:
    """The bytes that go to each register, if a value of this type can be loaded."""
    files = builder.files(of_type)
    has_odd_size = 16 < of_type.bits <= 24 or 32 < of_type.bits <= 56
    if of_type.kind in ("struct", "array") or files == ["m"] or has_odd_size:
        raise UnsupportedError(f"a whole {of_type.text} cannot be loaded or stored")
    return of_type.size // len(files)


def _load(builder: Builder, operation: ir.Operation) -> list[Input]:
    pointer, size = operation.operands[0], _word_size(builder, operation.type)
    address, access = builder.operand(pointer), builder.access(operation, pointer, size)
    if operation.type.kind == "vector":
        opcode = OPCODES["vload.32" if operation.align >= size else "vloadu.32"]
        return [builder.append(opcode, [address], access).results[0]]
    offsets = range(0, operation.type.size, size)
    return [_load_word(builder, address, offset, access, operation.align) for offset in offsets]


def _store(builder: Builder, operation: ir.Operation) -> list[Input]:
    value, pointer = operation.operands
    size = _word_size(builder, value.type)
    address, access = builder.operand(pointer), builder.access(operation, pointer, size)
    if value.type.kind == "vector":
        opcode = OPCODES["vstore.32" if operation.align >= size else "vstoreu.32"]
        builder.append(opcode, [builder.operand(value), address], access)
        return []
    for place, word in enumerate(builder.parts(value)):
        _store_word(builder, word, address, place * size, access, operation.align)
    return []


RULES: dict[str, Rule] = {
    "getelementptr": _element_pointer,
    "alloca": _alloca,
    "load": _load,
    "store": _store,
}
