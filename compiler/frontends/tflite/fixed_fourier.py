"""Real Fourier transforms in 16-bit or 32-bit fixed point, rounded as KISS FFT rounds them.

Each stage divides by its radix, so nothing overflows, and both directions scale by 1 / length.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I16, I32, I64, Array
from rowcast.support.errors import UnsupportedError

_RADICES = (4, 2, 3, 5)
"""In the order in which they are taken out of the length, which decides the rounding."""


def _wide(x: Tensor) -> Tensor:
    return x.astype(I32 if x.dtype == I16 else I64)


def _rounded(product: Tensor, like: Tensor) -> Tensor:
    bits = 8 * like.dtype.itemsize - 1
    return ((product + (1 << bits - 1)) >> bits).astype(like.dtype)


@dataclass(frozen=True)
class _Point:
    """Complex numbers. Sums wrap in the stored type."""

    real: Tensor
    imag: Tensor

    def __add__(self, other: "_Point") -> "_Point":
        return _Point(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "_Point") -> "_Point":
        return _Point(self.real - other.real, self.imag - other.imag)

    def __getitem__(self, index: slice) -> "_Point":
        return _Point(self.real[:, index], self.imag[:, index])

    def conjugate(self) -> "_Point":
        return _Point(self.real, -self.imag)

    def times_i(self) -> "_Point":
        return _Point(-self.imag, self.real)

    def scaled(self, fraction: ArrayLike) -> "_Point":
        return _Point(
            *(_rounded(_wide(x) * np.asarray(fraction), x) for x in (self.real, self.imag))
        )

    def divided(self, divisor: int) -> "_Point":
        return self.scaled(np.iinfo(self.real.dtype).max // divisor)

    def root(self, angles: ArrayLike) -> tuple[Array, Array]:
        """The cosines and sines, in this type's fixed point."""
        one = np.iinfo(self.real.dtype).max
        cos, sin = (np.floor(0.5 + one * part(angles)).astype(I64) for part in (np.cos, np.sin))
        return cos, sin

    def turned(self, angles: Array) -> "_Point":
        (cos, sin), real, imag = self.root(angles), _wide(self.real), _wide(self.imag)
        parts = real * cos - imag * sin, real * sin + imag * cos
        return _Point(*(_rounded(part, self.real) for part in parts))


def rfft(x: Tensor, length: int) -> Tensor:
    """Of each row. The result's real and imaginary parts alternate."""
    x, half = b.pad_to(x, length), length // 2
    packed = _transform(_Point(x[:, ::2], x[:, 1::2]), half, -1)
    first, front, back = packed[:1].divided(2), *_mirrored(packed, half)
    even, odd = front + back, (front - back).turned(-_split_angles(half))

    def halved(left: Tensor, right: Tensor, sign: int) -> Tensor:
        left, right = left.astype(I32), right.astype(I32)
        return ((left + right if sign > 0 else left - right) >> 1).astype(x.dtype)

    low = _Point(halved(even.real, odd.real, 1), halved(even.imag, odd.imag, 1))
    high = _Point(halved(even.real, odd.real, -1), halved(odd.imag, even.imag, -1))
    zero = b.zeros(first.real.shape, x.dtype)
    ends = _Point(first.real + first.imag, zero), _Point(first.real - first.imag, zero)
    return _interleaved(_joined([ends[0], low[: (half - 1) // 2], high[::-1], ends[1]]))


def irfft(x: Tensor, length: int) -> Tensor:
    spectrum, half = _Point(x[:, ::2], x[:, 1::2]), length // 2
    lowest, highest = spectrum[:1].real, spectrum[half : half + 1].real
    first, (front, back) = _Point(lowest + highest, lowest - highest), _mirrored(spectrum, half)
    even, odd = front + back, (front - back).turned(_split_angles(half))
    parts = [first.divided(2), (even + odd)[: (half - 1) // 2], (even - odd).conjugate()[::-1]]
    return _interleaved(_transform(_joined(parts), half, 1))


def _mirrored(x: _Point, half: int) -> tuple[_Point, _Point]:
    """Bins 1 to half / 2, and the conjugates of those as far from the end, both halved."""
    count = half // 2
    return x[1 : count + 1].divided(2), x[half - count : half][::-1].conjugate().divided(2)


def _split_angles(half: int) -> Array:
    return np.pi * (np.arange(1, half // 2 + 1) / half + 0.5)


def _joined(parts: list[_Point]) -> _Point:
    return _Point(*(b.concatenate([vars(x)[side] for x in parts], 1) for side in ("real", "imag")))


def _interleaved(x: _Point) -> Tensor:
    return b.stack([x.real, x.imag], -1).reshape(x.real.shape[0], -1)


def _transform(x: _Point, length: int, sign: int) -> _Point:
    """A row holds several interleaved sequences of `length`, so each stage is one long vector."""
    if length == 1:
        return x
    radix = next((radix for radix in _RADICES if length % radix == 0), None)
    if radix is None:
        raise UnsupportedError("an integer Fourier transform's length has a prime factor above 5")
    (rows, total), shorter = x.real.shape, length // radix
    inner, ways = _transform(x, shorter, sign), total // length
    steps = np.arange(shorter).repeat(ways) * ways
    terms = []
    for branch in range(radix):
        parts = (z.reshape(rows, shorter, radix, ways)[:, :, branch] for z in vars(inner).values())
        term = _Point(*(part.reshape(rows, -1) for part in parts)).divided(radix)
        terms.append(term.turned(sign * 2 * np.pi * (steps * branch) / total) if branch else term)
    return _joined(_butterfly(terms, sign))


def _butterfly(terms: list[_Point], sign: int) -> list[_Point]:
    first, angle = terms[0], sign * 2 * np.pi / len(terms)
    match terms[1:]:
        case [second]:
            return [first + second, first - second]
        case [second, third]:
            both, across = second + third, (second - third).scaled(first.root(angle)[1]).times_i()
            middle = first - _Point(both.real >> 1, both.imag >> 1)
            return [first + both, middle + across, middle - across]
        case [second, third, fourth]:
            even, odd, middle = first + third, second + fourth, first - third
            across = (second - fourth).times_i()
            up, down = (middle + across, middle - across)[::sign]
            return [even + odd, up, even - odd, down]
    sums, gaps = (
        [terms[1] + terms[4], terms[2] + terms[3]],
        [terms[1] - terms[4], terms[2] - terms[3]],
    )
    (cos1, sin1), (cos2, sin2) = first.root(angle), first.root(2 * angle)
    near = first + sums[0].scaled(cos1) + sums[1].scaled(cos2)
    far = first + sums[0].scaled(cos2) + sums[1].scaled(cos1)
    near_across = (gaps[0].scaled(sin1) + gaps[1].scaled(sin2)).times_i()
    far_across = (gaps[0].scaled(sin2) - gaps[1].scaled(sin1)).times_i()
    outer = [near + near_across, far + far_across, far - far_across, near - near_across]
    return [first + sums[0] + sums[1], *outer]
