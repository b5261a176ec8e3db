"""Elementwise operators on real values."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.composites import functions
from rowcast.frontends.composites.fourier import Complex
from rowcast.frontends.tflite.fixed_point import round_away
from rowcast.frontends.tflite.node import Node, real
from rowcast.support.errors import UnsupportedError


def _squared_difference(x: Tensor, y: Tensor) -> Tensor:
    difference = x - y
    return difference * difference


_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "ABS": b.absolute,
    "ADD": b.add,
    "ADD_N": lambda *terms: reduce(b.add, terms),
    "ATAN2": b.atan2,
    "BITWISE_XOR": b.bitwise_xor,
    "CEIL": b.ceil,
    "COS": b.cos,
    "DIV": b.divide,
    "ELU": functions.elu,
    "EXP": b.exp,
    "FLOOR": b.floor,
    "FLOOR_DIV": functions.floor_divide,
    "FLOOR_MOD": functions.floor_remainder,
    "HARD_SWISH": functions.hard_swish,
    "LOGICAL_AND": b.bitwise_and,
    "LOGICAL_NOT": b.bitwise_not,
    "LOGICAL_OR": b.bitwise_or,
    "LOGISTIC": b.logistic,
    "MUL": b.multiply,
    "NEG": b.negate,
    "POW": b.power,
    "PRELU": functions.leaky_relu,
    "QUANTIZE": b.as_tensor,
    "RELU": b.relu,
    "RELU6": lambda x: b.clip(x, 0, 6),
    "RELU_0_TO_1": lambda x: b.clip(x, 0, 1),
    "RELU_N1_TO_1": lambda x: b.clip(x, -1, 1),
    "RIGHT_SHIFT": lambda x, y: b.shift_right(x, b.clip(y, 0, 8 * x.dtype.itemsize - 1)),
    "ROUND": b.rint,
    "RSQRT": b.rsqrt,
    "SELECT_V2": b.where,
    "SIGN": b.sign,
    "SIN": b.sin,
    "SQRT": b.sqrt,
    "SQUARE": lambda x: x * x,
    "SQUARED_DIFFERENCE": _squared_difference,
    "SUB": b.subtract,
    "TANH": b.tanh,
}
_ACTIVATED = {"ADD", "DIV", "MUL", "SUB"}


@real(*_FUNCTIONS)
def _function(node: Node, *operands: Tensor) -> Tensor:
    if any(isinstance(x, Complex) for x in operands):
        raise UnsupportedError(f"{node.name} on complex numbers is not supported")
    _check_domain(node, *operands)
    result = _FUNCTIONS[node.name](*operands)
    return node.activate(result) if node.name in _ACTIVATED else result


def _check_domain(node: Node, x: Tensor, y: Tensor | None = None, *_: Tensor) -> None:
    """Stops the program where LiteRT's kernel raises an error."""
    is_float = node.dtype.kind == "f"
    match node.name, y:
        case "FLOOR_DIV", Tensor() as divisor:
            b.check(divisor != 0, f"{node.name}: division by zero")
        case "DIV" | "FLOOR_MOD", Tensor() as divisor if not is_float:
            b.check(divisor != 0, f"{node.name}: division by zero")
        case "POW", Tensor() as exponent if not is_float:
            b.check(exponent >= 0, "POW: an integer has a negative exponent")
        case "SQRT" | "RSQRT", _ if not is_float:
            b.check(x >= 0, f"{node.name}: a quantised operand is negative")


@real("LOG")
def _log(node: Node, x: Tensor) -> Tensor:
    """A quantised result cannot be NaN, and takes its lowest value instead."""
    return b.log(x if node.dtype.kind == "f" else b.relu(x))


@real("SELECT")
def _select(_: Node, mask: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """A mask of rank 1 chooses whole rows."""
    return b.where(mask.reshape(*mask.shape, *[1] * (x.ndim - mask.ndim)), x, y)


@real("LEAKY_RELU")
def _leaky_relu(node: Node, x: Tensor) -> Tensor:
    return functions.leaky_relu(x, node.option("alpha"))


@real("GELU")
def _gelu(node: Node, x: Tensor) -> Tensor:
    return functions.gelu(x, node.option("approximate"))


@real("CAST", "DEQUANTIZE")
def _cast(node: Node, x: Tensor | Complex) -> Tensor | Complex:
    if node.dtype.kind != "c":
        x = x.real if isinstance(x, Complex) else x
        if x.dtype.kind == "f" and node.dtype.kind in "iu":
            x = b.where(b.isnan(x), np.inf, x)  # LiteRT saturates NaN to the highest value.
        return x.astype(node.dtype)
    return x if isinstance(x, Complex) else Complex(x.astype(np.float32), b.zeros(x.shape))


@real("FAKE_QUANT")
def _fake_quantise(node: Node, x: Tensor) -> Tensor:
    """The range is first moved so that it holds 0 exactly."""
    lowest, highest = int(node.option("narrow_range")), (1 << min(node.option("num_bits"), 16)) - 1
    step = float(node.option("max") - node.option("min")) / (highest - lowest)
    zero = float(np.clip(round_away(lowest - node.option("min") / step), lowest, highest))
    low, high = (lowest - zero) * step, (highest - zero) * step
    return b.floor((b.clip(x, low, high) - low) * (1 / step) + 0.5) * step + low


@real("REAL", "IMAG", "COMPLEX_ABS")
def _part(node: Node, z: Complex) -> Tensor:
    if node.name == "COMPLEX_ABS":
        # Squaring a ratio, rather than the parts, neither overflows nor underflows.
        sizes = abs(z.real), abs(z.imag)
        large, small = b.maximum(*sizes), b.minimum(*sizes)
        ratio = b.where(small == large, 1, small / large)
        return large * b.sqrt(ratio * ratio + 1)
    return z.real if node.name == "REAL" else z.imag
