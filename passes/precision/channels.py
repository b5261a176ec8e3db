"""How far the range seen in one channel can be trusted.

A channel that was quiet in a few samples may be loud in the next, so its range is widened toward
that of its neighbours: less, the more of it was seen. The parts of a concatenation are no
neighbours of one another.
"""

import itertools

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.dsp import ELEMENTWISE
from rowcast.dialects.read import Value
from rowcast.dialects.types import Array
from rowcast.passes.graph.layout import source_axes
from rowcast.passes.graph.match import REARRANGEMENTS, is_spread

_HALF_TRUST = 400
"""With this many independent values, a range lies midway to its neighbours', by ratio."""

_KEEP_AXES = ELEMENTWISE | {"dsp.pad", "dsp.reduce_window", "dsp.slice", "dsp.dynamic_slice"}
_DEEPEST = 16


def seams(value: Value, axis: int, depth: int = _DEEPEST) -> set[int]:
    """The places along an axis at which tensors were joined."""
    op = read.producer(value)
    if op is None or depth == 0:
        return set()
    source = next((operand for operand in op.operands if not is_spread(operand)), None)
    if op.name == "dsp.concatenate":
        left, right = (seams(part, axis, depth - 1) for part in op.operands)
        if read.attribute(op, "dimension") != axis:
            return left | right
        middle = read.shape_of(op.operands[0])[axis]
        return left | {middle} | {middle + place for place in right}
    if source is None:
        return set()
    if op.name in REARRANGEMENTS and axis in (places := source_axes(op)):
        return seams(source, places[axis], depth - 1)
    if op.name == "dsp.reduce":
        reduced = read.attribute(op, "dimensions")
        kept = [place for place in range(len(read.shape_of(source))) if place not in reduced]
        return seams(source, kept[axis], depth - 1)
    extent = read.shape_of(value)[axis]
    if op.name in _KEEP_AXES and read.shape_of(source)[axis : axis + 1] == (extent,):
        return seams(source, axis, depth - 1)
    return set()


def widened(bounds: Array, joins: set[int], evidence: float) -> Array:
    """The lows or the highs of the channels, each moved toward the extreme of its part."""
    trust, parts = evidence / (evidence + _HALF_TRUST), []
    for start, stop in itertools.pairwise([0, *sorted(joins), len(bounds)]):
        seen = bounds[start:stop].astype(np.float64)
        extreme = seen[np.abs(seen).argmax()]
        shares = np.where(seen == 0, 1, seen / (extreme or 1))
        parts.append(extreme * shares**trust)
    return np.concatenate(parts).astype(np.float32)
