"""Operators that read an image at coordinates computed at run time."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I32
from rowcast.frontends.composites.indexing import checked_indices, positions_along
from rowcast.frontends.onnx.node import Node, operator
from rowcast.frontends.onnx.operators.windows import channels_first, channels_last, stated_window
from rowcast.support.errors import UnsupportedError

Tap = tuple[Tensor, Tensor]
"""A whole-number position along one axis, as a float, and its weight."""

_CUBIC_A = -0.75


def _terms(image: Tensor, items: Tensor, taps: Sequence[Sequence[Tap]]) -> list[Tensor]:
    """The weighted pixels of [N, spatial..., C], one for each choice of a tap on every axis."""
    table, terms = image.reshape(-1, image.shape[-1]), []
    for choice in itertools.product(*taps):
        rows, weight = items, b.constant(1, image.dtype)
        for (position, share), size in zip(choice, image.shape[1:-1], strict=True):
            rows = rows * size + b.clip(position, 0, size - 1).astype(I32)
            weight = weight * b.where((position >= 0) & (position < size), share, 0).astype(
                image.dtype
            )
        terms.append(b.where(weight[..., None] == 0, 0, b.take(table, rows) * weight[..., None]))
    return terms


def _sampled(image: Tensor, items: Tensor, taps: Sequence[Sequence[Tap]]) -> Tensor:
    """Interpolates; a tap outside the image reads zero."""
    first, *others = _terms(image, items, taps)
    return sum(others, first)


def _linear_taps(position: Tensor) -> list[Tap]:
    below = b.floor(position)
    return [(below, below + 1 - position), (below + 1, position - below)]


def _cubic_taps(position: Tensor) -> list[Tap]:
    below, taps = b.floor(position), []
    for offset in range(-1, 3):
        distance = abs(below + offset - position)
        if offset in (0, 1):
            weight = (distance * (_CUBIC_A + 2) - (_CUBIC_A + 3)) * distance * distance + 1
        else:
            weight = (((distance - 5) * distance + 8) * distance - 4) * _CUBIC_A
        taps.append((below + offset, weight))
    return taps


@operator("GridSample", in_fp32=True)
def grid_sample(node: Node, x: Tensor, grid: Tensor) -> Tensor:
    mode = node.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic")
    padding = node.choice("padding_mode", "zeros", "border", "reflection")
    if x.ndim > 5:
        raise UnsupportedError(f"GridSample takes 1 to 3 spatial axes, not {x.ndim - 2}")
    margin = 0 if node["align_corners"] else 0.5

    def brought_inside(position: Tensor, size: int) -> Tensor:
        if padding == "reflection" and size > 1:
            span = size - 1 + 2 * margin
            phase = (position + margin) - b.floor((position + margin) / (2 * span)) * (2 * span)
            position = span - abs(span - phase) - margin
        return position if padding == "zeros" else b.clip(position, 0, size - 1)

    taps = []
    for axis, size in enumerate(x.shape[2:]):
        # The grid lists coordinates from the last axis to the first.
        position = (grid[..., -1 - axis] + 1) * ((size - 1) / 2 + margin) - margin
        if mode == "nearest":
            taps.append([(b.rint(brought_inside(position, size)), b.constant(1.0))])
        elif "linear" in mode:
            taps.append(_linear_taps(brought_inside(position, size)))
        else:
            around = _cubic_taps(position)
            taps.append([(b.rint(brought_inside(at, size)), weight) for at, weight in around])
    items = positions_along(x.shape[0], 0, grid.ndim - 1)
    return channels_first(_sampled(channels_last(x), items, taps))


@operator("RoiAlign", "a `sampling_ratio` above 0", in_fp32=True)
def roi_align(node: Node, x: Tensor, regions: Tensor, items: Tensor) -> Tensor:
    ratio = node["sampling_ratio"]
    if ratio <= 0:
        raise UnsupportedError(
            "RoiAlign takes a number of samples that depends on the data; set sampling_ratio"
        )
    transform = node.choice("coordinate_transformation_mode", "output_half_pixel", "half_pixel")
    is_centred = transform == "half_pixel"
    corners = regions * node["spatial_scale"] - 0.5 * is_centred
    bins, taps = (node["output_height"], node["output_width"]), []
    # Positions have the axes [region, bin row, sample row, bin column, sample column].
    for axis, size in enumerate(x.shape[2:]):
        start, end = (corners[:, 1 - axis + far].reshape(-1, 1, 1, 1, 1) for far in (0, 2))
        extent = end - start if is_centred else b.maximum(end - start, 1)
        samples = b.iota((bins[axis] * ratio,), 0, x.dtype).reshape(
            bins[axis], ratio, *[1, 1] * (1 - axis)
        )
        position = start + extent * ((samples + 0.5) / (bins[axis] * ratio))
        is_near = (position >= -1) & (position <= size)
        around = _linear_taps(b.clip(position, 0, size - 1))
        taps.append([(at, b.where(is_near, weight, 0)) for at, weight in around])
    items = checked_indices(items, x.shape[0], node.label).reshape(-1, 1, 1, 1, 1)
    if node.choice("mode", "avg", "max") == "max":
        return channels_first(b.stack(_terms(channels_last(x), items, taps)).max((0, 3, 5)))
    return channels_first(_sampled(channels_last(x), items, taps).mean((2, 4)))


@operator("DeformConv", "two spatial axes", in_fp32=True)
def deformable_conv(
    node: Node,
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    if x.ndim != 4:
        raise UnsupportedError(f"DeformConv takes 2 spatial axes, not {x.ndim - 2}")
    window, groups = stated_window(node, w.shape[2:]), node["group"]
    batch, area, counts = x.shape[0], math.prod(window.sizes), offsets.shape[2:]
    # Each group of channels that moves together is an image of its own.
    images = channels_last(x.reshape(batch * node["offset_group"], -1, *x.shape[2:]))
    offsets = offsets.reshape(images.shape[0], area, 2, *counts)
    taps = []
    for axis, in_window in enumerate(np.unravel_index(np.arange(area), window.sizes)):
        origins = positions_along(counts[axis], axis, 2).astype(x.dtype) * window.strides[axis]
        reach = in_window.reshape(area, 1, 1) * window.dilations[axis] - window.low[axis]
        taps.append(_linear_taps(offsets[:, :, axis] + (origins + reach)))
    patches = _sampled(images, positions_along(images.shape[0], 0, 4), taps)
    if mask is not None:
        patches *= mask.reshape(*patches.shape[:-1], 1)
    patches = channels_first(patches).reshape(batch, groups, -1, math.prod(counts))
    result = w.reshape(groups, w.shape[0] // groups, -1) @ patches
    result = result.reshape(batch, w.shape[0], *counts)
    return result if bias is None else result + bias.reshape(-1, 1, 1)
