"""Pooling and transposed convolution."""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp.reductions import identity
from rowcast.dialects.sizes import any_bounded
from rowcast.dialects.types import Array, Shape
from rowcast.frontends.composites.indexing import take
from rowcast.support.errors import LimitError
from rowcast.support.integers import ceil_div

_MOST_PHASES = 1 << 16


@dataclass(frozen=True)
class Window:
    """A sliding window over the spatial axes of [N, spatial..., C]."""

    sizes: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    low: Sequence[int]
    high: Sequence[int]

    @property
    def extents(self) -> Shape:
        """How far the window reaches along each axis."""
        pairs = zip(self.sizes, self.dilations, strict=True)
        return tuple((size - 1) * dilation + 1 for size, dilation in pairs)


def pool(x: Tensor, kind: str, window: Window) -> Tensor:
    """Reduces each window; padding takes no part in the result."""
    padded = b.pad(x, [0, *window.low, 0], [0, *window.high, 0], identity(kind, x.dtype))
    if padded.shape[1:-1] == tuple(window.sizes) == window.extents:
        return b.reduce(padded, kind, range(1, x.ndim - 1), keepdims=True)
    sizes, strides, dilations = (
        [1, *values, 1] for values in (window.sizes, window.strides, window.dilations)
    )
    return b.reduce_window(padded, kind, sizes, strides, dilations)


