"""Softmax. The quantised one follows the fixed-point steps of LiteRT's reference kernel.

Qm stands for a 32-bit number with m integer bits. `multiply_high` of Qm and Qn gives Q(m + n).
"""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor, multiply_high
from rowcast.dialects.types import I32
from rowcast.frontends.composites import functions
from rowcast.frontends.tflite.fixed_functions import LONG
from rowcast.frontends.tflite.fixed_point import ONE, Factor, store, top_bit
from rowcast.frontends.tflite.node import Node, exact, exact16, real
from rowcast.frontends.tflite.operators.tables import int16_table, interpolated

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


def _reciprocal(total: Tensor) -> tuple[Tensor, Tensor]:
    """For a Q12 of 1 or more: r in Q0 and n with 1/total = r/2^n."""
    top = top_bit(total)
    estimate = LONG.reciprocal(b.shift_right_logical(total << (31 - top), 1))
    return b.where(estimate >= ONE // 2, ONE - 1, estimate << 1), top - (31 - _SUM_BITS)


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
    steps = b.constant(-np.arange(256, dtype=I32))
    table = b.where(steps >= -widest, LONG.exp(factor.high_half(steps), _DIFFERENCE_BITS), 0)
    powers = b.lookup(np.asarray(table.array), -difference)
    # In two steps, as adding half a step to a Q0 near 1 would overflow.
    terms = ((powers >> (_SUM_BITS - 1)) + 1) >> 1
    inverse, excess = _reciprocal(terms.sum(-1, keepdims=True))
    shares = ((multiply_high(inverse, powers) >> (excess + (31 - 8 - 1))) + 1) >> 1
    return store(node, shares + lowest)


@exact16("SOFTMAX")
def _wide_softmax(node: Node, x: Tensor) -> Tensor:
    """One table has e^x from -10 to 0, and another 1/(1 + x) from 0 to 1."""
    step, unit, largest = 10 / 65535, 2 / 65535, (1 << 15) - 1
    factor = Factor.of(node.quantisation(0).scale * node.option("beta") / step)
    wide = x.astype(I32)
    exponents = b.maximum(factor.apply(wide - wide.max(-1, keepdims=True)) + largest, -largest - 1)
    powers = interpolated(int16_table(np.exp, step, largest, unit), exponents)
    total = powers.sum(-1, keepdims=True)
    top = top_bit(total)
    fraction = (((total << (30 - top)) >> 13) + 1 >> 1) - (3 << 15)
    inverses = int16_table(lambda x: 1 / (1 + x), 1 / 65535, -largest - 1, unit)
    inverse = interpolated(inverses, b.minimum(fraction, largest))
    return b.clip(((powers * inverse >> (top - 1)) + 1) >> 1, 0, largest).astype(node.dtype)
