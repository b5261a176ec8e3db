"""Each of the DSP's vector instructions, as ops that LLVM can select for any processor.

A vector is `vector<Lxf32>` whatever it holds, and a mask is `vector<Lxi1>`. The estimates are
exact: a processor's own differ from maker to maker, and so would the results.
"""

from dataclasses import dataclass

import numpy as np

from rowcast.dialects.read import Value
from rowcast.passes.kernels.emit import Cursor
from rowcast.targets.cpu.lowering.vectors import Vectors

# fmt: off
_ON_FLOATS = {
    "vadd.40": "arith.addf", "vsub.40": "arith.subf", "vfmul.40": "arith.mulf",
    "divide.40": "arith.divf", "sqrt.40": "llvm.intr.sqrt", "fma.40": "llvm.intr.fma",
    "vround.40": "llvm.intr.roundeven", "vfloor.40": "llvm.intr.floor",
    "vceil.40": "llvm.intr.ceil",
}
_ON_INTEGERS = {
    "vadd.32": "arith.addi", "vsub.32": "arith.subi", "vmul.32": "arith.muli",
    "vmin.32": "arith.minsi", "vmax.32": "arith.maxsi",
    "vmin.u32": "arith.minui", "vmax.u32": "arith.maxui",
    "vand": "arith.andi", "vor": "arith.ori", "vxor": "arith.xori",
}
_ON_MASKS = {"mand": "arith.andi", "mor": "arith.ori", "mxor": "arith.xori"}
_ACROSS_LANES = {
    "vsum.40": "add", "vmaxall.40": "maximumf", "vminall.40": "minimumf",
    "vsum.32": "add", "vmaxall.32": "maxsi", "vminall.32": "minsi",
}
# fmt: on
_LARGEST = 2**31 - 1


