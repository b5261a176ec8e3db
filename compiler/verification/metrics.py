"""How far one tensor is from another."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects.types import Array
from rowcast.passes.precision.search import relative_error

Frames = Sequence[Mapping[str, Array]]


@dataclass(frozen=True)
class Difference:
    """One tensor against its reference, over all frames."""

    name: str
    largest: float
    relative: float
    """`largest`, as a share of the reference's largest magnitude."""
    snr: float
    """In decibels."""
    cosine: float
    is_exact: bool = False
    """Indices and booleans are right or wrong: no tolerance applies."""

    def is_within(self, tolerance: float) -> bool:
        return self.relative <= (0 if self.is_exact else tolerance)


def measure(name: str, got: Array, want: Array) -> Difference:
    """A NaN or an infinity is right where the reference has the same, and else infinitely wrong."""
    if got.shape != want.shape or math.isinf(relative := relative_error(got, want)):
        return Difference(name, math.inf, math.inf, -math.inf, 0.0)
    is_exact = want.dtype.kind == "b" or (want.dtype.kind in "iu" and want.itemsize > 1)
    finite = np.isfinite(want)
    ours, theirs = got[finite].astype(np.float64), want[finite].astype(np.float64)
    noise, signal = np.linalg.norm(ours - theirs), np.linalg.norm(theirs)
    if not noise:
        return Difference(name, 0.0, 0.0, math.inf, 1.0, is_exact)
    snr = 20 * math.log10(signal / noise) if signal else -math.inf
    cosine = ours @ theirs / (np.linalg.norm(ours) * signal or math.inf)
    largest = float(np.abs(ours - theirs).max())
    return Difference(name, largest, relative, snr, float(cosine), is_exact)


def compare(got: Frames, want: Frames, names: Sequence[str] | None = None) -> list[Difference]:
    """A difference for each output, or for each of `names`."""
    return [
        measure(name, *(np.stack([frame[name] for frame in side]) for side in (got, want)))
        for name in (got[0] if names is None else names)
    ]


def worst(differences: Sequence[Difference], tolerance: float) -> Difference:
    """The one that misses the tolerance, or else that comes closest to missing it."""
    return max(differences, key=lambda each: (not each.is_within(tolerance), each.relative))
