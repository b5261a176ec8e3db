"""The DSP's instruction for each operation of the code generator."""

from collections.abc import Callable
from functools import cache
from typing import Generic, TypeVar

from rowcast.dialects import dspv
from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import BOOL, F32, I32, U32, DType
from rowcast.intrinsics.machine import VECTOR_REGISTERS, Machine
from rowcast.intrinsics.opcode import OperandKind
from rowcast.intrinsics.table import INTRINSICS
from rowcast.passes.hardware.isa import Dot, Operation, StepLatencies, VectorISA

T = TypeVar("T")

# fmt: off
_MNEMONICS: dict[Operation, dict[DType, str]] = {
    Operation.ADD:                 {F32: "vadd.40", I32: "vadd.32"},
    Operation.SUBTRACT:            {F32: "vsub.40", I32: "vsub.32"},
    Operation.MULTIPLY:            {F32: "vfmul.40", I32: "vmul.32"},
    Operation.MULTIPLY_ADD:        {F32: "vfmac.40"},
    Operation.FMA:                 {F32: "vfmac.40"},
    Operation.FMS:                 {F32: "vfmsb.40"},
    Operation.MULTIPLY_HIGH:       {I32: "vmulh.32"},
    Operation.MINIMUM:             {F32: "vmin.40", I32: "vmin.32", U32: "vmin.u32"},
    Operation.MAXIMUM:             {F32: "vmax.40", I32: "vmax.32", U32: "vmax.u32"},
    Operation.RECIPROCAL_ESTIMATE: {F32: "vrecip.40"},
    Operation.RSQRT_ESTIMATE:      {F32: "vrsqrt.40"},
    Operation.FLOOR:               {F32: "vfloor.40"},
    Operation.CEIL:                {F32: "vceil.40"},
    Operation.ROUND_NEAREST_EVEN:  {F32: "vround.40"},
    Operation.TO_FLOAT:            {I32: "vcvt.40.32", U32: "vcvt.40.u32"},
    Operation.TO_INTEGER:          {I32: "vcvt.32.40", U32: "vcvt.u32.40"},
    Operation.AND:                 {I32: "vand", BOOL: "mand"},
    Operation.OR:                  {I32: "vor", BOOL: "mor"},
    Operation.XOR:                 {I32: "vxor", BOOL: "mxor"},
    Operation.NOT:                 {BOOL: "mnot"},
    Operation.SHIFT_LEFT:          {I32: "vshl.32"},
    Operation.SHIFT_RIGHT:         {I32: "vshr.32", U32: "vshr.u32"},
    Operation.EQ:                  {F32: "vcmp.eq.40", I32: "vcmp.eq.32"},
    Operation.NE:                  {F32: "vcmp.ne.40", I32: "vcmp.ne.32"},
    Operation.LT:                  {F32: "vcmp.lt.40", I32: "vcmp.lt.32", U32: "vcmp.lt.u32"},
    Operation.LE:                  {F32: "vcmp.le.40", I32: "vcmp.le.32", U32: "vcmp.le.u32"},
    Operation.SELECT:              {I32: "vsel"},
    Operation.ADD_LANES:           {F32: "vsum.40", I32: "vsum.32"},
    Operation.MINIMUM_LANES:       {F32: "vminall.40", I32: "vminall.32"},
    Operation.MAXIMUM_LANES:       {F32: "vmaxall.40", I32: "vmaxall.32"},
}
# fmt: on
DOTS = {
    Dot.I8_I8: "vfmac.10",
    Dot.U8_I8: "vfmac.10.us",
    Dot.U8_U8: "vfmac.10.uu",
    Dot.F16_WIDENING: "vfmacw.20",
    Dot.F16_NARROW: "vfmac.20.o",
}


@cache
def isa_of(machine: Machine) -> VectorISA:
    cycles = machine.latencies
    latencies = StepLatencies(cycles.float, cycles.vector_multiply, cycles.vector_integer)
    return VectorISA(
        machine.lanes,
        VECTOR_REGISTERS,
        machine.slots.multiply,
        latencies,
        frozenset(DOTS),
        permutes_bytes=True,
    )


class DspInstructions(Generic[T]):
    """`issue` takes a mnemonic and its operands. It builds an op, or only counts one."""

    def __init__(self, issue: Callable[..., T]) -> None:
        self._issue = issue

    def splat(self, bits: int) -> T:
        return self._issue("vsplat.32", bits)

    def uniform_mask(self, truth: bool) -> T:
        return self._issue("mfirst", 2**30 if truth else 0)

    def apply(self, operation: Operation, lane: DType, *operands: T) -> T:
        if operation is Operation.ROUND_TO_HALF:
            return self._issue("vwiden.20", self._issue("vnarrow.20", *operands))
        return self._issue(_MNEMONICS[operation][lane], *operands)


def narrow_suffix(dtype: DType) -> str:
    """How `vwiden` and `vnarrow` name a type of fewer than 32 bits."""
    return "20" if dtype.kind == "f" else f"{'s' if dtype.kind == 'i' else 'u'}{8 * dtype.itemsize}"


def intrinsic(cursor: Cursor, machine: Machine, name: str, *operands: "Value | int") -> Op:
    """Build the `dspv` op of an intrinsic."""
    results = map(cursor.types.named, _result_types(name, machine.lanes))
    values = [cursor.integer(each) if isinstance(each, int) else each for each in operands]
    return cursor.op(dspv.op_name(name), values, list(results))


@cache
def _result_types(name: str, lanes: int) -> list[str]:
    spellings = {
        OperandKind.VECTOR: f"vector<{lanes}xi32>",
        OperandKind.MASK: f"vector<{4 * lanes}xi1>",
    }
    opcode = INTRINSICS[name]
    scalar = "f32" if opcode.element == "f32" else "i32"
    return [spellings.get(kind, scalar) for kind in opcode.results]
