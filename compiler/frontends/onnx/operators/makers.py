"""Operators that make a tensor from attributes or shapes."""

import math

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import any_bounded, as_extent, highest, larger
from rowcast.dialects.types import F32, I64
from rowcast.frontends.composites.offsets import constant_difference
from rowcast.frontends.limits import check_table
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.reader import element_dtype
from rowcast.frontends.onnx.values import from_array, model_dtype, typed
from rowcast.support.errors import UnsupportedError
from rowcast.support.integers import ceil_div

_NUMBER_TYPES = {"value_float": F32, "value_int": I64}


@operator("Constant")
def constant(node: Node) -> Tensor:
    ((kind, value),) = node.attributes.items()
    if kind.startswith("value_string"):
        raise UnsupportedError("strings are not supported")
    return from_array(np.asarray(value, _NUMBER_TYPES.get(kind.removesuffix("s"))))


@operator("ConstantOfShape", "constant shape")
def constant_of_shape(node: Node, shape: Tensor) -> Tensor:
    fill = node.get("value", np.zeros((), np.float32))
    return typed(b.full(node.integers(shape, "shape"), from_array(fill.reshape(()))), fill.dtype)


@operator("Shape")
def shape_of(node: Node, x: Tensor) -> Tensor:
    return b.constant(x.shape[node.get("start") : node.get("end")], I64)


@operator("Size")
def size_of(_node: Node, x: Tensor) -> Tensor:
    return b.constant(x.size, I64)


@operator("Range", "constant step; a length that depends on the data needs a bound")
def number_range(node: Node, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    step = node.constant(delta, "step").item()
    if step == 0:
        b.refuse("a range cannot have a step of 0")
    start, limit = start.reshape(()), limit.reshape(())
    ends = [each.array if each.sizes is None else each.sizes for each in (start, limit)]
    span = constant_difference(limit, start)
    if span is None and ends[0] is not None and ends[1] is not None:
        first, last = (each.item() for each in ends if each is not None)
        if any_bounded((first, last)) and all(x % 1 == 0 for x in (first, last, step)):
            first, last, step = map(as_extent, (first, last, step))
        span = last - first
    if span is None:
        steps = (limit - start + step - np.sign(step)) / step
        steps = steps if isinstance(step, int) else b.ceil((limit - start) / step)
        count = b.run_time_size(steps, node.name)
    else:
        count = larger(ceil_div(span, step) if isinstance(step, int) else math.ceil(span / step), 0)
    check_table(highest(count), node.label)
    offsets = np.arange(highest(count)) * step
    if start.array is None:
        return b.with_shape(b.add(start, offsets), (count,))
    return b.with_shape(b.constant(start.array.item() + offsets, start.dtype), (count,))


@operator("EyeLike")
def eye_like(node: Node, x: Tensor) -> Tensor:
    rows, columns = x.shape
    dtype = element_dtype(node["dtype"]) if node.get("dtype") else model_dtype(x)
    return typed(diagonals(rows, columns) == min(max(node["k"], -rows), columns), dtype)


@operator("Trilu")
def triangle(node: Node, x: Tensor, k: Tensor | None = None) -> Tensor:
    offsets, bound = diagonals(*x.shape[-2:]), 0 if k is None else b.as_indices(k).reshape(())
    return b.where(offsets >= bound if node["upper"] else offsets <= bound, x, 0)


def diagonals(rows: int, columns: int) -> Tensor:
    """Each element's distance above the main diagonal."""
    return b.iota((1, columns), 1) - b.iota((rows, 1), 0)
