"""Complex arithmetic, on pairs of real tensors."""

import math
from typing import Any

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.frontends.composites.fourier import Complex
from rowcast.frontends.composites.functions import is_zero
from rowcast.frontends.tensorflow.hlo.translator import RULES, Instruction, complex_rule, rule
from rowcast.frontends.tensorflow.hlo.values import COMPLEX


@complex_rule("complex")
def _complex(_: Instruction, real: Tensor, imag: Tensor) -> Complex:
    return Complex(real, imag)


@rule("real")
@complex_rule("real")
def _real(_: Instruction, z: Tensor | Complex) -> Tensor:
    return z.real if isinstance(z, Complex) else z


@rule("imag")
@complex_rule("imag")
def _imag(_: Instruction, z: Tensor | Complex) -> Tensor:
    return z.imag if isinstance(z, Complex) else b.zeros(z.shape, z.dtype)


@complex_rule("convert")
def _convert(op: Instruction, z: Tensor | Complex) -> Tensor | Complex:
    real, imag = _real(op, z).astype(op.dtype), _imag(op, z).astype(op.dtype)
    return Complex(real, imag) if op.proto.shape.element_type in COMPLEX else real


@complex_rule("multiply", "dot", "convolution")
def _product(op: Instruction, z: Complex, w: Complex) -> Complex:
    """A real number cast to complex has a constant zero part, whose products are left out."""

    def times(x: Tensor, y: Tensor) -> Any:
        if is_zero(x) or is_zero(y):
            return None
        return RULES[op.proto.opcode](op, x, y)

    def total(first: Tensor | None, second: Tensor | None, sign: int) -> Tensor:
        if second is None:
            return b.zeros(op.shape, op.dtype) if first is None else first
        if first is None:
            return second if sign > 0 else -second
        return first + second if sign > 0 else first - second

    return Complex(
        total(times(z.real, w.real), times(z.imag, w.imag), -1),
        total(times(z.real, w.imag), times(z.imag, w.real), 1),
    )


@complex_rule("divide")
def _divide(_: Instruction, z: Complex, w: Complex) -> Complex:
    if is_zero(w.imag):
        return Complex(z.real / w.real, z.imag / w.real)
    # Scaling the divisor first keeps its square in range.
    scale = b.maximum(abs(w.real), abs(w.imag))
    real, imag = w.real / scale, w.imag / scale
    norm = real * w.real + imag * w.imag
    return Complex((z.real * real + z.imag * imag) / norm, (z.imag * real - z.real * imag) / norm)


@complex_rule("abs")
def _magnitude(_: Instruction, z: Complex) -> Tensor:
    """Scaled by a power of two where the squares would overflow or vanish."""
    larger = b.maximum(abs(z.real), abs(z.imag))
    is_infinite = (abs(z.real) == math.inf) | (abs(z.imag) == math.inf)
    is_huge, is_tiny = larger > 2.0**60, larger < 2.0**-60
    up, down = (b.constant(2.0**power, larger.dtype) for power in (90, -90))
    scale = b.where(is_huge, down, b.where(is_tiny, up, 1))
    real, imag = z.real * scale, z.imag * scale
    unscale = b.where(is_huge, up, b.where(is_tiny, down, 1))
    return b.where(is_infinite, math.inf, b.sqrt(b.fma(real, real, imag * imag)) * unscale)


@complex_rule("exponential")
def _exp(_: Instruction, z: Complex) -> Complex:
    if is_zero(z.real):
        return Complex(b.cos(z.imag), b.sin(z.imag))
    radius = b.exp(z.real)
    return Complex(radius * b.cos(z.imag), radius * b.sin(z.imag))


@complex_rule("log")
def _log(op: Instruction, z: Complex) -> Complex:
    return Complex(b.log(_magnitude(op, z)), b.atan2(z.imag, z.real))


@complex_rule("power")
def _power(op: Instruction, z: Complex, w: Complex) -> Complex:
    logarithm = _log(op, z)
    real = w.real * logarithm.real - w.imag * logarithm.imag
    result = _exp(op, Complex(real, w.real * logarithm.imag + w.imag * logarithm.real))
    is_origin = (z.real == 0) & (z.imag == 0) & (w.real >= 0) & (w.imag == 0)
    at_origin = (w.real == 0).astype(real.dtype)
    return Complex(b.where(is_origin, at_origin, result.real), b.where(is_origin, 0, result.imag))


@complex_rule("sqrt")
def _sqrt(op: Instruction, z: Complex) -> Complex:
    radius, angle = b.sqrt(_magnitude(op, z)), b.atan2(z.imag, z.real) * 0.5
    return Complex(radius * b.cos(angle), radius * b.sin(angle))


@complex_rule("sign")
def _sign(op: Instruction, z: Complex) -> Complex:
    radius = _magnitude(op, z)
    divisor = b.where(radius == 0, 1, radius)
    return Complex(z.real / divisor, z.imag / divisor)


@complex_rule("compare")
def _compare(op: Instruction, z: Complex, w: Complex) -> Tensor:
    is_equal = (z.real == w.real) & (z.imag == w.imag)
    return is_equal if op.proto.comparison_direction == "EQ" else ~is_equal
