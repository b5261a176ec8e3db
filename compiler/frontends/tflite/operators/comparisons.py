"""Comparisons, and the operators that choose by them.

LiteRT keeps what it has unless a comparison holds, so NaN is not treated as elsewhere in rowcast.
"""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.tflite.fixed_point import Factor, centred, dequantise
from rowcast.frontends.tflite.node import Node, real

DIRECTIONS = {
    "EQUAL": "EQ",
    "NOT_EQUAL": "NE",
    "LESS": "LT",
    "LESS_EQUAL": "LE",
    "GREATER": "GT",
    "GREATER_EQUAL": "GE",
}
_FRACTION_BITS = 8
"""Quantised operands are compared after rounding their real values to this many binary places."""


@real(*DIRECTIONS)
def _compare(node: Node, x: Tensor, y: Tensor) -> Tensor:
    # Of the comparisons of 16-bit tensors, only these two look at the scales.
    widest = 2 if node.name in ("EQUAL", "NOT_EQUAL") else 1
    if x.dtype.itemsize <= widest and all(info and info.quantisation for info in node.inputs):
        pairs = (x, node.quantisation(0)), (y, node.quantisation(1))
        if all(own.scale < 1 for _, own in pairs):
            x, y = (Factor.of(q.scale).apply(centred(z, q) << _FRACTION_BITS) for z, q in pairs)
        else:
            x, y = (dequantise(*pair) for pair in pairs)
    return b.compare(x, y, DIRECTIONS[node.name])


@real("MAXIMUM")
def _maximum(_: Node, x: Tensor, y: Tensor) -> Tensor:
    return b.where(x > y, x, y) if x.dtype.kind == "f" else b.maximum(x, y)


@real("MINIMUM")
def _minimum(_: Node, x: Tensor, y: Tensor) -> Tensor:
    return b.where(x < y, x, y) if x.dtype.kind == "f" else b.minimum(x, y)


def skipping_nan(x: Tensor, kind: str) -> Tensor:
    """x with each NaN replaced by the value that never wins a "maximum" or a "minimum"."""
    if x.dtype.kind != "f" or kind not in ("maximum", "minimum"):
        return x
    return b.where(b.isnan(x), -np.inf if kind == "maximum" else np.inf, x)
