"""Gives products fp16 operands. They still sum in fp32, and their tails stay fp32."""

from collections.abc import Container, Sequence
from functools import partial

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp.elementwise import overflow_message
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F16, F32
from rowcast.passes.precision.narrow import Box, just_after, narrowed
from rowcast.passes.precision.products import Product
from rowcast.passes.rewrite import Replacement, pattern, pattern_pass


def to_fp16(products: Sequence[Product], delicate: Container[Value], weights_only: bool) -> None:
    """`delicate` holds the values that only the products themselves may see rounded.

    With `weights_only`, run-time operands stay in fp32, where they cannot overflow.
    """
    halves: dict[Value, Tensor] = {}
    for product in products:
        for side, value in enumerate(list(product.op.operands)):
            if weights_only and product.weights(side) is None:
                continue
            if value not in halves:
                halves[value] = narrowed(value, partial(_rounded, product.layer))
            with build.before(product.op):
                product.op.operands[side] = build.value_of(halves[value])
    for value, half in halves.items():
        if value not in delicate and half.value is not None:
            _share(value, half.value)


def _rounded(reader: str, part: Tensor, _box: Box) -> Tensor:
    """With a check, unless the part was no wider than fp16 before."""
    widening = None if part.value is None else read.producer(part.value, "dsp.convert")
    source = read.dtype_of(widening.operands[0]) if widening else part.dtype
    if np.can_cast(source, F16):
        return part.astype(F16)
    return build.emit("narrow", part, reader=reader)


def _share(value: Value, half: Value) -> None:
    """Let residual sums read the fp16 copy too, if the fp32 one then need not be stored."""
    conversion = read.producer(half, "dsp.narrow", "dsp.convert")
    if conversion is None or read.producer(value) is None:
        return
    readers = [reader for reader in read.users(value) if reader != conversion]
    if readers and all(reader.name == "dsp.add" for reader in readers):
        with just_after(half).active():
            widened = build.value_of(build.convert(half, F32))
        for reader in readers:
            reader.replace_uses_of_with(value, widened)


@pattern("dsp.narrow")
def compare_infinities(op: Op) -> Replacement | None:
    """Rounding has overflowed where it changes whether an element is infinite."""
    wide = Tensor.of(op.operands[0])
    half = wide.astype(F16)
    overflowed = (abs(half.astype(F32)) >= np.inf) & (abs(wide) < np.inf)
    build.check(~overflowed.any(), overflow_message(read.attribute(op, "reader")))
    return half


EXPAND_NARROWING = pattern_pass(
    "expand-narrowing",
    "Check roundings to fp16 by comparing, for a target with no overflow flag.",
    (compare_infinities,),
)