@dataclass(frozen=True)
class Instructions:
    vectors: Vectors
    cursor: Cursor

    def issue(self, name: str, *operands: Value) -> Value:
        result = self._compute(name, *operands)
        return result if result.type == self.vectors.type("i1") else self._floats(result)

    def widened(self, value: Value, dtype: np.dtype[np.generic]) -> Value:
        """Elements as they lie in memory, extended to lanes."""
        if dtype.itemsize < 4:
            op = {"f": "extf", "i": "extsi"}.get(dtype.kind, "extui")
            value = self._cast(op, value, "f32" if dtype.kind == "f" else "i32")
        return self._floats(value)

    def narrowed(self, value: Value, dtype: np.dtype[np.generic]) -> Value:
        """Lanes as elements for memory: rounded, or saturated."""
        if dtype.itemsize == 4:
            return value
        if dtype.kind == "f":
            return self._cast("truncf", value, "f16")
        value = self._integers(value)
        if dtype.kind != "b":
            limits = np.iinfo(dtype.name)
            value = self._same("arith.maxsi", value, self.vectors.splat(limits.min))
            value = self._same("arith.minsi", value, self.vectors.splat(limits.max))
        return self._cast("trunci", value, f"i{8 * dtype.itemsize}")

    def _compute(self, name: str, *operands: Value) -> Value:
        if name in _ON_FLOATS:
            return self._same(_ON_FLOATS[name], *operands)
        if name in _ON_INTEGERS:
            return self._same(_ON_INTEGERS[name], *map(self._integers, operands))
        if name in _ON_MASKS:
            return self._same(_ON_MASKS[name], *operands)
        if name in _ACROSS_LANES:
            return self._across_lanes(name, *operands)
        stem, _, kind = name.partition(".")
        first = operands[0]
        match stem:
            case "vfmac" if kind != "40":
                return self._dot_add(kind, *map(self._integers, operands))
            case "vfmac":
                return self._same("vector.fma", *operands[1:], first)
            case "vmin" | "vmax":
                either_zero = self.cursor.parsed("#arith.fastmath<nsz>")
                return self._same(f"arith.{stem[1:]}imumf", *operands, fastmath=either_zero)
            case "vrecip":
                return self._same("arith.divf", self.vectors.float(1), first)
            case "vrsqrt" | "rsqrt":
                return self._compute("vrecip.40", self._compute("sqrt.40", first))
            case "vsel":
                return self._same("arith.select", *operands)
            case "mnot":
                return self._same("arith.xori", first, self.vectors.splat(1, "i1"))
            case "vcmp":
                return self._compare(kind, *operands)
            case "vshl" | "vshr":
                return self._shift(name, *map(self._integers, operands))
            case "vmulh":
                return self._multiply_high(*map(self._integers, operands))
            case "vcvt" if kind.startswith("40"):
                op = "uitofp" if "u" in kind else "sitofp"
                return self._cast(op, self._integers(first), "f32")
            case "vcvt":
                return self._truncate(first, unsigned="u" in kind)
            case "vnarrow":
                # Only fp16 is narrowed outside a store, and `vwiden.20` always follows.
                return self._cast("extf", self._cast("truncf", first, "f16"), "f32")
        assert name == "vwiden.20", f"{name} has no form on a processor"
        return first

    def _dot_add(self, kind: str, total: Value, left: Value, right: Value) -> Value:
        """Four bytes of each lane, as two products of pairs of 16 bits: x86's `pmaddwd`."""
        vectors, cursor, halves = self.vectors, self.cursor, 2 * self.vectors.lanes
        signs = kind.partition(".")[2] or "ss"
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

    def _across_lanes(self, name: str, value: Value) -> Value:
        value = value if name.endswith("40") else self._integers(value)
        total = self.cursor.value(
            "vector.reduction",
            [value],
            value.type.element_type,
            kind=self.cursor.parsed(f"#vector.kind<{_ACROSS_LANES[name]}>"),
            fastmath=self.cursor.parsed("#arith.fastmath<reassoc,nsz>"),
        )
        return self.vectors.broadcast(self.cursor, total)

    def _compare(self, kind: str, left: Value, right: Value) -> Value:
        if not kind.endswith("40"):
            left, right = self._integers(left), self._integers(right)
        return self.cursor.compare(kind, left, right, self.vectors.type("i1"))

    def _shift(self, name: str, value: Value, count: Value) -> Value:
        """A count of 32 or more shifts every bit out."""
        splat = self.vectors.splat
        if name == "vshr.32":
            return self._same("arith.shrsi", value, self._same("arith.minui", count, splat(31)))
        shifted = self._same("arith.shli" if name == "vshl.32" else "arith.shrui", value, count)
        in_range = self._compare("lt.u32", count, splat(32))
        return self._same("arith.select", in_range, shifted, splat(0))

    def _multiply_high(self, left: Value, right: Value) -> Value:
        """(2ab + 2^31) >> 32, saturated."""
        splat = self.vectors.splat
        wide = self._same("arith.muli", *(self._cast("extsi", x, "i64") for x in (left, right)))
        for op, number in (("addi", 2**30), ("shrsi", 31), ("minsi", _LARGEST)):
            wide = self._same(f"arith.{op}", wide, splat(number, "i64"))
        return self._cast("trunci", wide, "i32")

    def _truncate(self, value: Value, unsigned: bool) -> Value:
        """To an integer, saturating, with NaN as 0. LLVM's own intrinsic goes lane by lane."""
        vectors = self.vectors
        low, high, largest = (0, 2**32, -1) if unsigned else (-(2**31), 2**31, _LARGEST)
        whole = self._cast("fptoui" if unsigned else "fptosi", value, "i32")
        for test, result in (
            (self._compare("lt.40", value, vectors.float(low)), low),
            (self._compare("le.40", vectors.float(high), value), largest),
            (self._compare("ne.40", value, value), 0),
        ):
            whole = self._same("arith.select", test, vectors.splat(result), whole)
        return whole

    def _same(self, op: str, *operands: Value, **attributes: object) -> Value:
        return self.cursor.value(op, operands, operands[-1].type, **attributes)

    def _cast(self, op: str, value: Value, element: str) -> Value:
        return self.vectors.cast(self.cursor, op, value, element)

    def _floats(self, value: Value) -> Value:
        return self.vectors.view(self.cursor, value, "f32")

    def _integers(self, value: Value) -> Value:
        return self.vectors.view(self.cursor, value, "i32")
