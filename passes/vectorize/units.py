"""What a kernel's code runs on: the vector unit, or at -O0 the scalar one."""

from abc import ABC, abstractmethod
from functools import partial

from mlir import ir

from rowcast.dialects import dspv
from rowcast.dialects.read import Op, Value
from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.opcode import OperandKind
from rowcast.intrinsics.table import INTRINSICS
from rowcast.passes.kernels.emit import Cursor
from rowcast.passes.kernels.nest import Nest
from rowcast.passes.vectorize.arithmetic import Arithmetic
from rowcast.passes.vectorize.region import Place, Pointer, Region, bytes_along


def intrinsic(cursor: Cursor, machine: Machine, name: str, *operands: "Value | int") -> Op:
    """Build the `dspv` op of an intrinsic."""
    spellings = {
        OperandKind.VECTOR: f"vector<{machine.lanes}xi32>",
        OperandKind.MASK: f"vector<{machine.vector_bytes}xi1>",
    }
    opcode = INTRINSICS[name]
    scalar = "f32" if opcode.element == "f32" else "i32"
    results = [cursor.types.named(spellings.get(kind, scalar)) for kind in opcode.results]
    values = [cursor.integer(each) if isinstance(each, int) else each for each in operands]
    return cursor.op(dspv.op_name(name), values, results)


def load_integer(cursor: Cursor, address: Value, kind: ir.Type) -> Value:
    return cursor.value("llvm.load", [address], kind)


class Unit(ABC):
    """Issues instructions, and moves a nest's operands between memory and 32-bit lanes."""

    def __init__(self, nest: Nest, machine: Machine) -> None:
        self.nest, self.machine = nest, machine

    @abstractmethod
    def issue(self, region: Region, name: str, *operands: "Value | int") -> Value: ...

    @abstractmethod
    def load(self, region: Region, operand: int, place: Place) -> Value: ...

    @abstractmethod
    def store(self, region: Region, value: Value, place: Place) -> None: ...

    @property
    def is_checked(self) -> bool:
        """Whether the stores round to fp16, and must report an overflow."""
        return self.nest.body[-1].op == "narrow"

    def after_folding(self) -> "Unit":
        """The unit for the epilogue, whose lanes differ if accumulators are folded together."""
        return self

    def arithmetic(self, region: Region) -> Arithmetic[Value]:
        return Arithmetic(partial(self.issue, region))

    def locate(self, region: Region, operand: int, place: Place) -> tuple[Pointer, int]:
        """The pointer, and the offset in bytes from it, of an operand's element in lane 0."""
        access, pointer = self.nest.operands[operand], region.pointers[operand]
        offset = sum(
            bytes_along(self.nest, operand, loop, start)
            for loop, start in enumerate(place.starts)
            if start
        )
        if access.lookup is None:
            return pointer, offset
        cursor = region.cursor
        indices, at = self.locate(region, access.lookup.operand, place)
        step = access.lookup.stride * access.dtype.itemsize

        def row() -> Value:
            index = load_integer(cursor, cursor.moved(indices.value, at), cursor.types.i32)
            return cursor.moved(pointer.value, cursor.scaled(index, step))

        return pointer.stepped(region.recall(("row", operand, at), row), step), offset
