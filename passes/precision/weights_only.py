"""`w8` and `w4`: narrow weights and embedding tables beside float activations."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from mlir import ir

from rowcast.dialects import build, quantised, read
from rowcast.dialects.quantised import NarrowWeights
from rowcast.dialects.types import F32, I8, Array, ElementType
from rowcast.passes.graph.match import operands_of, rebuilt
from rowcast.passes.precision.products import Product
from rowcast.passes.precision.safety import delicate_values

# As in onnxruntime and llama.cpp: the scales then add a quarter to the weights' size.
_BLOCK = 32
_NIBBLES = 8
# Smaller tables would gain less than their scales and the code that unpacks them take.
_SMALLEST_TABLE, _SHORTEST_ROW = 1024, 8


def _in_bytes(weights: Array, axes: tuple[int, ...]) -> NarrowWeights:
    scales = abs(weights).max(axes, keepdims=True).astype(F32) / 127
    return NarrowWeights.of(np.rint(weights / np.where(scales, scales, 1)).astype(I8), scales)


def _in_nibbles(rows: Array) -> NarrowWeights:
    """In blocks along each row. A block's largest weight is -8 steps, so all 16 codes are used."""
    count, width = rows.shape
    block = _BLOCK if width > _BLOCK else width
    blocks = np.pad(rows.astype(F32), [(0, 0), (0, -width % block)]).reshape(count, -1, block)
    largest = np.take_along_axis(blocks, abs(blocks).argmax(-1, keepdims=True), -1)
    scales = np.broadcast_to(largest / ElementType.I4.limits[0], blocks.shape)
    codes = np.clip(np.rint(blocks / np.where(scales, scales, 1)), *ElementType.I4.limits).astype(
        I8
    )
    return NarrowWeights.of(*(each.reshape(count, -1)[:, :width] for each in (codes, scales)))


def to_w8(products: Sequence[Product]) -> None:
    """With a scale for each output."""
    for product in products:
        side = int(product.weights(1) is not None)
        weights = _in_bytes(np.asarray(product.weights(side)), product.summed_axes(side))
        with build.before(product.op):
            operands = [x.astype(F32) for x in operands_of(product.op)]
            operands[side] = build.constant(weights.codes)
            total = rebuilt(product.op, *operands, dtype=F32)
            product.replace(total * product.in_result(side, build.constant(weights.scales)))


def to_w4(products: Sequence[Product]) -> None:
    """A product that is no plain matrix product takes 8 bits, as it cannot be cut into blocks."""
    for product in products:
        side = int(product.weights(1) is not None)
        weights = np.asarray(product.weights(side))
        if not _is_matrix_product(product):
            to_w8([product])
            continue
        (own,), (other,) = product.summed_axes(side), product.summed_axes(1 - side)
        rows = np.moveaxis(weights, own, -1)
        matrix = _in_nibbles(rows.reshape(-1, product.depth)).rearranged(np.transpose)
        with build.before(product.op):
            x = build.moveaxis(operands_of(product.op)[1 - side].astype(F32), other, -1)
            total = quantised.matmul(x, matrix)
            total = total if side else build.moveaxis(total, -1, 0)
            product.replace(total.reshape(read.shape_of(product.op.result)))


def _is_matrix_product(product: Product) -> bool:
    if product.op.name != "dsp.dot_general" or read.attribute(product.op, "lhs_batching"):
        return False
    return len(product.summed_axes(0)) == 1 and product.depth >= _NIBBLES


def narrow_tables(module: ir.Module, bits: int) -> None:
    """Embedding tables, with a scale for each row or for each block of one."""
    delicate = delicate_values(module)
    for op in read.ops_named(module, ["dsp.gather"]):
        table = None if op.result in delicate else read.constant_of(op.operands[0])
        if table is None or table.dtype != F32 or table.ndim != 2 or read.attribute(op, "axis"):
            continue
        if (
            table.size < _SMALLEST_TABLE
            or table.shape[1] < _SHORTEST_ROW
            or not np.isfinite(table).all()
        ):
            continue
        narrow = _in_nibbles(table) if bits == 4 else _in_bytes(table, (1,))
        with build.before(op):
            rows = quantised.rows_of(narrow, partial(build.take, indices=op.operands[1]))
            op.result.replace_all_uses_with(build.value_of(rows))
