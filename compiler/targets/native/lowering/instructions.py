"""Each operation of the code generator, as ops that LLVM can select for any processor.

A vector is of f32 or of i32, and each operation casts it to what it needs; a mask is of i1. The
estimates are exact: a processor's own differ from maker to maker, and so would the results.
"""

from dataclasses import dataclass

import numpy as np
from mlir import ir

from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value
from rowcast.dialects.types import BOOL, F32, I32, U32, DType
from rowcast.passes.hardware.isa import Dot, Operation
from rowcast.targets.native.lowering.vectors import Vectors

# fmt: off
_PLAIN: dict[Operation, dict[DType, str]] = {
    Operation.ADD:                {F32: "arith.addf", I32: "arith.addi"},
    Operation.SUBTRACT:           {F32: "arith.subf", I32: "arith.subi"},
    Operation.MULTIPLY:           {F32: "arith.mulf", I32: "arith.muli"},
    Operation.DIVIDE:             {F32: "arith.divf"},
    Operation.SQRT:               {F32: "llvm.intr.sqrt"},
    Operation.FLOOR:              {F32: "llvm.intr.floor"},
    Operation.CEIL:               {F32: "llvm.intr.ceil"},
    Operation.ROUND_NEAREST_EVEN: {F32: "llvm.intr.roundeven"},
    Operation.MINIMUM:            {I32: "arith.minsi", U32: "arith.minui"},
    Operation.MAXIMUM:            {I32: "arith.maxsi", U32: "arith.maxui"},
    Operation.AND:                {I32: "arith.andi", BOOL: "arith.andi"},
    Operation.OR:                 {I32: "arith.ori", BOOL: "arith.ori"},
    Operation.XOR:                {I32: "arith.xori", BOOL: "arith.xori"},
}
_PREDICATES: dict[Operation, dict[DType, str]] = {
    Operation.EQ: {F32: "oeq", I32: "eq"},
    Operation.NE: {F32: "une", I32: "ne"},
    Operation.LT: {F32: "olt", I32: "slt", U32: "ult"},
    Operation.LE: {F32: "ole", I32: "sle", U32: "ule"},
}
_ACROSS_LANES: dict[Operation, dict[DType, str]] = {
    Operation.ADD_LANES:     {F32: "add", I32: "add"},
    Operation.MINIMUM_LANES: {F32: "minimumf", I32: "minsi"},
    Operation.MAXIMUM_LANES: {F32: "maximumf", I32: "maxsi"},
}
# fmt: on
_LARGEST = 2**31 - 1
TOP_BITS = -0x7F7F7F80
"""Of the four bytes of a word."""


