"""LiteRT's integer arithmetic: real factors as a multiplier and a shift, and their rounding."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I32, I64, Array, DType
from rowcast.frontends.tflite.model import Quantisation, TensorInfo
from rowcast.frontends.tflite.node import Node, required

ONE = 1 << 31
_WIDEST_FOLDED_SHIFT = 21
"""Up to this shift, a zero point can be added before shifting without overflow."""


@dataclass(frozen=True)
class Factor:
    """multiplier·2^(exponent - 31): one number, or one for each channel."""

    multiplier: Array
    exponent: Array

    @staticmethod
    def of(real: ArrayLike) -> "Factor":
        if not np.isfinite(real).all():
            b.refuse("a tensor has a scale of 0")
        fraction, exponent = np.frexp(np.asarray(real, np.float64))
        multiplier = round_away(fraction * ONE).astype(np.int64)
        carries, vanishes = multiplier == ONE, exponent + (multiplier == ONE) < -31
        multiplier = np.where(vanishes, 0, multiplier >> carries)
        exponent = np.where(vanishes, -1, exponent + carries)
        return Factor(multiplier.astype(I32), exponent.astype(I32))

    @property
    def left(self) -> Array:
        return np.maximum(self.exponent, 0)

    @property
    def right(self) -> Array:
        return np.maximum(-self.exponent, 0)

    def high_half(self, x: Tensor) -> Tensor:
        """x times the factor, still to be shifted right."""
        return b.multiply_high(x << self.left if self.left.any() else x, self.multiplier)

    def apply(self, x: Tensor) -> Tensor:
        """Rounds twice, as LiteRT does: the high half, then the shift."""
        return rounding_shift(self.high_half(x), self.right)


def round_away(real: ArrayLike) -> Array:
    values = np.asarray(real, np.float64)
    return np.asarray(np.copysign(np.floor(np.abs(values) + 0.5), values))


def rounding_shift(x: Tensor, count: ArrayLike, offset: int = 0, signed: bool = True) -> Tensor:
    """x/2^count + offset, with ties away from zero. Unless `signed`, ties round up."""
    counts = np.asarray(count, I32)
    if not counts.any():
        return x + offset if offset else x
    if signed:
        borrow = x >> 31
        x = x + (borrow if counts.all() else borrow & -np.sign(counts))
    half = (1 << counts.astype(np.int64)) >> 1
    if counts.max() > _WIDEST_FOLDED_SHIFT and offset:
        return ((x + half.astype(I32)) >> counts) + offset
    return (x + (half + (offset << counts.astype(np.int64))).astype(I32)) >> counts


def centred(x: Tensor, quantisation: Quantisation) -> Tensor:
    """The stored values less their zero point, as i32."""
    wide = x.astype(I32)
    points = along(quantisation.zero_points, quantisation.axis, x.ndim)
    return wide - points if points.any() else wide


def activation_range(node: Node, clamp: tuple[float | None, float | None]) -> tuple[int, int]:
    """The stored values that a clamp on real values allows."""
    limits, result = node.outputs[0].limits, node.result
    low, high = (
        limit
        if bound is None
        else result.zero_point + int(round_away(np.float32(bound) / np.float32(result.scale)))
        for bound, limit in zip(clamp, limits, strict=True)
    )
    return max(low, limits[0]), min(high, limits[1])


def store(node: Node, x: Tensor) -> Tensor:
    """Applies the fused activation to i32 values in the result's scale, and narrows them."""
    return b.clip(x, *activation_range(node, node.clamp)).astype(node.dtype)


def requantise(node: Node, total: Tensor, factor: Factor) -> Tensor:
    """From an i32 accumulator to the node's result."""
    zero_point = node.result.zero_point
    # Where the activation removes negative values anyway, their rounding does not matter.
    keeps_negatives = activation_range(node, node.clamp)[0] < zero_point
    scaled = rounding_shift(factor.high_half(total), factor.right, zero_point, keeps_negatives)
    return store(node, scaled)


def requantise_exactly(node: Node, total: Tensor, factor: Factor) -> Tensor:
    """`requantise` with one rounding, ties away from zero, as LiteRT's dense layer has it."""
    zero_point = node.result.zero_point
    keeps_negatives = activation_range(node, node.clamp)[0] < zero_point
    size = abs(total) if keeps_negatives else total
    size = size << factor.left if factor.left.any() else size
    # Bit 30 of the product is what the high half was rounded up by.
    rounding = ((size * factor.multiplier) >> 30) & np.sign(factor.right)
    truncated = b.multiply_high(size, factor.multiplier) - rounding
    if not keeps_negatives:
        return store(node, rounding_shift(truncated, factor.right, zero_point, signed=False))
    scaled = rounding_shift(truncated, factor.right, signed=False)
    return store(node, b.where(total < 0, zero_point - scaled, scaled + zero_point))


def requantise_wide(node: Node, total: Tensor, factor: Factor) -> Tensor:
    """For an i64 accumulator, LiteRT keeps 16 bits of the multiplier, and rounds ties up."""
    if total.dtype == I32:
        return requantise(node, total, factor)
    short = np.minimum((factor.multiplier.astype(I64) + (1 << 15)) >> 16, (1 << 15) - 1)
    shift = 15 - factor.exponent.astype(I64)
    return store(node, ((total * short + (1 << shift - 1)) >> shift).astype(I32))


def saturated(x: Tensor, dtype: DType) -> Tensor:
    return b.clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def top_bit(x: Tensor) -> Tensor:
    """The position of the highest bit that is set in an i32, or 0."""
    position = b.zeros(x.shape, I32)
    for step in (16, 8, 4, 2, 1):
        position = b.where(x >> (position + step) != 0, position + step, position)
    return position


def along(values: Array, axis: int, rank: int) -> Array:
    return values.reshape(() if values.size == 1 else (-1, *[1] * (rank - axis - 1)))


def dequantise(x: Tensor, quantisation: Quantisation) -> Tensor:
    if quantisation.block:
        blocks = x.reshape(-1, quantisation.block).astype(F32)
        return (blocks * quantisation.scales[:, None]).reshape(x.shape)
    scales = along(quantisation.scales, quantisation.axis, x.ndim)
    whole = x if x.dtype.itemsize >= 4 else centred(x, quantisation)
    return whole.astype(F32) * scales


def nearest(x: Tensor) -> Tensor:
    """The nearest i32, with ties away from zero."""
    # The float just below 1/2 rounds every sum correctly; 1/2 itself would not.
    half = float(np.nextafter(np.float32(0.5), np.float32(0)))
    return (x + b.where(x < 0, -half, half)).astype(I32)


def quantise(x: Tensor, like: TensorInfo) -> Tensor:
    quantisation, dtype, (lowest, highest) = required(like.quantisation), like.dtype, like.limits
    points = along(quantisation.zero_points, quantisation.axis, x.ndim)
    whole = nearest(x.astype(F32) / along(quantisation.scales, quantisation.axis, x.ndim))
    return (b.clip(whole, lowest - points, highest - points) + points).astype(dtype)
