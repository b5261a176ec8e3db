"""Dynamic-range layers: float activations are quantised as the model runs, as LiteRT does it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects import quantised
from rowcast.dialects.build import Tensor
from rowcast.dialects.quantised import NarrowWeights
from rowcast.dialects.types import F32, I8, I32, Array
from rowcast.frontends.tflite.fixed_point import nearest


class Hybrid(Tensor):
    """Constant weights as floats, which remember how the file stores them."""

    __slots__ = ("stored",)

    def __init__(self, stored: NarrowWeights) -> None:
        values = stored.as_floats()
        self.become(values)
        self.stored = stored


@dataclass(frozen=True)
class Activations:
    """`(codes - zero) * scale`."""

    codes: Tensor
    scale: Tensor
    zero: Tensor | None = None

    def centred(self) -> Tensor:
        """The codes less their zero, as floats."""
        return self.codes.astype(F32) - (0 if self.zero is None else self.zero.astype(F32))


def quantise_rows(x: Tensor, axes: Sequence[int], is_asymmetric: bool) -> Activations:
    """With one scale for each run along the axes."""
    if not is_asymmetric:
        peak = abs(x).max(axes, keepdims=True)
        peak = b.where(peak == 0, 127, peak)
        return Activations(b.clip(nearest(x * (127 / peak)), -127, 127).astype(I8), peak / 127)
    low, high = b.minimum(x.min(axes, keepdims=True), 0), b.maximum(x.max(axes, keepdims=True), 0)
    scale = b.where(low == high, 1, (high - low) / 255)
    inverse = 1 / scale
    zero = b.clip(nearest(-128 - low * inverse), -128, 127)
    codes = b.clip(nearest(x * inverse + zero.astype(F32)), -128, 127).astype(I8)
    return Activations(codes, scale, zero)


def product(
    x: Activations, multiply: Callable[[Tensor, Tensor], Tensor], filters: NarrowWeights
) -> Tensor:
    """`multiply` sums bytes in i32. The last axis of the filters is that of the results."""
    total = multiply(x.codes, b.constant(filters.codes))
    if x.zero is not None:
        total -= x.zero * filters.codes.sum(tuple(range(filters.codes.ndim - 1)), dtype=I32)
    return total.astype(F32) * (x.scale * filters.scales.reshape(-1))


def times_transposed(x: Tensor, w: Tensor, is_asymmetric: bool) -> Tensor:
    """`x @ w.T`, whether or not the weights are hybrid."""
    if not isinstance(w, Hybrid):
        return x @ w.T
    weights = w.stored.rearranged(np.transpose)
    if len(weights.scales) == 1:
        rows = quantise_rows(x, [-1], is_asymmetric)
        return product(rows, lambda x, w: b.matmul(x, w, I32), weights)
    # A block's sum of small whole numbers is exact in fp32 too.
    rows = quantise_rows(x, [-1], is_asymmetric=True)
    return quantised.matmul(rows.centred(), weights) * rows.scale


def joined(parts: Sequence[Tensor | None]) -> Tensor:
    """The rows of several matrices, or the entries of several vectors."""
    given = [part for part in parts if part is not None]
    stored = [part.stored for part in given if isinstance(part, Hybrid)]
    if len(stored) < len(given) or given[0].ndim != 2:
        return b.concatenate(given)

    def by_row(term: Array, rows: int) -> Array:
        return np.broadcast_to(term, (rows, 1))

    scales = np.concatenate([by_row(each.scales, len(each.codes)) for each in stored])
    return Hybrid(NarrowWeights.of(np.concatenate([each.codes for each in stored]), scales))
