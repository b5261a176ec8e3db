"""Non-maximum suppression. A box is two opposite corners, and equal scores keep their order."""

from dataclasses import dataclass

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Operand, Tensor
from rowcast.dialects.sizes import highest
from rowcast.dialects.types import I32
from rowcast.frontends.composites.indexing import take_along_axis
from rowcast.frontends.composites.ranking import argmax, top_k


@dataclass(frozen=True)
class Suppression:
    """What a picked box does to the others, by its intersection over union with each."""

    overlap: Operand
    """More than this drops a box."""
    drops_equal: bool = False
    sigma: float = 0.0
    """Above 0, the scores of the boxes that stay decay, as a Gaussian of the overlap."""
    least_score: Operand = -np.inf
    """A score that decays to this drops its box."""

    def pick(
        self, boxes: Tensor, scores: Tensor, is_candidate: Tensor, most: int
    ) -> tuple[Tensor, Tensor]:
        """[..., most] indices, best first and then -1, and their scores, and then 0.

        `boxes` is [..., n, 4], and broadcasts to the scores, [..., n].
        """
        lows, highs = (end(boxes[..., :2], boxes[..., 2:]) for end in (b.minimum, b.maximum))
        sides = [b.broadcast_to(x[..., at], scores.shape) for x in (lows, highs) for at in (0, 1)]

        def pick_next(step: Tensor, carried: list[Tensor]) -> list[Tensor]:
            picks, tops, remains, *decayed = carried
            now = decayed[0] if decayed else scores
            top = b.where(remains, now, -np.inf).max(-1, keepdims=True)
            best = argmax((remains & (now == top)).astype(I32), -1, keepdims=True)
            is_found = remains.any(-1, keepdims=True)
            picks = b.dynamic_update_slice(picks, b.where(is_found, best, -1), step, -1)
            tops = b.dynamic_update_slice(tops, b.where(is_found, top, 0), step, -1)
            shared = _overlap(sides, [take_along_axis(side, best, -1) for side in sides])
            drops = shared >= self.overlap if self.drops_equal else shared > self.overlap
            remains &= ~drops & (b.iota(scores.shape, -1) != best)
            if not decayed:
                return [picks, tops, remains]
            now *= b.exp(shared * shared * (-0.5 / self.sigma))
            return [picks, tops, remains & (now > self.least_score), now]

        steps = min(most, highest(scores.shape[-1]))
        shape = (*scores.shape[:-1], steps)
        start = [b.full(shape, -1, I32), b.zeros(shape), is_candidate, *[scores] * (self.sigma > 0)]
        picks, tops, *_ = b.for_loop(steps, pick_next, start)
        return picks, tops


def best_of_classes(picks: Tensor, scores: Tensor, most: int) -> tuple[Tensor, Tensor, Tensor]:
    """Merges [..., classes, n] picks. Gives `most` boxes, classes and scores, then -1, 0 and 0."""
    each, shape = picks.shape[-1], (*picks.shape[:-2], picks.shape[-2] * picks.shape[-1])
    ranked = b.where(picks >= 0, scores, -np.inf).reshape(shape)
    tops, places = top_k(ranked, min(most, shape[-1]))
    boxes = take_along_axis(picks.reshape(shape), places, -1)
    classes, tops = (b.where(boxes >= 0, x, 0) for x in (places / each, tops))
    return b.pad_to(boxes, most, -1), b.pad_to(classes, most), b.pad_to(tops, most)


def _overlap(first: list[Tensor], second: list[Tensor]) -> Tensor:
    """Boxes are four tensors: the low end on both axes, then the high. 0 if one has no area."""
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)]
    height, width = (
        b.relu(b.minimum(first[at + 2], second[at + 2]) - b.maximum(first[at], second[at]))
        for at in (0, 1)
    )
    shared = height * width
    return b.where((areas[0] > 0) & (areas[1] > 0), shared / (areas[0] + areas[1] - shared), 0)
