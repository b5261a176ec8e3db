"""The meanings of the elementwise ops that NumPy lacks, or defines otherwise."""

import math

import numpy as np

from rowcast.dialects.types import Array, DType

ESTIMATE_BITS = 12


def fma(a: Array, b: Array, c: Array) -> Array:
    if a.dtype.kind != "f":
        return np.asarray(a * b + c)
    return np.asarray(a.astype(np.float64) * b + c).astype(a.dtype)


def divide(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.asarray(a / b)
    quotient = (a - np.fmod(a, b)) // b
    return np.where(b == 0, ~np.zeros_like(a), quotient)


def remainder(a: Array, b: Array) -> Array:
    if a.dtype.kind == "f":
        return np.asarray(np.fmod(a, b))
    return np.where(b == 0, a, np.fmod(a, b))


def power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind != "i":
        return np.asarray(np.power(base, exponent))
    # Only 1 and -1 have whole powers with a negative exponent.
    magnitude = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (np.abs(base) != 1), np.zeros_like(base), magnitude)


def _unsigned(x: Array) -> Array:
    return x.view(f"u{x.dtype.itemsize}")


def shift_left(x: Array, count: Array) -> Array:
    return np.asarray(_unsigned(x) << _unsigned(count)).view(x.dtype)


def shift_right_logical(x: Array, count: Array) -> Array:
    return np.asarray(_unsigned(x) >> _unsigned(count)).view(x.dtype)


def shift_right_arithmetic(x: Array, count: Array) -> Array:
    signed = x.view(f"i{x.dtype.itemsize}")
    bounded = np.minimum(_unsigned(count), 8 * x.dtype.itemsize - 1)
    return np.asarray(signed >> bounded.astype(signed.dtype)).view(x.dtype)


def multiply_high(a: Array, b: Array) -> Array:
    rounded = (a.astype(np.int64) * b + (1 << 30)) >> 31
    return np.asarray(np.minimum(rounded, (1 << 31) - 1)).astype(np.int32)


def convert(x: Array, *, dtype: DType) -> Array:
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    wide = np.where(np.isnan(x), 0, x).astype(np.float64)
    inside = np.asarray(np.maximum(wide, limits.min)).astype(dtype)
    return np.where(wide >= limits.max, np.asarray(limits.max, dtype), inside)


def estimate(exact: Array) -> Array:
    """Round an fp32 significand to its leading bits, as the machine's estimates do."""
    unit = 1 << (24 - ESTIMATE_BITS)
    bits = np.asarray(exact, np.float32).view(np.uint32)
    rounded = np.asarray((bits + np.uint32(unit // 2)) & ~np.uint32(unit - 1)).view(np.float32)
    return np.where(np.isnan(exact), exact, rounded.astype(exact.dtype))


def logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x.astype(np.float64)))).astype(x.dtype)


def erf(x: Array) -> Array:
    values = np.fromiter(map(math.erf, x.reshape(-1).tolist()), np.float64, x.size)
    return values.reshape(x.shape).astype(x.dtype)


def sign(x: Array) -> Array:
    return np.where(x == 0, x, np.sign(x))
