"""Typed scalars and vectors in LLVM IR, with the arithmetic that the table's meanings use."""

from collections.abc import Sequence
from dataclasses import dataclass

from llvmlite import ir

INDEX = ir.IntType(32)
_DEFAULT_NANS = {16: 0x7E00, 32: 0x7FC0_0000}
_EXPONENTS = {16: 0x7C00, 32: 0x7F80_0000}


@dataclass(frozen=True)
class Element:
    kind: str
    """`i` signed, `u` unsigned, `f` floating or `b` a truth value."""
    bits: int

    def llvm(self, count: int | None) -> ir.Type:
        floats = {16: ir.HalfType(), 32: ir.FloatType()}
        scalar = floats[self.bits] if self.kind == "f" else ir.IntType(self.bits)
        return scalar if count is None else ir.VectorType(scalar, count)


TRUTH = Element("b", 1)
ELEMENTS = {f"{kind}{bits}": Element(kind, bits) for kind in "iu" for bits in (8, 16, 32, 64)}
ELEMENTS |= {"f16": Element("f", 16), "f32": Element("f", 32)}
F16, F32, I32, U32 = (ELEMENTS[name] for name in ("f16", "f32", "i32", "u32"))


@dataclass(frozen=True)
class Value:
    ir: ir.Value
    element: Element

    @property
    def count(self) -> int | None:
        """The number of elements; None for a scalar."""
        return int(self.ir.type.count) if isinstance(self.ir.type, ir.VectorType) else None

    @property
    def bits(self) -> int:
        return self.element.bits * (self.count or 1)


def _suffix(element: Element, count: int | None) -> str:
    return f"{f'v{count}' if count else ''}{'f' if element.kind == 'f' else 'i'}{element.bits}"


