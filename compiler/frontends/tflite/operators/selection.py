"""Operators that choose by the data: detections, and the positions of flags and distinct values."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I32
from rowcast.frontends.composites import selection
from rowcast.frontends.composites.ranking import top_k
from rowcast.frontends.composites.suppression import Suppression, best_of_classes
from rowcast.frontends.tflite.fixed_point import dequantise
from rowcast.frontends.tflite.model import custom
from rowcast.frontends.tflite.node import Node, moves

_DETECTIONS_PER_CLASS = 100
"""LiteRT's default."""


@moves("WHERE")
def _where(node: Node, flags: Tensor) -> Tensor:
    return selection.non_zero(flags, node.unique_name).astype(node.dtype)


@moves("UNIQUE")
def _unique(node: Node, x: Tensor) -> list[Tensor]:
    node.operator.options.ignore("idx_out_type")
    firsts, inverse, _ = selection.unique(x[:, None], False, node.unique_name)
    return [b.take(x, firsts), inverse.astype(node.outputs[1].dtype)]


@moves("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def _suppress(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor,
    overlap: Tensor,
    least: Tensor,
    sigma: Tensor | None = None,
) -> list[Tensor]:
    length, least = node.number(most, "count"), least.reshape(())
    width = 0 if sigma is None else node.number(sigma, "sigma")
    rule = Suppression(overlap.reshape(()), True, width, least)
    picks, tops = rule.pick(boxes, scores, scores > least, length)
    indices, count = b.pad_to(b.relu(picks), length), (picks >= 0).astype(I32).sum()
    return [indices, count] if sigma is None else [indices, b.pad_to(tops, length), count]


@moves(custom("TFLite_Detection_PostProcess"))
def _detections(node: Node, *operands: Tensor) -> list[Tensor]:
    """Boxes, classes, scores and the count. The entries past the count are zeros."""
    offsets, scores, anchors = (
        dequantise(x, info.quantisation) if info and info.quantisation else x
        for x, info in zip(operands, node.inputs, strict=True)
    )
    classes, most = node.option("num_classes"), node.option("max_detections")
    if offsets.shape[0] != 1 or scores.shape[2] - classes not in (0, 1):
        b.refuse(f"one image with {classes} classes cannot have the scores {scores.type}")
    boxes, scores = _decoded(node, offsets[0], anchors), scores[0, :, -classes:]
    rule, least = Suppression(node.option("nms_iou_threshold")), node.option("nms_score_threshold")
    per_box = node.option("max_classes_per_detection")
    per_class = node.option("detections_per_class", _DETECTIONS_PER_CLASS)
    if node.option("use_regular_nms"):
        picked = rule.pick(boxes, scores.T, least <= scores.T, min(per_class, most))
        picks, labels, tops = best_of_classes(*picked, most)
        count = (picks >= 0).astype(F32).sum()
    else:
        best = scores.max(1)
        picks = b.pad_to(rule.pick(boxes, best, best >= least, most)[0], most, -1)
        count, kept = (picks >= 0).astype(F32).sum(), min(per_box, classes)
        tops, labels = (b.pad_to(x, per_box) for x in top_k(b.take(scores, picks), kept))
        picks = b.pad_to(b.broadcast_to(picks[:, None], (most, kept)), per_box, -1)
    picks = b.pad_to(picks.reshape(1, -1), most * per_box, -1)
    labels, tops = (
        b.where(picks >= 0, b.pad_to(x.astype(F32).reshape(1, -1), most * per_box), 0)
        for x in (labels, tops)
    )
    return [b.where(picks[..., None] >= 0, b.take(boxes, picks), 0), labels, tops, count[None]]


def _decoded(node: Node, offsets: Tensor, anchors: Tensor) -> Tensor:
    """Anchors are centres and sizes. An offset moves one by a share of its size, and scales it."""
    scales = np.array([node.option(f"{side}_scale") for side in "yxhw"], F32)
    rows, anchors = offsets.T[:4] / scales[:, None], anchors.T
    centres, halves = rows[:2] * anchors[2:] + anchors[:2], b.exp(rows[2:]) * anchors[2:] * 0.5
    return b.concatenate([centres - halves, centres + halves]).T
