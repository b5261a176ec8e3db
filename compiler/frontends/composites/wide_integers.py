"""Run-time checks on 64-bit integers, which are computed in 32 bits.

A result is computed a second time in fp32, which rounds but does not wrap. If that estimate is out
of range, or far from the integer result, the program stops. Constants need no check, as they keep
their 64 bits. `what` names the layer in the message.
"""

from collections.abc import Callable

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I32, DType, narrowed

_MESSAGE = "a 64-bit integer does not fit in the 32 bits it is computed in"
_HALF_A_WRAP = 2.0**31


def is_wide(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize == 8


def checked(compute: Callable[..., Tensor], *operands: Tensor, dtype: DType, what: str) -> Tensor:
    """`compute(*operands)`, whose type in the model is `dtype`."""
    result = compute(*operands)
    if is_wide(dtype) and result.array is None:
        check_result(result, compute(*(x.astype(F32) for x in operands)), what)
    return result


def check_result(result: Tensor, estimate: Tensor, what: str) -> None:
    _check_range(estimate, result.dtype, what)
    # Just past an end of the range, rounding can bring the estimate back inside.
    b.check(abs(estimate - result.astype(F32)) < _HALF_A_WRAP, f"{what}: {_MESSAGE}")


def check_sum(result: Tensor, estimate: Tensor, what: str) -> None:
    """A cheaper `check_result`, for the sum or difference of two numbers.

    Near 2 ** 31, two signed terms lose at most 64 together, and 2 ** 31 - 64 still rounds up.
    """
    if result.dtype == I32:
        _check_range(estimate, I32, what)
    else:
        check_result(result, estimate, what)


def check_conversion(x: Tensor, dtype: DType, what: str) -> None:
    if is_wide(dtype) and x.array is None and not np.can_cast(x.dtype, narrowed(dtype)):
        _check_range(x.astype(F32), narrowed(dtype), what)


def check_division(x: Tensor, divisor: Tensor, dtype: DType, what: str) -> None:
    """Only -2 ** 31 / -1 leaves the range."""
    if dtype != np.int64 or (x.array is not None and divisor.array is not None):
        return
    if divisor.array is None or (divisor.array == -1).any():
        b.check((x != np.iinfo(I32).min) | (divisor != -1), f"{what}: {_MESSAGE}")


def _check_range(estimate: Tensor, dtype: DType, what: str) -> None:
    limits = np.iinfo(dtype)
    fits = abs(estimate) < float(limits.max + 1)
    b.check(fits & (estimate > -1) if limits.min == 0 else fits, f"{what}: {_MESSAGE}")
