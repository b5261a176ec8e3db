"""TensorFlow's audio front end, which TFLite shares: a spectrogram, and the mel cepstrum of one."""

import math

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.spectra import frames
from rowcast.dialects.types import F32
from rowcast.frontends.composites.fourier import rfft
from rowcast.frontends.limits import check_table
from rowcast.support.integers import power_of_two_from

_LEAST_ENERGY = 1e-12


def spectrogram(samples: Tensor, size: int, stride: int, is_squared: bool) -> Tensor:
    """From [samples, channels] to [channels, frames, bins], through a periodic Hann window."""
    if size < 2 or stride < 1:
        b.refuse(f"a spectrogram cannot have a window of {size} and a stride of {stride}")
    check_table(size, "a spectrogram's window")
    length = power_of_two_from(size)
    if samples.shape[0] < size:
        return b.zeros((samples.shape[1], 0, length // 2 + 1))
    window = 0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size)
    real, imag = rfft(frames(samples.T, size, stride) * window, length)
    power = real * real + imag * imag
    return power if is_squared else b.sqrt(power)


def mel_cepstrum(
    power: Tensor, rate: Tensor, lowest: float, highest: float, bands: int, coefficients: int
) -> Tensor:
    """`rate` is in samples a second. Unless it is constant, each call works out the filters."""
    if not (0 <= lowest < highest and 0 < coefficients <= bands and power.shape[-1] > 1):
        b.refuse(f"{bands} bands from {lowest} to {highest} Hz give no {coefficients} coefficients")
    check_table(bands * max(power.shape[-1], coefficients), "a mel filter bank")
    filters = _mel_filters(power.shape[-1], rate.reshape(()).astype(F32), lowest, highest, bands)
    energies = b.maximum(b.sqrt(power) @ filters, _LEAST_ENERGY)
    angles = np.outer(np.arange(bands) + 0.5, np.arange(coefficients)) * (np.pi / bands)
    return b.log(energies) @ (np.cos(angles) * math.sqrt(2 / bands))


def _mel_filters(bins: int, rate: Tensor, lowest: float, highest: float, bands: int) -> Tensor:
    """Triangles, evenly spaced in mels. Bins within half a step of the lowest frequency are out."""
    length, numbers = 2 * (bins - 1), b.iota((bins, 1), 0, F32)
    b.check(rate * bins > highest * length, f"the sample rate is too low for {highest:g} Hz")
    is_used = ((numbers - 0.5) * rate > lowest * length) & (numbers * rate <= highest * length)
    first, last = math.log1p(lowest / 700), math.log1p(highest / 700)
    places = (b.log1p(numbers * rate * (1 / (700 * length))) - first) * (
        (bands + 1) / (last - first)
    )
    return b.where(is_used, b.relu(1 - abs(places - np.arange(1.0, bands + 1))), 0)
