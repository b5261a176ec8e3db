"""Frames of a real signal and their spectra, for the front ends and for `fast-products`.

The transform is an FFT whose every stage is one batched product, with the twiddles in its matrices
and the frames innermost, where they fill the lanes. After a stage, each of M interleaved
subsequences has its spectrum of length L. That takes L real numbers, in L / 2 pairs: a bin's two
parts, or in the first pair the two bins that are real.
"""

import math
from functools import cache

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import any_bounded, highest, larger
from rowcast.dialects.types import I32, Array
from rowcast.support.integers import ceil_div

_MOST_OVERLAP = 16
# Past this length the last stage's matrices would be large. A shorter transform than the second is
# one product, unless there are many of them.
_LONGEST, _SHORTEST_ALONE, _SHORTEST, _MANY_FRAMES = 8192, 130, 32, 32
_LARGEST_RADIX = 64
# What a stage costs beside its products, in the multiplications that a vector unit of 64 lanes
# could do meanwhile: once, for each number that it writes, and for each element of its matrices.
_STAGE_COST, _WRITE_COST, _TABLE_COST = 10_000, 2, 4


def frames(x: Tensor, length: int, step: int) -> Tensor:
    """Overlapping windows of the last axis: [..., samples] becomes [..., frames, length]."""
    if any_bounded(x.shape):
        count = larger((x.shape[-1] - length) // step + 1, 0)
        return b.with_shape(frames(b.at_bounds(x), length, step), (*x.shape[:-1], count, length))
    if not 0 < length <= x.shape[-1] or step <= 0:
        b.refuse(f"{x.shape[-1]} samples have no frames of {length} at a step of {step}")
    count, overlap = (x.shape[-1] - length) // step + 1, ceil_div(length, step)
    if count == 1:
        return x[..., None, :length]
    if overlap > _MOST_OVERLAP:
        block = math.gcd(length, step)
        blocks = in_blocks(x, x.shape[-1] // block, block)
        picks = b.iota((count, 1)) * (step // block) + b.iota((length // block,))
        return b.take(blocks, picks, -2).reshape(*x.shape[:-1], count, length)
    hops = in_blocks(x, count + overlap - 1, step)
    pieces = [hops[..., hop : hop + count, : length - hop * step] for hop in range(overlap)]
    return b.concatenate(pieces, -1)


def in_blocks(x: Tensor, count: int, size: int) -> Tensor:
    """The last axis as [count, size], cut or padded with zeros."""
    return b.pad_to(x, count * size).reshape(*x.shape[:-1], count, size)


def is_fast(length: int, count: int) -> bool:
    """Whether `spectrum_parts` suits so many transforms of a length."""
    count = highest(count)
    shortest = _SHORTEST if count >= _MANY_FRAMES else _SHORTEST_ALONE
    return count > 0 and shortest <= length <= _LONGEST and bool(_radices(length, count)[1])


def spectrum_parts(signal: Tensor, length: int, bins: Array, is_imaginary: Array) -> Tensor:
    """Along the last axis, one part of each of these bins, which go up to half the length.

    The signal is cut or padded with zeros to the length.
    """
    if any_bounded(signal.shape):
        padded = b.at_bounds(signal, 0, [signal.ndim - 1])
        parts = spectrum_parts(padded, length, bins, is_imaginary)
        return b.with_shape(parts, (*signal.shape[:-1], len(bins)))
    count, half = math.prod(signal.shape[:-1]), length // 2

    def applied(matrices: Array, values: Tensor) -> Tensor:
        terms = values.reshape(len(matrices), matrices.shape[-1], -1)
        return b.dot_general(matrices.astype(signal.dtype), terms, ([2], [1]), ([0], [0]))

    size, *radices = _radices(length, count)[1]
    made = np.arange(size // 2)
    first = _pairs(made, np.arange(size), size)[..., 0, :].reshape(1, size, size)
    values = applied(first, in_blocks(signal, 1, length).reshape(count, length).T)
    for radix in radices:
        matrices, made = _stage(made, size, radix)
        values, size = applied(matrices, values), size * radix

    # One more row holds the imaginary part of the two real bins.
    table = b.pad(values.reshape(length, count), [0, 0], [1, 0])
    picks = 2 * np.argsort(made)[bins % half] + is_imaginary
    picks = np.where(bins % half, picks, np.where(is_imaginary, length, bins // half))
    return b.take(table, b.constant(picks.astype(I32)), 0).T.reshape(*signal.shape[:-1], len(bins))


def _pairs(bins: Array, powers: Array, length: int) -> Array:
    """For each bin, [its part, the part of a term, the term]: multiplication by a root of unity.

    Bin 0 stands for the pair of itself and the last bin.
    """

    def rotation(each: Array) -> Array:
        angles = -2 * np.pi * (each[..., None] * powers % length) / length
        cos, sin = np.cos(angles).round(14), np.sin(angles).round(14)
        return np.stack([np.stack([cos, -sin], -2), np.stack([sin, cos], -2)], -3)

    found = rotation(bins)
    found[bins == 0, 1] = rotation(np.array(length // 2))[0]
    return found


def _stage(bins: Array, size: int, radix: int) -> tuple[Array, Array]:
    """To spectra `radix` times as long: a matrix for each pair, and the new pairs' bins."""
    length, steps = size * radix, np.arange(radix)
    made = bins[:, None] + size * steps
    made[0] = steps * (size // 2)
    matrices = _pairs(made, steps, length)
    # The first pair's terms are both real: one is bin 0, and the other the last bin.
    results = np.stack([made[0], np.where(steps, made[0], length // 2)], -1)
    is_from_last = (results % size != 0)[..., None]
    real = matrices[0, :, :, 0].copy()
    matrices[0] = np.stack([real * ~is_from_last, real * is_from_last], -2)
    # A bin of the upper half is the conjugate of one below.
    is_upper = made > length // 2
    matrices[is_upper, 1] *= -1
    return matrices.reshape(-1, 2 * radix, 2 * radix), np.where(
        is_upper, length - made, made
    ).ravel()


@cache
def _radices(length: int, count: int, size: int = 1) -> tuple[float, tuple[int, ...]]:
    """The cheapest stages from spectra of a size to those of the length, and their cost."""
    if size == length:
        return 0, ()
    best: tuple[float, tuple[int, ...]] = math.inf, ()
    for radix in range(2, _LARGEST_RADIX + 1, 1 if size > 1 else 2):
        if length % (size * radix) == 0:
            terms = 2 * radix if size > 1 else radix
            cost, rest = _radices(length, count, size * radix)
            cost += length * count * (terms + _WRITE_COST) + size * radix * terms * _TABLE_COST
            best = min(best, (cost + _STAGE_COST, (radix, *rest))) if cost < math.inf else best
    return best
