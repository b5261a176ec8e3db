"""Operators for which XLA's lowering differs from TensorFlow's CPU kernel.

XLA resizes and extracts patches by products with zeros, which spread NaN and round large integers.
"""

import itertools

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I32, Array, Shape
from rowcast.frontends.composites import indexing, resize
from rowcast.frontends.tensorflow.hlo.operators import Operator, replacement

SPATIAL_AXES = (1, 2)


def positions_among(operator: Operator, old: int, new: int) -> Array:
    """Where each new pixel lies among the old ones. TensorFlow computes this in fp32."""
    ends = int(operator.attributes.get("align_corners", False) and new > 1)
    centre = np.float32(0.5 if operator.attributes.get("half_pixel_centers") else 0)
    scale = np.float32(old - ends) / np.float32(new - ends)
    return np.asarray((np.arange(new, dtype=F32) + centre) * scale)


@replacement("ResizeNearestNeighbor")
def _nearest(operator: Operator, shape: Shape, x: Tensor, _: Tensor) -> Tensor:
    rounding = 0.5 if operator.attributes.get("align_corners") else 0
    for axis in SPATIAL_AXES:
        positions = positions_among(operator, x.shape[axis], shape[axis]).astype(np.float64)
        x = resize.pick(x, axis, np.floor(positions + rounding))
    return x


@replacement("ResizeBilinear")
def _bilinear(operator: Operator, shape: Shape, x: Tensor, _: Tensor) -> Tensor:
    centre = 0.5 if operator.attributes.get("half_pixel_centers") else 0
    x = x.astype(F32)
    for axis in SPATIAL_AXES:
        if shape[axis] != x.shape[axis]:
            positions = positions_among(operator, x.shape[axis], shape[axis])
            x = resize.interpolate(x, axis, positions.astype(np.float64) - centre)
    return x


@replacement("ResizeBilinearGrad")
def _bilinear_gradient(operator: Operator, shape: Shape, x: Tensor, image: Tensor) -> Tensor:
    """Each pixel is shared out between the two that it was interpolated from."""
    centre = 0.5 if operator.attributes.get("half_pixel_centers") else 0
    for axis in SPATIAL_AXES:
        positions = positions_among(operator, shape[axis], x.shape[axis]) - np.float32(centre)
        share = (positions - np.floor(positions)).reshape(-1, 1, 1, 1)
        rows = b.moveaxis(x, axis, 0)
        total = b.zeros((shape[axis], *rows.shape[1:]), F32)
        for ends, weight in ((np.floor(positions), 1 - share), (np.ceil(positions), share)):
            targets = b.constant(np.clip(ends, 0, shape[axis] - 1).astype(I32))
            total = b.scatter(total, targets, rows * weight, "add")
        x = b.moveaxis(total, 0, axis)
    return x.astype(image.dtype)


@replacement("ExtractImagePatches")
def _patches(operator: Operator, shape: Shape, x: Tensor) -> Tensor:
    """Each tap of the window is a strided slice of the padded image."""
    sizes, strides, rates = (operator.attributes[key] for key in ("ksizes", "strides", "rates"))
    if 0 in shape:
        return b.zeros(shape, x.dtype)
    low, high, taps = [0] * x.ndim, [0] * x.ndim, []
    for axis in SPATIAL_AXES:
        span, reach = (shape[axis] - 1) * strides[axis] + 1, (sizes[axis] - 1) * rates[axis]
        missing = max(span + reach - x.shape[axis], 0)
        low[axis], high[axis] = missing // 2, missing - missing // 2
        taps.append([slice(n, n + span, strides[axis]) for n in range(0, reach + 1, rates[axis])])
    padded = b.pad(x, low, high)
    if sizes[1:3] == strides[1:3] and max(rates) == 1:
        return _tiles(padded, shape, *sizes[1:3])
    return b.concatenate([padded[:, down, across] for down, across in itertools.product(*taps)], -1)


def _tiles(x: Tensor, shape: Shape, height: int, width: int) -> Tensor:
    """Patches that lie side by side are one transposition."""
    batch, rows, columns, _ = shape
    grid = x[:, : rows * height, : columns * width].reshape(batch, rows, height, columns, -1)
    return grid.transpose(0, 1, 3, 2, 4).reshape(shape)


@replacement("InTopKV2")
def _in_top_k(_: Operator, __: Shape, scores: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    """False for a target that is out of range, and for a row that is not finite."""
    is_valid = (targets >= 0) & (targets < scores.shape[1]) & b.isfinite(scores).all(1)
    own = indexing.take_along_axis(scores, b.where(is_valid, targets, 0)[:, None], 1)
    return is_valid & ((scores > own).astype(I32).sum(1) < k.astype(I32))


@replacement("Bucketize")
def _bucketize(operator: Operator, _: Shape, x: Tensor) -> Tensor:
    """NaN falls in the last bucket."""
    x = x if x.dtype.kind == "f" else x.astype(F32)
    boundaries = b.constant(np.float32(operator.attributes["boundaries"]), x.dtype)
    return (~(x[..., None] < boundaries)).astype(I32).sum(-1)


@replacement("FakeQuantWithMinMaxVars")
def _fake_quantise(operator: Operator, _: Shape, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The range is moved so that zero is a level. A range from 0 to 0 gives zeros."""
    first = float(operator.attributes.get("narrow_range", False))
    last = 2.0 ** operator.attributes.get("num_bits", 8) - 1
    is_empty = (low == 0) & (high == 0)
    step = b.where(is_empty, 1.0, high - low) / (last - first)
    zero = b.floor(b.clip(first - low / step, first, last) + 0.5)
    low, high = (first - zero) * step, (last - zero) * step
    return b.where(is_empty, 0.0, b.floor((b.clip(x, low, high) - low) / step + 0.5) * step + low)
