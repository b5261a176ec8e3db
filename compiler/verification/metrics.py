"""How far one tensor is from another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects.types import Array, DType
from rowcast.passes.precision.error import masks_in, relative_errors

Frames = Sequence[Mapping[str, Array]]


@dataclass(frozen=True)
class Difference:
    """One tensor against its reference, over all frames."""

    name: str
    largest: float
    relative: float
    """`largest`, as a share of the reference's largest magnitude other than a mask."""
    snr: float
    """In decibels."""
    cosine: float
    is_exact: bool = False
    """Indices and booleans are right or wrong: no tolerance applies."""
    shows_nothing: bool = False
    """The reference is such that a wrong program could agree with it."""

    def is_within(self, tolerance: float) -> bool:
        return self.relative <= (0 if self.is_exact else tolerance)


def is_exact(dtype: DType) -> bool:
    return dtype.kind == "b" or (dtype.kind in "iu" and dtype.itemsize > 1)


def stacked(frames: Frames, name: str) -> Array:
    """Where a size changes from frame to frame, the smaller are padded with zeros."""
    values = [np.asarray(frame[name]) for frame in frames]
    room = np.max([value.shape for value in values], 0).astype(int)
    result = np.zeros((len(values), *room), values[0].dtype)
    for at, value in enumerate(values):
        result[at, ...][tuple(map(slice, value.shape))] = value
    return result


def measure(name: str, got: Array, want: Array) -> Difference:
    """A NaN or an infinity is right where the reference has the same, and else infinitely wrong."""
    relative = math.inf
    if got.shape == want.shape:
        relative = float(relative_errors(got, want).max(initial=0))
    if math.isinf(relative):
        return Difference(name, math.inf, math.inf, -math.inf, 0.0)
    data = np.isfinite(want) & ~masks_in(want)
    flags = is_exact(want.dtype), want.size > 0 and not data.any()
    ours, theirs = got[data].astype(np.float64), want[data].astype(np.float64)
    noise, signal = np.linalg.norm(ours - theirs), np.linalg.norm(theirs)
    if not noise:
        return Difference(name, 0.0, relative, math.inf, 1.0, *flags)
    snr = 20 * math.log10(signal / noise) if signal else -math.inf
    cosine = ours @ theirs / (np.linalg.norm(ours) * signal or math.inf)
    largest = float(np.abs(ours - theirs).max())
    return Difference(name, largest, relative, snr, float(cosine), *flags)


def compare(got: Frames, want: Frames, names: Sequence[str] | None = None) -> list[Difference]:
    """A difference for each output, or for each of `names`."""

    def difference(name: str) -> Difference:
        for ours, theirs in zip(got, want, strict=True):
            if ours[name].shape != np.shape(theirs[name]):
                return measure(name, ours[name], theirs[name])
        return measure(name, stacked(got, name), stacked(want, name))

    return list(map(difference, got[0] if names is None else names))


def worst(differences: Sequence[Difference], tolerance: float) -> Difference:
    """The one that misses the tolerance, or else that comes closest to missing it."""
    return max(differences, key=lambda each: (not each.is_within(tolerance), each.relative))
