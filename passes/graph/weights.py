"""Folds what surrounds a product into it: scales into weights, padding into convolutions.

Batch normalisation arrives as constant sums and multiplications. These rules turn any run of
them after a product into new weights and one bias. That rounds differently, so they leave alone a
result whose last bit decides a step.
"""

import math

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.attributes import compact
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp.products import free_axes
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F32, Array
from rowcast.passes.graph import simplify
from rowcast.passes.graph.match import (
    PRODUCTS,
    Mixed,
    inverse,
    joins_without_growing,
    operands_of,
    rebuilt,
    sole_producer,
    splat_of,
    split_constant,
)
from rowcast.passes.graph.rounding import feeds_a_discontinuity, is_normal, is_ordinary_bias
from rowcast.passes.rewrite import Replacement, pattern, pattern_pass


def weight_axes(product: Op, side: int) -> dict[int, int]:
    """For each axis of a product's result that one operand runs along, the operand's axis."""
    rank = len(read.shape_of(product.operands[side]))
    result_rank = len(read.shape_of(product.result))
    if product.name == "dsp.convolution":
        return {rank - 1: rank - 1} if side else {0: 0}
    name = ("lhs", "rhs")[side]
    batching = read.attribute(product, f"{name}_batching")
    free = free_axes(rank, batching, read.attribute(product, f"{name}_contracting"))
    first = result_rank - len(free) if side else len(batching)
    return dict(enumerate(batching)) | dict(enumerate(free, first))


def scaled_product(value: Value, scale: Array) -> Tensor | None:
    """A product times a constant, as the product with other weights."""
    product = sole_producer(value, *PRODUCTS)
    if product is None:
        return None
    operands = operands_of(product)
    varying = [axis for axis, extent in enumerate(scale.shape) if extent > 1]
    for side, weights in enumerate(operands):
        places = weight_axes(product, side)
        if weights.array is None or weights.dtype != F32 or not set(varying) <= places.keys():
            continue
        if sole_producer(product.operands[side], "dsp.constant") is None:
            continue
        axes = [places[axis] for axis in varying]
        factor = build.broadcast_in_dim(scale.squeeze(), weights.shape, axes)
        if weights.splat is None and _keeps_range(weights, folded := weights * factor):
            operands[side] = folded
            with build.layer(read.layer_of(product)):
                return rebuilt(product, *operands)
    return None


def _keeps_range(weights: Tensor, scaled: Tensor) -> bool:
    """Whether scaling made no weight overflow, and no normal one underflow."""
    if weights.array is None or scaled.array is None or not _is_finite(scaled):
        return False
    tiny = np.finfo(F32).tiny
    return not np.any((abs(scaled.array) < tiny) & (abs(weights.array) >= tiny))


def _is_finite(tensor: Tensor) -> bool:
    return tensor.array is not None and bool(np.isfinite(compact(tensor.array)).all())


def _biased(outer: Mixed) -> Mixed | None:
    """The `product + bias` that an op applies its constant to, if the two may be joined."""
    total = split_constant(sole_producer(outer.variable, "dsp.add"))
    product = total and read.producer(total.variable, *PRODUCTS)
    if total is None or product is None:
        return None
    if outer.constant.dtype != F32 or not is_ordinary_bias(total.array, product):
        return None
    return total if joins_without_growing(total.array, outer.array) else None


def _scaling(op: Op) -> Mixed | None:
    """A multiplication by a constant, or a division by one, as a multiplication."""
    if op.name == "dsp.multiply":
        return split_constant(op)
    divisor = Tensor.of(op.operands[1])
    if divisor.dtype != F32 or divisor.array is None:
        return None
    factor = 1 / divisor
    if factor.array is None or not is_normal(factor.array):
        return None
    return Mixed(op.operands[0], factor, compact(factor.array))


@pattern("dsp.multiply", "dsp.divide")
def scale_into_weights(op: Op) -> Replacement | None:
    """(x @ w + b) * c = x @ (w * c) + b * c."""
    scaling = _scaling(op)
    if scaling is None:
        return None
    biased = _biased(scaling)
    source = (biased or scaling).variable
    if read.producer(source, *PRODUCTS) is None or feeds_a_discontinuity(op.result):
        return None
    if biased is None:
        return scaled_product(source, scaling.array)
    bias = biased.constant * scaling.constant
    product = scaled_product(source, scaling.array) if _is_finite(bias) else None
    return None if product is None else product + bias


