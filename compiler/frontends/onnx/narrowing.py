"""Refuses 64-bit constants that would have to be computed with in 32 bits."""

from collections.abc import Sequence

import numpy as np

from rowcast.dialects.attributes import compact
from rowcast.dialects.build import Tensor
from rowcast.frontends.onnx.values import Value, is_wide_integer
from rowcast.intrinsics.errors import UnsupportedError


def _oversized(value: Value) -> int | None:
    """An element of a 64-bit constant that 32 bits cannot hold."""
    if not isinstance(value, Tensor) or value.array is None or not is_wide_integer(value):
        return None
    stored, limits = compact(value.array), np.iinfo(value.dtype)
    outside = stored[(stored < limits.min) | (stored > limits.max)]
    return int(outside.flat[0]) if outside.size else None


def require_fit(values: Sequence[Value]) -> None:
    """Refuses 64-bit constants that are about to meet run-time values, and do not fit."""
    for value in values:
        if (number := _oversized(value)) is not None:
            raise UnsupportedError(
                f"the constant {number} does not fit in 32 bits, in which int64 is computed"
            )
