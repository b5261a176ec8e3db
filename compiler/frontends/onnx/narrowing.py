"""Keeps int64 honest. It is computed in 32 bits, and what would not fit is refused or trapped."""

from collections.abc import Sequence

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.attributes import compact
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32
from rowcast.frontends.onnx.node import Node
from rowcast.frontends.onnx.values import Value, is_wide_integer
from rowcast.intrinsics.errors import UnsupportedError


def oversized(value: Value) -> int | None:
    """An element of a 64-bit constant that 32 bits cannot hold."""
    if not isinstance(value, Tensor) or value.array is None or not is_wide_integer(value):
        return None
    stored, limits = compact(value.array), np.iinfo(value.dtype)
    outside = stored[(stored < limits.min) | (stored > limits.max)]
    return int(outside.flat[0]) if outside.size else None


def require_fit(values: Sequence[Value]) -> None:
    """Refuses 64-bit constants that are about to meet run-time values, and do not fit."""
    for value in values:
        if (number := oversized(value)) is not None:
            raise UnsupportedError(
                f"the constant {number} does not fit in 32 bits, in which int64 is computed"
            )


def check_fit(node: Node, estimate: Tensor, result: Tensor) -> None:
    """Stops the program unless `estimate`, the result as computed in floats, fits its type."""
    limits, estimate = np.iinfo(result.dtype), estimate.astype(F32)
    fits = abs(estimate) < float(limits.max + 1)
    if limits.min == 0:
        fits &= estimate > -1
    b.check(fits, f"{node.label}: a 64-bit integer does not fit in the 32 bits it is computed in")
