"""Derivatives of the elementwise ops.

A rule takes the gradient `g` at the result `y`, then the operands and the op's parameters. It gives
the gradient at each operand, or None where that is zero.
"""

import math
from collections.abc import Callable, Sequence

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor

Gradients = Sequence[Tensor | None]
Derivative = Callable[..., Gradients]


def _choose(mask: Tensor, g: Tensor) -> Gradients:
    return b.where(mask, g, 0), b.where(mask, 0, g)


def _power(g: Tensor, y: Tensor, base: Tensor, exponent: Tensor) -> Gradients:
    slope = b.where(exponent == 0, 0, exponent * b.power(base, exponent - 1))
    return g * slope, g * y * b.log(b.where(base > 0, base, 1))


def _atan2(g: Tensor, _angle: Tensor, rise: Tensor, run: Tensor) -> Gradients:
    scaled = g / (rise * rise + run * run)
    return scaled * run, -(scaled * rise)


def _flat(*_: Tensor) -> Gradients:
    return [None]


RULES: dict[str, Derivative] = {
    "add": lambda g, y, p, q: (g, g),
    "subtract": lambda g, y, p, q: (g, -g),
    "multiply": lambda g, y, p, q: (g * q, g * p),
    "fma": lambda g, y, p, q, r: (g * q, g * p, g),
    "divide": lambda g, y, p, q: (g / q, -(g / q * y)),
    "remainder": lambda g, y, p, q: (g, -(g * b.rint((p - y) / q))),
    "negate": lambda g, y, x: [-g],
    "abs": lambda g, y, x: [g * b.sign(x)],
    # A tie goes to the first operand, as in TensorFlow.
    "maximum": lambda g, y, p, q: _choose(p >= q, g),
    "minimum": lambda g, y, p, q: _choose(p <= q, g),
    "select": lambda g, y, mask, p, q: (None, *_choose(mask, g)),
    "convert": lambda g, y, x, dtype: [g.astype(x.dtype)],
    "narrow": lambda g, y, x, reader: [g.astype(x.dtype)],
    "power": _power,
    "sqrt": lambda g, y, x: [g * 0.5 / y],
    "rsqrt": lambda g, y, x: [g * -0.5 * y * y * y],
    "rsqrt_estimate": lambda g, y, x: [g * -0.5 * y * y * y],
    "reciprocal_estimate": lambda g, y, x: [-(g * y * y)],
    "exponential": lambda g, y, x: [g * y],
    "exponential_minus_one": lambda g, y, x: [g * b.exp(x)],
    "log": lambda g, y, x: [g / x],
    "log_plus_one": lambda g, y, x: [g / (x + 1)],
    "tanh": lambda g, y, x: [g * (1 - y * y)],
    "logistic": lambda g, y, x: [g * y * (1 - y)],
    "erf": lambda g, y, x: [g * (2 / math.sqrt(math.pi)) * b.exp(-(x * x))],
    "sine": lambda g, y, x: [g * b.cos(x)],
    "cosine": lambda g, y, x: [-(g * b.sin(x))],
    "atan2": _atan2,
    **dict.fromkeys(("sign", "floor", "ceil", "round_nearest_even"), _flat),
}
