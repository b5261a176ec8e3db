"""Rewrites nodes that XLA gets wrong into nodes that it gets right."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from rowcast.frontends.tensorflow.functions import Edge, add_node, inputs_of

_MASK_BITS = 32


def separate_ranges(function: Any, node: Any, nodes: Mapping[str, Any]) -> None:
    """x[1:3, i] = x[1:3, :][:, i]. Beside a run-time index, XLA ignores a range's bounds."""
    x, begin, end, strides = inputs_of(node)
    indexed = node.attr["shrink_axis_mask"].i
    sources = [nodes.get(edge.name.split(":")[0]) for edge in (begin, end)]
    if not indexed or all(source and source.op == "Const" for source in sources):
        return

    def add(op: str, inputs: list[Edge], dtype: tf.DType, **types: tf.DType) -> Edge:
        return add_node(function, node, op, inputs, dtype, T=dtype, **types)

    bits = _constant(function, node, [bool(indexed >> n & 1) for n in range(_MASK_BITS)], tf.bool)
    first = _constant(function, node, [0], tf.int32)
    length = add_node(function, node, "Shape", [begin], tf.int32, T=begin.dtype, out_type=tf.int32)
    is_index = add("Slice", [bits, first, length], tf.bool, Index=tf.int32)
    ones = add("OnesLike", [strides], strides.dtype)
    bounds = [add("Select", [is_index, ones, edge], edge.dtype) for edge in (begin, end, strides)]

    ranges = add("StridedSlice", [x, *bounds], x.dtype, Index=begin.dtype)
    masks = function.node_def[-1].attr
    masks["shrink_axis_mask"].i = 0
    for name in ("ellipsis_mask", "new_axis_mask"):
        masks[name].i = node.attr[name].i
    for name in ("begin_mask", "end_mask"):
        masks[name].i = node.attr[name].i | indexed
        node.attr[name].i = ~indexed
    node.attr["new_axis_mask"].i = 0
    node.input[0], node.input[3] = ranges.name, ones.name


def clamp_shift(function: Any, node: Any) -> None:
    """TensorFlow clamps a shift's count to the type's bits, where XLA shifts everything out."""
    _, count = inputs_of(node)
    for op, bound in (("Maximum", 0), ("Minimum", 8 * count.dtype.size - 1)):
        limit = _constant(function, node, bound, count.dtype)
        count = add_node(function, node, op, [count, limit], count.dtype, T=count.dtype)
    node.input[1] = count.name


def _constant(function: Any, owner: Any, values: int | list[int], dtype: tf.DType) -> Edge:
    edge = add_node(function, owner, "Const", [], dtype, dtype=dtype)
    function.node_def[-1].attr["value"].tensor.CopyFrom(tf.make_tensor_proto(values, dtype))
    return edge
