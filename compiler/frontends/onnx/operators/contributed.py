"""The operators of the `com.microsoft` domain that onnxruntime's quantiser writes.

Each is a standard operator between a dequantisation and a quantisation.
"""

from collections.abc import Callable
from dataclasses import replace

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32
from rowcast.frontends.composites import functions
from rowcast.frontends.onnx.dequantised import integer_matmul
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.operators import normalisation, quantised, windows

_DOMAIN = "com.microsoft."


def _softmax(node: Node, x: Tensor) -> Tensor:
    attributes = {"axis": node.get("axis", -1)}
    return normalisation.softmax(replace(node, version=node["opset"], attributes=attributes), x)


_UNARY: dict[str, Callable[[Node, Tensor], Tensor]] = {
    "QLinearAveragePool": windows.average_pool,
    "QLinearGlobalAveragePool": windows.global_pool,
    "QLinearLeakyRelu": lambda node, x: functions.leaky_relu(x, node.get("alpha", 0.01)),
    "QLinearSigmoid": lambda _node, x: b.logistic(x),
    "QLinearSoftmax": _softmax,
}


def _real(codes: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return (codes.astype(F32) - (0 if zero is None else zero.astype(F32))) * scale


@operator(" ".join(_DOMAIN + name for name in _UNARY))
def unary(
    node: Node,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    real, function = _real(x, x_scale, x_zero), _UNARY[node.op_type]
    if node.get("channels_last"):
        result = windows.channels_last(function(node, windows.channels_first(real)))
    else:
        result = function(node, real)
    return quantised.to_codes(result / scale, zero, x.dtype)


@operator(f"{_DOMAIN}QLinearAdd {_DOMAIN}QLinearMul")
def binary(node: Node, *operands: Tensor) -> Tensor:
    left, right, (scale, *zero) = _real(*operands[:3]), _real(*operands[3:6]), operands[6:]
    result = left + right if node.op_type == "QLinearAdd" else left * right
    return quantised.to_codes(result / scale, next(iter(zero), None), operands[0].dtype)


@operator(f"{_DOMAIN}QLinearConcat")
def concat(node: Node, scale: Tensor, zero: Tensor, *operands: Tensor) -> Tensor:
    parts = [_real(*operands[first : first + 3]) for first in range(0, len(operands), 3)]
    codes = [quantised.to_codes(part / scale, zero, zero.dtype) for part in parts]
    return b.concatenate(codes, node["axis"])


@operator(f"{_DOMAIN}QLinearWhere")
def where(_node: Node, condition: Tensor, *operands: Tensor) -> Tensor:
    chosen, other, (scale, zero) = _real(*operands[:3]), _real(*operands[3:6]), operands[6:]
    return quantised.to_codes(b.where(condition, chosen, other) / scale, zero, zero.dtype)


@operator(f"{_DOMAIN}QGemm")
def gemm(
    node: Node,
    left: Tensor,
    left_scale: Tensor,
    left_zero: Tensor,
    right: Tensor,
    right_scale: Tensor,
    right_zero: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
) -> Tensor:
    left, right = left.T if node.get("transA") else left, right.T if node.get("transB") else right
    sums = integer_matmul(left, left_zero, right, right_zero)
    sums = (sums if bias is None else sums + bias).astype(F32)
    factor = left_scale * right_scale * float(node.get("alpha", 1.0))
    if scale is None:
        return sums * factor
    return quantised.to_codes(
        sums * (factor / scale), zero, left.dtype if zero is None else zero.dtype
    )
