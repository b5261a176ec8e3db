"""Arithmetic, logic and activations."""

import functools
import math
from collections.abc import Callable

from rowcast.dialects import build as b
from rowcast.dialects.attributes import compact
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32
from rowcast.frontends.composites import functions
from rowcast.frontends.onnx.node import Node, operator
from rowcast.support.errors import UnsupportedError

_EXACT: dict[str, Callable[..., Tensor]] = {
    "Abs": b.absolute,
    "Add": b.add,
    "And": b.bitwise_and,
    "BitwiseAnd": b.bitwise_and,
    "BitwiseNot": b.bitwise_not,
    "BitwiseOr": b.bitwise_or,
    "BitwiseXor": b.bitwise_xor,
    "Ceil": b.ceil,
    "Div": b.divide,
    "Equal": lambda x, y: x == y,
    "Floor": b.floor,
    "Greater": lambda x, y: x > y,
    "GreaterOrEqual": lambda x, y: x >= y,
    "IsNaN": b.isnan,
    "Less": lambda x, y: x < y,
    "LessOrEqual": lambda x, y: x <= y,
    "Mul": b.multiply,
    "Neg": b.negate,
    "Not": b.bitwise_not,
    "Or": b.bitwise_or,
    "PRelu": functions.leaky_relu,
    "Relu": b.relu,
    "Round": b.rint,
    "Sign": b.sign,
    "Sub": b.subtract,
    "Where": b.where,
    "Xor": b.bitwise_xor,
}

_SMOOTH: dict[str, Callable[[Tensor], Tensor]] = {
    "Acos": functions.acos,
    "Acosh": functions.acosh,
    "Asin": functions.asin,
    "Asinh": functions.asinh,
    "Atan": functions.atan,
    "Atanh": functions.atanh,
    "Cos": b.cos,
    "Cosh": functions.cosh,
    "Erf": b.erf,
    "Exp": b.exp,
    "Expm1": b.expm1,
    "HardSwish": functions.hard_swish,
    "Log": b.log,
    "Log1p": b.log1p,
    "Mish": lambda x: x * b.tanh(functions.softplus(x)),
    "Reciprocal": lambda x: 1 / x,
    "Sigmoid": b.logistic,
    "Sin": b.sin,
    "Sinh": functions.sinh,
    "Softplus": functions.softplus,
    "Softsign": functions.softsign,
    "Sqrt": b.sqrt,
    "Tan": functions.tan,
    "Tanh": b.tanh,
}

_VARIADIC: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Max": b.maximum,
    "Min": b.minimum,
    "Sum": b.add,
}
_LARGEST_UNROLLED_POWER = 8


@operator(" ".join(_EXACT))
def exact(node: Node, *operands: Tensor) -> Tensor:
    return _EXACT[node.op_type](*operands)


@operator(" ".join(_SMOOTH), in_fp32=True)
def smooth(node: Node, x: Tensor) -> Tensor:
    return _SMOOTH[node.op_type](x if x.dtype.kind == "f" else x.astype(F32))


@operator(" ".join(_VARIADIC))
def variadic(node: Node, *operands: Tensor) -> Tensor:
    return functools.reduce(_VARIADIC[node.op_type], operands)


@operator("Mean", in_fp32=True)
def mean(_node: Node, *operands: Tensor) -> Tensor:
    return functools.reduce(b.add, operands) / len(operands)


@operator("Clip")
def clip(node: Node, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    if node.version < 11:
        return b.clip(x, node["min"], node["max"])
    return b.clip(x, low, high)


@operator("Mod", in_fp32=True)
def mod(node: Node, x: Tensor, y: Tensor) -> Tensor:
    return b.remainder(x, y) if node["fmod"] else functions.floor_remainder(x, y)


@operator("Pow", in_fp32=True)
def power(_node: Node, x: Tensor, y: Tensor) -> Tensor:
    exponents = None if y.array is None else compact(y.array)
    if exponents is not None and exponents.size == 1:
        exponent = exponents.item()
        x = b.broadcast_to(x, b.broadcast_shapes(x.shape, y.shape))
        if exponent in range(1, _LARGEST_UNROLLED_POWER + 1):
            return _whole_power(x, int(exponent))
    if x.dtype.kind == "f" or y.dtype.kind != "f":
        return x ** y.astype(x.dtype)
    # A whole power of an integer must be exact, and fp32 may land just below it.
    return b.where(
        b.floor(y) == y, x ** y.astype(x.dtype), (x.astype(F32) ** y.astype(F32)).astype(x.dtype)
    )


def _whole_power(x: Tensor, exponent: int) -> Tensor:
    if exponent == 1:
        return x
    root = _whole_power(x, exponent // 2)
    return root * root * x if exponent % 2 else root * root


@operator("BitShift")
def bit_shift(node: Node, x: Tensor, count: Tensor) -> Tensor:
    return x << count if node.choice("direction", "LEFT", "RIGHT") == "LEFT" else x >> count


@operator("IsInf", in_fp32=True)
def is_inf(node: Node, x: Tensor) -> Tensor:
    positive = (x == math.inf) & bool(node["detect_positive"])
    return positive | ((x == -math.inf) & bool(node["detect_negative"]))


_ACTIVATIONS: dict[str, Callable[[Node, Tensor], Tensor]] = {
    "Celu": lambda node, x: b.where(x < 0, b.expm1(x / node["alpha"]) * node["alpha"], x),
    "Elu": lambda node, x: functions.elu(x, node["alpha"]),
    "Gelu": lambda node, x: functions.gelu(x, node.choice("approximate", "none", "tanh") == "tanh"),
    "HardSigmoid": lambda node, x: functions.hard_sigmoid(x, node["alpha"], node["beta"]),
    "LeakyRelu": lambda node, x: functions.leaky_relu(x, node["alpha"]),
    "Selu": lambda node, x: functions.elu(x, node["alpha"]) * node["gamma"],
    "Swish": lambda node, x: x * b.logistic(x * node["alpha"]),
    "ThresholdedRelu": lambda node, x: functions.thresholded_relu(x, node["alpha"]),
}


@operator(" ".join(_ACTIVATIONS), in_fp32=True)
def activation(node: Node, x: Tensor) -> Tensor:
    return _ACTIVATIONS[node.op_type](node, x)


@operator("Dropout", "inference only")
def dropout(
    node: Node, x: Tensor, ratio: Tensor | None = None, training: Tensor | None = None
) -> list[Tensor]:
    is_training = training is not None and node.integer(training, "training mode")
    if is_training and (ratio is None or node.constant(ratio, "ratio").any()):
        raise UnsupportedError("Dropout is in training mode; export the model for inference")
    return [x, b.full(x.shape, True)]
