"""Proves that kernels and transfers stay inside their buffers.

Each access of a kernel must lie within its operand's memref, and each view within its buffer, at
every trip of the loops around it. An index that is loaded at run time counts as 0: the kernel that
makes it clamps it. A bare pointer, which vector code takes, is not followed.
"""

from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.dsp.definition import require
from rowcast.dialects.indexing import Layout, read_map
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import ShapeError, from_mlir


def check_access(op: Op) -> None:
    """Of a `dspk.read` or a `dspk.write`."""
    require(op.parent.name == "dspk.kernel", "it must stand in a dspk.kernel")
    is_read = op.name == "dspk.read"
    element, operand = (op.result, op.operands[0]) if is_read else list(op.operands)[:2]
    extents, layout = read.attribute(op.parent, "extents"), Layout.of(operand.type)
    require(min(extents, default=1) > 0, "a loop must have 1 trip or more")
    indexing = read_map(op.attributes["map"], len(extents))
    require(len(indexing) == len(layout.sizes), f"the map needs a result for each axis of {layout}")
    require(read.dtype_of(element) == layout.dtype, f"its element is not one of {layout}")
    has_symbol = any(term.loop is None for terms in indexing for term in terms)
    require(len(op.operands) == 2 - is_read + has_symbol, "a map's symbol goes with an index")
    for axis, (terms, size) in enumerate(zip(indexing, layout.sizes, strict=True)):
        moves = [term.factor * term.largest(extents) for term in terms]
        low, high = sum(min(move, 0) for move in moves), sum(max(move, 0) for move in moves)
        if low < 0 or high >= (1 if size is None else size):
            raise ShapeError(f"it reaches index {low or high} along axis {axis} of {layout}")


def check_view(op: Op) -> None:
    buffer, *counts = op.operands
    offset, steps = read.attribute(op, "offset"), read.attribute(op, "steps")
    require(len(steps) == len(counts), "it needs a step for each count")
    if not isinstance(op.result.type, ir.MemRefType):
        return
    span, size = Layout.of(op.result.type).byte_span(), from_mlir(buffer.type).nbytes
    moves = [step * _largest(count) for step, count in zip(steps, counts, strict=True)]
    low = offset + span.start + sum(min(move, 0) for move in moves)
    high = offset + span.stop + sum(max(move, 0) for move in moves)
    if span and (low < 0 or high > size):
        raise ShapeError(f"it reaches bytes {low:,} to {high:,} of a buffer of {size:,}")


def check_transfer(op: Op) -> None:
    source, target = (Layout.of(operand.type) for operand in op.operands)
    require(source.sizes == target.sizes and None not in source.sizes, "the shapes must be equal")
    for side in (source, target):
        has_runs = side.dtype.itemsize == 1 and side.strides[-1:] == (1,)
        require(has_runs and len(side.sizes) <= 3, "it moves runs of bytes, along up to two axes")


def _largest(count: Value) -> int:
    owner = count.owner
    if not isinstance(owner, ir.Block) or owner.owner.operation.name != "scf.for":
        return 0
    bound = read.producer(owner.owner.operands[1], "arith.constant")
    return max(read.attribute(bound, "value") - 1, 0) if bound else 0


CHECKS = {
    "dspk.read": check_access,
    "dspk.write": check_access,
    "dspk.view": check_view,
    "dspk.transfer": check_transfer,
}
