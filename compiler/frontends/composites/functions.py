"""Activations, and the elementary functions that the dialect leaves out."""

import math

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Operand, Tensor
from rowcast.dialects.types import F32, I32

_BFLOAT16_FRACTION = 7
_LOG_2 = math.log(2)
_SQUARE_DOMINATES = 4096.0
"""From here on, x * x + 1 rounds to x * x in fp32."""


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    powers = b.exp(x - x.max(axis, keepdims=True))
    return powers * (1 / powers.sum(axis, keepdims=True))


def log_softmax(x: Tensor, axis: int = -1) -> Tensor:
    shifted = x - x.max(axis, keepdims=True)
    return shifted - b.log(b.exp(shifted).sum(axis, keepdims=True))


def gelu(x: Tensor, approximate: bool = False) -> Tensor:
    if approximate:
        # (1 + tanh(u)) / 2 = logistic(2u)
        slope = 2 * math.sqrt(2 / math.pi)
        return x * b.logistic(x * (x * x * (0.044715 * slope) + slope))
    return x * (b.erf(x * math.sqrt(0.5)) * 0.5 + 0.5)


def softplus(x: Tensor) -> Tensor:
    return b.relu(x) + b.log1p(b.exp(-abs(x)))


def leaky_relu(x: Tensor, slope: Operand) -> Tensor:
    return b.where(x < 0, x * slope, x)


def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    return b.where(x < 0, b.expm1(x) * alpha, x)


def softsign(x: Tensor) -> Tensor:
    return x / (abs(x) + 1)


def thresholded_relu(x: Tensor, threshold: float) -> Tensor:
    return b.where(x > threshold, x, 0)


def hard_sigmoid(x: Tensor, slope: float = 1 / 6, offset: float = 0.5) -> Tensor:
    return b.clip(x * slope + offset, 0, 1)


def hard_swish(x: Tensor) -> Tensor:
    return x * hard_sigmoid(x)


def tan(x: Tensor) -> Tensor:
    return b.sin(x) / b.cos(x)


def asin(x: Tensor) -> Tensor:
    return b.atan2(x, b.sqrt((1 - x) * (1 + x)))


def acos(x: Tensor) -> Tensor:
    return b.atan2(b.sqrt((1 - x) * (1 + x)), x)


def atan(x: Tensor) -> Tensor:
    return b.atan2(x, 1)


def sinh(x: Tensor) -> Tensor:
    # Halving the exponent keeps the square finite as long as the result is.
    root = b.exp(abs(x) * 0.5)
    large = root * 0.5 * root - 0.5 / (root * root)
    small = b.expm1(abs(x))
    return _with_sign_of(x, b.where(abs(x) < 1, (small + small / (small + 1)) * 0.5, large))


def cosh(x: Tensor) -> Tensor:
    root = b.exp(abs(x) * 0.5)
    return root * 0.5 * root + 0.5 / (root * root)


def asinh(x: Tensor) -> Tensor:
    size = abs(x)
    is_large = size > _SQUARE_DOMINATES
    moderate = size + x * x / (1 + b.sqrt(x * x + 1))
    result = b.log1p(b.where(is_large, size - 1, moderate))
    return _with_sign_of(x, b.where(is_large, result + _LOG_2, result))


def acosh(x: Tensor) -> Tensor:
    is_large = x > _SQUARE_DOMINATES
    result = b.log1p(b.where(is_large, x - 1, x - 1 + b.sqrt(x - 1) * b.sqrt(x + 1)))
    return b.where(is_large, result + _LOG_2, result)


def atanh(x: Tensor) -> Tensor:
    return _with_sign_of(x, b.log1p(abs(x) * 2 / (1 - abs(x))) * 0.5)


def floor_remainder(x: Tensor, y: Tensor) -> Tensor:
    """Python's `%`: the result has the sign of the divisor."""
    if x.sizes is not None and x.dtype.kind == "i":
        return x - floor_divide(x, y) * y
    remainder = b.remainder(x, y)
    if x.dtype.kind == "u":
        return remainder
    return b.where((remainder != 0) & ((remainder < 0) ^ (y < 0)), remainder + y, remainder)


def floor_divide(x: Tensor, y: Operand) -> Tensor:
    """Python's `//`."""
    divisor = b.as_tensor(y).array
    if x.sizes is not None and divisor is not None and divisor.dtype.kind == "i" and divisor.all():
        return b.constant(x.sizes // divisor.astype(object), x.dtype)
    quotient = x / y
    if x.dtype.kind == "f":
        return b.floor(quotient)
    remainder = x - quotient * y
    is_rounded_up = (remainder != 0) & ((remainder ^ y) < 0)
    return quotient - is_rounded_up.astype(x.dtype)


def round_mantissa(x: Tensor, kept: int) -> Tensor:
    """An fp32 rounded to `kept` bits of fraction, with ties to even."""
    dropped = np.finfo(F32).nmant - kept
    if dropped <= 0:
        return x
    bits = b.bitcast(x, I32)
    rounded = (bits + ((bits >> dropped) & 1) + ((1 << (dropped - 1)) - 1)) & -(1 << dropped)
    return b.where(b.isnan(x), x, b.bitcast(rounded, F32))


def round_to_bfloat16(x: Tensor) -> Tensor:
    return round_mantissa(x.astype(F32), _BFLOAT16_FRACTION)


def is_zero(x: Tensor) -> bool:
    """Whether x is known at compile time to hold only zeros."""
    return x.array is not None and not x.array.any()


def _with_sign_of(x: Tensor, magnitude: Tensor) -> Tensor:
    return b.sign(x) * magnitude
