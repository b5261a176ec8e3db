"""Adds a long sum in blocks, for code that has no lanes to spread it over.

One fp32 accumulator that takes a million like terms ends a percent off, as each is rounded to the
last place of the total so far.
"""

from math import prod

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Op
from rowcast.dialects.types import F32
from rowcast.passes.rewrite import Replacement, pattern, pattern_pass

_MOST_TERMS = 1024
"""Equal terms, which are the worst case, then leave a sum wrong by about one part in 100,000."""
_BLOCK = 256


@pattern("dsp.reduce")
def in_blocks(op: Op) -> Replacement | None:
    """sum(x) = sum(sum of each whole block) + sum(the rest), along the longest axis first."""
    x, axes = Tensor.of(op.operands[0]), read.attribute(op, "dimensions")
    is_long = prod(x.shape[axis] for axis in axes) > _MOST_TERMS
    if not is_long or x.dtype != F32 or read.attribute(op, "kind") != "add":
        return None
    axis = max(axes, key=lambda each: x.shape[each])
    block = min(x.shape[axis], _BLOCK)
    count, rest = divmod(x.shape[axis], block)
    whole = build.slice_axis(x, axis, 0, count * block)
    blocks = whole.reshape(*x.shape[:axis], count, block, *x.shape[axis + 1 :])
    total = blocks.sum(axis + 1).sum(axes)
    return total + build.slice_axis(x, axis, -rest, None).sum(axes) if rest else total


SPLIT_SUMS = pattern_pass(
    "split-sums", "Add a long sum in blocks, so that scalar code does not drift.", [in_blocks]
)
