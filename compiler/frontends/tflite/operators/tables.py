"""Functions of one quantised operand, which LiteRT reads from tables."""

import math
from collections.abc import Callable

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I32, Array
from rowcast.frontends.tflite.fixed_point import dequantise, quantise, round_away
from rowcast.frontends.tflite.node import REAL, Node, exact, exact16

_INT16 = np.iinfo(np.int16)
_STEPS = 512
_STEPS_A_UNIT = 24
"""Of the table that LiteRT has for the logistic function and for tanh."""


@exact("LOGISTIC", "TANH", "ELU", "GELU", "EXP", "LOG")
def _of_a_byte(node: Node, x: Tensor) -> Tensor:
    """The float rule gives the result for each of the 256 values."""
    every_byte = b.constant(np.arange(256).astype(x.dtype))
    reals = REAL[node.name](node, dequantise(every_byte, node.quantisation(0)))
    table = np.asarray(quantise(reals, node.outputs[0]).array)
    return b.clip(b.lookup(table, x), *node.outputs[0].limits).astype(node.dtype)


def int16_table(function: Callable[[Array], Array], scale: float, zero: int, unit: float) -> Array:
    """513 samples in steps of `unit`. Each is moved by half the error in the middle of its step."""
    low, high = (float(F32.type(scale)) * (end - zero) for end in (_INT16.min, _INT16.max))
    step, inverse = (high - low) / _STEPS, (1 << 16) / (float(F32.type(unit)) * 0xFFFF)
    places = low + np.arange(_STEPS + 1) * step
    values, middles = (function(at) * inverse for at in (places, places[:-1] + step / 2))
    samples = round_away(values)
    errors = round_away((values[1:] + samples[:-1]) / 2) - round_away(middles)
    moved = np.append(samples[:-1] - round_away(errors / 2), samples[-1])
    return np.asarray(np.clip(moved, _INT16.min, _INT16.max).astype(I32))


def _between(table: Array, index: Tensor) -> tuple[Tensor, Tensor]:
    """An entry of 16 bits, and the difference to the next, from one lookup."""
    both = b.lookup(table[:-1] << 16 | np.diff(table) & 0xFFFF, index)
    return both >> 16, both << 16 >> 16


def interpolated(table: Array, x: Tensor) -> Tensor:
    base, slope = _between(table, (x >> 7) + _STEPS // 2)
    return base + (slope * (x & 127) + 64 >> 7)


def _logistic_table() -> Array:
    """From 0 up, less one half, in steps of 2^-16. The error of a chord is shared with its ends."""
    starts, middles, ends = (
        (1 << 16) / (1 + np.exp(-(np.arange(255) + shift) / _STEPS_A_UNIT)) for shift in (0, 0.5, 1)
    )
    samples = round_away(starts + (middles - (starts + ends) / 2) / 2)
    return np.array([*samples - (1 << 15), 0x7FFF, 0x7FFF], I32)


def _in_table_steps(node: Node, x: Tensor) -> Tensor:
    """x in steps of 1/(3 * 4096)."""
    scale, wide = node.quantisation(0).scale, x.astype(I32)
    exponent = math.log2(scale) + 12
    powers = (0, 1) if node.name == "TANH" else (0,)
    if abs(exponent - round(exponent)) < 1e-3 and round(exponent) in powers:
        return wide * (3 << round(exponent))
    multiplier, shift = scale * 4096 * 3, 0
    while multiplier <= _INT16.max / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    return wide * int(multiplier) + (1 << shift >> 1) >> shift


@exact16("LOGISTIC", "TANH")
def _sigmoid(node: Node, x: Tensor) -> Tensor:
    """tanh(x) = 2 * logistic(2x) - 1, so one table serves both."""
    steps, bits = _in_table_steps(node, x), 8 if node.name == "TANH" else 9
    index = abs(steps) >> bits
    base, slope = _between(_logistic_table(), b.minimum(index, 255))
    excess = (base << bits) + slope * (abs(steps) & (1 << bits) - 1)
    if node.name == "TANH":
        result = b.where(steps >= 0, excess + 128, 127 - excess) >> 8
    else:
        excess = b.where(index >= 255, (0x7FFF << 10) - (1 << 24), excess)
        result = b.where(steps >= 0, excess + 512, 511 - excess) + (1 << 24) >> 10
    return b.clip(result, _INT16.min, _INT16.max).astype(node.dtype)