def average_pool(x: Tensor, window: Window, counted: Window | None = None) -> Tensor:
    """Padding counts towards the divisor only as far as the edges of `counted` reach."""
    sums = pool(x, "add", window)
    if any_bounded(x.shape[1:-1]):
        edges = (counted.low, counted.high) if counted else ([0] * (x.ndim - 2),) * 2
        ones = b.full([1, *map(sum, zip(x.shape[1:-1], *edges, strict=True)), 1], 1, sums.dtype)
        before, after = (
            map(operator.sub, window.low, edges[0]),
            map(operator.sub, window.high, edges[1]),
        )
        rest = replace(window, low=list(before), high=list(after))
        return sums / b.maximum(pool(ones, "add", rest), 1)
    divisors = np.ones((), np.float32)
    for axis, size in enumerate(x.shape[1:-1]):
        low, high = (counted.low[axis], counted.high[axis]) if counted else (0, 0)
        starts = np.arange(sums.shape[axis + 1]) * window.strides[axis] - window.low[axis]
        dilation = window.dilations[axis]
        first = np.maximum(-((low + starts) // dilation), 0)
        stop = np.minimum(-((starts - size - high) // dilation), window.sizes[axis])
        counts = np.maximum(stop - first, 1)
        divisors = np.multiply.outer(divisors, counts[:1] if np.ptp(counts) == 0 else counts)
    return sums / divisors[..., None]


def transposed_convolution(
    x: Tensor, w: Tensor, window: Window, groups: int = 1, dtype: np.dtype | None = None
) -> Tensor:
    """Each x[i] adds x[i] * w[k] to position i * stride + k * dilation - low of the result.

    Layouts are those of `convolution`. `low` and `high` crop the result; negative ones extend it.
    Ordinary convolutions make the phases of the stride as extra channels, which are then
    interleaved. No zero is inserted into x or w, where it would turn an infinity into NaN.
    """
    axes = zip(x.shape[1:-1], window.strides, window.extents, strict=True)
    whole = [(size - 1) * stride + extent for size, stride, extent in axes]
    if any_bounded(x.shape):
        sizes = [size - a - z for size, a, z in zip(whole, window.low, window.high, strict=True)]
        padded = transposed_convolution(b.at_bounds(x, 0), w, window, groups, dtype)
        return b.with_shape(padded, (x.shape[0], *sizes, w.shape[-1]))
    wanted = list(map(range, window.low, np.subtract(whole, window.high)))
    if not all(wanted):
        b.refuse("the padding leaves nothing of the transposed convolution's result")
    if w.dtype.kind == "f" and (w.array is None or not np.isfinite(w.array).all()):
        return _tap_by_tap(x, w, window, groups, dtype)
    rank, strides = x.ndim - 2, window.strides
    if math.prod(strides) > _MOST_PHASES:
        raise LimitError(f"a transposed convolution's strides, {list(strides)}, are past the limit")
    coarse = [
        range(run.start // stride, ceil_div(run.stop, stride))
        for run, stride in zip(wanted, strides, strict=True)
    ]

    def joined(chosen: list[_Phases]) -> Tensor:
        axis = len(chosen)
        if axis == rank:
            return _convolve_phases(x, w, chosen, coarse, groups, dtype)
        runs = _phases(window.sizes[axis], strides[axis], window.dilations[axis])
        return b.concatenate([joined([*chosen, run]) for run in runs], rank + 2 + axis)

    interleaved = itertools.chain(*((1 + axis, rank + 2 + axis) for axis in range(rank)))
    fine = [len(run) * stride for run, stride in zip(coarse, strides, strict=True)]
    result = joined([]).transpose(0, *interleaved, rank + 1, 2 * rank + 2)
    starts = [run.start % stride for run, stride in zip(wanted, strides, strict=True)]
    box = (slice(start, start + len(run)) for start, run in zip(starts, wanted, strict=True))
    return result.reshape(x.shape[0], *fine, w.shape[-1])[:, *box]


@dataclass(frozen=True)
class _Phases:
    """Neighbouring phases of one axis, whose taps read x at the same places."""

    taps: Array
    """[taps, phases]: positions in the filter, in the order in which they meet x."""
    delays: range
    """How far behind the result each tap reads x, from the nearest to the farthest."""


def _phases(size: int, stride: int, dilation: int) -> list[_Phases]:
    by_phase: list[list[int]] = [[] for _ in range(stride)]
    for tap in range(size):
        by_phase[tap * dilation % stride].append(tap)
    step = dilation // math.gcd(stride, dilation)

    def delays_of(taps: list[int]) -> range:
        first = taps[0] * dilation // stride if taps else 0
        return range(first, first + len(taps) * step, step)

    return [
        _Phases(np.array(list(run), np.int32).T[::-1], delays)
        for delays, run in itertools.groupby(by_phase, delays_of)
    ]


def _convolve_phases(
    x: Tensor,
    w: Tensor,
    phases: Sequence[_Phases],
    coarse: Sequence[range],
    groups: int,
    dtype: np.dtype | None,
) -> Tensor:
    """One run of phases on each axis, as [N, coarse positions..., group, phases..., filter]."""
    rank, (channels, features) = len(phases), w.shape[-2:]
    counts = [run.taps.shape[1] for run in phases]
    shape = (x.shape[0], *map(len, coarse), groups, *counts, features // groups)
    low, high = [], []
    for run, places, size in zip(phases, coarse, x.shape[1:-1], strict=True):
        if not run.delays or places[-1] < run.delays[0] or places[0] - run.delays[-1] >= size:
            return b.zeros(shape, dtype or x.dtype)
        low.append(run.delays[-1] - places.start)
        high.append(places.stop - run.delays[0] - size)
    for axis in reversed(range(rank)):
        w = take(w, b.constant(phases[axis].taps), axis)
    split = w.reshape(*w.shape[:-1], groups, features // groups)
    order = [*range(0, 2 * rank, 2), 2 * rank, 2 * rank + 1, *range(1, 2 * rank, 2), 2 * rank + 2]
    taps = [len(run.delays) for run in phases]
    filters = split.transpose(order).reshape(*taps, channels, features * math.prod(counts))
    dilations = [run.delays.step for run in phases]
    return b.convolution(x, filters, 1, dilations, low, high, groups, dtype).reshape(shape)


def _tap_by_tap(
    x: Tensor, w: Tensor, window: Window, groups: int, dtype: np.dtype | None
) -> Tensor:
    """The definition itself, for weights that may be infinite and so must meet no padding."""
    gaps, terms = [0, *(stride - 1 for stride in window.strides), 0], []
    for tap in np.ndindex(*window.sizes):
        product = b.convolution(x, w[*(slice(k, k + 1) for k in tap)], groups=groups, dtype=dtype)
        before = np.multiply(tap, window.dilations)
        low, high = before - window.low, np.subtract(window.extents, window.high) - 1 - before
        terms.append(b.pad(product, [0, *low.tolist(), 0], [0, *high.tolist(), 0], 0, gaps))
    return sum(terms[1:], terms[0])
