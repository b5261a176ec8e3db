"""Quantised operators. Their products are integer ones: bytes in, int32 sums out."""

import ml_dtypes
from onnx import TensorProto

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, U8, DType
from rowcast.frontends.onnx.dequantised import Dequantised, integer_convolution, integer_matmul
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.operators.windows import (
    as_filters,
    channels_first,
    channels_last,
    window_over,
)
from rowcast.frontends.onnx.reader import element_dtype
from rowcast.frontends.onnx.values import model_dtype, stand_in, typed
from rowcast.support.errors import UnsupportedError


def to_codes(steps: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    """Rounds a number of quantisation steps to the nearest code of `dtype`."""
    if "int" not in dtype.name:
        raise UnsupportedError(f"quantising to {dtype} is not supported")
    limits = ml_dtypes.iinfo(dtype)  # type: ignore[no-untyped-call]
    codes = b.rint(steps) if zero is None else b.rint(steps) + zero.astype(F32)
    return typed(b.clip(codes, float(limits.min), float(limits.max)), dtype)


@operator("QuantizeLinear com.microsoft.QuantizeLinear", "to integer types")
def quantise(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    stated = element_dtype(node.get("output_dtype") or TensorProto.UINT8)
    dtype = stated if zero is None else model_dtype(zero)
    precision = element_dtype(node["precision"]) if node.get("precision") else scale.dtype
    steps = x.astype(F32) / _along_axis(node, scale, x).astype(F32)
    steps = steps.astype(stand_in(precision)).astype(F32)
    return to_codes(steps, None if zero is None else _along_axis(node, zero, x), dtype)


@operator("DequantizeLinear com.microsoft.DequantizeLinear")
def dequantise(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    dtype = element_dtype(node["output_dtype"]) if node.get("output_dtype") else model_dtype(scale)
    zero = b.zeros((), x.dtype) if zero is None else zero
    scale, zero = (_along_axis(node, term, x) for term in (scale, zero))
    if x.dtype.kind == "f":
        return typed((x - zero) * scale.astype(F32), dtype)
    if dtype != model_dtype(scale):
        scale = scale.astype(F32)  # The product is rounded once, to the type of the result.
    return typed(Dequantised(x, scale, zero), dtype)


def _along_axis(node: Node, term: Tensor, x: Tensor) -> Tensor:
    """A scale or zero point for the whole tensor, an axis or blocks, shaped to broadcast to x."""
    if term.size == 1:
        return term.reshape([1] * x.ndim)
    axis, block = b.axis_in(node.get("axis", 1), x.ndim), node.get("block_size", 0)
    if not block:
        return term.reshape([size if other == axis else 1 for other, size in enumerate(x.shape)])
    split = (*term.shape[: axis + 1], block, *term.shape[axis + 1 :])
    repeated = b.broadcast_to(b.expand_dims(term, axis + 1), split)
    joined = repeated.reshape(*term.shape[:axis], -1, *term.shape[axis + 1 :])
    return b.slice_axis(joined, axis, 0, x.shape[axis])


@operator("DynamicQuantizeLinear")
def quantise_dynamically(_node: Node, x: Tensor) -> list[Tensor]:
    low, high = b.minimum(x.min(), 0), b.maximum(x.max(), 0)
    scale = b.where(high == low, 1, (high - low) / 255)
    zero = to_codes(-low / scale, None, U8)
    return [to_codes(x / scale, zero, U8), scale, zero]


@operator("MatMulInteger")
def matmul_integer(
    _node: Node,
    left: Tensor,
    right: Tensor,
    left_zero: Tensor | None = None,
    right_zero: Tensor | None = None,
) -> Tensor:
    left_zero, right_zero = (b.constant(0) if z is None else z for z in (left_zero, right_zero))
    rows = left if left.ndim > 1 else left[None]
    columns = right if right.ndim > 1 else right[:, None]
    sums = integer_matmul(rows, _per_row(left_zero), columns, right_zero)
    return b.squeeze(sums, [axis for axis, x in [(-2, left), (-1, right)] if x.ndim == 1])


def _per_row(term: Tensor) -> Tensor:
    return term[:, None] if term.ndim == 1 else term


@operator("QLinearMatMul")
def quantised_matmul(node: Node, *operands: Tensor) -> Tensor:
    left, left_scale, left_zero, right, right_scale, right_zero, scale, zero = operands
    sums = matmul_integer(node, left, right, left_zero, right_zero)
    left_scale, right_scale, scale = (
        term.astype(F32).reshape(() if term.size == 1 else term.shape)
        for term in (_per_row(left_scale), right_scale, scale)
    )
    steps = sums.astype(F32) * (left_scale * right_scale / scale)
    return to_codes(steps, zero.reshape(()), zero.dtype)


@operator("ConvInteger")
def conv_integer(
    node: Node, x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None
) -> Tensor:
    x_zero = b.zeros((), x.dtype) if x_zero is None else x_zero
    w_zero = b.zeros((), w.dtype) if w_zero is None else w_zero
    return channels_first(_convolved(node, x, x_zero, w, w_zero))


@operator("QLinearConv")
def quantised_conv(node: Node, *operands: Tensor) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *optional = operands
    sums = _convolved(node, x, x_zero, w, w_zero)
    if optional and optional[0] is not None:
        sums += optional[0]
    steps = sums.astype(F32) * (x_scale * w_scale / scale)
    return channels_first(to_codes(steps, zero, zero.dtype))


def _convolved(node: Node, x: Tensor, x_zero: Tensor, w: Tensor, w_zero: Tensor) -> Tensor:
    window = window_over(node, x, w.shape[2:])
    return integer_convolution(
        channels_last(x), x_zero, as_filters(w), w_zero, window, node["group"]
    )
