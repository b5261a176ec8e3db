"""Derivatives of products, convolutions and reductions. Those of the first two are their like."""

import math
from collections.abc import Sequence

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp.movement import with_extent
from rowcast.dialects.types import DType, Shape
from rowcast.passes.autodiff.elementwise import Derivative, Gradients
from rowcast.passes.autodiff.movement import unslice
from rowcast.support.errors import UnsupportedError


def _product(
    p: Tensor, p_labels: list[str], q: Tensor, q_labels: list[str], wanted: list[str]
) -> Tensor:
    """An einsum of two tensors."""
    common = [label for label in p_labels if label in q_labels]
    batch = [label for label in common if label in wanted]
    summed = [label for label in common if label not in wanted]
    contracting, batching = (
        ([p_labels.index(key) for key in keys], [q_labels.index(key) for key in keys])
        for keys in (summed, batch)
    )
    made = batch + [label for label in p_labels + q_labels if label not in common]
    product = b.dot_general(p, q, contracting, batching)
    return product.transpose([made.index(label) for label in wanted])


def _labels(name: str, rank: int, batching: Shape, contracting: Shape) -> list[str]:
    shared = {axis: f"batch{index}" for index, axis in enumerate(batching)}
    shared |= {axis: f"sum{index}" for index, axis in enumerate(contracting)}
    return [shared.get(axis, f"{name}{axis}") for axis in range(rank)]


def _dot(g: Tensor, y: Tensor, lhs: Tensor, rhs: Tensor, dtype: DType, **axes: Shape) -> Gradients:
    left = _labels("lhs", lhs.ndim, axes["lhs_batching"], axes["lhs_contracting"])
    right = _labels("rhs", rhs.ndim, axes["rhs_batching"], axes["rhs_contracting"])
    result = [left[axis] for axis in axes["lhs_batching"]]
    result += [label for label in left + right if label.startswith(("lhs", "rhs"))]
    g = g.astype(lhs.dtype)
    return _product(g, result, rhs, right, left), _product(g, result, lhs, left, right)


def _regrouped(x: Tensor, axis: int, groups: int) -> Tensor:
    """Swaps `axis` with the channels of each group, which make up the last axis."""
    split = x.reshape(*x.shape[:-1], groups, x.shape[-1] // groups) if groups > 1 else x
    swapped = b.swapaxes(split, axis, split.ndim - 1)
    return swapped.reshape(*swapped.shape[: x.ndim - 1], -1)


def _convolution(
    g: Tensor,
    y: Tensor,
    x: Tensor,
    w: Tensor,
    strides: Shape,
    dilations: Shape,
    low: Shape,
    high: Shape,
    groups: int,
    dtype: DType,
) -> Gradients:
    g, spatial = g.astype(x.dtype), len(strides)
    reach = (np.array(w.shape[:spatial]) - 1) * dilations
    span = (np.array(g.shape[1:-1]) - 1) * strides + 1
    unread = np.array(x.shape[1:-1]) + low - span

    # Each input gets from the outputs that read it: the filter turned round, over the gradient.
    dilated = b.pad(g, [0] * g.ndim, [0] * g.ndim, 0, [0, *(stride - 1 for stride in strides), 0])
    turned = _regrouped(b.flip(w, range(spatial)), spatial, groups)
    for_x = b.convolution(dilated, turned, 1, dilations, list(reach - low), list(unread), groups)

    # Each tap gets from all that it met: the gradient as a filter, with the batch as channels.
    images, filters = _regrouped(x, 0, groups), b.moveaxis(g, 0, spatial)
    for_w = b.convolution(images, filters, dilations, strides, low, list(reach - unread), groups)
    return for_x, b.moveaxis(for_w, 0, spatial)


def _reduce(g: Tensor, y: Tensor, x: Tensor, kind: str, dimensions: Shape) -> Gradients:
    g, y = b.expand_dims(g, dimensions), b.expand_dims(y, dimensions)
    if kind == "add":
        return [b.broadcast_to(g, x.shape)]
    if kind == "multiply":
        # The product of the others is y / x only while no factor is zero.
        is_zero, factors = (x == 0).astype(x.dtype), b.where(x == 0, 1, x)
        other_zeros = is_zero.sum(dimensions, keepdims=True) - is_zero
        return [b.where(other_zeros > 0, 0, g * factors.prod(dimensions, keepdims=True) / factors)]
    # Equal extremes share the gradient, as in TensorFlow.
    hits = (x == y).astype(x.dtype)
    return [hits * (g / hits.sum(dimensions, keepdims=True))]


def _reduce_window(
    g: Tensor, y: Tensor, x: Tensor, kind: str, window: Shape, strides: Shape, dilations: Shape
) -> Gradients:
    """Of equal extremes in a window, the first gets the gradient, as in TensorFlow's pooling."""
    if kind == "multiply":
        raise UnsupportedError("a product over windows cannot be differentiated")
    axes = zip(window, strides, dilations, y.shape, strict=True)
    if all((size == stride or count == 1) and gap == 1 for size, stride, gap, count in axes):
        return [_over_tiles(g, y, x, kind, window)]
    ones = (1,) * x.ndim
    stages = []
    for axis in reversed(range(x.ndim)):
        if (window[axis], strides[axis]) != (1, 1):
            along = [with_extent(ones, axis, part[axis]) for part in (window, strides, dilations)]
            stages.append((x, axis))
            x = b.reduce_window(x, kind, *along)
    for source, axis in reversed(stages):
        offsets = range(0, window[axis] * dilations[axis], dilations[axis])
        g, x = _along_axis(g, x, source, kind, axis, offsets, strides[axis]), source
    return [g]


def _over_tiles(g: Tensor, y: Tensor, x: Tensor, kind: str, window: Shape) -> Tensor:
    """Windows that tile x are axes of a reshape."""
    covered = [count * size for count, size in zip(y.shape, window, strict=True)]
    tiled: list[int] = []
    inner = []
    for count, size in zip(y.shape, window, strict=True):
        tiled += [count, size] if size > 1 else [count]
        inner += [len(tiled) - 1] if size > 1 else []
    spread = b.broadcast_to(b.expand_dims(g, inner), tiled)
    if kind != "add":
        tiles = b.strided_slice(x, [0] * x.ndim, covered).reshape(tiled)
        count = math.prod(window)
        places = np.arange(count, dtype=np.int32)
        places = places.reshape([size if axis in inner else 1 for axis, size in enumerate(tiled)])
        first = b.where(tiles == b.expand_dims(y, inner), places, count).min(inner, keepdims=True)
        spread = b.where(first == places, spread, 0)
    return unslice(spread.reshape(covered), x.shape, (0,) * x.ndim, (1,) * x.ndim)


def _along_axis(
    g: Tensor, y: Tensor, x: Tensor, kind: str, axis: int, offsets: Sequence[int], stride: int
) -> Tensor:
    """The gradient of a window along one axis, a tap at a time."""
    strides = with_extent((1,) * x.ndim, axis, stride)
    parts = []
    for offset in offsets:
        share = g
        if kind != "add":
            stop = offset + (y.shape[axis] - 1) * stride + 1
            is_hit = b.slice_axis(x, axis, offset, stop, stride) == y
            share, g = b.where(is_hit, g, 0), b.where(is_hit, 0, g)
        parts.append(unslice(share, x.shape, with_extent((0,) * x.ndim, axis, offset), strides))
    return sum(parts[1:], parts[0])


RULES: dict[str, Derivative] = {
    "dot_general": _dot,
    "convolution": _convolution,
    "reduce": _reduce,
    "reduce_window": _reduce_window,
}
