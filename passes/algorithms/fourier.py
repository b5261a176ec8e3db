"""Recognises weights that are a windowed DFT, as an exported STFT has them."""

from dataclasses import dataclass
from math import prod

import numpy as np

from rowcast.dialects import build, read, spectra
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Op
from rowcast.dialects.types import F32, Array
from rowcast.passes.algorithms.constants import as_matrix_product
from rowcast.passes.graph.rounding import feeds_a_discontinuity
from rowcast.passes.settings import Settings
from rowcast.support.integers import power_of_two_from

# Of a column's amplitude in each row, or one large weight would make the others pass for zeros.
# A table of sines in fp32 is within this, unless its angles were fp32 too.
_TOLERANCE = 1e-6
# The sines of bin 0 and of the highest bin are nothing but rounding errors.
_SILENT_COLUMNS = 2
_COLUMNS_PROBED = 4


@dataclass(frozen=True)
class _Basis:
    """Each column is `window`, times the cosine or the negated sine of a bin, times a scale."""

    window: Array
    length: int
    bins: Array
    is_imaginary: Array
    scales: Array


def as_fft(op: Op, _settings: Settings) -> Tensor | None:
    weights = read.constant_of(op.operands[1])
    if weights is None or {read.dtype_of(each) for each in op.operands} != {F32}:
        return None
    product = as_matrix_product(op)
    is_framing = op.name == "dsp.convolution" and weights.shape[-2] == 1 == read.attribute(
        op, "groups"
    )
    if product is not None:
        weights = product[1]
    elif not is_framing or weights.ndim != 3 or read.attribute(op, "dilations") != (1,):
        return None
    matrix = weights.reshape(-1, weights.shape[-1])
    count = prod(read.shape_of(op.result)) // matrix.shape[1]
    basis = _basis_of(matrix, count)
    if basis is None or feeds_a_discontinuity(op.result):
        return None
    if product is not None:
        frames = product[0]()
    else:
        (low,), (high,), (hop,) = (read.attribute(op, each) for each in ("low", "high", "strides"))
        frames = spectra.frames(
            build.pad(Tensor.of(op.operands[0])[..., 0], (0, low), (0, high)), len(matrix), hop
        )
    windowed = frames * basis.window.astype(F32)
    parts = spectra.spectrum_parts(windowed, basis.length, basis.bins, basis.is_imaginary)
    result = parts * basis.scales.astype(F32)
    return result.reshape(read.shape_of(op.result))


def _basis_of(matrix: Array, count: int) -> _Basis | None:
    """The window is the column of bin 0, which is nowhere smaller than the others."""
    taps, columns = matrix.shape
    if 2 * columns < taps or not np.isfinite(matrix).all():
        return None
    window = matrix[:, np.square(matrix, dtype=np.float64).sum(0).argmax()].astype(np.float64)
    for length in dict.fromkeys((taps, power_of_two_from(taps))):
        if spectra.is_fast(length, count) and window.any():
            middle = matrix[:, columns // 3 :][:, :_COLUMNS_PROBED]
            for candidate in (window, abs(window)):
                if _fitted(middle, candidate, length) and (
                    basis := _fitted(matrix, candidate, length)
                ):
                    return basis
    return None


def _fitted(matrix: Array, window: Array, length: int) -> _Basis | None:
    """Where the window is not near 0, dividing by it leaves each column's plain wave."""
    is_open = abs(window) > 1e-3 * abs(window).max()
    waves = np.fft.rfft(matrix * (is_open / np.where(is_open, window, 1))[:, None], length, 0)
    parts = abs(np.stack([waves.real, waves.imag], 1)).reshape(-1, matrix.shape[1])
    bins, is_imaginary = np.divmod(parts.argmax(0), 2)
    angles = 2 * np.pi * (np.arange(len(matrix))[:, None] * bins % length) / length
    wanted = window[:, None] * np.where(is_imaginary, -np.sin(angles), np.cos(angles))
    scales = (wanted * matrix).sum(0) / np.maximum(np.square(wanted).sum(0), np.finfo(F32).tiny)
    errors, allowed = abs(wanted * scales - matrix), _TOLERANCE * abs(window)[:, None]
    is_noise = (errors > allowed * abs(scales)).any(0)
    if (errors > allowed).any() or is_noise.sum() > _SILENT_COLUMNS:
        return None
    return _Basis(window, length, bins, is_imaginary, scales)
