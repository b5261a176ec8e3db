"""The arithmetic that a model asks for, layer by layer, counted on its tensor IR.

It is the numerator of "share of the peak". Cycles never come from here.
"""

from collections.abc import Iterator
from math import prod

from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.reports.metadata import Metadata, Product


def describe_work(module: ir.Module) -> Metadata:
    products = _products(read.body_of(read.function_named(module)), times=1, always=True)
    return Metadata(list(products), _weight_bytes(module))


def _products(block: ir.Block, times: int, always: bool) -> Iterator[Product]:
    """A `while` counts as one trip, as its true count is not known until it runs."""
    for op in read.ops_in(block):
        if op.name in ("dsp.dot_general", "dsp.convolution"):
            macs = times * read.type_of(op.result).size * _depth(op)
            yield Product(read.layer_of(op), macs, read.dtype_of(op.operands[0]).itemsize, always)
        elif op.name == "scf.for":
            yield from _products(read.body_of(op), times * read.trip_count(op), always)
        else:
            for inner in read.blocks_of(op):
                yield from _products(inner, times, always=False)


def _depth(op: read.Op) -> int:
    """The number of products in each element of the result."""
    left, right = (read.shape_of(operand) for operand in op.operands)
    if op.name == "dsp.convolution":
        return prod(right[:-1])
    return prod(left[axis] for axis in read.attribute(op, "lhs_contracting"))


def _weight_bytes(module: ir.Module) -> int:
    """The bytes of constants that a call must read: of a table, only the rows it looks up."""
    total = 0
    for op in read.walk(module):
        if op.name == "dsp.constant" and (array := read.constant_of(op.result)) is not None:
            users = read.users(op.result)
            needed = compact(array).nbytes
            if all(user.name == "dsp.gather" and user.operands[0] == op.result for user in users):
                needed = min(needed, sum(read.type_of(user.result).nbytes for user in users))
            total += needed
    return total
