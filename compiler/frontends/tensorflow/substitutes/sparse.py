"""Sparse tensors and segments, as feature columns use them for their embeddings and indicators."""

from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from rowcast.frontends.tensorflow.replay import create, static_value
from rowcast.frontends.tensorflow.substitutes.rows import (
    NeedsTrueSize,
    Rows,
    Selection,
    as_rows,
    each_once,
    known,
    on_rows,
    selected,
    substitute,
)

_SPARSE_SEGMENTS = [
    f"SparseSegment{kind}{ending}"
    for kind in ("Sum", "Mean", "SqrtN")
    for ending in ("", "WithNumSegments")
]


def _entries(node: Any, indices: Any, values: Any) -> tuple[Rows, Rows]:
    pair = each_once(indices, node), each_once(values, node)
    pair[0].align_with(pair[1])
    return pair


def _linear(indices: Any, shape: Any) -> Any:
    strides = np.cumprod([1, *shape[:0:-1]])[::-1]
    return tf.reduce_sum(indices * tf.constant(strides, indices.dtype), 1)


@substitute("SparseReshape")
@on_rows("SparseReshape")
def _reshape(node: Any, indices: Any, old: Any, new: Any) -> list[Any]:
    shape = np.broadcast_to(False, known(old)).reshape(known(new)).shape
    rows = as_rows(indices, node)
    if (places := static_value(rows.data)) is not None:
        flat = np.ravel_multi_index(tuple(places.T), known(old))
        moved = tf.constant(np.stack(np.unravel_index(flat, shape), 1))
    else:
        strides = np.cumprod([1, *shape[:0:-1]])[::-1]
        moved = _linear(rows.data, known(old))[:, None] // strides % np.array(shape)
    return [rows.holding(moved) if rows is indices else moved, tf.constant(shape, tf.int64)]


@on_rows("SparseReorder")
def _reorder(node: Any, indices: Any, values: Any, _: Any) -> list[Any]:
    """No rule depends on the order, but two tensors that were sorted differently cannot meet."""
    pair = _entries(node, indices, values)
    places = static_value(pair[0].data)
    order = pair[0].data.name if places is None else np.lexsort(places.T[::-1]).tolist()
    layout = (*pair[0].layout, f"{node.op} by {order}")
    return [Rows(x.data, kept=x.kept, origin=x.origin, layout=layout) for x in pair]


@on_rows("SparseSlice")
def _slice(node: Any, indices: Any, values: Any, shape: Any, start: Any, size: Any) -> list[Any]:
    (indices, values), first = _entries(node, indices, values), known(start)
    sizes, places = np.clip(known(shape) - first, 0, known(size)), indices.data - first
    kept = indices.kept & tf.reduce_all((places >= 0) & (places < sizes), 1)
    inside = Selection(kept=kept, origin=indices.origin, layout=indices.layout)
    return [inside.holding(places), inside.holding(values.data), tf.constant(sizes)]


@substitute("SparseFillEmptyRows")
@on_rows("SparseFillEmptyRows")
def _fill_empty_rows(node: Any, indices: Any, values: Any, shape: Any, default: Any) -> list[Any]:
    """Each row gets one more entry, which is kept if the row has no other."""
    (indices, values), count = _entries(node, indices, values), int(known(shape)[0])
    is_empty = _segment_sum(tf.cast(indices.kept, tf.int32), indices.data[:, 0], count) == 0
    firsts = np.zeros((count, indices.data.shape[1]), np.int64)
    firsts[:, 0] = np.arange(count)
    kept, layout = tf.concat([indices.kept, is_empty], 0), (*indices.layout, node.op)
    longer = Selection(kept=kept, origin=indices.origin, layout=layout)
    places = longer.holding(tf.concat([indices.data, firsts], 0), count)
    return [
        places,
        longer.holding(tf.concat([values.data, tf.fill([count], default)], 0)),
        is_empty,
    ]


def _segment_sum(data: Any, segments: Any, count: int) -> Any:
    """Constant segments are a gather and a sum, which unlike a scatter run as vectors."""
    if (numbers := static_value(segments)) is None:
        return tf.math.unsorted_segment_sum(data, segments, count)
    sizes = np.bincount(numbers, minlength=count)
    if sizes.size != count or (sizes != sizes[0]).any():
        return tf.math.unsorted_segment_sum(data, segments, count)
    order = np.argsort(numbers, kind="stable").reshape(count, -1).astype(np.int32)
    return tf.reduce_sum(tf.gather(data, order), 1)


@on_rows("SegmentSum", "UnsortedSegmentSum")
def _sum_segments(node: Any, data: Any, segments: Any, count: Any = None) -> list[Any]:
    data, segments = _entries(node, data, segments)
    if (total := segments.segments if count is None else int(known(count))) is None:
        raise NeedsTrueSize
    is_constant = static_value(segments.data) is not None and count is None
    return [
        _segment_sum(data.filled(0), segments.data if is_constant else segments.filled(-1), total)
    ]


@substitute(*_SPARSE_SEGMENTS)
@on_rows(*_SPARSE_SEGMENTS)
def _combine(node: Any, data: Any, indices: Any, segments: Any, *count: Any) -> list[Any]:
    if not (count or isinstance(segments, Selection)):
        segments = replace(as_rows(segments, node), segments=int(known(segments).max()) + 1)
    rows = selected(node, data, indices)
    (total,) = _sum_segments(node, rows, segments, *count)
    if "Sum" in node.op:
        return [total]
    ones = tf.ones([rows.data.shape[0], *[1] * (total.shape.rank - 1)], total.dtype)
    sizes = tf.maximum(_sum_segments(node, rows.holding(ones), segments, *count)[0], 1)
    return [total / (sizes if "Mean" in node.op else tf.sqrt(sizes))]


@on_rows("SparseToDense", "ScatterNd")
def _to_dense(node: Any, indices: Any, *operands: Any) -> list[Any]:
    """The entries that are not kept go to a spare element past the end."""
    if node.op == "ScatterNd":
        values, shape, default = *operands, None
    else:
        shape, values, default = operands
    if isinstance(values, tf.Tensor) and values.shape.rank == 0:
        values = as_rows(indices, node).holding(tf.fill(indices.kept.shape, values))
    (indices, values), sizes = _entries(node, indices, values), known(shape)
    if (values.data.shape.rank, indices.data.shape[1:].as_list()) != (1, [sizes.size]):
        raise NeedsTrueSize
    places = indices.filled(0)
    tf.Assert(tf.reduce_all((places >= 0) & (places < sizes)), ["an index is out of range"])
    size = int(sizes.prod())
    targets = indices.holding(_linear(indices.data, sizes)).filled(size)[:, None]
    if default is None:
        flat = tf.scatter_nd(targets, values.data, [size + 1])
    else:
        flat = tf.tensor_scatter_nd_update(tf.fill([size + 1], default), targets, values.data)
    return [tf.reshape(flat[:size], sizes)]


@substitute("Bincount", "DenseBincount")
def _count(node: Any, values: Any, size: Any, weights: Any) -> list[Any] | None:
    """TensorFlow takes the size from the largest value, and then clamps it from both sides."""
    least, most = _bounds(size)
    return create(node, [values, tf.constant(most, size.dtype), weights]) if least == most else None


def _bounds(x: Any) -> tuple[float, float]:
    if (value := static_value(x)) is not None:
        return value.item(), value.item()
    if x.op.type not in ("Maximum", "Minimum"):
        return -np.inf, np.inf
    choose = max if x.op.type == "Maximum" else min
    least, most = map(choose, zip(*map(_bounds, x.op.inputs), strict=True))
    return least, most
