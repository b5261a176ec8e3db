"""Rounding for a floating-point unit that has no instruction for it, and no C library to call."""

from rowcast.dialects.read import Value
from rowcast.dialects.types import F32, DType
from rowcast.passes.hardware.isa import Operation
from rowcast.targets.native.lowering.instructions import PortableInstructions

# From here up every float is whole, so adding this much rounds a smaller one, with ties to even.
_ALL_WHOLE = 2.0**23


class RoundingByAddition(PortableInstructions):
    def _compute(self, operation: Operation, lane: DType, *operands: Value) -> Value:
        if operation not in (Operation.ROUND_NEAREST_EVEN, Operation.FLOOR, Operation.CEIL):
            return super()._compute(operation, lane, *operands)
        (x,), same, number = operands, self._same, self.vectors.float
        size, large = same("llvm.intr.fabs", x), number(_ALL_WHOLE)
        whole = same("arith.subf", same("arith.addf", size, large), large)
        whole = same("llvm.intr.copysign", whole, x)
        if operation is not Operation.ROUND_NEAREST_EVEN:
            low, high, step = (x, whole, -1) if operation is Operation.FLOOR else (whole, x, 1)
            moved = same("llvm.intr.copysign", same("arith.addf", whole, number(step)), x)
            whole = same("arith.select", self._compare("olt", low, high), moved, whole)
        return self.apply(Operation.SELECT, F32, self._compare("olt", size, large), whole, x)