@dataclass(frozen=True)
class PortableInstructions:
    vectors: Vectors
    cursor: Cursor

    def splat(self, bits: int) -> Value:
        return self.vectors.splat(bits)

    def uniform_mask(self, truth: bool) -> Value:
        return self.vectors.flags([truth] * self.vectors.lanes)

    def apply(self, operation: Operation, lane: DType, *operands: Value) -> Value:
        if operation is Operation.SELECT:
            mask, *choices = operands
            # A constant takes the type of the other choice.
            is_float = any(each.type == self.vectors.type("f32") for each in choices)
            return self._same(
                "arith.select", mask, *(self.typed(x, F32 if is_float else I32) for x in choices)
            )
        source = F32 if operation is Operation.TO_INTEGER else lane
        return self._compute(operation, lane, *(self.typed(each, source) for each in operands))

    def typed(self, value: Value, dtype: DType) -> Value:
        """The same bits, as the lanes that hold a type."""
        if dtype.kind == "b":
            return value
        return self.vectors.view(self.cursor, value, "f32" if dtype.kind == "f" else "i32")

    def intrinsic(self, name: str, result: ir.Type | None, *operands: Value | int) -> Value:
        """One of LLVM's, by its name after `llvm.`. A number stands for an i32."""
        values = [self.cursor.integer(x) if isinstance(x, int) else x for x in operands]
        results = [] if result is None else [result]
        call = self.cursor.llvm_call("llvm.call_intrinsic", values, results, intrin=f"llvm.{name}")
        return call.result if results else call

    def regrouped(self, value: Value, element: str) -> Value:
        """The same bits, in elements of another width."""
        count = value.type.shape[0] * value.type.element_type.width // int(element[1:])
        kind = self.vectors.type(element, count)
        return value if value.type == kind else self.cursor.value("vector.bitcast", [value], kind)

    def dot(self, elements: Dot, total: Value, left: Value, right: Value) -> Value:
        signs = ["u" if name.startswith("u") else "s" for name in elements.split(".")]
        return self._dot_add(signs, total, left, right)

    def byte_dot(
        self, name: str, total: Value, left: Value, right: Value, flips_left: bool
    ) -> Value:
        """A `dot` by an intrinsic, which may give the left bytes the wrong sign.

        Flipping their top bits moves them by 128, and that share is then taken off.
        """
        right = self.regrouped(right, "i8")
        if flips_left:
            tops = self.vectors.splat(TOP_BITS)
            zero = self._same("arith.subi", total, total)
            share = self.byte_dot(name, zero, tops, right, flips_left=False)
            total, left = (
                self._same("arith.subi", total, share),
                self._same("arith.xori", left, tops),
            )
        return self.intrinsic(name, total.type, total, self.regrouped(left, "i8"), right)

    def widened(self, value: Value, dtype: DType) -> Value:
        """Elements as they lie in memory, extended to lanes."""
        if dtype.itemsize == 4:
            return value
        op = {"f": "extf", "i": "extsi"}.get(dtype.kind, "extui")
        return self._cast(op, value, "f32" if dtype.kind == "f" else "i32")

    def narrowed(self, value: Value, dtype: DType) -> Value:
        """Lanes as elements for memory."""
        value = self.typed(value, dtype if dtype.kind == "f" else I32)
        if dtype.itemsize == 4:
            return value
        return self._cast("truncf" if dtype.kind == "f" else "trunci", value, element_name(dtype))

    def saturated(self, value: Value, dtype: DType) -> Value:
        """Lanes whose low bits are the nearest values of a narrow integer type."""
        limits = np.iinfo(dtype.name)
        value = self._same("arith.maxsi", self.typed(value, I32), self.vectors.splat(limits.min))
        return self._same("arith.minsi", value, self.vectors.splat(limits.max))

    def _compute(self, operation: Operation, lane: DType, *operands: Value) -> Value:
        if lane in _PLAIN.get(operation, ()):
            return self._same(_PLAIN[operation][lane], *operands)
        if operation in _PREDICATES:
            return self._compare(_PREDICATES[operation][lane], *operands)
        if operation in _ACROSS_LANES:
            return self._across_lanes(_ACROSS_LANES[operation][lane], *operands)
        first = operands[0]
        match operation:
            case Operation.MULTIPLY_ADD:
                return self._same("vector.fma", *operands[1:], first)
            case Operation.FMA:
                return self._same("llvm.intr.fma", *operands[1:], first)
            case Operation.MINIMUM | Operation.MAXIMUM:
                either_zero = self.cursor.parsed("#arith.fastmath<nsz>")
                op = f"arith.{operation.name.lower()}f"
                return self._same(op, *operands, fastmath=either_zero)
            case Operation.RECIPROCAL_ESTIMATE:
                return self._same("arith.divf", self.vectors.float(1), first)
            case Operation.RSQRT | Operation.RSQRT_ESTIMATE:
                root = self._same("llvm.intr.sqrt", first)
                return self._same("arith.divf", self.vectors.float(1), root)
            case Operation.NOT:
                return self._same("arith.xori", first, self.vectors.splat(1, "i1"))
            case Operation.SHIFT_LEFT:
                return self._shift("arith.shli", *operands)
            case Operation.SHIFT_RIGHT:
                return self._shift("arith.shrui" if lane == U32 else "arith.shrsi", *operands)
            case Operation.SHIFT_RIGHT_SHORT:
                return self._same("arith.shrsi", *operands)
            case Operation.MULTIPLY_UPPER:
                wide = self._same(
                    "arith.addi", self._product(*operands), self.vectors.splat(2**31, "i64")
                )
                return self._cast(
                    "trunci", self._same("arith.shrsi", wide, self.vectors.splat(32, "i64")), "i32"
                )
            case Operation.MULTIPLY_HIGH:
                return self._multiply_high(*operands)
            case Operation.TO_FLOAT:
                return self._cast("uitofp" if lane == U32 else "sitofp", first, "f32")
            case Operation.TO_INTEGER:
                return self._truncate(first, unsigned=lane == U32)
        assert operation is Operation.ROUND_TO_HALF, f"{operation} has no form on a processor"
        return self._cast("extf", self._cast("truncf", first, "f16"), "f32")

    def _dot_add(self, signs: list[str], total: Value, left: Value, right: Value) -> Value:
        """Four bytes of each lane, as two products of pairs of 16 bits: x86's `pmaddwd`."""
        vectors, cursor, halves = self.vectors, self.cursor, 2 * self.vectors.lanes
        factors = (self._bytes(word, sign) for word, sign in zip((left, right), signs, strict=True))
        for pair in zip(*factors, strict=True):
            wide = (
                cursor.value("arith.extsi", [each], vectors.type("i32", halves)) for each in pair
            )
            products = self._same("arith.muli", *wide)
            even, odd = (vectors.shuffle(cursor, [products], range(at, halves, 2)) for at in (0, 1))
            total = self._same("arith.addi", total, self._same("arith.addi", even, odd))
        return total

    def _bytes(self, words: Value, sign: str) -> tuple[Value, Value]:
        """The even bytes and the odd ones, each extended to 16 bits."""
        kind = self.vectors.type("i16", 2 * self.vectors.lanes)
        halves, eight = (
            self.cursor.value("vector.bitcast", [value], kind)
            for value in (words, self.vectors.splat(0x0008_0008))
        )
        down, raised = f"arith.shr{sign}i", self._same("arith.shli", halves, eight)
        return self._same(down, raised, eight), self._same(down, halves, eight)

    def _across_lanes(self, kind: str, value: Value) -> Value:
        total = self.cursor.value(
            "vector.reduction",
            [value],
            value.type.element_type,
            kind=self.cursor.parsed(f"#vector.kind<{kind}>"),
            fastmath=self.cursor.parsed("#arith.fastmath<reassoc,nsz>"),
        )
        return self.vectors.broadcast(self.cursor, total)

    def _compare(self, predicate: str, left: Value, right: Value) -> Value:
        return self.cursor.compare(predicate, left, right, self.vectors.type("i1"))

    def _shift(self, op: str, value: Value, count: Value) -> Value:
        """A count of 32 or more shifts every bit out."""
        splat = self.vectors.splat
        if op == "arith.shrsi":
            return self._same(op, value, self._same("arith.minui", count, splat(31)))
        shifted, in_range = self._same(op, value, count), self._compare("ult", count, splat(32))
        return self._same("arith.select", in_range, shifted, splat(0))

    def _product(self, left: Value, right: Value) -> Value:
        return self._same("arith.muli", *(self._cast("extsi", x, "i64") for x in (left, right)))

    def _multiply_high(self, left: Value, right: Value) -> Value:
        """(2ab + 2^31) >> 32, saturated."""
        splat, wide = self.vectors.splat, self._product(left, right)
        for op, number in (("addi", 2**30), ("shrsi", 31), ("minsi", _LARGEST)):
            wide = self._same(f"arith.{op}", wide, splat(number, "i64"))
        return self._cast("trunci", wide, "i32")

    def _truncate(self, value: Value, unsigned: bool) -> Value:
        """To an integer, saturating, with NaN as 0. LLVM's own intrinsic goes lane by lane."""
        vectors = self.vectors
        low, high, largest = (0, 2**32, -1) if unsigned else (-(2**31), 2**31, _LARGEST)
        whole = self._cast("fptoui" if unsigned else "fptosi", value, "i32")
        for test, result in (
            (self._compare("olt", value, vectors.float(low)), low),
            (self._compare("ole", vectors.float(high), value), largest),
            (self._compare("une", value, value), 0),
        ):
            whole = self._same("arith.select", test, vectors.splat(result), whole)
        return whole

    def _same(self, op: str, *operands: Value, **attributes: object) -> Value:
        return self.cursor.value(op, operands, operands[-1].type, **attributes)

    def _cast(self, op: str, value: Value, element: str) -> Value:
        return self.vectors.cast(self.cursor, op, value, element)


def element_name(dtype: DType) -> str:
    return f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
