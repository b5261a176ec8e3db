"""Restates an op so that it handles several sets of operands at once, along a new first axis."""

from collections.abc import Sequence

from rowcast.dialects import read
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp import ELEMENTWISE
from rowcast.dialects.read import Op
from rowcast.passes.graph.match import rebuilt

BATCHABLE = ELEMENTWISE | {
    f"dsp.{name}"
    for name in ("reshape", "transpose", "slice", "concatenate", "broadcast_in_dim", "reverse")
}
WINDOWS = frozenset({"dsp.dynamic_slice", "dsp.dynamic_update_slice"})
"""These can be batched if all share one start, which is then given as it is."""


def batched(op: Op, operands: Sequence[Tensor]) -> Tensor:
    """Takes the ops of `BATCHABLE` and `WINDOWS`, `reduce` and `dot_general`."""
    count, found = operands[0].shape[0], read.parameters(op)
    leading = {"starts": 0, "limits": count, "strides": 1, "shape": count}
    for name, item in found.items():
        if name in leading:
            found[name] = (leading[name], *item)
        elif name == "dimension":
            found[name] = item + 1
        elif isinstance(item, tuple):
            shifted = tuple(axis + 1 for axis in item)
            is_listed = op.name in ("dsp.transpose", "dsp.broadcast_in_dim") or "batching" in name
            found[name] = (0, *shifted) if is_listed else shifted
    return rebuilt(op, *operands, **found)
