"""Matrix products and their relatives."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects import quantised
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F16, F32, F64, DType
from rowcast.frontends.composites.indexing import take_along_axis
from rowcast.frontends.composites.ranking import argmax
from rowcast.frontends.onnx.dequantised import (
    MOST_INTEGER_TERMS,
    Dequantised,
    integer_matmul,
    narrow_weights,
    transpose_keeping_codes,
)
from rowcast.frontends.onnx.node import Node, operator


def sum_dtype(x: Tensor) -> DType:
    """The type in which products of x are summed."""
    return F32 if x.dtype == F16 else x.dtype


@operator("MatMul")
def matmul(_node: Node, left: Tensor, right: Tensor) -> Tensor:
    return product(left, right)


@operator("Gemm")
def gemm(node: Node, left: Tensor, right: Tensor, addend: Tensor | None = None) -> Tensor:
    if right.ndim != 2 or (left.ndim != 2 and node.version < 29):
        b.refuse(f"Gemm multiplies matrices, not {left.type} and {right.type}")
    left = transposed(left) if node["transA"] and left.ndim > 1 else left
    right = transposed(right) if node["transB"] else right
    result = scaled(product(left, right), node["alpha"])
    if addend is None or node["beta"] == 0:
        return result
    return result + b.broadcast_to(scaled(addend.astype(result.dtype), node["beta"]), result.shape)


def transposed(x: Tensor) -> Tensor:
    return transpose_keeping_codes(x, [*range(x.ndim - 2), -1, -2])


def scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return x * factor if x.dtype.kind == "f" else (x.astype(F64) * factor).astype(x.dtype)


def product(left: Tensor, right: Tensor) -> Tensor:
    if (
        isinstance(left, Dequantised)
        and isinstance(right, Dequantised)
        and min(left.ndim, right.ndim) >= 2
        and left.is_uniform_along([-1])
        and right.is_uniform_along([-2])
        and right.shape[-2] <= MOST_INTEGER_TERMS
    ):
        sums = integer_matmul(left.codes, left.zero, right.codes, right.zero)
        return sums.astype(F32) * (left.scale.astype(F32) * right.scale.astype(F32))
    if sum_dtype(left) == F32 and right.ndim == 2 and left.shape[-1:] == right.shape[:1]:
        if left.array is None and (weights := narrow_weights(right)):
            return quantised.matmul(left.astype(F32), weights)
        if left.ndim == 2 and right.array is None and (weights := narrow_weights(left)):
            return quantised.matmul(right.T.astype(F32), weights.rearranged(np.transpose)).T
    return b.matmul(left, right, sum_dtype(left))


@operator("Det", in_fp32=True)
def determinant(_node: Node, x: Tensor) -> Tensor:
    """Gaussian elimination with partial pivoting, one column a step."""
    size = x.shape[-1]
    rows = b.iota((size, 1))

    def eliminate(step: Tensor, carried: list[Tensor]) -> list[Tensor]:
        matrix, so_far = carried
        column = b.dynamic_slice(matrix, step, 1, -1)
        best = argmax(b.where(rows >= step, abs(column), -1), -2, keepdims=True)
        order = b.where(rows == step, best, b.where(rows == best, step, rows))
        matrix = take_along_axis(matrix, b.broadcast_to(order, x.shape), -2)
        row = b.dynamic_slice(matrix, step, 1, -2)
        pivot = b.dynamic_slice(row, step, 1, -1)
        is_eliminated = (rows > step) & (pivot != 0)
        factors = b.where(is_eliminated, b.dynamic_slice(matrix, step, 1, -1) / pivot, 0)
        return [matrix - factors * row, so_far * b.where(best == step, pivot, -pivot)]

    _, result = b.for_loop(size, eliminate, [x, b.full((*x.shape[:-2], 1, 1), 1, x.dtype)])
    return result.reshape(x.shape[:-2])
