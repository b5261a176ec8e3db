"""The filter bank of TFLite Micro's Signal library, and what follows it, bit for bit."""

import math

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I16, I32, I64, U32, U64
from rowcast.frontends.limits import check_table
from rowcast.frontends.tflite.fixed_point import top_bit
from rowcast.frontends.tflite.model import custom
from rowcast.frontends.tflite.node import Node, moves

_LOG_SEGMENT_BITS, _LOG_BITS = 7, 16
_LOG_OF_2 = round(math.log(2) * (1 << _LOG_BITS))
_CHORDS = np.arange((1 << _LOG_SEGMENT_BITS) + 1) / (1 << _LOG_SEGMENT_BITS)
_LOG_EXCESS = np.rint((np.log2(1 + _CHORDS) - _CHORDS) * (1 << _LOG_BITS)).astype(I32)
"""How far log2(1 + x) lies above x, at the ends of the segments."""
_GAIN_FRACTION_BITS, _SNR_BITS, _PCAN_BITS = 10, 12, 6


@moves(custom("SignalFilterBank"))
def _filter_bank(node: Node, energies: Tensor, *tables: Tensor) -> Tensor:
    """A channel rises over one band of bins, by its unweights, and falls over the next."""
    weights, unweights, firsts, offsets, widths = (node.known(x, "tables") for x in tables)
    channels = node.option("num_channels")
    check_table(channels * energies.size, "a filter bank")
    filters = np.zeros((channels, energies.size), I64)
    for channel, row in enumerate(filters):
        for band, table in ((channel, unweights), (channel + 1, weights)):
            taps = np.array(table[offsets[band] : offsets[band] + widths[band]], I64)
            row[firsts[band] + np.flatnonzero(taps)] += taps[taps != 0]
    bins = np.argsort(filters == 0, 1, kind="stable")[:, : np.count_nonzero(filters, 1).max()]
    terms = (
        b.take(energies, bins.T.astype(I32)).astype(I64) * np.take_along_axis(filters, bins, 1).T
    )
    return b.bitcast(terms.sum(0), U64)


@moves(custom("SignalFilterBankSquareRoot"))
def _square_root(_: Node, x: Tensor, scale_bits: Tensor) -> Tensor:
    """The nearest root r has r² - r < x <= r² + r. A Newton step brings fp32's within 1 of it."""
    estimate, whole = b.sqrt(x.astype(F32)), b.bitcast(x, I64)
    root = estimate.astype(I64)
    step = (whole - root * root).astype(F32) * (0.5 / b.maximum(estimate, 1))
    root += b.rint(step).astype(I32).astype(I64)
    excess = whole - root * root
    root += (excess > root).astype(I64) - ((excess <= -root) & (root > 0)).astype(I64)
    largest = b.where(x >> 32 == 0, b.constant(0xFFFF, I64), 0xFFFF_FFFF)
    return b.minimum(root, largest).astype(U32) >> scale_bits.astype(U32)


@moves(custom("SignalFilterBankSpectralSubtraction"))
def _subtract_noise(node: Node, x: Tensor, noise: Tensor) -> list[Tensor]:
    """The noise is a running mean, whose rate differs between even and odd channels."""
    node.operator.options.ignore("num_channels")
    spare, bits = node.option("smoothing_bits"), node.option("spectral_subtraction_bits")

    def weighted(value: Tensor, name: str) -> Tensor:
        pair = np.array([node.option(name), node.option(f"alternate_{name}")], U64)
        return value.astype(U64) * np.resize(pair, x.shape)

    scaled = x << spare
    noise = (weighted(scaled, "smoothing") + weighted(noise, "one_minus_smoothing")) >> bits
    removed = b.minimum(noise := noise.astype(U32), scaled)
    noise = removed if node.option("clamping") else noise
    node.keep(1, noise)
    least = (x.astype(U64) * node.option("min_signal_remaining")) >> bits
    return [b.maximum((scaled - removed) >> spare, least.astype(U32)), noise]


@moves(custom("SignalPCAN"))
def _normalise(node: Node, x: Tensor, noise: Tensor, gains: Tensor) -> Tensor:
    """Per-channel amplitude normalisation. The gain is a parabola in each octave of the noise."""
    gains, (octave, fraction) = gains.astype(I32), _as_float(noise, _GAIN_FRACTION_BITS)
    constant, linear, square = (b.take(gains, 4 * octave - 2 + term) for term in range(3))
    curve = (((square * fraction >> 5) + (linear << 5)) * fraction + (1 << 14)) >> 15
    gain = b.where(noise <= 2, b.take(gains, noise.astype(I32)), curve + constant).astype(I16)
    snr = (x.astype(U64) * gain.astype(U32).astype(U64) >> node.option("snr_shift")).astype(U32)
    low = snr * snr >> (2 + 2 * _SNR_BITS - _PCAN_BITS)
    return b.where(snr < 2 << _SNR_BITS, low, (snr >> _SNR_BITS - _PCAN_BITS) - (1 << _PCAN_BITS))


@moves(custom("SignalFilterBankLog"))
def _logarithm(node: Node, x: Tensor) -> Tensor:
    x, half = x << node.option("input_correction_bits"), 1 << _LOG_BITS - 1
    (octave, fraction), within = _as_float(x, _LOG_BITS), _LOG_BITS - _LOG_SEGMENT_BITS
    before, after = (b.take(_LOG_EXCESS, (fraction >> within) + end) for end in (0, 1))
    between = (after - before) * (fraction & (1 << within) - 1) >> _LOG_BITS
    binary = (octave << _LOG_BITS) + fraction + before + between
    natural = ((binary.astype(I64) * _LOG_OF_2 + half) >> _LOG_BITS).astype(U32)
    scaled = (natural * node.option("output_scale") + half) >> _LOG_BITS
    return b.where(x > 1, b.minimum(scaled, np.iinfo(I16).max), 0).astype(I16)


def _as_float(x: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """The position of the highest bit of a u32, and as many of the bits below it, as i32."""
    octave = top_bit(b.bitcast(x, I32))
    fraction = (x << (31 - octave).astype(U32)) >> (31 - bits)
    return octave, fraction.astype(I32) & (1 << bits) - 1
