"""Identities of reductions, and of products that sum nothing."""

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp.products import free_axes
from rowcast.dialects.read import Op
from rowcast.passes.graph.match import operands_of, rebuilt, sole_producer
from rowcast.passes.rewrite import Replacement, pattern


@pattern("dsp.reduce")
def reduce_nothing(op: Op) -> Replacement | None:
    """A reduction of single elements is a reshape."""
    source, result = read.type_of(op.operands[0]), read.type_of(op.result)
    return build.reshape(op.operands[0], result.shape) if source.size == result.size else None


@pattern("dsp.reduce")
def reduce_twice(op: Op) -> Replacement | None:
    """sum(sum(x, a), b) = sum(x, a and b)."""
    inner = sole_producer(op.operands[0], "dsp.reduce")
    if inner is None or read.attribute(inner, "kind") != read.attribute(op, "kind"):
        return None
    first = read.attribute(inner, "dimensions")
    kept = free_axes(len(read.shape_of(inner.operands[0])), first, ())
    both = sorted([*first, *(kept[axis] for axis in read.attribute(op, "dimensions"))])
    return rebuilt(op, inner.operands[0], dimensions=both)


@pattern("dsp.reduce_window")
def whole_window(op: Op) -> Replacement | None:
    """Windows that span their axes are a plain reduction, of a slice if they also stride."""
    x, found = Tensor.of(op.operands[0]), read.parameters(op)
    spanned = [axis for axis, size in enumerate(found["window"]) if size > 1]
    if any(found["window"][axis] != x.shape[axis] for axis in spanned):
        return None
    strides = [1 if axis in spanned else step for axis, step in enumerate(found["strides"])]
    sampled = build.strided_slice(x, [0] * x.ndim, x.shape, strides)
    return build.reduce(sampled, found["kind"], spanned, keepdims=True)


@pattern("dsp.dot_general")
def product_without_sum(op: Op) -> Replacement | None:
    """A product that contracts one element is an elementwise multiplication."""
    (lhs, rhs), found = operands_of(op), read.parameters(op)
    widens = {lhs.dtype, rhs.dtype} != {found["dtype"]}
    if widens or any(lhs.shape[i] != 1 for i in found["lhs_contracting"]):
        return None
    shape, batch = read.shape_of(op.result), len(found["lhs_batching"])
    factors, position = [], batch
    for x, side in ((lhs, "lhs"), (rhs, "rhs")):
        batching, contracting = found[f"{side}_batching"], found[f"{side}_contracting"]
        free = free_axes(x.ndim, batching, contracting)
        ordered = build.transpose(x, batching + free + contracting)
        kept = ordered.reshape(ordered.shape[: batch + len(free)])
        axes = [*range(batch), *range(position, position + len(free))]
        factors.append(build.broadcast_in_dim(kept, shape, axes))
        position += len(free)
    return factors[0] * factors[1]


PATTERNS = (reduce_nothing, reduce_twice, whole_window, product_without_sum)
