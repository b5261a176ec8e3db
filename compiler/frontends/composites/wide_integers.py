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
    # Just past an end of the range, rounding can bring the estimate back inside.
    has_not_wrapped = abs(estimate - result.astype(F32)) < _HALF_A_WRAP
    b.check(_is_in_range(estimate, result.dtype) & has_not_wrapped, f"{what}: {_MESSAGE}")


def check_conversion(x: Tensor, dtype: DType, what: str) -> None:
    if is_wide(dtype) and x.array is None and not np.can_cast(x.dtype, narrowed(dtype)):
        b.check(_is_in_range(x.astype(F32), narrowed(dtype)), f"{what}: {_MESSAGE}")


def check_division(x: Tensor, divisor: Tensor, dtype: DType, what: str) -> None:
    """Only -2 ** 31 / -1 leaves the range."""
    if dtype != np.int64 or (x.array is not None and divisor.array is not None):
        return
    if divisor.array is None or (divisor.array == -1).any():
        b.check((x != np.iinfo(I32).min) | (divisor != -1), f"{what}: {_MESSAGE}")


def _is_in_range(estimate: Tensor, dtype: DType) -> Tensor:
    limits = np.iinfo(dtype)
    fits = abs(estimate) < float(limits.max + 1)
    return fits & (estimate > -1) if limits.min == 0 else fits
