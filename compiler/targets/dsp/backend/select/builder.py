"""What the selection rules write machine IR with."""

from collections.abc import Callable

from rowcast.intrinsics.assembly import Symbol
from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.opcode import Opcode
from rowcast.intrinsics.table import OPCODES
from rowcast.support.errors import UnsupportedError
from rowcast.support.integers import wrap
from rowcast.targets.dsp.backend.llvm import ir
from rowcast.targets.dsp.backend.llvm.types import Type
from rowcast.targets.dsp.backend.mir import Access, BasicBlock, Function, Input, Op, Value
from rowcast.targets.dsp.backend.select.data import ConstantPool, encode
from rowcast.targets.dsp.backend.select.provenance import pointer_targets, target_of_constant

_MOST_FIELDS = 64


class Builder:
    """Holds the machine operands that stand for LLVM's values, and appends to `block`.

    An integer narrower than 32 bits, or a half, is zero-extended in its register. A struct is
    as many operands as it has fields, and an integer of 33 to 64 bits is two.
    """

    def __init__(self, source: ir.Function, machine: Machine, pool: ConstantPool) -> None:
        self.machine = machine
        self.block = BasicBlock()
        self.function = Function(source.name, [self.block])
        self.layer = 0
        self.values: dict[str, list[Input]] = {}
        self._pool = pool
        self._targets = pointer_targets(source)
        self._noalias = {each.value.name for each in source.parameters if each.noalias}

    def files(self, of_type: Type) -> list[str]:
        """The register files that hold a value of this type."""
        if of_type.kind in ("int", "float", "ptr") and of_type.bits <= 32:
            return ["r"]
        if of_type.kind == "vector":
            if of_type.members[0].bits == 1:
                if of_type.count == self.machine.vector_bytes:
                    return ["m"]
            elif of_type.bits == self.machine.vector_bits:
                return ["v"]
            raise UnsupportedError(
                f"{of_type.text} is not a vector or a mask of {self.machine.name}, which has "
                f"{self.machine.lanes} lanes (give clang -fno-vectorize -fno-slp-vectorize)"
            )
        if of_type.kind == "void":
            return []
        if of_type.kind == "int" and of_type.bits <= 64:
            return ["r", "r"]
        if of_type.kind in ("struct", "array") and of_type.count <= _MOST_FIELDS:
            fields = [self.files(of_type.member(index)[0]) for index in range(of_type.count)]
            if all(len(files) == 1 for files in fields):
                return [file for (file,) in fields]
        raise UnsupportedError(f"the machine has no registers for the type {of_type.text}")

    def parts(self, value: ir.Value) -> list[Input]:
        if isinstance(value, ir.Local):
            return self.values[value.name]
        if isinstance(value, ir.Address):
            return [Symbol(value.symbol, wrap(value.offset))]
        files = self.files(value.type)
        if isinstance(value, ir.Number):
            return [
                wrap(value.bits >> 32 * place) if file == "r" else self._zero(file)
                for place, file in enumerate(files)
            ]
        if isinstance(value.elements, bytes):
            return list(value.elements)
        if value.type.kind != "vector":
            return [self.operand(element) for element in value.elements]
        if files == ["m"]:
            return [self._mask(value.elements)]
        return [self._vector(value)]

    def operand(self, value: ir.Value) -> Input:
        parts = self.values[value.name] if isinstance(value, ir.Local) else self.parts(value)
        if len(parts) != 1:
            raise UnsupportedError(f"the machine has no arithmetic on {value.type.text}")
        return parts[0]

    def emit(self, name: str, *inputs: Input) -> Value:
        return self.block.add(name, *inputs, layer=self.layer)

    def append(self, opcode: Opcode, inputs: list[Input], access: Access | None = None) -> Op:
        results = [Value(kind.value) for kind in opcode.results]
        op = Op(opcode, results, inputs, self.layer, access)
        self.block.ops.append(op)
        return op

    def access(self, operation: ir.Operation, pointer: ir.Value, size: int) -> Access:
        if isinstance(pointer, ir.Local):
            target = self._targets.get(pointer.name)
        else:
            target = target_of_constant(pointer)
        return Access(
            size,
            target,
            target in self._noalias,
            scopes=operation.scopes,
            noalias=operation.noalias,
            volatile=operation.volatile,
        )

    def signed(self, operand: Input, bits: int) -> Input:
        """Sign-extends an integer of that many bits."""
        if bits == 32:
            return operand
        if isinstance(operand, int):
            return (operand ^ 1 << bits - 1) - (1 << bits - 1)
        if bits in (8, 16):
            return self.emit(f"sext.{bits}", operand)
        return self.emit("shr", self.emit("shl", operand, 32 - bits), 32 - bits)

    def truncated(self, operand: Input, bits: int) -> Input:
        return operand if bits >= 32 else self.emit("and", operand, (1 << bits) - 1)

    def _zero(self, file: str) -> Value:
        return self.function.constant(OPCODES["vsplat.32" if file == "v" else "mfirst"], 0)

    def _vector(self, value: ir.Aggregate) -> Value:
        content, pointers = encode(value)
        if pointers:
            raise UnsupportedError("vectors of addresses are not supported")
        return self._vector_of(content)

    def _vector_of(self, content: bytes) -> Value:
        if content == content[:4] * self.machine.lanes:
            word = int.from_bytes(content[:4], "little", signed=True)
            return self.function.constant(OPCODES["vsplat.32"], word)
        return self.function.constant(OPCODES["vload.32"], self._pool.symbol(content))

    def _mask(self, elements: list[ir.Value]) -> Value:
        bits = bytes(isinstance(element, ir.Number) and element.bits for element in elements)
        if b"\0\1" not in bits:
            return self.function.constant(OPCODES["mfirst"], sum(bits))
        return self.emit("vtomask", self._vector_of(bits))


Rule = Callable[[Builder, ir.Operation], list[Input]]
"""Appends the instructions for an operation, and gives the parts of its result."""