@pattern("dsp.add")
def merge_biases(op: Op) -> Replacement | None:
    """(x @ w + b) + c = x @ w + (b + c)."""
    outer = split_constant(op)
    inner = outer and _biased(outer)
    if outer is None or inner is None or feeds_a_discontinuity(op.result):
        return None
    if not is_ordinary_bias(outer.array, inner.variable.owner):
        return None
    return build.add(inner.variable, inner.constant + outer.constant)


@pattern("dsp.convolution")
def pad_into_convolution(op: Op) -> Replacement | None:
    """Zeros around a convolution's input are its own padding."""
    padding = read.producer(op.operands[0], "dsp.pad")
    if padding is None or splat_of(padding.operands[1]) != 0:
        return None
    outer, found = read.parameters(padding), read.parameters(op)
    edges = {edge: np.maximum(outer[edge][1:-1], 0) for edge in ("low", "high")}
    if not any(widths.any() for widths in edges.values()):
        return None
    low, high = (np.subtract(outer[edge], np.pad(edges[edge], 1)) for edge in ("low", "high"))
    source = Tensor.of(padding.operands[0])
    if min(*low, *high) < 0:
        return None
    rest = build.pad(source, low.tolist(), high.tolist(), 0, outer["interior"])
    return rebuilt(op, rest, op.operands[1], **{edge: found[edge] + edges[edge] for edge in edges})


@pattern("dsp.dot_general")
def transpose_into_weights(op: Op) -> Replacement | None:
    """flatten(transpose(x)) @ w = flatten(x) @ w', where w' has its rows in x's order."""
    flat = read.producer(op.operands[0], "dsp.reshape")
    view = flat and read.producer(flat.operands[0], "dsp.transpose")
    (x, weights), found = operands_of(op), read.parameters(op)
    if not view or found["lhs_contracting"] != (x.ndim - 1,) or found["rhs_batching"]:
        return None
    if sole_producer(op.operands[1], "dsp.constant") is None:
        return None
    source, permutation = Tensor.of(view.operands[0]), read.attribute(view, "permutation")
    first = next(axis for axis in range(source.ndim + 1) if permutation[axis : axis + 1] != (axis,))
    if x.shape[-1] % math.prod(source.shape[first:]):
        return None
    moved = read.shape_of(view.result)[first:]
    order = [0, *(axis + 1 for axis in inverse(permutation[first:]))]
    rows = np.arange(x.shape[-1], dtype=np.int32).reshape(-1, *moved).transpose(order).reshape(-1)
    reordered = build.take(weights, rows, found["rhs_contracting"][0])
    return rebuilt(op, source.reshape(x.shape), reordered)


@pattern("dsp.convolution")
def drop_idle_taps(op: Op) -> Replacement | None:
    """On a short input, the outer taps of a filter may see nothing but padding."""
    (x, w), found = operands_of(op), read.parameters(op)
    if w.array is None or not any(found["low"] + found["high"]):
        return None
    taps, low, high = [], [], []
    for axis, places in enumerate(read.shape_of(op.result)[1:-1]):
        dilation, edge, size = found["dilations"][axis], found["low"][axis], w.shape[axis]
        travel = (places - 1) * found["strides"][axis]
        first = max(-((travel - edge) // dilation), 0)
        last = min((edge + x.shape[axis + 1] - 1) // dilation, size - 1)
        taps.append(slice(first, max(first, last + 1)))
        low.append(edge - first * dilation)
        high.append(found["high"][axis] - (size - 1 - last) * dilation)
    used = w[tuple(taps)]
    if used.size in (0, w.size) or not _is_finite(w):
        return None
    found.update(low=low, high=high)
    return build.convolution(x, used, **found)


@pattern("dsp.negate")
def sign_into_weights(op: Op) -> Replacement | None:
    """-(x @ w) = x @ -w, but for the sign of a zero."""
    if read.producer(op.operands[0], *PRODUCTS) is None or feeds_a_discontinuity(op.result):
        return None
    return scaled_product(op.operands[0], np.asarray(-1, F32))


PATTERNS = (
    scale_into_weights,
    sign_into_weights,
    merge_biases,
    pad_into_convolution,
    drop_idle_taps,
    transpose_into_weights,
)
FOLD_WEIGHTS = pattern_pass(
    "fold-weights",
    "Fold batch norms, scales and padding into the products beside them.",
    (*simplify.PATTERNS, *PATTERNS),
)
