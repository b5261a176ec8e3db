"""Scalar code for -O0: each vector instruction, as what it does to one lane.

A lane is an i32 whatever it holds, and a mask is an i1. LLVM folds away the casts between.
"""

from functools import partial

import numpy as np

from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value
from rowcast.dialects.types import F32
from rowcast.intrinsics.machine import Machine
from rowcast.intrinsics.table import OPCODES
from rowcast.passes.plan.body import Node
from rowcast.passes.plan.nest import Nest
from rowcast.passes.vectorize.arithmetic import Arithmetic
from rowcast.passes.vectorize.region import Place, Region
from rowcast.passes.vectorize.unit import Unit
from rowcast.targets.dsp.lowering.instructions import DspInstructions, isa_of, narrow_suffix

# fmt: off
_PLAIN = {
    "vadd.40": "arith.addf", "vsub.40": "arith.subf", "vfmul.40": "arith.mulf",
    "vmin.40": "llvm.intr.minimum", "vmax.40": "llvm.intr.maximum",
    "vfloor.40": "llvm.intr.floor", "vceil.40": "llvm.intr.ceil",
    "vround.40": "llvm.intr.roundeven",
    "vrecip.40": "dspv.frecip", "vrsqrt.40": "dspv.frsqrt", "vmulh.32": "dspv.mulhr",
    "fcvt.20.40.o": "dspv.fcvt_20_40_o",
    "vadd.32": "arith.addi", "vsub.32": "arith.subi", "vmul.32": "arith.muli",
    "vmin.32": "arith.minsi", "vmax.32": "arith.maxsi",
    "vmin.u32": "arith.minui", "vmax.u32": "arith.maxui",
    "vand": "arith.andi", "vor": "arith.ori", "vxor": "arith.xori",
    "mand": "arith.andi", "mor": "arith.ori", "mxor": "arith.xori",
    "vsel": "arith.select",
}
_PREDICATES = {
    "eq.40": "oeq", "ne.40": "une", "lt.40": "olt", "le.40": "ole",
    "eq.32": "eq", "ne.32": "ne", "lt.32": "slt", "le.32": "sle", "lt.u32": "ult", "le.u32": "ule",
}
# fmt: on
_SHIFTS = {"vshl.32": "arith.shli", "vshr.u32": "arith.shrui"}


class ScalarUnit(Unit):
    def __init__(self, nest: Nest, machine: Machine, table: Value) -> None:
        """`table` will point to `self.constants`, the tables of the kernel's lookups."""
        super().__init__(nest, isa_of(machine))
        self._table = table
        self.constants = [node.table.tobytes() for node in nest.body if node.op == "lookup"]

    def lookup(self, region: Region, node: Node, index: Value) -> Value:
        cursor, earlier = (
            region.cursor,
            self.constants[: self.constants.index(node.table.tobytes())],
        )
        start = cursor.moved(self._table, sum(map(len, earlier)))
        at = cursor.value("arith.andi", [index, cursor.integer(len(node.table) - 1)], index.type)
        return cursor.load(cursor.moved(start, cursor.scaled(at, 4)))

    def issue(self, region: Region, name: str, *operands: "Value | int") -> Value:
        cursor = region.cursor
        values = [cursor.integer(each) if isinstance(each, int) else each for each in operands]
        if OPCODES[name].element == "f32":
            values = [_cast(cursor, "bitcast", value, "f32") for value in values]
        result = _lane(cursor, name, values)
        return _cast(cursor, "bitcast", result, "i32") if str(result.type) == "f32" else result

    def arithmetic(self, region: Region) -> Arithmetic[Value]:
        return Arithmetic(DspInstructions(partial(self.issue, region)))

    def load(self, region: Region, operand: int, place: Place) -> Value:
        cursor, dtype = region.cursor, self.nest.operands[operand].dtype
        pointer, offset = self.locate(region, operand, place)
        bits = cursor.types.named(f"i{8 * dtype.itemsize}")
        value = cursor.load(cursor.moved(pointer.value, offset), bits)
        if dtype.itemsize == 4:
            return value
        extended = _cast(cursor, "extui", value, "i32")
        widened = self.issue(region, f"vwiden.{narrow_suffix(dtype)}", extended)
        is_converting = Node("read", (), F32, operand) in self.nest.body
        return self.issue(region, "vcvt.40.32", widened) if is_converting else widened

    def store(self, region: Region, value: Value, place: Place) -> None:
        cursor, dtype = region.cursor, self.nest.output.dtype
        pointer, offset = self.locate(region, len(self.nest.operands) - 1, place)
        if dtype.itemsize < 4:
            name = "fcvt.20.40.o" if self.is_checked else f"vnarrow.{narrow_suffix(dtype)}"
            value = self.issue(region, name, value)
            value = _cast(cursor, "trunci", value, f"i{8 * dtype.itemsize}")
        cursor.op("llvm.store", [value, cursor.moved(pointer.value, offset)])


def _lane(cursor: Cursor, name: str, values: list[Value]) -> Value:
    def same(op: str, *operands: Value) -> Value:
        return cursor.value(op, operands, operands[-1].type)

    stem, _, kind = name.partition(".")
    if name in _PLAIN:
        return same(_PLAIN[name], *values)
    first = values[0]
    match stem:
        case "vsplat":
            return first
        case "mfirst":
            return cursor.compare("ne", first, cursor.integer(0))
        case "mnot":
            return same("arith.xori", first, _cast(cursor, "trunci", cursor.integer(1), "i1"))
        case "vcmp":
            return cursor.compare(_PREDICATES[kind], *values)
        case "vfmac" | "vfmsb":
            left = same("arith.negf", values[1]) if stem == "vfmsb" else values[1]
            return same("llvm.intr.fma", left, values[2], first)
        case "vshl" | "vshr" if name in _SHIFTS:
            in_range = cursor.compare("ult", values[1], cursor.integer(32))
            return same("arith.select", in_range, same(_SHIFTS[name], *values), cursor.integer(0))
        case "vshr":
            return same("arith.shrsi", first, same("arith.minui", values[1], cursor.integer(31)))
        case "vcvt" if kind.startswith("40"):
            return _cast(cursor, "uitofp" if "u" in kind else "sitofp", first, "f32")
        case "vcvt":
            saturating = f"llvm.fpto{'u' if 'u' in kind else 's'}i.sat"
            return cursor.llvm_call(
                "llvm.call_intrinsic", [first], [cursor.types.i32], intrin=saturating
            ).result
        case "vwiden":
            return _widen(cursor, kind, first)
        case "vnarrow" if kind == "20":
            half = _cast(cursor, "bitcast", _cast(cursor, "truncf", first, "f16"), "i16")
            return _cast(cursor, "extui", half, "i32")
    limits = np.iinfo(f"{'u' * (kind[0] == 'u')}int{kind[1:]}")
    raised = same("arith.maxsi", first, cursor.integer(limits.min))
    return same("arith.minsi", raised, cursor.integer(limits.max))


def _widen(cursor: Cursor, kind: str, lane: Value) -> Value:
    if kind == "20":
        half = _cast(cursor, "bitcast", _cast(cursor, "trunci", lane, "i16"), "f16")
        return _cast(cursor, "extf", half, "f32")
    narrow = _cast(cursor, "trunci", lane, f"i{kind[1:]}")
    return _cast(cursor, "extsi" if kind[0] == "s" else "extui", narrow, "i32")


def _cast(cursor: Cursor, op: str, value: Value, to: str) -> Value:
    return cursor.value(f"arith.{op}", [value], cursor.types.named(to))
