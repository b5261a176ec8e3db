"""Elementwise operators on quantised bytes, with the rounding of LiteRT's reference kernels."""

from dataclasses import replace

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I32
from rowcast.frontends.tflite.fixed_point import (
    Factor,
    activation_range,
    centred,
    requantise,
    rounding_shift,
    store,
)
from rowcast.frontends.tflite.node import Node, exact

_SUM_HEADROOM = 20
"""Bits of fraction that the terms of a sum get before they are brought to one scale."""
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


@exact("ADD", "SUB")
def _add(node: Node, x: Tensor, y: Tensor) -> Tensor:
    x, y, scale = _on_one_scale(node, x, y, _SUM_HEADROOM)
    total = x + y if node.name == "ADD" else x - y
    return requantise(node, total, Factor.of(scale / node.result.scale))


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
def _multiply(node: Node, x: Tensor, y: Tensor) -> Tensor:
    product = centred(x, node.quantisation(0)) * centred(y, node.quantisation(1))
    return requantise(node, product, _ratio(node, node.quantisation(1).scale))


@exact("QUANTIZE")
def _rescale(node: Node, x: Tensor) -> Tensor:
    factor = Factor.of(node.quantisation(0).scale / node.result.scale)
    return requantise(node, centred(x, node.quantisation(0)), factor)


@exact(*_RANGES)
def _relu(node: Node, x: Tensor) -> Tensor:
    scaled = _ratio(node).apply(centred(x, node.quantisation(0))) + node.result.zero_point
    return b.clip(scaled, *activation_range(node, _RANGES[node.name])).astype(node.dtype)


@exact("LEAKY_RELU", "PRELU")
def _leaky_relu(node: Node, x: Tensor, slopes: Tensor | None = None) -> Tensor:
    x = centred(x, node.quantisation(0))
    if slopes is None:
        below = _ratio(node, node.option("alpha")).apply(x)
    else:
        own = node.quantisation(1)
        below = _ratio(node, own.scale).apply(x * centred(slopes, own))
    return store(node, b.where(x < 0, below, _ratio(node).apply(x)) + node.result.zero_point)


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
