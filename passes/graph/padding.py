"""Brings padding to one op that only adds elements."""

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.read import Op
from rowcast.passes.graph.match import operands_of, rebuilt, sole_producer
from rowcast.passes.graph.slices import cut
from rowcast.passes.rewrite import Replacement, pattern


@pattern("dsp.pad")
def crop_before_padding(op: Op) -> Replacement | None:
    """Negative padding is a slice."""
    (x, fill), found = operands_of(op), read.parameters(op)
    low, high = found["low"], found["high"]
    if not any(low + high + found["interior"]):
        return x
    if any(found["interior"]) or min(low + high) >= 0:
        return None
    axes = zip(low, high, x.shape, strict=True)
    box = [range(max(-before, 0), extent + min(after, 0)) for before, after, extent in axes]
    if not all(box):
        return build.broadcast_to(fill, read.shape_of(op.result))
    low, high = ([max(width, 0) for width in edge] for edge in (low, high))
    return build.pad(cut(x, box), low, high, fill)


@pattern("dsp.pad")
def pad_twice(op: Op) -> Replacement | None:
    """Two paddings with one fill add up."""
    inner = sole_producer(op.operands[0], "dsp.pad")
    if inner is None or inner.operands[1] != op.operands[1]:
        return None
    first, second = read.parameters(inner), read.parameters(op)
    if any(second["interior"]) or min(first["low"] + first["high"], default=0) < 0:
        return None
    low, high = (np.add(first[edge], second[edge]).tolist() for edge in ("low", "high"))
    return rebuilt(inner, *inner.operands, low=low, high=high)


PATTERNS = (crop_before_padding, pad_twice)
