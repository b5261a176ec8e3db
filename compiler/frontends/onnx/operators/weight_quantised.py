"""What onnxruntime's dynamic and weight-only quantisers write, in the `com.microsoft` domain."""

from dataclasses import replace

import numpy as np
import onnx

from rowcast.dialects import build as b
from rowcast.dialects import quantised
from rowcast.dialects.build import Tensor
from rowcast.dialects.quantised import NarrowWeights
from rowcast.dialects.types import F32, U8, Array
from rowcast.frontends.composites import indexing
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.operators import recurrent
from rowcast.frontends.onnx.operators.quantised import matmul_integer, quantise_dynamically
from rowcast.frontends.onnx.values import model_dtype
from rowcast.support.errors import UnsupportedError


@operator("com.microsoft.MatMulIntegerToFloat")
def matmul_to_float(
    node: Node,
    left: Tensor,
    right: Tensor,
    left_scale: Tensor,
    right_scale: Tensor,
    left_zero: Tensor | None = None,
    right_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    sums = matmul_integer(node, left, right, left_zero, right_zero).astype(F32)
    result = (sums * (left_scale.astype(F32) * right_scale.astype(F32))).astype(right_scale.dtype)
    return result if bias is None else result + bias


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamic_matmul(
    node: Node,
    x: Tensor,
    weights: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    codes, x_scale, x_zero = quantise_dynamically(node, x)
    return matmul_to_float(node, codes, weights, x_scale, scale, x_zero, zero, bias)


@operator("com.microsoft.DynamicQuantizeLSTM")
def dynamic_lstm(node: Node, x: Tensor, w: Tensor, r: Tensor, *operands: Tensor) -> list[Tensor]:
    """Its weights are stored transposed. The whole input has one scale, and so has each state."""
    *usual, w_scale, w_zero, r_scale, r_zero = operands
    w_rows, r_rows = b.swapaxes(w, 1, 2), b.swapaxes(r, 1, 2)

    def multiplier(rows: Tensor, side: int) -> recurrent.Multiply:
        terms = (w, w_scale, w_zero) if rows is w_rows else (r, r_scale, r_zero)
        return lambda x: dynamic_matmul(node, x, *(term[side] for term in terms))

    proto = onnx.NodeProto(op_type="LSTM", output=node.proto.output)
    lstm = replace(node, proto=proto, attributes={"input_forget": 0, **node.attributes})
    return recurrent.recurrence(lstm, x, w_rows, r_rows, *usual, multiplier=multiplier)


def _fields(packed: Array, bits: int, count: int) -> Array:
    """The first `count` unsigned fields of each row of bytes, from the low bits up."""
    if bits not in (2, 4, 8):
        raise UnsupportedError(f"weights of {bits} bits are not supported")
    fields = (packed[..., None] >> np.arange(0, 8, bits, dtype=U8)) & ((1 << bits) - 1)
    return np.asarray(fields.reshape(len(packed), -1)[:, :count])


def _by_blocks(codes: Array, scales: Array, zeros: Array, block: int) -> NarrowWeights:
    """Each row has a scale and a zero point for each block."""
    width = codes.shape[1]
    spread = (
        np.repeat(term, block, 1)[:, :width] if term.ndim else term for term in (scales, zeros)
    )
    return NarrowWeights.of(codes, *spread)


@operator("com.microsoft.MatMulNBits", "constant weights, without `g_idx`")
def matmul_n_bits(
    node: Node,
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    if groups is not None:
        raise UnsupportedError("MatMulNBits with g_idx is not supported")
    bits, columns = node.get("bits", 4), node["N"]
    factors = node.constant(scales, "scales").reshape(columns, -1)
    codes = _fields(node.constant(packed, "weights").reshape(columns, -1), bits, node["K"])
    points = np.asarray(1 << bits - 1)
    if zeros is not None:
        points = node.constant(zeros, "zero points").reshape(columns, -1)
        points = _fields(points, bits, factors.shape[1]) if zeros.dtype == U8 else points
    weights = _by_blocks(codes, factors, points, node["block_size"]).rearranged(np.transpose)
    result = quantised.matmul(x.astype(F32), weights).astype(x.dtype)
    return result if bias is None else result + bias


@operator("com.microsoft.GatherBlockQuantized", "rows of a constant matrix, in blocks of columns")
def gather_blocks(
    node: Node, table: Tensor, indices: Tensor, scales: Tensor, zeros: Tensor | None = None
) -> Tensor:
    axes = node.get("gather_axis", 0), node.get("quantize_axis", 1)
    if table.ndim != 2 or [axis % 2 for axis in axes] != [0, 1]:
        raise UnsupportedError("GatherBlockQuantized takes rows of a matrix, in blocks of columns")
    codes, factors = node.constant(table, "table"), node.constant(scales, "scales")
    points = np.asarray(0) if zeros is None else node.constant(zeros, "zero points")
    if model_dtype(table) == U8:
        bits = node.get("bits", 4)
        codes = _fields(codes, bits, 8 * codes.shape[1])
        points = (
            _fields(points, bits, factors.shape[1]) if points.ndim else points + (1 << bits - 1)
        )
    weights = _by_blocks(codes, factors, points, node.get("block_size", 128))
    rows = indexing.checked_indices(indices, len(codes), node.label)
    return quantised.rows_of(weights, lambda part: indexing.take(part, rows, 0)).astype(
        scales.dtype
    )
