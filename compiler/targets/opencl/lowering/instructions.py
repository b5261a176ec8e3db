"""Each operation of the code generator, as an expression of OpenCL C.

Integers are held unsigned, so that they wrap. A mask is what a comparison gives.
"""

from dataclasses import dataclass

import numpy as np

from rowcast.dialects.types import BOOL, F32, I32, U32, DType
from rowcast.passes.hardware.isa import Operation
from rowcast.targets.opencl.lowering.source import Source, vector_of

_MULTIPLY_HIGH = (
    "convert_int{n}_sat((convert_long{n}({0}) * convert_long{n}({1}) + 0x40000000L) >> 31)"
)
# For each operation and type: the types of its operands, that of its result, and the expression.
# f is float, u is uint, i is int and m is a mask; {n} is the vectors' length in a name.
# fmt: off
_FORMS: dict[tuple[Operation, DType], tuple[str, str, str]] = {
    (Operation.ADD, F32):                 ("ff", "f", "{0} + {1}"),
    (Operation.SUBTRACT, F32):            ("ff", "f", "{0} - {1}"),
    (Operation.MULTIPLY, F32):            ("ff", "f", "{0} * {1}"),
    (Operation.MULTIPLY_ADD, F32):        ("fff", "f", "fma({1}, {2}, {0})"),
    (Operation.FMA, F32):                 ("fff", "f", "fma({1}, {2}, {0})"),
    (Operation.MAXIMUM, F32):             ("ff", "f", "({0} > {1}) | ({0} != {0}) ? {0} : {1}"),
    (Operation.MINIMUM, F32):             ("ff", "f", "({0} < {1}) | ({0} != {0}) ? {0} : {1}"),
    (Operation.ROUND_NEAREST_EVEN, F32):  ("f", "f", "rint({0})"),
    (Operation.FLOOR, F32):               ("f", "f", "floor({0})"),
    (Operation.CEIL, F32):                ("f", "f", "ceil({0})"),
    (Operation.RECIPROCAL_ESTIMATE, F32): ("f", "f", "1.0f / {0}"),
    (Operation.RSQRT_ESTIMATE, F32):      ("f", "f", "1.0f / sqrt({0})"),
    (Operation.ADD, I32):                 ("uu", "u", "{0} + {1}"),
    (Operation.SUBTRACT, I32):            ("uu", "u", "{0} - {1}"),
    (Operation.MULTIPLY, I32):            ("uu", "u", "{0} * {1}"),
    (Operation.MULTIPLY_HIGH, I32):       ("ii", "i", _MULTIPLY_HIGH),
    (Operation.MAXIMUM, I32):             ("ii", "i", "max({0}, {1})"),
    (Operation.MINIMUM, I32):             ("ii", "i", "min({0}, {1})"),
    (Operation.MAXIMUM, U32):             ("uu", "u", "max({0}, {1})"),
    (Operation.MINIMUM, U32):             ("uu", "u", "min({0}, {1})"),
    (Operation.AND, I32):                 ("uu", "u", "{0} & {1}"),
    (Operation.OR, I32):                  ("uu", "u", "{0} | {1}"),
    (Operation.XOR, I32):                 ("uu", "u", "{0} ^ {1}"),
    (Operation.SHIFT_LEFT, I32):          ("uu", "u", "{1} < 32u ? {0} << {1} : (uint{n})0"),
    (Operation.SHIFT_RIGHT, U32):         ("uu", "u", "{1} < 32u ? {0} >> {1} : (uint{n})0"),
    (Operation.SHIFT_RIGHT, I32):         ("iu", "i", "{0} >> as_int{n}(min({1}, 31u))"),
    (Operation.AND, BOOL):                ("mm", "m", "{0} & {1}"),
    (Operation.OR, BOOL):                 ("mm", "m", "{0} | {1}"),
    (Operation.XOR, BOOL):                ("mm", "m", "{0} ^ {1}"),
    (Operation.NOT, BOOL):                ("m", "m", "!{0}"),
    (Operation.TO_FLOAT, I32):            ("i", "f", "convert_float{n}({0})"),
    (Operation.TO_FLOAT, U32):            ("u", "f", "convert_float{n}({0})"),
    (Operation.TO_INTEGER, I32):  ("f", "i", "{0} == {0} ? convert_int{n}_sat({0}) : (int{n})0"),
    (Operation.TO_INTEGER, U32):  ("f", "u", "{0} == {0} ? convert_uint{n}_sat({0}) : (uint{n})0"),
    **{
        (Operation[test], lane): (2 * lane.kind, "m", f"{{0}} {operator} {{1}}")
        for test, operator in (("EQ", "=="), ("NE", "!="), ("LT", "<"), ("LE", "<="))
        for lane in (F32, I32, U32)
    },
}
# fmt: on
ELEMENTS = {"f": "float", "u": "uint", "i": "int", "m": "int"}


@dataclass(frozen=True)
class Term:
    """A variable, or a constant's bits, which can be spelled in any type."""

    text: str
    kind: str
    bits: int | None = None


@dataclass(frozen=True)
class OpenClInstructions:
    source: Source
    width: int

    @property
    def suffix(self) -> str:
        return vector_of("", self.width)

    def type_of(self, kind: str) -> str:
        return vector_of(ELEMENTS[kind], self.width)

    def let(self, kind: str, expression: str) -> Term:
        return Term(self.source.let(self.type_of(kind), expression), kind)

    def splat(self, bits: int) -> Term:
        return Term("", "u", bits % 2**32)

    def uniform_mask(self, truth: bool) -> Term:
        return Term(f"(({self.type_of('m')}){int(truth)} != 0)", "m")

    def apply(self, operation: Operation, lane: DType, *operands: Term) -> Term:
        first, *rest = operands
        if operation is Operation.SELECT:
            kind = next((term.kind for term in rest if term.bits is None), "u")
            chosen, other = (self.spelled(term, kind) for term in rest)
            return self.let(kind, f"{first.text} ? {chosen} : {other}")
        if operation is Operation.ROUND_TO_HALF:
            return self.from_half_bits(self.half_bits(self.spelled(first, "f")))
        kinds, result, form = _FORMS[operation, lane]
        return self.let(result, form.format(*map(self.spelled, operands, kinds), n=self.suffix))

    def spelled(self, term: Term, kind: str) -> str:
        """A term's bits as a value of some type."""
        if term.bits is None:
            return term.text if term.kind == kind else f"as_{self.type_of(kind)}({term.text})"
        number = np.uint32(term.bits).view(np.float32)
        if kind == "f" and np.isfinite(number) and (number == 0 or abs(number) > 2.0**-126):
            literal = f"{float(number)!r}f"
        else:
            literal = f"{term.bits:#x}u" if kind == "u" else f"as_{ELEMENTS[kind]}({term.bits:#x}u)"
        return f"({self.type_of(kind)})({literal})"

    def half_bits(self, value: str) -> str:
        """Floats rounded to fp16, as `ushort`. Every device can store a `half`, though not every
        one can compute with it."""
        bits = self.source.variable(vector_of("ushort", self.width))
        self.source.line(f"vstore_half{self.suffix}_rte({value}, 0, (private half *)&{bits});")
        return bits

    def from_half_bits(self, bits: str) -> Term:
        return self.let("f", f"vload_half{self.suffix}(0, (const private half *)&{bits})")
