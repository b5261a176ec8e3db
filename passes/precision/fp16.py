"""Gives products fp16 operands. They still sum in fp32, and their tails stay fp32."""

from collections.abc import Container, Sequence

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Value
from rowcast.dialects.types import F16, F32
from rowcast.passes.precision.narrow import just_after, narrowed
from rowcast.passes.precision.products import Product


def to_fp16(products: Sequence[Product], delicate: Container[Value]) -> None:
    """`delicate` holds the values that only the products themselves may see rounded."""
    halves: dict[Value, Tensor] = {}
    for product in products:
        for side, value in enumerate(list(product.op.operands)):
            if value not in halves:
                halves[value] = narrowed(value, lambda part, _: part.astype(F16))
            with build.before(product.op):
                product.op.operands[side] = build.value_of(halves[value])
    for value, half in halves.items():
        if value not in delicate and half.value is not None:
            _share(value, half.value)


def _share(value: Value, half: Value) -> None:
    """Let residual sums read the fp16 copy too, if the fp32 one then need not be stored."""
    conversion = read.producer(half, "dsp.convert")
    if conversion is None or read.producer(value) is None:
        return
    readers = [reader for reader in read.users(value) if reader != conversion]
    if readers and all(reader.name == "dsp.add" for reader in readers):
        with just_after(half).active():
            widened = build.value_of(build.convert(half, F32))
        for reader in readers:
            reader.replace_uses_of_with(value, widened)
