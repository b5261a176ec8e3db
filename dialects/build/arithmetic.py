"""Elementwise ops, with NumPy's broadcasting.

Nothing is promoted. Numbers and arrays take the type of the tensor that they meet, and two
tensors must have the same type.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rowcast.dialects.build.builder import emit
from rowcast.dialects.build.constants import as_tensor
from rowcast.dialects.build.movement import broadcast_together
from rowcast.dialects.build.operands import same_type
from rowcast.dialects.build.tensor import Operand, Tensor
from rowcast.dialects.types import BOOL, ElementLike, ElementType

_ON_BOOLS = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}


def elementwise(name: str, *operands: Operand) -> Tensor:
    """An elementwise op of the dialect, by name."""
    tensors = broadcast_together(*same_type(*operands))
    return emit(_ON_BOOLS.get(name, name) if tensors[0].dtype == BOOL else name, *tensors)


def _unary(name: str) -> Callable[[Operand], Tensor]:
    return lambda x: emit(name, x)


def _binary(name: str) -> Callable[[Operand, Operand], Tensor]:
    return lambda a, b: elementwise(name, a, b)


add = _binary("add")
subtract = _binary("subtract")
multiply = _binary("multiply")
multiply_high = _binary("multiply_high")
divide = _binary("divide")
remainder = _binary("remainder")
power = _binary("power")
maximum = _binary("maximum")
minimum = _binary("minimum")
atan2 = _binary("atan2")
bitwise_and = _binary("and")
bitwise_or = _binary("or")
bitwise_xor = _binary("xor")
shift_left = _binary("shift_left")
shift_right_arithmetic = _binary("shift_right_arithmetic")
shift_right_logical = _binary("shift_right_logical")

negate = _unary("negate")
absolute = _unary("abs")
sign = _unary("sign")
bitwise_not = _unary("not")
floor = _unary("floor")
ceil = _unary("ceil")
rint = _unary("round_nearest_even")
sqrt = _unary("sqrt")
rsqrt = _unary("rsqrt")
reciprocal_estimate = _unary("reciprocal_estimate")
rsqrt_estimate = _unary("rsqrt_estimate")
exp = _unary("exponential")
expm1 = _unary("exponential_minus_one")
log = _unary("log")
log1p = _unary("log_plus_one")
tanh = _unary("tanh")
logistic = _unary("logistic")
erf = _unary("erf")
sin = _unary("sine")
cos = _unary("cosine")


def fma(a: Operand, b: Operand, c: Operand) -> Tensor:
    return elementwise("fma", a, b, c)


def shift_right(x: Operand, count: Operand) -> Tensor:
    """Python's `>>`: arithmetic on signed types, logical on unsigned ones."""
    x, count = same_type(x, count)
    return (shift_right_arithmetic if x.dtype.kind == "i" else shift_right_logical)(x, count)


def compare(a: Operand, b: Operand, direction: str) -> Tensor:
    return emit("compare", *broadcast_together(*same_type(a, b)), direction=direction)


def where(mask: Operand, a: Operand, b: Operand) -> Tensor:
    return emit("select", *broadcast_together(as_tensor(mask), *same_type(a, b)))


def _has_type(x: Tensor, dtype: ElementLike) -> bool:
    if isinstance(dtype, ElementType):
        return x.element is dtype
    return x.dtype == dtype and not x.element.is_packed


def convert(x: Operand, dtype: ElementLike) -> Tensor:
    x = as_tensor(x)
    return x if _has_type(x, dtype) else emit("convert", x, dtype=dtype)


def bitcast(x: Operand, dtype: ElementLike) -> Tensor:
    x = as_tensor(x)
    return x if _has_type(x, dtype) else emit("bitcast_convert", x, dtype=dtype)


def clip(x: Operand, low: "Operand | None", high: "Operand | None") -> Tensor:
    x = as_tensor(x) if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def relu(x: Operand) -> Tensor:
    return maximum(x, 0)


def isnan(x: Operand) -> Tensor:
    return compare(x, x, "NE")


def isfinite(x: Operand) -> Tensor:
    return compare(absolute(x), np.inf, "LT")


def lookup(table: ArrayLike, index: Tensor) -> Tensor:
    """Entries of a short table of integers, as i32. Indices wrap at its length, a power of two."""
    return emit("lookup", index.astype(np.int32), table=np.asarray(table, np.int32))
