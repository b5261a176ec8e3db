"""Decides which tensors are computed inside the kernels that use them."""

from math import prod

from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.dsp import ELEMENTWISE, OPS, Group
from rowcast.dialects.read import Op, Value
from rowcast.passes.graph.match import PRODUCTS
from rowcast.passes.graph.rounding import swallows_terms
from rowcast.passes.kernels.lazy_tensor import LazyTensor

# A kernel takes a register for each operand, and its body must be scheduled.
_MOST_LEAVES, _MOST_NODES = 8, 60
# What `expand-math` will make of one op, in nodes of that count.
_EXPANDED_NODES = 12
# With fewer results side by side than this, the lanes of a reduction hold its terms instead.
_FEWEST_IN_LANES = 8


def used_by_one_kernel(block: ir.Block) -> set[Value]:
    """The values that may stay unstored without being computed twice.

    Such a value has one use, or only elementwise users whose results all flow into one op.
    A product is stored before a huge constant is added, as a kernel would start its sum from that.
    """
    sinks: dict[Op, Op] = {}
    unstored = set()
    for op in reversed(read.ops_in(block)):
        sinks[op] = op
        if len(op.results) != 1:
            continue
        users = read.users(op.result)
        if not all(user in sinks for user in users):
            continue
        if op.name in PRODUCTS and any(swallows_terms(user, op) for user in users):
            continue
        if all(user.name in ELEMENTWISE for user in users) and len({sinks[u] for u in users}) == 1:
            sinks[op] = sinks[users[0]]
            unstored.add(op.result)
        elif len(users) <= 1:
            unstored.add(op.result)
    return unstored


def is_full(tensor: LazyTensor) -> bool:
    ops = (OPS.get(f"dsp.{node.op}") for node in tensor.body)
    size = sum(_EXPANDED_NODES if op and op.group is Group.EXPANDED else 1 for op in ops)
    return len(tensor.leaves) > _MOST_LEAVES or size > _MOST_NODES


def leaves_lanes_empty(tensor: LazyTensor) -> bool:
    """Whether a reduction gives few results a vector, so that a costly tail is better apart."""
    if not tensor.reduced or prod(tensor.shape) < 4:
        return False
    for leaf in tensor.leaves:
        nearest = min((abs(stride) for stride in leaf.reduced if stride), default=0)
        side_by_side = prod(
            extent
            for extent, stride in zip(tensor.axes, leaf.strides, strict=True)
            if stride and nearest and (leaf.view.is_constant or abs(stride) < nearest)
        )
        if side_by_side >= _FEWEST_IN_LANES:
            return False
    return True
