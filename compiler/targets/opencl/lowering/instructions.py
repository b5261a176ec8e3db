"""Each of the DSP's vector instructions, as an expression of OpenCL C.

Integers are held unsigned, so that they wrap. A mask is what a comparison gives.
"""

from dataclasses import dataclass

import numpy as np

from rowcast.targets.opencl.lowering.source import Source, vector_of

# For each instruction: the types of its operands, that of its result, and the expression.
# f is float, u is uint, i is int and m is a mask; {n} is the vectors' length in a name.
# fmt: off
_FORMS = {
    "vadd.40": ("ff", "f", "{0} + {1}"),
    "vsub.40": ("ff", "f", "{0} - {1}"),
    "vfmul.40": ("ff", "f", "{0} * {1}"),
    "vfmac.40": ("fff", "f", "fma({1}, {2}, {0})"),
    "vmax.40": ("ff", "f", "({0} > {1}) | ({0} != {0}) ? {0} : {1}"),
    "vmin.40": ("ff", "f", "({0} < {1}) | ({0} != {0}) ? {0} : {1}"),
    "vround.40": ("f", "f", "rint({0})"),
    "vfloor.40": ("f", "f", "floor({0})"),
    "vceil.40": ("f", "f", "ceil({0})"),
    "vrecip.40": ("f", "f", "1.0f / {0}"),
    "vrsqrt.40": ("f", "f", "1.0f / sqrt({0})"),
    "vadd.32": ("uu", "u", "{0} + {1}"),
    "vsub.32": ("uu", "u", "{0} - {1}"),
    "vmul.32": ("uu", "u", "{0} * {1}"),
    "vmulh.32": ("ii", "i", "convert_int{n}_sat((convert_long{n}({0}) * convert_long{n}({1}) + 0x40000000L) >> 31)"),  # noqa: E501
    "vmax.32": ("ii", "i", "max({0}, {1})"),
    "vmin.32": ("ii", "i", "min({0}, {1})"),
    "vmax.u32": ("uu", "u", "max({0}, {1})"),
    "vmin.u32": ("uu", "u", "min({0}, {1})"),
    "vand": ("uu", "u", "{0} & {1}"),
    "vor": ("uu", "u", "{0} | {1}"),
    "vxor": ("uu", "u", "{0} ^ {1}"),
    "vshl.32": ("uu", "u", "{1} < 32u ? {0} << {1} : (uint{n})0"),
    "vshr.u32": ("uu", "u", "{1} < 32u ? {0} >> {1} : (uint{n})0"),
    "vshr.32": ("iu", "i", "{0} >> as_int{n}(min({1}, 31u))"),
    "mand": ("mm", "m", "{0} & {1}"),
    "mor": ("mm", "m", "{0} | {1}"),
    "mxor": ("mm", "m", "{0} ^ {1}"),
    "mnot": ("m", "m", "!{0}"),
    "vcvt.40.32": ("i", "f", "convert_float{n}({0})"),
    "vcvt.40.u32": ("u", "f", "convert_float{n}({0})"),
    "vcvt.32.40": ("f", "i", "{0} == {0} ? convert_int{n}_sat({0}) : (int{n})0"),
    "vcvt.u32.40": ("f", "u", "{0} == {0} ? convert_uint{n}_sat({0}) : (uint{n})0"),
    "vwiden.20": ("f", "f", "{0}"),
    **{
        f"vcmp.{test}.{suffix}": (2 * kind, "m", f"{{0}} {operator} {{1}}")
        for test, operator in (("eq", "=="), ("ne", "!="), ("lt", "<"), ("le", "<="))
        for suffix, kind in (("40", "f"), ("32", "i"), ("u32", "u"))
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
class Instructions:
    source: Source
    width: int

    @property
    def suffix(self) -> str:
        return vector_of("", self.width)

    def type_of(self, kind: str) -> str:
        return vector_of(ELEMENTS[kind], self.width)

    def let(self, kind: str, expression: str) -> Term:
        return Term(self.source.let(self.type_of(kind), expression), kind)

    def __call__(self, name: str, *operands: Term | int) -> Term:
        first, terms = operands[0], [each for each in operands if isinstance(each, Term)]
        if isinstance(first, int):
            truth = f"(({self.type_of('m')}){int(first > 0)} != 0)"
            return Term(truth, "m") if name == "mfirst" else Term("", "u", first % 2**32)
        if name == "vsel":
            kind = next((term.kind for term in terms[1:] if term.bits is None), "u")
            chosen, other = (self.spelled(term, kind) for term in terms[1:])
            return self.let(kind, f"{first.text} ? {chosen} : {other}")
        if name == "vnarrow.20":
            return self.from_half_bits(self.half_bits(self.spelled(first, "f")))
        kinds, result, form = _FORMS[name]
        return self.let(result, form.format(*map(self.spelled, terms, kinds), n=self.suffix))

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
