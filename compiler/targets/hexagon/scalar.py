"""Scalar code. Division and roots are written out, as LLVM would call Qualcomm's library."""

import math

from rowcast.dialects.read import Value
from rowcast.dialects.types import F32, I32, DType
from rowcast.passes.hardware.isa import Dot, Operation
from rowcast.targets.firmware.rounding import RoundingByAddition
from rowcast.targets.native.lowering.instructions import TOP_BITS

# Less the bits of x, or half of them, these give 1/x to 4 bits and 1/√x to 5.
_RECIPROCAL_BITS, _INVERSE_ROOT_BITS = 0x7EF311C7, 0x5F375A86
_NEWTON_STEPS = 2
# Scaling by this keeps the guess for any number normal.
_SCALE = 2.0**64


class ScalarInstructions(RoundingByAddition):
    def dot(self, elements: Dot, total: Value, left: Value, right: Value) -> Value:
        """The instruction takes the left bytes as unsigned, so signed ones are moved up by 128."""
        if elements is Dot.I8_I8:
            tops = self.vectors.splat(TOP_BITS)
            excess = self.dot(Dot.U8_I8, self.vectors.splat(0), tops, right)
            total, left = (
                self._same("arith.subi", total, excess),
                self._same("arith.xori", left, tops),
            )
        cursor, i64 = self.cursor, self.cursor.types.named("i64")
        words = (self.vectors.extract(cursor, word, 0) for word in (right, left))
        name = "hexagon.M5.vrmpybuu" if elements is Dot.U8_U8 else "hexagon.M5.vrmpybsu"
        sums = self.intrinsic(name, i64, *(cursor.value("arith.extui", [x], i64) for x in words))
        low = cursor.value("arith.trunci", [sums], cursor.types.i32)
        return self._same("arith.addi", total, self.vectors.broadcast(cursor, low))

    def _compute(self, operation: Operation, lane: DType, *operands: Value) -> Value:
        if operation not in (Operation.RECIPROCAL_ESTIMATE, Operation.RSQRT_ESTIMATE):
            return super()._compute(operation, lane, *operands)
        (x,), same, number = operands, self._same, self.vectors.float
        is_root, size = operation is Operation.RSQRT_ESTIMATE, same("llvm.intr.fabs", x)
        is_small = self._compare("olt", size, number(1))

        def scale(by: float) -> Value:
            return same("arith.select", is_small, number(by), number(1 / by))

        guess = self._estimate(same("arith.mulf", size, scale(_SCALE)), is_root)
        guess = same("arith.mulf", guess, scale(math.sqrt(_SCALE) if is_root else _SCALE))
        for special, result in ((0, math.inf), (math.inf, 0)):
            guess = same(
                "arith.select", self._compare("oeq", size, number(special)), number(result), guess
            )
        guess = same("llvm.intr.copysign", guess, x)
        if is_root:
            return same("arith.select", self._compare("olt", x, number(0)), number(math.nan), guess)
        return guess

    def _estimate(self, x: Value, is_root: bool) -> Value:
        same, number, splat = self._same, self.vectors.float, self.vectors.splat
        bits = same("arith.shrui", self.typed(x, I32), splat(int(is_root)))
        start = splat(_INVERSE_ROOT_BITS if is_root else _RECIPROCAL_BITS)
        guess = self.typed(same("arith.subi", start, bits), F32)
        for _ in range(_NEWTON_STEPS):
            product = same("arith.mulf", x, guess) if is_root else x
            error = same("llvm.intr.fma", same("arith.negf", product), guess, number(1))
            step = same("arith.mulf", guess, number(0.5)) if is_root else guess
            guess = same("llvm.intr.fma", step, error, guess)
        return guess
