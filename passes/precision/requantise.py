"""Shortens the tail between one int8 product and the next to a multiply-add and a conversion."""

from dataclasses import dataclass

import numpy as np

from rowcast.dialects import read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F32, I32, U8, Array
from rowcast.passes.graph.match import joins_without_growing, sole_producer, split_constant
from rowcast.passes.graph.rounding import is_normal
from rowcast.passes.graph.weights import scaled_product
from rowcast.passes.rewrite import Replacement, pattern


@dataclass(frozen=True)
class Affine:
    """source * factor + offset, which `ops` ops compute as they stand."""

    source: Value
    factor: Array
    offset: Array
    ops: int

    def rebuild(self) -> Tensor | None:
        scales, shifts = bool((self.factor != 1).any()), bool(self.offset.any())
        # Rounding to bytes follows, so an fp32 product may as well take the factor in its weights.
        result = scaled_product(self.source, self.factor.astype(F32)) if scales else None
        if result is None:
            if scales + shifts >= self.ops:
                return None
            result = Tensor.of(self.source)
            result = result * self.factor.astype(F32) if scales else result
        return result + self.offset.astype(F32) if shifts else result


def _absorb(line: Affine, op: Op, saturates: bool) -> Affine | None:
    """The same line from one op further back. A conversion that saturates stands in for clamps."""
    terms = split_constant(op)
    if terms is None or not joins_without_growing(terms.array, line.factor):
        return None
    source, constant = terms.variable, terms.array.astype(np.float64)
    if op.name == "dsp.divide":
        is_scaling = source == op.operands[0] and is_normal(terms.array)
        return (
            Affine(source, line.factor / constant, line.offset, line.ops + 1)
            if is_scaling
            else None
        )
    at_constant = constant * line.factor + line.offset
    if not np.isfinite(at_constant).all():
        return None
    if op.name == "dsp.add":
        return Affine(source, line.factor, at_constant, line.ops + 1)
    if op.name == "dsp.multiply":
        return Affine(source, line.factor * constant, line.offset, line.ops + 1)
    is_beyond = at_constant < 1 if op.name == "dsp.maximum" else at_constant >= 255
    if saturates and (is_beyond & (line.factor > 0)).all():
        return Affine(source, line.factor, line.offset, line.ops + 1)
    return None


def line_to(value: Value, saturates: bool, last: Op | None = None) -> Affine:
    """`last` is the op that makes the value, which then may have other uses."""
    line, op = Affine(value, np.ones(()), np.zeros(()), 0), last or _step_before(value)
    while op is not None and (longer := _absorb(line, op, saturates)) is not None:
        line = longer
        op = _step_before(line.source)
    return line


def _step_before(value: Value) -> Op | None:
    return sole_producer(
        value, "dsp.add", "dsp.multiply", "dsp.divide", "dsp.maximum", "dsp.minimum"
    )


@pattern("dsp.convert")
def merge_into_quantisation(op: Op) -> Replacement | None:
    """ui8(max(p * a + b, 0) * c + d) = ui8(p * ac + (bc + d))."""
    source = op.operands[0]
    if read.dtype_of(source) != F32 or read.dtype_of(op.result) != U8:
        return None
    shorter = line_to(source, saturates=True).rebuild()
    return None if shorter is None else shorter.astype(U8)


@pattern("dsp.add", "dsp.multiply")
def merge_into_dequantisation(op: Op) -> Replacement | None:
    """Any run of scales and biases after an integer product is one of each."""
    if read.dtype_of(op.result) != F32:
        return None
    line = line_to(op.result, saturates=False, last=op)
    widening = read.producer(line.source, "dsp.convert")
    return line.rebuild() if widening and read.dtype_of(widening.operands[0]) == I32 else None


PATTERNS = (merge_into_quantisation, merge_into_dequantisation)
