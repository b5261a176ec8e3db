"""Helium, the M-profile vector extension: eight registers of four 32-bit lanes."""

import numpy as np

from rowcast.dialects.read import Value
from rowcast.dialects.types import F32, I32, DType
from rowcast.passes.hardware.isa import Operation
from rowcast.passes.vectorize.region import Place, Region
from rowcast.targets.cortex_m.thumb import ThumbInstructions
from rowcast.targets.native.lowering.pieces import Piece, Spread
from rowcast.targets.native.lowering.unit import NativeUnit

LANES = 4
_FLOAT_TESTS = {"olt": "gt", "ole": "ge", "oeq": "eq", "une": "ne"}
"""For each predicate, the test with its operands exchanged."""


class HeliumInstructions(ThumbInstructions):
    def saturated(self, value: Value, dtype: DType) -> Value:
        """Narrowing into the low half of each lane needs no register for the bounds."""
        is_unsigned, value = int(dtype.kind == "u"), self.typed(value, I32)
        for bits in (16, 8) if dtype.itemsize == 1 else (16,):
            kind = self.vectors.type(f"i{bits}", 128 // bits)
            unused = self.cursor.value("llvm.mlir.undef", (), kind)
            from_unsigned = is_unsigned if bits == 8 else 0
            value = self.intrinsic(
                "arm.mve.vqmovn", kind, unused, value, is_unsigned, from_unsigned, 0
            )
        return self.regrouped(value, "i32")

    def _compute(self, operation: Operation, lane: DType, *operands: Value) -> Value:
        if operation is Operation.SHIFT_RIGHT_SHORT and not self.vectors.constant_of(operands[1]):
            value, count = operands
            negated = self._same("arith.subi", self.vectors.splat(0), count)
            return self.intrinsic("arm.mve.vshl.vector", value.type, value, negated, 0, 0, 0)
        if operation in (Operation.MINIMUM, Operation.MAXIMUM) and lane == F32:
            name = "arm.mve.vminnm" if operation is Operation.MINIMUM else "arm.mve.vmaxnm"
            result = self.intrinsic(name, operands[0].type, *operands)
            for each in filter(self._may_be_nan, operands):
                result = self._same("arith.select", self._compare("une", each, each), each, result)
            return result
        return super()._compute(operation, lane, *operands)

    def _compare(self, predicate: str, left: Value, right: Value) -> Value:
        """Helium's "less" holds for NaN too, and LLVM 22 forgets that when it swaps operands."""
        if predicate not in _FLOAT_TESTS:
            return super()._compare(predicate, left, right)
        name = f"arm.mve.cmp.{_FLOAT_TESTS[predicate]}"
        holds = self.intrinsic(name, self.vectors.type("i1"), right, left)
        for each in filter(self._may_be_nan, (left, right)) if predicate in ("olt", "ole") else ():
            holds = self._same("arith.andi", holds, self._compare("oeq", each, each))
        return holds

    def _may_be_nan(self, value: Value) -> bool:
        bits = self.vectors.constant_of(value)
        return bits is None or bool(np.isnan(np.array(bits, I32).view(F32)).any())

    def _across_lanes(self, kind: str, value: Value) -> Value:
        if kind not in ("minimumf", "maximumf"):
            return super()._across_lanes(kind, value)
        for bit in (2, 1):
            other = self.vectors.shuffle(
                self.cursor, [value], [lane ^ bit for lane in range(LANES)]
            )
            value = self._compute(Operation[kind[:-1].upper()], F32, value, other)
        return value

    def _multiply_high(self, left: Value, right: Value) -> Value:
        return self.intrinsic("arm.mve.vqrdmulh", left.type, left, right)


def needs_gather(spread: Spread) -> bool:
    return any(offset != lane for offset, lane in spread) and any(offset for offset, _ in spread)


class HeliumUnit(NativeUnit):
    def is_predicated(self, piece: Piece, lanes: int) -> bool:
        return piece.in_order and 1 < piece.count < lanes

    def load(self, region: Region, operand: int, place: Place) -> Value:
        spread, dtype = self.spread(operand, place), self.nest.operands[operand].dtype
        if self.word_of(operand) > 1 or self.lanes > LANES or not needs_gather(spread):
            return super().load(region, operand, place)
        pointer, start = self.locate(region, operand, place)
        by_lane = {lane: offset * dtype.itemsize for offset, lane in spread}
        offsets = self.vectors.integers([by_lane.get(lane, 0) for lane in range(LANES)])
        instructions, address = self.instructions(region), region.cursor.moved(pointer.value, start)
        value = self._gathered(region, address, offsets, dtype, shift=0)
        if self.moves_bits or (dtype.kind == "f" and dtype.itemsize == 2):
            value = self.vectors.cast(region.cursor, "trunci", value, f"i{8 * dtype.itemsize}")
            if dtype.kind == "f":
                value = self.vectors.view(region.cursor, value, "f16")
            return value if self.moves_bits else instructions.widened(value, dtype)
        return instructions.typed(value, dtype if dtype.kind == "f" else I32)

    def look_up(self, region: Region, table: Value, indices: Value) -> Value:
        return self._gathered(region, table, indices, I32, shift=2)

    def _gathered(
        self, region: Region, address: Value, offsets: Value, dtype: DType, shift: int
    ) -> Value:
        form = 8 * dtype.itemsize, shift, int(dtype.kind != "i" or dtype.itemsize == 4)
        gather = "arm.mve.vldr.gather.offset"
        return self.instructions(region).intrinsic(gather, offsets.type, address, offsets, *form)
