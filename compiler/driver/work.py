"""The arithmetic that a model asks for, layer by layer, counted on its tensor IR.

It is the numerator of "share of the peak". Cycles never come from here.
"""

from collections.abc import Iterator
from math import prod

from mlir import ir

from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.dialects.types import I8, ElementType
from rowcast.driver.operators import is_half_of_int16, operators_of
from rowcast.intrinsics.metadata import Metadata, Product
from rowcast.options import Options
from rowcast.passes.graph.match import PRODUCTS, splat_of
from rowcast.passes.precision.products import matches
from rowcast.support.precisions import Precision


def describe_work(module: ir.Module, options: Options) -> Metadata:
    """A layer is rated at the precision that was asked for, even where it has kept a wider one."""

    def as_asked(product: Product) -> Product:
        named = [
            name for glob, name in options.layer_precision.items() if matches(product.layer, glob)
        ]
        bits = Precision([options.precision, *named][-1]).activation_bits
        return product._replace(element_bytes=min(product.element_bytes, bits // 8))

    products = list(map(as_asked, products_of(module)))
    return Metadata(products, weight_bytes(module), operators=operators_of(module))


def products_of(module: ir.Module) -> list[Product]:
    return list(_products(read.body_of(read.function_named(module)), times=1, always=True))


def _products(block: ir.Block, times: int, always: bool) -> Iterator[Product]:
    """A `while` counts as one trip, as its true count is not known until it runs."""
    for op in read.ops_in(block):
        if op.name in PRODUCTS and (size := _element_bytes(op)):
            macs = times * read.type_of(op.result).size * _depth(op)
            yield Product(read.layer_of(op), macs, size, always)
        elif op.name == "scf.for":
            yield from _products(read.body_of(op), times * read.trip_count(op), always)
        else:
            for inner in read.blocks_of(op):
                yield from _products(inner, times, always=False)


def _element_bytes(product: read.Op) -> int:
    """0 for a product that only helps another: a zero point's sum, or the low byte of an int16."""
    if read.dtype_of(product.result).kind == "f":
        return max(read.dtype_of(operand).itemsize for operand in product.operands)
    x, weights = product.operands
    if splat_of(weights) is not None:
        return 0
    if is_half_of_int16(product):
        return 2 if read.dtype_of(x) == I8 else 0
    return read.dtype_of(x).itemsize


def _depth(op: read.Op) -> int:
    """The number of products in each element of the result."""
    left, right = (read.shape_of(operand) for operand in op.operands)
    if op.name == "dsp.convolution":
        return prod(right[:-1])
    return prod(left[axis] for axis in read.attribute(op, "lhs_contracting"))


def weight_bytes(module: ir.Module) -> int:
    """The bytes of constants that a call must read: of a table, only the rows it looks up."""
    total = 0
    for op in read.walk(module):
        if op.name == "dsp.constant" and (array := read.constant_of(op.result)) is not None:
            users = read.users(op.result)
            needed = compact(array).nbytes
            if array.dtype == I8 and all(user.name in PRODUCTS for user in users):
                needed = ElementType.I4.nbytes(needed) if ElementType.I4.holds(array) else needed
            if all(user.name == "dsp.gather" and user.operands[0] == op.result for user in users):
                needed = min(needed, sum(read.type_of(user.result).nbytes for user in users))
            total += needed
    return total
