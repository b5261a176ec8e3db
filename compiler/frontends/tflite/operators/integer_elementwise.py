"""Elementwise operators on quantised bytes, with the rounding of LiteRT's reference kernels."""

import itertools
from dataclasses import replace

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I32, DType
from rowcast.frontends.tflite.fixed_point import (
    Factor,
    activation_range,
    centred,
    requantise,
    rounding_shift,
    store,
)
from rowcast.frontends.tflite.node import Node, exact, exact16

_SUM_HEADROOM = {1: 20, 2: 15}
"""By the bytes of a term, the bits of fraction that it gets before it is brought to one scale."""
_NUDGES = range(-3, 4)
_SQUARE_HEADROOM = 7
_RANGES = {"RELU": (0, None), "RELU6": (0, 6), "RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1)}
_INT16 = (-(1 << 15), (1 << 15) - 1)


def _on_one_scale(node: Node, x: Tensor, y: Tensor, headroom: int) -> tuple[Tensor, Tensor, float]:
    """Both operands in steps of the scale that is returned."""
    common = 2 * max(node.quantisation(0).scale, node.quantisation(1).scale)

    def rescaled(position: int, operand: Tensor) -> Tensor:
        own = node.quantisation(position)
        if 2 * own.scale == common:
            return centred(operand, own) << (headroom - 1)
        return Factor.of(own.scale / common).apply(centred(operand, own) << headroom)

    return rescaled(0, x), rescaled(1, y), common / (1 << headroom)


def _shifts_between_scales(node: Node) -> list[int] | None:
    """Where a file says so, and all scales are powers of two, int16 terms are only shifted."""
    exponents = np.log2([node.quantisation(0).scale, node.quantisation(1).scale, node.result.scale])
    if not node.option("pot_scale_int16") or abs(exponents - exponents.round()).max() >= 1e-3:
        return None
    return [round(exponents[2] - own) for own in exponents[:2]]


@exact("ADD", "SUB")
@exact16("ADD", "SUB")
def _add(node: Node, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.itemsize == 2 and (shifts := _shifts_between_scales(node)):
        x, y = (rounding_shift(term.astype(I32), n) for term, n in zip((x, y), shifts, strict=True))
        return store(node, x + y if node.name == "ADD" else x - y)
    if x.dtype == y.dtype and x.dtype.itemsize == 1 and (plane := _as_a_plane(node, x.dtype)):
        first, second, offset, shift = plane
        return store(node, x.astype(I32) * first + y.astype(I32) * second + offset >> shift)
    return _rescaled_sum(node, x, y)


def _rescaled_sum(node: Node, x: Tensor, y: Tensor) -> Tensor:
    x, y, scale = _on_one_scale(node, x, y, _SUM_HEADROOM[x.dtype.itemsize])
    total = x + y if node.name == "ADD" else x - y
    return requantise(node, total, Factor.of(scale / node.result.scale))


def _as_a_plane(node: Node, dtype: DType) -> tuple[int, int, int, int] | None:
    """Numbers for which `(a * x + b * y + c) >> n` is LiteRT's result for every pair of bytes.

    That takes a quarter of the instructions.
    """
    codes = np.arange(256).astype(dtype)
    wanted = _rescaled_sum(node, b.constant(codes[:, None]), b.constant(codes)).array
    slopes = np.array([node.quantisation(at).scale for at in (0, 1)]) / node.result.scale
    slopes[1] *= 1 if node.name == "ADD" else -1
    shift = min(int(31 - np.log2(256 * abs(slopes).sum() + 256)), 30)
    if wanted is None or shift < 1:
        return None
    low, high = activation_range(node, node.clamp)
    floor, wide = wanted.astype(np.int64) << shift, codes.astype(np.int64)
    for nudges in sorted(itertools.product(_NUDGES, repeat=2), key=np.linalg.norm):
        first, second = np.rint(slopes * 2**shift + nudges).astype(int).tolist()
        sums = first * wide[:, None] + second * wide
        least, most = (floor - sums)[wanted > low], (floor - sums)[wanted < high] + (1 << shift)
        if least.size and most.size and (offset := int(least.max())) < most.min():
            fits = max(abs(sums + offset).max(), abs(offset)) < 1 << 31
            return (first, second, offset, shift) if fits else None
    return None


@exact("SQUARED_DIFFERENCE")
def _squared_difference(node: Node, x: Tensor, y: Tensor) -> Tensor:
    x, y, scale = _on_one_scale(node, x, y, _SQUARE_HEADROOM)
    difference = x - y
    return requantise(node, difference * difference, Factor.of(scale * scale / node.result.scale))


def _ratio(node: Node, *factors: float) -> Factor:
    """The first operand's scale times the factors, over the result's, all in fp32."""
    product = np.array([node.quantisation(0).scale, *factors], np.float32).prod()
    return Factor.of(product / np.float32(node.result.scale))


@exact("MUL")
@exact16("MUL")
def _multiply(node: Node, x: Tensor, y: Tensor) -> Tensor:
    product = centred(x, node.quantisation(0)) * centred(y, node.quantisation(1))
    return requantise(node, product, _ratio(node, node.quantisation(1).scale))


@exact("QUANTIZE")
def _rescale(node: Node, x: Tensor) -> Tensor:
    factor = Factor.of(node.quantisation(0).scale / node.result.scale)
    return requantise(node, centred(x, node.quantisation(0)), factor)


@exact(*_RANGES)
@exact16(*_RANGES)
def _relu(node: Node, x: Tensor) -> Tensor:
    scaled = _ratio(node).apply(centred(x, node.quantisation(0))) + node.result.zero_point
    return b.clip(scaled, *activation_range(node, _RANGES[node.name])).astype(node.dtype)


@exact("LEAKY_RELU", "PRELU")
@exact16("LEAKY_RELU")
def _leaky_relu(node: Node, x: Tensor, slopes: Tensor | None = None) -> Tensor:
    x = centred(x, node.quantisation(0))
    if slopes is None:
        ratio = node.quantisation(0).scale / node.result.scale
        above, below = (Factor.of(ratio * slope).apply(x) for slope in (1, node.option("alpha")))
    else:
        own = node.quantisation(1)
        above, below = (
            _ratio(node).apply(x),
            _ratio(node, own.scale).apply(x * centred(slopes, own)),
        )
    return store(node, b.where(x < 0, below, above) + node.result.zero_point)


def _as_16_bits(real: float) -> Factor:
    """A factor whose multiplier keeps only its top 16 bits."""
    factor = Factor.of(np.float32(real))
    rounded = np.minimum((factor.multiplier.astype(np.int64) + (1 << 15)) >> 16, _INT16[1])
    return replace(factor, multiplier=(rounded << 16).astype(I32))


@exact("HARD_SWISH")
def _hard_swish(node: Node, x: Tensor) -> Tensor:
    """x·gate in 16-bit fixed point, where the gate maps [-3, 3] to [0, 1]."""
    fine_scale = node.quantisation(0).scale / 128
    to_result = _as_16_bits(fine_scale / node.result.scale)
    to_gate = _as_16_bits(fine_scale / (3 / 32768))
    fine = centred(x, node.quantisation(0)) << 7
    if (left := int(to_gate.left)) > 0:
        gate = b.multiply_high(b.clip(fine << min(left - 1, 15), *_INT16), to_gate.multiplier)
        gate = b.clip(gate << 1, *_INT16)
    else:
        gate = to_gate.apply(fine)
    product = ((gate + (1 << 15)) >> 1) * b.multiply_high(fine, to_result.multiplier)
    truncated = (product + ((product >> 31) & _INT16[1])) >> 15
    return store(node, rounding_shift(truncated, to_result.right, node.result.zero_point))
