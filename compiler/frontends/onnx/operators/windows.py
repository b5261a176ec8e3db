"""Convolutions and pooling. ONNX has channels first; the dialect has them last."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects import quantised
from rowcast.dialects.build import Tensor
from rowcast.dialects.sizes import smaller
from rowcast.dialects.types import F32, I32
from rowcast.frontends.composites import indexing, windows
from rowcast.frontends.composites.padding import same_padding
from rowcast.frontends.composites.windows import Window
from rowcast.frontends.limits import MAX_NODES
from rowcast.frontends.onnx.dequantised import (
    MOST_INTEGER_TERMS,
    Dequantised,
    integer_convolution,
    narrow_weights,
)
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.operators.products import sum_dtype
from rowcast.support.errors import LimitError, UnsupportedError
from rowcast.support.integers import ceil_div

_CONVOLUTION_AXES = range(1, 4)


def channels_last(x: Tensor) -> Tensor:
    return b.moveaxis(x, 1, -1)


def channels_first(x: Tensor) -> Tensor:
    return b.moveaxis(x, -1, 1)


def as_filters(w: Tensor) -> Tensor:
    """[F, C, spatial...] as [spatial..., C, F]."""
    if w.ndim - 2 not in _CONVOLUTION_AXES:
        raise UnsupportedError(f"convolutions have 1 to 3 spatial axes, not {w.ndim - 2}")
    return w.transpose(*range(2, w.ndim), 1, 0)


def stated_window(node: Node, sizes: Sequence[int]) -> Window:
    """The window as the attributes give it, without `auto_pad`."""
    rank = len(sizes)
    strides, dilations = (node.get(name) or [1] * rank for name in ("strides", "dilations"))
    pads = node.get("pads") or [0] * 2 * rank
    if (len(strides), len(dilations), len(pads)) != (rank, rank, 2 * rank):
        b.refuse(f"the strides, dilations and pads do not all fit {rank} spatial axes")
    if min([*sizes, *strides, *dilations], default=0) < 1:
        b.refuse("kernel sizes, strides and dilations must be positive")
    if list(node.get("kernel_shape") or sizes) != list(sizes):
        b.refuse(f"kernel_shape is {node['kernel_shape']}, but the weights have {list(sizes)}")
    return Window(sizes, strides, dilations, pads[:rank], pads[rank:])


def window_over(node: Node, x: Tensor, sizes: Sequence[int]) -> Window:
    window, mode = stated_window(node, sizes), _auto_pad(node)
    if len(sizes) != x.ndim - 2:
        b.refuse(f"a window of {list(sizes)} does not fit {x.type}")
    if mode == "NOTSET":
        return window
    low, high = zip(*map(same_padding, x.shape[2:], window.extents, window.strides), strict=True)
    if mode == "VALID":
        low = high = (0,) * len(sizes)
    if mode == "SAME_LOWER":
        low, high = high, low
    return replace(window, low=low, high=high)


def _auto_pad(node: Node) -> str:
    return node.choice("auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER") or "NOTSET"


@operator("Conv")
def conv(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    window, groups = window_over(node, x, w.shape[2:]), node["group"]

    def convolved(image: Tensor, filters: Tensor) -> Tensor:
        geometry = window.strides, window.dilations, window.low, window.high
        return b.convolution(channels_last(image), filters, *geometry, groups, sum_dtype(x))

    if (
        isinstance(x, Dequantised)
        and isinstance(w, Dequantised)
        and x.is_uniform_along(range(x.ndim))
        and w.is_uniform_along(range(1, w.ndim))
        and math.prod(w.shape[1:]) <= MOST_INTEGER_TERMS
    ):
        codes = channels_last(x.codes), x.zero, as_filters(w.codes), w.zero
        scale = x.scale.astype(F32).reshape(()) * w.scale.astype(F32).reshape(-1)
        result = integer_convolution(*codes, window, groups).astype(F32) * scale
    elif sum_dtype(x) == F32 and (weights := narrow_weights(w)):
        filters = weights.rearranged(lambda term: np.moveaxis(term, [0, 1], [-1, -2]))
        result = quantised.convolution(partial(convolved, x.astype(F32)), filters)
    else:
        result = convolved(x, as_filters(w))
    return channels_first(result if bias is None else result + bias.astype(result.dtype))


@operator("ConvTranspose")
def conv_transpose(node: Node, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    groups, (channels, each, *sizes) = node["group"], w.shape
    by_group = w.reshape(groups, channels // groups, each, *sizes)
    filters = b.swapaxes(by_group, 1, 2).reshape(groups * each, channels // groups, *sizes)
    window = _transposed_window(node, x, sizes)
    result = windows.transposed_convolution(
        channels_last(x), as_filters(filters), window, groups, sum_dtype(x)
    )
    return channels_first(result if bias is None else result + bias.astype(result.dtype))


def _transposed_window(node: Node, x: Tensor, sizes: Sequence[int]) -> Window:
    window, mode = stated_window(node, sizes), _auto_pad(node)
    extra = np.array(node.get("output_padding") or [0] * len(sizes))
    low, high = (np.array(edge) * (mode != "VALID") for edge in (window.low, window.high))
    if node.get("output_shape") or mode.startswith("SAME"):
        spatial = np.array(x.shape[2:])
        whole = (spatial - 1) * window.strides + window.extents + extra
        stated = node.get("output_shape", [])[-len(sizes) :]
        total = whole - stated if stated else np.maximum(whole - spatial * window.strides, 0)
        cropped = np.maximum(total, 0)
        low = cropped // 2 if mode == "SAME_UPPER" else cropped - cropped // 2
        high = total - low
    return replace(window, low=low.tolist(), high=(high - extra).tolist())


def _pooling_window(node: Node, x: Tensor) -> tuple[Window, Window]:
    """The window as stated, and with the extra padding that `ceil_mode` needs."""
    window = window_over(node, x, node["kernel_shape"])
    if not node.get("ceil_mode"):
        return window, window
    high = []
    for axis, size in enumerate(x.shape[2:]):
        stride, extent, before = window.strides[axis], window.extents[axis], window.low[axis]
        last = ceil_div(before + size + window.high[axis] - extent, stride)
        last = smaller(last, (before + size - 1) // stride)  # None starts in the end's padding.
        high.append(last * stride + extent - before - size)
    return window, replace(window, high=high)


@operator("MaxPool")
def max_pool(node: Node, x: Tensor) -> list[Tensor]:
    _, window = _pooling_window(node, x)
    result = channels_first(windows.pool(channels_last(x), "maximum", window))
    return [result, _positions_of(result, node, x, window)] if node.wants(1) else [result]


def _positions_of(maxima: Tensor, node: Node, x: Tensor, window: Window) -> Tensor:
    """Where in x the first maximum of each window is, as a flat index."""
    spatial = range(2, x.ndim)
    order = [0, 1, *(reversed(spatial) if node["storage_order"] else spatial)]
    flat = b.iota((x.size,)).reshape([x.shape[axis] for axis in order]).transpose(order)
    low, high = [0, 0, *window.low], [0, 0, *window.high]
    values, positions = b.pad(x, low, high), b.pad(flat, low, high, -1)
    found = b.full(maxima.shape, -1, I32)
    for tap in _taps(window, maxima.shape[2:]):
        is_first = (found < 0) & ((values[..., *tap] == maxima) | b.isnan(values[..., *tap]))
        found = b.where(is_first, positions[..., *tap], found)
    return found


def _taps(window: Window, counts: Sequence[int]) -> Iterator[tuple[slice, ...]]:
    """For each element of the window, the slices of a padded tensor that it visits."""
    if math.prod(window.sizes) > MAX_NODES:
        raise LimitError(
            f"a window of {list(window.sizes)} is past the limit of {MAX_NODES:,} taps"
        )
    axes = zip(window.sizes, window.dilations, window.strides, counts, strict=True)
    per_axis = []
    for size, dilation, stride, count in axes:
        reach = (count - 1) * stride + 1
        starts = range(0, size * dilation, dilation)
        per_axis.append([slice(start, start + reach, stride) for start in starts])
    return itertools.product(*per_axis)


@operator(
    "AveragePool", "not `dilations`, `ceil_mode` and `count_include_pad` at once", in_fp32=True
)
def average_pool(node: Node, x: Tensor) -> Tensor:
    stated, window = _pooling_window(node, x)
    counted = stated if node.get("count_include_pad") else None
    overhangs = zip(window.high, stated.high, window.dilations, strict=True)
    if counted and any(step > 1 and high > padding for high, padding, step in overhangs):
        raise UnsupportedError(
            "AveragePool with dilations, ceil_mode and count_include_pad has no agreed divisor "
            "for its last window; export the model with explicit pads and without ceil_mode"
        )
    return channels_first(windows.average_pool(channels_last(x), window, counted))


@operator("LpPool GlobalLpPool", in_fp32=True)
def lp_pool(node: Node, x: Tensor) -> Tensor:
    powers = x * x if node["p"] == 2 else abs(x) ** node["p"]
    if node.op_type == "GlobalLpPool":
        sums = powers.sum(range(2, x.ndim), keepdims=True)
    else:
        _, window = _pooling_window(node, x)
        sums = channels_first(windows.pool(channels_last(powers), "add", window))
    return b.sqrt(sums) if node["p"] == 2 else sums ** (1 / node["p"])


@operator("GlobalAveragePool GlobalMaxPool")
def global_pool(node: Node, x: Tensor) -> Tensor:
    reduction = x.max if node.op_type == "GlobalMaxPool" else x.mean
    return reduction(range(2, x.ndim), keepdims=True)


@operator("MaxUnpool", "constant output shape")
def max_unpool(node: Node, x: Tensor, positions: Tensor, shape: Tensor | None = None) -> Tensor:
    window = stated_window(node, node["kernel_shape"])
    spatial = (np.array(x.shape[2:]) - 1) * window.strides + window.sizes - window.low - window.high
    sizes = node.listed(shape, "output shape") or [*x.shape[:2], *spatial.tolist()]
    positions = indexing.checked_indices(positions.reshape(-1), math.prod(sizes), node.label)
    return b.scatter(b.zeros(sizes, x.dtype).reshape(-1), positions, x.reshape(-1)).reshape(sizes)


@operator("Col2Im", "constant shapes", in_fp32=True)
def columns_to_image(node: Node, x: Tensor, image: Tensor, block: Tensor) -> Tensor:
    sizes = node.integers(image, "image shape")
    window = stated_window(node, node.integers(block, "block shape"))
    padded = np.array(sizes) + window.low + window.high
    counts = ((padded - window.extents) // window.strides + 1).tolist()
    columns = x.reshape(x.shape[0], -1, math.prod(window.sizes), *counts)
    result = b.zeros((*columns.shape[:2], *sizes), x.dtype)
    for index, tap in enumerate(_taps(window, counts)):
        low = [run.start - edge for run, edge in zip(tap, window.low, strict=True)]
        high = [
            size + edge - run.stop for run, edge, size in zip(tap, window.low, sizes, strict=True)
        ]
        gaps = [stride - 1 for stride in window.strides]
        result += b.pad(columns[:, :, index], [0, 0, *low], [0, 0, *high], 0, [0, 0, *gaps])
    return result
