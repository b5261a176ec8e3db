"""Resampling along one axis, at coordinates that are known at compile time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import NotBoundable, any_bounded, highest
from rowcast.dialects.types import Array, Shape
from rowcast.frontends.composites.indexing import take
from rowcast.frontends.composites.padding import pad_with_mode
from rowcast.frontends.limits import check_shape

_MOST_UNROLLED_TAPS = 6


@dataclass(frozen=True)
class Interpolation:
    """An interpolation kernel: the weight of a sample, given its distance."""

    radius: int
    weight: Callable[[Array], Array]


LINEAR = Interpolation(1, lambda distance: np.maximum(1 - distance, 0))


def cubic(a: float) -> Interpolation:
    """Keys' cubic convolution kernel."""

    def weight(d: Array) -> Array:
        near, far = ((a + 2) * d - (a + 3)) * d * d + 1, ((d - 5) * d + 8) * d * a - 4 * a
        return np.where(d <= 1, near, np.where(d < 2, far, 0))

    return Interpolation(2, weight)


def with_bounded_axes(
    x: Tensor, shape: Sequence[int], resized: Callable[[Tensor, Shape], Tensor]
) -> Tensor:
    """`resized` works on static tensors, at coordinates that depend on the factors alone.

    A bounded axis may grow by a whole factor. Its last true sample is repeated in the padding.
    """
    padded = b.at_bounds(x)
    for axis, (old, new) in enumerate(zip(x.shape, shape, strict=True)):
        if old != new and any_bounded((old, new)):
            if new != old * (highest(new) // highest(old)):
                raise NotBoundable("an axis of bounded size can only grow by a whole factor")
            padded = b.take(padded, b.minimum(b.iota((highest(old),)), old - 1), axis)
    return b.with_shape(resized(padded, tuple(map(highest, shape))), shape)


def pick(x: Tensor, axis: int, indices: Array) -> Tensor:
    """Nearest-neighbour resampling. Indices past the ends take the edge."""
    return take(x, b.constant(np.clip(indices, 0, x.shape[axis] - 1), np.int32), axis)


def interpolate(
    x: Tensor,
    axis: int,
    coordinates: Array,
    kernel: Interpolation = LINEAR,
    stretch: float = 1.0,
    exclude_outside: bool = False,
) -> Tensor:
    """x at fractional coordinates. A `stretch` above 1 widens the kernel against aliasing.

    Samples past the ends repeat the edge, or with `exclude_outside` get no weight.
    """
    axis = b.axis_in(axis, x.ndim)
    size, reach = x.shape[axis], math.ceil(kernel.radius * stretch)
    taps = np.floor(coordinates).astype(np.int64)[:, None] + np.arange(1 - reach, reach + 1)
    weights = kernel.weight(np.abs(taps - coordinates[:, None]) / stretch)
    if exclude_outside:
        weights = weights * ((taps >= 0) & (taps < size))
    totals = weights.sum(axis=1, keepdims=True)
    weights = weights / np.where(totals == 0, 1, totals)

    if taps.shape[1] > _MOST_UNROLLED_TAPS:
        return _by_reduction(x, axis, taps, weights)
    period = len(taps) // size
    if len(taps) == period * size and _repeats(taps, weights, period):
        return _by_phases(x, axis, taps[:period], weights[:period])
    terms = [
        _weighted(pick(x, axis, column), share, axis)
        for column, share in zip(taps.T, weights.T, strict=True)
    ]
    return sum(terms[1:], terms[0])


def _weighted(samples: Tensor, weights: Array, axis: int) -> Tensor:
    """The weights lie along the axes from `axis` on. An infinity of weight 0 gives 0, not NaN."""
    weights = weights.reshape(weights.shape + (1,) * (samples.ndim - axis - weights.ndim))
    return (samples if weights.all() else b.where(weights != 0, samples, 0)) * weights


def _repeats(taps: Array, weights: Array, period: int) -> bool:
    """Whether each input sample gives `period` outputs in the same way."""
    moves_by_one = np.array_equal(taps[period:], taps[:-period] + 1)
    is_near = np.abs(taps[:period]).max() <= _MOST_UNROLLED_TAPS
    return moves_by_one and is_near and np.allclose(weights[period:], weights[:-period], 0, 1e-7)


def _by_phases(x: Tensor, axis: int, taps: Array, weights: Array) -> Tensor:
    """Whole-number upsampling as a sum of shifted copies, which needs no gather."""
    size, first, last = x.shape[axis], min(int(taps.min()), 0), max(int(taps.max()), 0)
    along = [int(other == axis) for other in range(x.ndim)]
    padded = pad_with_mode(x, [-first * n for n in along], [last * n for n in along], "edge")
    terms: list[Tensor] = []
    for shift in np.unique(taps[weights != 0]).tolist():
        share = (weights * (taps == shift)).sum(axis=1)
        shifted = b.slice_axis(padded, axis, shift - first, shift - first + size)
        terms.append(_weighted(b.expand_dims(shifted, axis + 1), share, axis + 1))
    shape = (*x.shape[:axis], size * len(taps), *x.shape[axis + 1 :])
    return sum(terms[1:], terms[0]).reshape(shape)


def _by_reduction(x: Tensor, axis: int, taps: Array, weights: Array) -> Tensor:
    """A wide kernel. The axis goes first, so that each tap gathers one long row."""
    rows = b.moveaxis(x, axis, 0)
    check_shape((*taps.shape, *rows.shape[1:]), "the samples that resize an axis")
    return b.moveaxis(_weighted(pick(rows, 0, taps), weights, 0).sum(1), 0, axis)
