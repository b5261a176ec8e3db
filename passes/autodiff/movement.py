"""Derivatives of the ops that move data. Each moves the gradient back the same way."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import Shape
from rowcast.passes.autodiff.elementwise import Derivative, Gradients
from rowcast.support.errors import UnsupportedError


def _broadcast(g: Tensor, y: Tensor, x: Tensor, shape: Shape, dimensions: Shape) -> Gradients:
    kept = [axis for axis, size in zip(dimensions, x.shape, strict=True) if size == shape[axis]]
    total = g.sum([axis for axis in range(len(shape)) if axis not in kept])
    return [total.transpose([sorted(kept).index(axis) for axis in kept]).reshape(x.shape)]


def unslice(g: Tensor, shape: Shape, starts: Shape, strides: Shape) -> Tensor:
    """Zeros of `shape`, with `g` where a slice would take it from."""
    spans = (np.array(g.shape, int) - 1) * strides + 1
    return b.pad(g, starts, list(shape - spans - starts), 0, [stride - 1 for stride in strides])


def _slice(
    g: Tensor, y: Tensor, x: Tensor, starts: Shape, limits: Shape, strides: Shape
) -> Gradients:
    return [unslice(g, x.shape, starts, strides)]


def _pad(
    g: Tensor, y: Tensor, x: Tensor, fill: Tensor, low: Shape, high: Shape, interior: Shape
) -> Gradients:
    inner = b.pad(g, [-width for width in low], [-width for width in high])
    taken = b.strided_slice(inner, [0] * x.ndim, inner.shape, [gap + 1 for gap in interior])
    is_fill = b.pad(b.full(x.shape, False), low, high, True, interior)
    return taken, b.where(is_fill, g, 0).sum()


def _concatenate(g: Tensor, y: Tensor, first: Tensor, second: Tensor, dimension: int) -> Gradients:
    return b.split(g, [first.shape[dimension], second.shape[dimension]], dimension)


def _update(
    g: Tensor, y: Tensor, x: Tensor, update: Tensor, start: Tensor, dimension: int
) -> Gradients:
    taken = b.dynamic_slice(g, start, update.shape[dimension], dimension)
    cleared = b.dynamic_update_slice(g, b.zeros(update.shape, g.dtype), start, dimension)
    return cleared, taken, None


def _gather(g: Tensor, y: Tensor, x: Tensor, indices: Tensor, axis: int) -> Gradients:
    rows = b.moveaxis(g.reshape(*x.shape[:axis], indices.size, *x.shape[axis + 1 :]), axis, 0)
    places = b.clip(indices.reshape(indices.size), 0, x.shape[axis] - 1)
    total = b.scatter(b.zeros((x.shape[axis], *rows.shape[1:]), g.dtype), places, rows, "add")
    return b.moveaxis(total, 0, axis), None


def _scatter(
    g: Tensor, y: Tensor, x: Tensor, indices: Tensor, updates: Tensor, combine: str
) -> Gradients:
    if combine not in ("add", "replace"):
        raise UnsupportedError(f"a scatter that combines by {combine} cannot be differentiated")
    counts = (indices >= 0) & (indices < x.shape[0])
    kept = g
    if combine == "replace":
        order = b.iota(indices.shape)
        last = b.scatter(b.full(x.shape[:1], -1, np.int32), indices, order)
        counts &= b.take(last, indices) == order
        kept = b.scatter(g, indices, b.zeros(updates.shape, g.dtype))
    return kept, None, b.where(counts.reshape(-1, *[1] * (x.ndim - 1)), b.take(g, indices), 0)


RULES: dict[str, Derivative] = {
    "reshape": lambda g, y, x, shape: [g.reshape(x.shape)],
    "transpose": lambda g, y, x, permutation: [g.transpose(np.argsort(permutation).tolist())],
    "reverse": lambda g, y, x, dimensions: [b.flip(g, dimensions)],
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "pad": _pad,
    "concatenate": _concatenate,
    "dynamic_update_slice": _update,
    "gather": _gather,
    "scatter": _scatter,
}
