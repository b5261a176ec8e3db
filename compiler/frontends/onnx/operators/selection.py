"""Operators whose result has a size that depends on the data."""

import math

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import I32
from rowcast.frontends.composites import indexing, selection
from rowcast.frontends.composites.suppression import Suppression
from rowcast.frontends.onnx.node import Node, operator


@operator("Compress")
def compress(node: Node, x: Tensor, condition: Tensor) -> Tensor:
    chosen = selection.positions_of(condition, node.name)
    x, axis = (x.reshape(-1), 0) if node.get("axis") is None else (x, node["axis"])
    return indexing.take(x, indexing.checked_indices(chosen, x.shape[axis], node.label), axis)


@operator("NonZero")
def non_zero(node: Node, x: Tensor) -> Tensor:
    return selection.non_zero(x, node.name).T


@operator("Unique")
def unique(node: Node, x: Tensor) -> list[Tensor]:
    x, axis = (x.reshape(-1), 0) if node.get("axis") is None else (x, node["axis"])
    items = b.moveaxis(x, axis, 0)
    rows = items.reshape(items.shape[0], math.prod(items.shape[1:]))
    firsts, inverse, counts = selection.unique(rows, bool(node["sorted"]), node.name)
    return [indexing.take(x, firsts, axis), firsts, inverse, counts]


@operator("NonMaxSuppression", in_fp32=True)
def non_max_suppression(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least_score: Tensor | None = None,
) -> Tensor:
    if node.get("center_point_box"):
        centres, halves = boxes[..., :2], boxes[..., 2:] / 2
        boxes = b.concatenate([centres - halves, centres + halves], -1)
    limit = b.constant(0) if most is None else b.as_indices(most).reshape(())
    steps = 1 << 31 if limit.array is None else max(int(limit.array), 0)
    counts = b.full(scores.shape, True) if least_score is None else scores > least_score.reshape(())
    threshold = 0.0 if overlap is None else overlap.reshape(())
    picks, _ = Suppression(threshold).pick(boxes[:, None], scores, counts, steps)
    if picks.size == 0:
        return b.zeros((0, 3), I32)
    places = selection.non_zero((picks >= 0) & (b.iota(picks.shape, -1) < limit), node.name)
    return b.concatenate([places[:, :2], indexing.gather_nd(picks, places)[:, None]], 1)
