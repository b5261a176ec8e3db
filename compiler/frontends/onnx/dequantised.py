"""Products of quantised tensors, in integers.

DequantizeLinear gives a float tensor that remembers its bytes. Where two of those meet in a
product, the bytes are multiplied and the scales are applied to the int32 sums.
"""

from collections.abc import Sequence

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.quantised import NarrowWeights
from rowcast.dialects.types import F32, I8, I32
from rowcast.frontends.composites.functions import is_zero
from rowcast.frontends.composites.windows import Window

MOST_INTEGER_TERMS = (2**31 - 1) // 255**2
"""A longer sum of products of bytes, less their zero points, can wrap in int32."""


class Dequantised(Tensor):
    """`(codes - zero) * scale`. The last two have the rank of the codes, and broadcast to them."""

    __slots__ = ("codes", "scale", "zero")

    def __init__(self, codes: Tensor, scale: Tensor, zero: Tensor) -> None:
        values = (codes.astype(I32) - zero.astype(I32)).astype(F32) * scale.astype(F32)
        values = values.astype(scale.dtype)
        self.become(values)
        self.codes, self.scale, self.zero = codes, scale, zero

    def is_uniform_along(self, axes: Sequence[int]) -> bool:
        """Whether these are bytes whose scale can be taken out of a sum along `axes`."""
        extents = [term.shape[axis] for term in (self.scale, self.zero) for axis in axes]
        return self.codes.dtype.itemsize == 1 and set(extents) <= {1}


def narrow_weights(x: Tensor) -> NarrowWeights | None:
    """What a constant holds, if it was dequantised from bytes or less."""
    if not isinstance(x, Dequantised) or x.codes.dtype.itemsize > 1 or x.size == 0:
        return None
    codes, scale, zero = (term.array for term in (x.codes, x.scale, x.zero))
    if codes is None or scale is None or zero is None or not np.isfinite(scale).all():
        return None
    return NarrowWeights.of(codes, scale, zero)


def transpose_keeping_codes(x: Tensor, axes: Sequence[int] | None) -> Tensor:
    if isinstance(x, Dequantised):
        return Dequantised(*(b.transpose(term, axes) for term in (x.codes, x.scale, x.zero)))
    return b.transpose(x, axes)


def integer_matmul(left: Tensor, left_zero: Tensor, right: Tensor, right_zero: Tensor) -> Tensor:
    """`(left - left_zero) @ (right - right_zero)` in int32, for operands of rank 2 or more."""
    right, right_zero = _centred(right, right_zero)
    left_zero = left_zero.astype(I32)
    sums = b.matmul(left, right, I32)
    if not is_zero(left_zero):
        sums -= left_zero * (right.astype(I32) - right_zero).sum(-2, keepdims=True)
    if not is_zero(right_zero):
        sums -= right_zero * left.astype(I32).sum(-1, keepdims=True)
    return sums


def integer_convolution(
    x: Tensor, x_zero: Tensor, w: Tensor, w_zero: Tensor, window: Window, groups: int
) -> Tensor:
    """The same for `convolution`. x has one zero point; w has one, or one for each filter."""
    w, w_zero = _centred(w, w_zero.reshape(-1))
    x_zero, low, high = x_zero.reshape(()), window.low, window.high
    if not is_zero(x_zero):
        x, low, high = b.pad(x, [0, *low, 0], [0, *high, 0], x_zero), [0] * len(low), [0] * len(low)

    def convolved(filters: Tensor) -> Tensor:
        return b.convolution(x, filters, window.strides, window.dilations, low, high, groups, I32)

    sums = convolved(w)
    if not is_zero(x_zero):
        sums -= x_zero.astype(I32) * (w.astype(I32) - w_zero).sum(range(w.ndim - 1))
    if not is_zero(w_zero):
        totals = convolved(b.full((*w.shape[:-1], groups), 1, I8))[..., None]
        each = b.broadcast_to(totals, (*totals.shape[:-1], w.shape[-1] // groups))
        sums -= w_zero * each.reshape(sums.shape)
    return sums


def _centred(codes: Tensor, zero: Tensor) -> tuple[Tensor, Tensor]:
    """Takes the zero point out of constant weights, if they then still fit a signed byte."""
    if codes.array is not None and zero.array is not None and codes.size:
        shifted = codes.array.astype(np.int16) - zero.array
        if shifted.min() >= -128 and shifted.max() <= 127:
            return b.constant(shifted.astype(I8)), b.constant(0, I32)
    return codes, zero.astype(I32)
