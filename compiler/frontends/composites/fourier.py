"""Discrete Fourier transforms along the last axis, as matrix products.

A short transform is one product. A long one of length p * q is split as Cooley and Tukey do:
transforms of length p, a twiddle, then transforms of length q. The multiplier stays busy, and
the tables take p * p + q * q elements, not (p * q) ** 2. A real signal of a usual length takes
half the work, in `dialects/spectra.py`.
"""

import math
from typing import NamedTuple

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.spectra import in_blocks, is_fast, spectrum_parts
from rowcast.dialects.types import Array
from rowcast.frontends.limits import check_table
from rowcast.support.errors import LimitError
from rowcast.support.integers import ceil_div

LONGEST_UNSPLIT = 128
LARGEST_PRIME_FACTOR = 2048


class Complex(NamedTuple):
    real: Tensor
    imag: Tensor


def dft(
    real: Tensor, imag: Tensor | None = None, length: int | None = None, inverse: bool = False
) -> Complex:
    """`np.fft.fft` or `ifft`. The signal is cut or padded with zeros to `length`."""
    length = _checked(real.shape[-1] if length is None else length)
    parts = [part[..., :length] for part in (real, imag) if part is not None]
    return _transform(parts, length, length, inverse, 1 / length if inverse else 1)


def rfft(real: Tensor, length: int | None = None) -> Complex:
    """`np.fft.rfft`: the length // 2 + 1 bins that a real signal needs."""
    length = _checked(real.shape[-1] if length is None else length)
    if is_fast(length, math.prod(real.shape[:-1])):
        bins, is_imaginary = np.indices((length // 2 + 1, 2)).reshape(2, -1)
        parts = spectrum_parts(real, length, bins, is_imaginary).reshape(*real.shape[:-1], -1, 2)
        return Complex(parts[..., 0], parts[..., 1])
    return _transform([real[..., :length]], length, length // 2 + 1, inverse=False, scale=1)


def irfft(real: Tensor, imag: Tensor, length: int | None = None) -> Tensor:
    """`np.fft.irfft`."""
    length = _checked(2 * (real.shape[-1] - 1) if length is None else length)
    bins = np.arange(min(real.shape[-1], length // 2 + 1))
    # Each bin also stands for its mirror image, unless it is its own.
    has_mirror = (2 * bins) % length != 0
    parts = [
        real[..., : bins.size] * (1.0 + has_mirror),
        b.where(has_mirror, imag[..., : bins.size] * 2.0, 0),
    ]
    return _transform(parts, length, length, inverse=True, scale=1 / length).real


def _checked(length: int) -> int:
    if length < 1:
        b.refuse(f"a Fourier transform cannot have a length of {length}")
    check_table(length, "a Fourier transform")
    return length


def _transform(parts: list[Tensor], length: int, bins: int, inverse: bool, scale: float) -> Complex:
    """The first `bins` results. Samples past the end of `parts` count as zeros."""
    first = max(factor for factor in range(1, math.isqrt(length) + 1) if length % factor == 0)
    if length <= LONGEST_UNSPLIT or first == 1:
        return _by_matrix(parts, length, bins, inverse, scale)
    second = length // first
    rows = ceil_div(parts[0].shape[-1], second)
    columns = [b.swapaxes(in_blocks(part, rows, second), -1, -2) for part in parts]
    real, imag = _transform(columns, first, first, inverse, scale)
    cos, sin = _roots(second, first, length, inverse)
    turned = [real * cos - imag * sin, real * sin + imag * cos]
    turned = [b.swapaxes(part, -1, -2) for part in turned]
    groups = ceil_div(bins, first)
    real, imag = (
        b.swapaxes(part, -1, -2).reshape(*part.shape[:-2], groups * first)[..., :bins]
        for part in _transform(turned, second, groups, inverse, 1)
    )
    return Complex(real, imag)


def _by_matrix(parts: list[Tensor], length: int, bins: int, inverse: bool, scale: float) -> Complex:
    if length > LARGEST_PRIME_FACTOR:
        raise LimitError(
            f"a Fourier transform's length has the prime factor {length}; "
            f"the limit is {LARGEST_PRIME_FACTOR}"
        )
    cos, sin = _roots(parts[0].shape[-1], bins, length, inverse)
    matrix = np.block([[cos, sin], [-sin, cos]][: len(parts)]) * scale
    return Complex(*b.split(b.concatenate(parts, -1) @ matrix, 2, -1))


def _roots(rows: int, columns: int, length: int, inverse: bool) -> tuple[Array, Array]:
    """The two parts of w ** (row * column), where w is the transform's root of unity."""
    turns = np.outer(np.arange(rows), np.arange(columns)) % length / length
    angles = 2 * np.pi * (turns if inverse else -turns)
    # Rounding makes the zeros exact: the phase of a real bin must not depend on their sign.
    return np.cos(angles).round(14), np.sin(angles).round(14)