class Lanes:
    """Builds operations that apply to each element. Their operands have one type and count."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def constant(self, number: int, like: Value) -> Value:
        scalar = Value(ir.Constant(like.element.llvm(None), number), like.element)
        return self.repeat(scalar, like.count)

    def repeat(self, scalar: Value, count: int | None) -> Value:
        if count is None:
            return scalar
        empty = ir.Constant(scalar.element.llvm(1), None)
        single = Value(self.builder.insert_element(empty, scalar.ir, INDEX(0)), scalar.element)
        return self.shuffle(single, [0] * count)

    def shuffle(self, x: Value, places: Sequence[int], y: Value | None = None) -> Value:
        indices = ir.Constant(ir.VectorType(INDEX, len(places)), list(places))
        return Value(self.builder.shuffle_vector(x.ir, (y or x).ir, indices), x.element)

    def view(self, x: Value, element: Element) -> Value:
        count = x.bits // element.bits if x.count else None
        return Value(self.builder.bitcast(x.ir, element.llvm(count)), element)

    def intrinsic(self, name: str, *operands: Value, result: Element | None = None) -> Value:
        first = operands[0]
        overloads = [result, first.element] if result else [first.element]
        name = ".".join(["llvm", name, *(_suffix(each, first.count) for each in overloads)])
        module, element = self.builder.module, overloads[0]
        signature = ir.FunctionType(element.llvm(first.count), [x.ir.type for x in operands])
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return Value(self.builder.call(function, [x.ir for x in operands]), element)

    def convert(self, x: Value, element: Element) -> Value:
        source, target = x.element, element.llvm(x.count)
        if source.kind == "f" and element.kind != "f":
            name = "fptosi.sat" if element.kind == "i" else "fptoui.sat"
            return self.intrinsic(name, x, result=element)
        if source.kind == "f":
            method = "fpext" if element.bits > source.bits else "fptrunc"
        elif element.kind == "f":
            method = "sitofp" if source.kind == "i" else "uitofp"
        elif element.bits < source.bits:
            method = "trunc"
        else:
            method = "sext" if source.kind == "i" else "zext"
        return Value(getattr(self.builder, method)(x.ir, target), element)

    def saturate(self, x: Value, element: Element) -> Value:
        low = -(1 << (element.bits - 1)) if element.kind == "i" else 0
        x = self.extreme("max", x, self.constant(low, x))
        x = self.extreme("min", x, self.constant(low + (1 << element.bits) - 1, x))
        return self.convert(x, element)

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        return Value(self.builder.select(condition.ir, x.ir, y.ir), x.element)

    def compare(self, symbol: str, x: Value, y: Value) -> Value:
        method = {"i": "icmp_signed", "u": "icmp_unsigned"}.get(x.element.kind)
        method = method or ("fcmp_unordered" if symbol == "!=" else "fcmp_ordered")
        return Value(getattr(self.builder, method)(symbol, x.ir, y.ir), TRUTH)

    def binary(self, name: str, x: Value, y: Value) -> Value:
        """`name` is `add`, `sub`, `mul`, `div`, `rem`, `shl`, `shr`, `and_`, `or_` or `xor`."""
        if x.element == F16:
            # fp32 has enough bits that rounding twice gives the same as rounding once.
            return self.convert(self.binary(name, self.convert(x, F32), self.convert(y, F32)), F16)
        if x.element == F32:
            name = "f" + name
        elif name in ("div", "rem"):
            return self._divide(name, x, y)
        elif name in ("shl", "shr"):
            return self._shift(name, x, y)
        return Value(getattr(self.builder, name)(x.ir, y.ir), x.element)

    def negate(self, x: Value) -> Value:
        if x.element.kind == "f":
            return Value(self.builder.fneg(x.ir), x.element)
        return self.binary("sub", self.constant(0, x), x)

    def extreme(self, name: str, x: Value, y: Value) -> Value:
        """`name` is `min` or `max`."""
        if x.element == F16:
            return self.convert(self.extreme(name, self.convert(x, F32), self.convert(y, F32)), F16)
        spelling = {"i": f"s{name}", "u": f"u{name}", "f": f"{name}imum"}
        return self.intrinsic(spelling[x.element.kind], x, y)

    def fma(self, x: Value, y: Value, z: Value) -> Value:
        if x.element == F32:
            return self.intrinsic("fma", x, y, z)
        # The product of two halves is exact in fp32. Rounding the sum to odd, with the help of its
        # exact error (Knuth's two-sum), makes the last rounding the only one that counts.
        x, y, addend = (self.convert(each, F32) for each in (x, y, z))
        product = self.binary("mul", x, y)
        total = self.binary("add", product, addend)
        part = self.binary("sub", total, product)
        lost = self.binary("sub", product, self.binary("sub", total, part))
        error = self.binary("add", lost, self.binary("sub", addend, part))
        zero = self.constant(0, error)
        inexact = Value(self.builder.fcmp_ordered("!=", error.ir, zero.ir), TRUTH)
        bits = self.view(total, I32)
        signs = self.binary("xor", bits, self.view(error, I32))
        truncated = self.binary("add", bits, self.binary("shr", signs, self.constant(31, bits)))
        odd = self.binary("or_", truncated, self.constant(1, bits))
        return self.convert(self.view(self.select(inexact, odd, bits), F32), F16)

    def estimate(self, x: Value) -> Value:
        bits = self.view(x, U32)
        raised = self.binary("add", bits, self.constant(0x800, bits))
        rounded = self.binary("and_", raised, self.constant(~0xFFF, bits))
        return self.select(self.compare("!=", x, x), x, self.view(rounded, F32))

    def with_default_nan(self, x: Value) -> Value:
        """The bits of x, with one pattern for every NaN, so that no result depends on the host."""
        bits = self.view(x, Element("u", x.element.bits))
        default = self.constant(_DEFAULT_NANS[x.element.bits], bits)
        return self.select(self.compare("!=", x, x), default, bits)

    def overflowed(self, result: Value, operands: Sequence[Value]) -> Value:
        """Whether, in any lane, the operands are finite and the result is not."""
        found = self._test_exponent("==", result)
        for operand in operands:
            found = self.binary("and_", found, self._test_exponent("!=", operand))
        if found.count is None:
            return found
        lanes = self.builder.bitcast(found.ir, ir.IntType(found.count))
        return Value(self.builder.icmp_unsigned("!=", lanes, lanes.type(0)), TRUTH)

    def _test_exponent(self, symbol: str, x: Value) -> Value:
        """Compare x's exponent with that of the infinities and NaN."""
        bits = self.view(x, Element("u", x.element.bits))
        ones = self.constant(_EXPONENTS[x.element.bits], bits)
        return self.compare(symbol, self.binary("and_", bits, ones), ones)

    def _divide(self, name: str, x: Value, y: Value) -> Value:
        # In 64 bits the most negative number over -1 does not fault on the host.
        by_zero = self.compare("==", y, self.constant(0, y))
        divisor = self.select(by_zero, self.constant(1, y), y)
        wide = [self.convert(each, ELEMENTS["i64"]).ir for each in (x, divisor)]
        result = Value(getattr(self.builder, "s" + name)(*wide), ELEMENTS["i64"])
        fallback = self.constant(-1, x) if name == "div" else x
        return self.select(by_zero, fallback, self.convert(result, x.element))

    def _shift(self, name: str, x: Value, y: Value) -> Value:
        count = Value(y.ir, Element("u", y.element.bits))
        most = self.constant(x.element.bits - 1, count)
        if name == "shr" and x.element.kind == "i":
            return Value(self.builder.ashr(x.ir, self.extreme("min", count, most).ir), x.element)
        shifted = (self.builder.shl if name == "shl" else self.builder.lshr)(x.ir, count.ir)
        inside = self.compare("<=", count, most)
        return self.select(inside, Value(shifted, x.element), self.constant(0, x))
