"""Gathers and scatters. An index that is out of range stops the program."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects import quantised
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I32, I64
from rowcast.frontends.composites import indexing
from rowcast.frontends.composites.functions import floor_divide, floor_remainder
from rowcast.frontends.onnx.dequantised import narrow_weights
from rowcast.frontends.onnx.node import Node, operator

_COMBINE = {"none": "replace", "add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


@operator("Gather")
def gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis = b.axis_in(node["axis"], x.ndim)
    indices = indexing.checked_indices(indices, x.shape[axis], node.label)
    if (axis, x.ndim) == (0, 2) and (table := narrow_weights(x)):
        return quantised.rows_of(table, lambda part: indexing.take(part, indices, 0))
    return indexing.take(x, indices, axis)


@operator("GatherElements")
def gather_elements(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis = b.axis_in(node["axis"], x.ndim)
    indices = indexing.checked_indices(indices, x.shape[axis], node.label)
    return indexing.take_along_axis(x, indices, axis)


@operator("GatherND")
def gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    batch_rank = node.get("batch_dims", 0)
    extents = x.shape[batch_rank : batch_rank + indices.shape[-1]]
    return indexing.gather_nd(x, indexing.checked_indices(indices, extents, node.label), batch_rank)


@operator("Scatter ScatterElements ScatterND", in_fp32=True)
def scatter(node: Node, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    axis = None if node.op_type == "ScatterND" else b.axis_in(node["axis"], x.ndim)
    extents = x.shape[: indices.shape[-1]] if axis is None else x.shape[axis]
    indices = indexing.checked_indices(indices, extents, node.label)

    def placed(base: Tensor, values: Tensor, combine: str) -> Tensor:
        if axis is None:
            return indexing.scatter_nd(base, indices, values, combine)
        return indexing.scatter_along_axis(base, indices, values, axis, combine)

    reduction = node.choice("reduction", *_COMBINE, "mean")
    if x.dtype == np.bool_ and reduction != "none":
        return placed(x.astype(I32), updates.astype(I32), _COMBINE[reduction])
    if reduction != "mean":
        return placed(x, updates, _COMBINE[reduction])
    wide = x.dtype if x.dtype.kind == "f" else I64
    sums = placed(x.astype(wide), updates.astype(wide), "add")
    counts = placed(b.full(x.shape, 1, wide), b.full(updates.shape, 1, wide), "add")
    return sums / counts if x.dtype.kind == "f" else floor_divide(sums, counts)


@operator("TensorScatter")
def tensor_scatter(
    node: Node, cache: Tensor, update: Tensor, starts: Tensor | None = None
) -> Tensor:
    axis = b.axis_in(node["axis"], cache.ndim)
    batch, size, length = cache.shape[0], cache.shape[axis], update.shape[axis]
    starts = b.zeros((batch,), I32) if starts is None else starts
    starts = starts.astype(I64)
    positions = starts.reshape(batch, 1) + b.iota((length,), dtype=I64)
    if node.choice("mode", "linear", "circular") == "circular":
        positions = floor_remainder(positions, b.constant(size, I64))
    rows = indexing.checked_indices(positions, size, node.label) + b.iota((batch, 1)) * size
    table, new = b.moveaxis(cache, axis, 1), b.moveaxis(update, axis, 1)
    flat = indexing.scatter_nd(table.reshape(batch * size, *table.shape[2:]), rows[..., None], new)
    return b.moveaxis(flat.reshape(table.shape), 1, axis)


@operator("OneHot", "constant depth")
def one_hot(node: Node, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    size, positions = node.integer(depth, "depth"), b.as_indices(indices).astype(I32)
    if node.version >= 11 and indices.dtype.kind != "u":
        positions = b.where(positions < 0, positions + size, positions)
    return indexing.one_hot(positions, size, node["axis"], on=values[1], off=values[0])


@operator("ReverseSequence")
def reverse_sequence(node: Node, x: Tensor, lengths: Tensor) -> Tensor:
    if {node["time_axis"], node["batch_axis"]} != {0, 1}:
        b.refuse("of time_axis and batch_axis, one must be 0 and the other 1")
    is_time_major = node["time_axis"] == 0
    x = b.swapaxes(x, 0, 1) if is_time_major else x
    batch, steps = x.shape[:2]
    b.check((lengths >= 0) & (lengths <= steps), f"{node.label}: a length is out of range")
    times, ends = b.iota((1, steps), 1), lengths.astype(I32).reshape(batch, 1)
    sources = b.where(times < ends, ends - 1 - times, times)
    result = indexing.gather_nd(x, sources[..., None], batch_rank=1)
    return b.swapaxes(result, 0, 1) if is_time_major else result
