"""Ops that work on each element by itself. Their operands have the result's shape."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rowcast.dialects.dsp import arithmetic
from rowcast.dialects.dsp.definition import AttributeKind, Group, OpDef, require
from rowcast.dialects.types import BOOL, F16, F32, I32, Array, DType, ShapeError, TensorType
from rowcast.support.errors import TrapError

# The NumPy kinds of element that an op takes.
FLOATS, INTEGERS, NUMBERS, BITS = "f", "iu", "fiu", "iub"

LONGEST_TABLE = 512

DIRECTIONS: dict[str, np.ufunc] = {
    "EQ": np.equal,
    "NE": np.not_equal,
    "LT": np.less,
    "LE": np.less_equal,
    "GT": np.greater,
    "GE": np.greater_equal,
}


def _same_type(first: TensorType, *others: TensorType) -> TensorType:
    for other in others:
        if other != first:
            raise ShapeError(f"operands differ: {first} and {other}")
    return first


def _op(
    name: str, operands: str, kinds: str, evaluate: Callable[..., Array], summary: str
) -> OpDef:
    def infer(*types: TensorType) -> TensorType:
        if types[0].dtype.kind not in kinds:
            raise ShapeError(f"it is not defined on {types[0].dtype}")
        return _same_type(*types)

    return OpDef(name, Group.PRIMITIVE, summary, tuple(operands.split()), infer, evaluate)


def _compare_type(a: TensorType, b: TensorType, *, direction: str) -> TensorType:
    require(direction in DIRECTIONS, f"direction must be one of {' '.join(DIRECTIONS)}")
    return TensorType(_same_type(a, b).shape, BOOL)


def _select_type(mask: TensorType, a: TensorType, b: TensorType) -> TensorType:
    require(mask == TensorType(a.shape, BOOL), "the mask must be i1, of the result's shape")
    return _same_type(a, b)


def _bitcast_type(x: TensorType, *, dtype: DType) -> TensorType:
    require(x.dtype.itemsize == dtype.itemsize >= 4, "both types must have 32 bits, or both 64")
    return TensorType(x.shape, dtype)


def overflow_message(reader: str) -> str:
    return (
        f"an operand of layer {reader!r} overflows fp16; keep that layer in fp32 with "
        "--layer-precision, or give such inputs to --calibration"
    )


def _narrow_type(x: TensorType, *, reader: str) -> TensorType:
    require(x.dtype == F32, "it is defined on f32 only")
    return TensorType(x.shape, F16)


def _narrow(x: Array, *, reader: str) -> Array:
    half = x.astype(F16)
    if (np.isinf(half) & np.isfinite(x)).any():
        raise TrapError(overflow_message(reader))
    return half


def _multiply_high_type(a: TensorType, b: TensorType) -> TensorType:
    require(a.dtype == I32, "it is defined on i32 only")
    return _same_type(a, b)


def _lookup_type(index: TensorType, *, table: Array) -> TensorType:
    is_whole = table.ndim == 1 and table.size.bit_count() == 1 and table.size <= LONGEST_TABLE
    require(is_whole, f"the table's length must be a power of two, up to {LONGEST_TABLE}")
    require(index.dtype == table.dtype == I32, "the index and the table must be i32")
    return index


_PRIMITIVE = (
    _op("add", "a b", NUMBERS, np.add, "a + b. Integers wrap."),
    _op("subtract", "a b", NUMBERS, np.subtract, "a - b."),
    _op("multiply", "a b", NUMBERS, np.multiply, "a * b."),
    _op("fma", "a b c", NUMBERS, arithmetic.fma, "a * b + c, rounded once; in f64, twice."),
    _op("negate", "x", NUMBERS, np.negative, "-x."),
    _op("abs", "x", NUMBERS, np.abs, "The magnitude of x."),
    _op("maximum", "a b", NUMBERS, np.maximum, "The larger operand. NaN propagates."),
    _op("minimum", "a b", NUMBERS, np.minimum, "The smaller operand. NaN propagates."),
    OpDef(
        "compare",
        Group.PRIMITIVE,
        "An i1 tensor. `direction` is EQ, NE, LT, LE, GT or GE; only NE holds for a NaN.",
        ("a", "b"),
        _compare_type,
        lambda a, b, *, direction: DIRECTIONS[direction](a, b),
        {"direction": AttributeKind.STRING},
    ),
    OpDef(
        "select",
        Group.PRIMITIVE,
        "a where the mask is set, and b elsewhere.",
        ("mask", "a", "b"),
        _select_type,
        np.where,
    ),
    _op("and", "a b", BITS, np.bitwise_and, "Bitwise and."),
    _op("or", "a b", BITS, np.bitwise_or, "Bitwise or."),
    _op("xor", "a b", BITS, np.bitwise_xor, "Bitwise exclusive or."),
    _op("not", "x", BITS, np.invert, "Bitwise complement."),
    _op(
        "shift_left",
        "x count",
        INTEGERS,
        arithmetic.shift_left,
        "x << count. The count is unsigned; the width or more shifts every bit out.",
    ),
    _op(
        "shift_right_arithmetic",
        "x count",
        INTEGERS,
        arithmetic.shift_right_arithmetic,
        "x >> count, filling with the top bit.",
    ),
    _op(
        "shift_right_logical",
        "x count",
        INTEGERS,
        arithmetic.shift_right_logical,
        "x >> count, filling with zeros.",
    ),
    OpDef(
        "convert",
        Group.PRIMITIVE,
        "x in the result's type. Float to integer truncates and saturates, and NaN gives 0; "
        "integer to integer wraps; to i1 is x != 0.",
        ("x",),
        lambda x, *, dtype: TensorType(x.shape, dtype),
        arithmetic.convert,
        stated=("dtype",),
        takes_packed=True,
    ),
    OpDef(
        "narrow",
        Group.PRIMITIVE,
        "x rounded from f32 to f16. If a finite element becomes infinite, the program stops with "
        "a message that names the layer `reader`.",
        ("x",),
        _narrow_type,
        _narrow,
        {"reader": AttributeKind.STRING},
    ),
    OpDef(
        "bitcast_convert",
        Group.PRIMITIVE,
        "The same 32 or 64 bits, read as the result's type.",
        ("x",),
        _bitcast_type,
        lambda x, *, dtype: x.view(dtype),
        stated=("dtype",),
    ),
    _op("floor", "x", FLOATS, np.floor, "Round down."),
    _op("ceil", "x", FLOATS, np.ceil, "Round up."),
    _op("round_nearest_even", "x", FLOATS, np.rint, "Round to nearest, ties to even."),
    _op(
        "reciprocal_estimate",
        "x",
        FLOATS,
        lambda x: arithmetic.estimate(1 / x),
        "1 / x to 12 bits.",
    ),
    _op(
        "rsqrt_estimate",
        "x",
        FLOATS,
        lambda x: arithmetic.estimate(1 / np.sqrt(x)),
        "1 / sqrt(x) to 12 bits.",
    ),
    OpDef(
        "multiply_high",
        Group.PRIMITIVE,
        "The rounded, doubled high half of an i32 product, (2ab + 2^31) >> 32, saturating.",
        ("a", "b"),
        _multiply_high_type,
        arithmetic.multiply_high,
    ),
    OpDef(
        "lookup",
        Group.PRIMITIVE,
        "The entry of a short i32 `table` at the index, modulo the table's length.",
        ("index",),
        _lookup_type,
        lambda index, *, table: table[index & (table.size - 1)],
        {"table": AttributeKind.DENSE},
    ),
)

_EXPANDED = (
    _op(
        "divide", "a b", NUMBERS, arithmetic.divide, "a / b. Integers truncate; a / 0 is all ones."
    ),
    _op(
        "remainder", "a b", NUMBERS, arithmetic.remainder, "C's `%` and `fmod`; integer a % 0 is a."
    ),
    _op("power", "a b", NUMBERS, arithmetic.power, "a to the power b."),
    _op("sqrt", "x", FLOATS, np.sqrt, "The square root."),
    _op("rsqrt", "x", FLOATS, lambda x: 1 / np.sqrt(x), "1 / sqrt(x)."),
    _op("exponential", "x", FLOATS, np.exp, "e^x."),
    _op("exponential_minus_one", "x", FLOATS, np.expm1, "e^x - 1, accurate near 0."),
    _op("log", "x", FLOATS, np.log, "The natural logarithm."),
    _op("log_plus_one", "x", FLOATS, np.log1p, "log(1 + x), accurate near 0."),
    _op("tanh", "x", FLOATS, np.tanh, "The hyperbolic tangent."),
    _op("logistic", "x", FLOATS, arithmetic.logistic, "1 / (1 + e^-x)."),
    _op("erf", "x", FLOATS, arithmetic.erf, "The error function."),
    _op("sine", "x", FLOATS, np.sin, "The sine of x radians."),
    _op("cosine", "x", FLOATS, np.cos, "The cosine of x radians."),
    _op("atan2", "y x", FLOATS, np.arctan2, "The angle of the point (x, y)."),
    _op("sign", "x", NUMBERS, arithmetic.sign, "-1 or 1; a zero or NaN gives itself."),
)

DEFINITIONS = (*_PRIMITIVE, *(replace(op, group=Group.EXPANDED) for op in _EXPANDED))
