"""Softmax. The quantised one follows the fixed-point steps of LiteRT's reference kernel.

Qm stands for a 32-bit number with m integer bits. `multiply_high` of Qm and Qn gives Q(m + n).
"""

import math

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor, multiply_high
from rowcast.dialects.types import F32, I32
from rowcast.frontends.composites import functions
from rowcast.frontends.tflite.fixed_point import ONE, Factor, rounding_shift, store
from rowcast.frontends.tflite.node import Node, exact, real

_DIFFERENCE_BITS = 5
_SUM_BITS = 12
_FRACTION = 31 - _DIFFERENCE_BITS


@real("SOFTMAX")
def _softmax(node: Node, x: Tensor) -> Tensor:
    beta = node.option("beta")
    return functions.softmax(x if beta == 1 else (x - x.max(-1, keepdims=True)) * beta)


@real("LOG_SOFTMAX")
def _log_softmax(_: Node, x: Tensor) -> Tensor:
    return functions.log_softmax(x)


def _fixed(number: float, integer_bits: int = 0) -> int:
    return round(number * (ONE >> integer_bits))


def _exp(x: Tensor) -> Tensor:
    """From Q5 at most 0, to Q0: a series about -1/8, then a factor for each higher bit."""
    quarter = 1 << (_FRACTION - 2)
    low = (x & (quarter - 1)) - quarter
    offset = (low << _DIFFERENCE_BITS) + _fixed(1 / 8)
    square = multiply_high(offset, offset)
    fourth = rounding_shift(multiply_high(square, square), 2, signed=False)
    higher = fourth + multiply_high(square, offset)
    series = offset + rounding_shift(multiply_high(higher, _fixed(1 / 3)) + square, 1)
    result = multiply_high(series, _fixed(math.exp(-1 / 8))) + _fixed(math.exp(-1 / 8))
    high = low - x
    for power in range(-2, _DIFFERENCE_BITS):
        is_set = (high & (1 << (_FRACTION + power))) != 0
        result = b.where(is_set, multiply_high(result, _fixed(math.exp(-(2.0**power)))), result)
    return b.where(x == 0, ONE - 1, result)


def _reciprocal(total: Tensor) -> tuple[Tensor, Tensor]:
    """For a Q12 of 1 or more: r in Q0 and n with 1/total = r/2^n, by three Newton steps."""
    top_bit = (b.bitcast((total >> 8).astype(F32), I32) >> 23) - (127 - 8)
    half = b.shift_right_logical(total << (31 - top_bit), 1)
    estimate = multiply_high(half, _fixed(-32 / 17, 2)) + _fixed(48 / 17, 2)
    for _ in range(3):
        estimate += multiply_high(estimate, _fixed(1, 2) - multiply_high(half, estimate)) << 2
    return b.where(estimate >= ONE // 2, ONE - 1, estimate << 1), top_bit - (31 - _SUM_BITS)


@exact("SOFTMAX")
def _integer_softmax(node: Node, x: Tensor) -> Tensor | None:
    scale = node.option("beta") * node.quantisation(0).scale * (1 << _FRACTION)
    lowest = np.iinfo(node.dtype).min
    is_usual = (node.result.scale, node.result.zero_point) == (1 / 256, lowest)
    if not is_usual or not scale > 1 or x.shape[-1] >= 1 << _SUM_BITS:
        return None
    factor = Factor.of(min(scale, ONE - 1))
    widest = (((1 << _DIFFERENCE_BITS) - 1) << _FRACTION) >> int(factor.left)
    wide = x.astype(I32)
    difference = wide - wide.max(-1, keepdims=True)
    powers = b.where(difference >= -widest, _exp(factor.high_half(difference)), 0)
    # In two steps, as adding half a step to a Q0 near 1 would overflow.
    terms = ((powers >> (_SUM_BITS - 1)) + 1) >> 1
    inverse, excess = _reciprocal(terms.sum(-1, keepdims=True))
    shares = ((multiply_high(inverse, powers) >> (excess + (31 - 8 - 1))) + 1) >> 1
    return store(node, shares + lowest)
