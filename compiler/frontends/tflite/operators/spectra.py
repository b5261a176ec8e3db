"""From samples to spectra: TFLite's audio operators, and those of TFLite Micro's Signal library."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I16, I32, U32
from rowcast.frontends.composites import audio, fourier
from rowcast.frontends.limits import check_table
from rowcast.frontends.tflite import fixed_fourier
from rowcast.frontends.tflite.fixed_point import saturated, top_bit
from rowcast.frontends.tflite.model import custom
from rowcast.frontends.tflite.node import Node, moves


@moves(custom("AudioSpectrogram"))
def _spectrogram(node: Node, x: Tensor) -> Tensor:
    size, stride = node.option("window_size"), node.option("stride")
    return audio.spectrogram(x, size, stride, node.option("magnitude_squared"))


@moves(custom("Mfcc"))
def _cepstrum(node: Node, power: Tensor, rate: Tensor) -> Tensor:
    """LiteRT reads the frequencies as integers."""
    limits = (int(node.option(f"{end}_frequency_limit")) for end in ("lower", "upper"))
    counts = node.option("filterbank_channel_count"), node.option("dct_coefficient_count")
    return audio.mel_cepstrum(power, rate, next(limits), next(limits), *counts)


@moves(custom("SignalWindow"))
def _window(node: Node, x: Tensor, weights: Tensor) -> Tensor:
    return saturated((x.astype(I32) * weights.astype(I32)) >> node.option("shift"), I16)


@moves(custom("SignalFftAutoScale"))
def _auto_scale(node: Node, x: Tensor) -> list[Tensor]:
    """Shifts the samples up as far as they fit, and gives the shift too.

    TFLite Micro's search for the peak starts anew after each -32768, whose negation overflows.
    """
    wide, places = x.astype(I32), b.iota((x.size,)).reshape(x.shape)
    last_lowest = b.where(wide == np.iinfo(I16).min, places, -1).max()
    peak = b.where(places > last_lowest, abs(wide), 0).max()
    bits = b.where(peak == 0, 0, 14 - top_bit(peak))
    return [(wide << bits).astype(I16), bits.reshape(node.outputs[1].shape)]


@moves(custom("SignalRfft"), custom("SignalIrfft"))
def _transform(node: Node, x: Tensor) -> Tensor:
    """The real and imaginary parts of a spectrum alternate."""
    node.operator.options.ignore("T")
    length, is_inverse = node.option("fft_length"), node.name.endswith("Irfft")
    rows, given = x.reshape(-1, x.shape[-1]), x.shape[-1]
    if length < 2 or length % 2 or (given != length + 2 if is_inverse else given > length):
        b.refuse(f"{x.type} has no transform of length {length}")
    check_table(length, "a Fourier transform")
    if x.dtype != F32:
        result = (fixed_fourier.irfft if is_inverse else fixed_fourier.rfft)(rows, length)
    elif is_inverse:
        result = fourier.irfft(rows[:, ::2], rows[:, 1::2], length)
    else:
        result = b.stack(fourier.rfft(rows, length), -1)
    return result.reshape(*x.shape[:-1], -1)


@moves(custom("SignalEnergy"))
def _energy(node: Node, x: Tensor) -> Tensor:
    """Outside the range of bins, where TFLite Micro writes nothing, it is 0."""
    start, end, wide = node.option("start_index"), node.option("end_index"), x.astype(I32)
    real, imag = wide[2 * start : 2 * end : 2], wide[2 * start + 1 : 2 * end : 2]
    energy = b.bitcast(real * real + imag * imag, U32)
    return b.pad(energy, [start], [x.size // 2 - start - energy.size])
