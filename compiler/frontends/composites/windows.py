"""Pooling and transposed convolution."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp.reductions import identity
from rowcast.dialects.types import Shape
from rowcast.intrinsics.integers import ceil_div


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
    divisors = np.ones((), np.float32)
    for axis, size in enumerate(x.shape[1:-1]):
        low, high = (counted.low[axis], counted.high[axis]) if counted else (0, 0)
        starts = np.arange(sums.shape[axis + 1]) * window.strides[axis] - window.low[axis]
        dilation = window.dilations[axis]
        first = np.maximum(-((low + starts) // dilation), 0)
        stop = np.minimum(-((starts - size - high) // dilation), window.sizes[axis])
        counts = np.maximum(stop - first, 1)
        divisors = np.multiply.outer(divisors, counts[:1] if np.ptp(counts) == 0 else counts)
    return sums * (1 / divisors[..., None])


def transposed_convolution(
    x: Tensor, w: Tensor, window: Window, groups: int = 1, dtype: np.dtype | None = None
) -> Tensor:
    """Each x[i] adds x[i] * w[k] to position i * stride + k * dilation - low of the result.

    Layouts are those of `convolution`. `low` and `high` crop the result; negative ones extend it.
    One ordinary convolution makes all the phases of the stride as extra channels, which are then
    interleaved, so no product with an inserted zero is computed.
    """
    rank, strides = x.ndim - 2, list(window.strides)
    # Along a strided axis, the dilation becomes zeros between the filter's taps.
    pairs = list(zip(window.dilations, strides, strict=True))
    kept = [dilation if stride == 1 else 1 for dilation, stride in pairs]
    gaps = [0 if stride == 1 else dilation - 1 for dilation, stride in pairs]
    spread = b.pad(w, [0] * w.ndim, [0] * w.ndim, 0, [*gaps, 0, 0])
    filters = _phase_filters(spread, strides, groups)

    low, high, wanted = [], [], []
    for axis, (size, stride) in enumerate(zip(x.shape[1:-1], strides, strict=True)):
        start = window.low[axis]
        stop = (size - 1) * stride + window.extents[axis] - window.high[axis]
        if stop <= start:
            b.refuse("the padding leaves nothing of the transposed convolution's result")
        low.append((filters.shape[axis] - 1) * kept[axis] - start // stride)
        high.append(ceil_div(stop, stride) - size)
        wanted.append(slice(start % stride, start % stride + stop - start))
    phases = b.convolution(x, filters, 1, kept, low, high, groups, dtype)
    if math.prod(strides) == 1:
        return phases

    batch, *coarse, _ = phases.shape
    phases = phases.reshape(batch, *coarse, groups, *strides, w.shape[-1] // groups)
    interleaved = itertools.chain(*((1 + axis, rank + 2 + axis) for axis in range(rank)))
    fine = [size * stride for size, stride in zip(coarse, strides, strict=True)]
    whole = phases.transpose(0, *interleaved, rank + 1, 2 * rank + 2)
    whole = whole.reshape(batch, *fine, w.shape[-1])
    return whole[(slice(None), *wanted)]


def _phase_filters(w: Tensor, strides: Sequence[int], groups: int) -> Tensor:
    """[taps * stride..., C, F] as [taps..., C, (group, phase..., filter)], taps reversed."""
    *sizes, channels, filters = w.shape
    rank = len(sizes)
    taps = [ceil_div(size, stride) for size, stride in zip(sizes, strides, strict=True)]
    missing = [-size % stride for size, stride in zip(sizes, strides, strict=True)]
    split = b.pad(w, [0] * w.ndim, [*missing, 0, 0]).reshape(
        *itertools.chain(*zip(taps, strides, strict=True)), channels, groups, filters // groups
    )
    order = [*range(0, 2 * rank, 2), 2 * rank, 2 * rank + 1, *range(1, 2 * rank, 2), 2 * rank + 2]
    joined = split.transpose(order).reshape(*taps, channels, filters * math.prod(strides))
    return b.flip(joined, range(rank))
