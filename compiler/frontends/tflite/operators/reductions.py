"""Pooling, reductions, normalisations and rankings."""

import math

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I32
from rowcast.frontends.composites import (
    cumulative,
    fourier,
    indexing,
    ranking,
    windows,
)
from rowcast.frontends.tflite.fixed_point import ONE, Factor, requantise, store
from rowcast.frontends.tflite.node import Node, exact, exact16, real
from rowcast.frontends.tflite.operators.comparisons import skipping_nan
from rowcast.frontends.tflite.operators.products import window_of

_KINDS = {
    "SUM": "add",
    "REDUCE_PROD": "multiply",
    "REDUCE_MAX": "maximum",
    "REDUCE_MIN": "minimum",
    "REDUCE_ALL": "and",
    "REDUCE_ANY": "or",
}
_LARGEST_MULTIPLIED_POOL = 2048
"""Up to this many elements, a rounded product with the reciprocal equals the rounded quotient."""


def _pool_window(node: Node, x: Tensor) -> windows.Window:
    return window_of(node, x, [node.option("filter_height"), node.option("filter_width")])


@real("MAX_POOL_2D")
def _max_pool(node: Node, x: Tensor) -> Tensor:
    return node.activate(windows.pool(skipping_nan(x, "maximum"), "maximum", _pool_window(node, x)))


@exact("MAX_POOL_2D")
@exact16("MAX_POOL_2D")
def _integer_max_pool(node: Node, x: Tensor) -> Tensor:
    pooled = windows.pool(x, "maximum", _pool_window(node, x))
    return store(node, pooled.astype(I32)) if node.option("fused_activation_function") else pooled


@real("AVERAGE_POOL_2D")
def _average_pool(node: Node, x: Tensor) -> Tensor:
    return node.activate(windows.average_pool(x, _pool_window(node, x)))


@real("L2_POOL_2D")
def _l2_pool(node: Node, x: Tensor) -> Tensor:
    return node.activate(b.sqrt(windows.average_pool(x * x, _pool_window(node, x))))


@exact("AVERAGE_POOL_2D")
@exact16("AVERAGE_POOL_2D")
def _integer_average_pool(node: Node, x: Tensor) -> Tensor:
    """The mean of the stored values inside the image, with ties away from zero."""
    window = _pool_window(node, x)
    sums = windows.pool(x.astype(I32), "add", window)
    inside = []
    for axis in range(2):
        starts = np.arange(sums.shape[axis + 1]) * window.strides[axis] - window.low[axis]
        counts = np.minimum(starts + window.sizes[axis], x.shape[axis + 1]) - np.maximum(starts, 0)
        inside.append(counts[:1] if np.ptp(counts) == 0 else counts)
    counts = np.outer(*inside)[..., None]
    if counts.max() <= _LARGEST_MULTIPLIED_POOL >> 4 * (x.dtype.itemsize - 1):
        # Rounding the reciprocal up is what sends negative ties away from zero.
        return store(
            node, b.multiply_high(sums, np.minimum(ONE // counts + 1, ONE - 1).astype(I32))
        )
    half = (counts // 2).astype(I32)
    return store(node, b.where(sums > 0, sums + half, sums - half) / counts.astype(I32))


def _axes(node: Node, x: Tensor, axes: Tensor) -> list[int]:
    listed = np.ravel(node.known(axes, "axes")).tolist()
    return sorted({b.axis_in(axis, x.ndim) for axis in listed}) if x.ndim else []


@real(*_KINDS)
def _reduce(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    x = skipping_nan(x, _KINDS[node.name])
    chosen, keeps = _axes(node, x, axes), node.option("keep_dims")
    return b.reduce(x, _KINDS[node.name], chosen, keeps)


@real("MEAN")
def _mean(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    return b.mean(x, _axes(node, x, axes), node.option("keep_dims"))


@exact("MEAN", "SUM")
@exact16("MEAN", "SUM")
def _integer_sum(node: Node, x: Tensor, axes: Tensor) -> Tensor:
    own, chosen = node.quantisation(0), _axes(node, x, axes)
    count = math.prod(x.shape[axis] for axis in chosen)
    total = x.astype(I32).sum(chosen, node.option("keep_dims")) - count * own.zero_point
    factor = Factor.of(own.scale / node.result.scale)
    if node.name == "MEAN":
        shift = min(count.bit_length() - 1, 31 + int(factor.exponent))
        multiplier = (int(factor.multiplier) << shift) // count
        factor = Factor(np.asarray(multiplier, I32), factor.exponent - shift)
    return requantise(node, total, factor)


@real("L2_NORMALIZATION")
def _l2_normalise(node: Node, x: Tensor) -> Tensor:
    return node.activate(x * b.rsqrt(b.maximum((x * x).sum(-1, keepdims=True), 1e-12)))


@real("LOCAL_RESPONSE_NORMALIZATION")
def _local_response(node: Node, x: Tensor) -> Tensor:
    radius = min(node.option("radius"), x.shape[-1])
    edges, ones = [*[0] * (x.ndim - 1), radius], [1] * (x.ndim - 1)
    sums = b.reduce_window(b.pad(x * x, edges, edges), "add", [*ones, 2 * radius + 1])
    return x * b.power(sums * node.option("alpha") + node.option("bias"), -node.option("beta"))


@real("ARG_MAX", "ARG_MIN")
def _argmax(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    """A NaN never wins, and a row of nothing else gives 0."""
    (chosen,), smallest = _axes(node, x, axis), node.name == "ARG_MIN"
    if x.dtype.kind != "f" or x.shape[chosen] == 0:
        return ranking.argmax(x, chosen, smallest=smallest).astype(node.dtype)
    kind, size = "minimum" if smallest else "maximum", x.shape[chosen]
    is_best = x == b.reduce(skipping_nan(x, kind), kind, chosen, keepdims=True)
    first = b.where(is_best, indexing.positions_along(size, chosen, x.ndim), size).min(chosen)
    return b.where(first == size, 0, first).astype(node.dtype)


@real("TOPK_V2")
def _top_k(node: Node, x: Tensor, count: Tensor) -> list[Tensor]:
    _, indices = ranking.top_k(skipping_nan(x, "maximum"), node.number(count, "count"))
    return [indexing.take_along_axis(x, indices, -1), indices.astype(node.outputs[1].kind)]


@real("CUMSUM")
def _cumulative_sum(node: Node, x: Tensor, axis: Tensor) -> Tensor:
    (chosen,) = _axes(node, x, axis)
    flags = node.option("exclusive"), node.option("reverse")
    return cumulative.accumulate(x, chosen, "add", *flags)


@real("RFFT2D")
def _rfft(node: Node, x: Tensor, lengths: Tensor) -> fourier.Complex:
    rows, columns = node.known(lengths, "lengths")
    spectrum = fourier.rfft(x[..., :rows, :], columns)
    if rows == 1:
        return spectrum
    real_part, imag_part = (b.swapaxes(part, -1, -2) for part in spectrum)
    return fourier.Complex(
        *(b.swapaxes(z, -1, -2) for z in fourier.dft(real_part, imag_part, rows))
    )
