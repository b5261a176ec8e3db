"""Narrows a tensor where it is made, so that it is stored narrow and converted once."""

from collections.abc import Callable
from typing import TypeAlias

from mlir import ir

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Value
from rowcast.passes.graph.match import rebuilt

Box: TypeAlias = tuple[slice, ...]
Conversion: TypeAlias = Callable[[Tensor, Box], Tensor]
"""Narrows the part of a tensor that lies in a box."""

_DEEPEST = 16


def just_after(value: Value) -> build.Builder:
    """A builder at the place, and in the layer, where a value is made."""
    op = read.producer(value)
    if op is not None:
        return build.Builder(ir.InsertionPoint.after(op), op.location)
    return build.Builder(
        ir.InsertionPoint.at_block_begin(value.owner), read.users(value)[0].location
    )


def narrowed(value: Value, convert: Conversion, box: Box = (), depth: int = _DEEPEST) -> Tensor:
    """The parts of a concatenation are converted one by one, each in the kernel that makes it."""
    box = box or tuple(slice(0, extent) for extent in read.shape_of(value))
    joined = read.producer(value, "dsp.concatenate")
    if joined is None or depth == 0 or not read.has_one_use(value):
        with just_after(value).active():
            return convert(Tensor.of(value), box)
    axis, parts = read.attribute(joined, "dimension"), []
    start = box[axis].start
    for part in joined.operands:
        stop = start + read.shape_of(part)[axis]
        inside = (*box[:axis], slice(start, stop), *box[axis + 1 :])
        parts.append(narrowed(part, convert, inside, depth - 1))
        start = stop
    with just_after(value).active():
        return rebuilt(joined, *parts)
