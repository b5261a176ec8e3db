"""HLO's elementwise instructions, on real numbers."""

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, F64, I32, I64, U32
from rowcast.frontends.composites import functions
from rowcast.frontends.noise import normal, uniform
from rowcast.frontends.tensorflow.hlo.translator import Instruction, rule
from rowcast.frontends.tensorflow.hlo.values import BFLOAT16
from rowcast.support.errors import UnsupportedError

_RNG_NORMAL = 2


@rule("remainder", "maximum", "minimum", "sign", "atan2")
@rule("and", "or", "xor", "not", "floor", "ceil", "round-nearest-even", "sqrt", "rsqrt")
@rule("exponential", "exponential-minus-one", "log", "log-plus-one", "tanh", "logistic", "erf")
@rule("sine", "cosine", "multiply", "divide", "power", "abs")
@rule("shift-left", "shift-right-arithmetic", "shift-right-logical")
@rule("add", "subtract", "negate", linear=True)
def _same_name(op: Instruction, *operands: Tensor) -> Tensor:
    return b.elementwise(op.proto.opcode.replace("-", "_"), *operands)


@rule("tan", "asin", "acos", "sinh", "cosh", "asinh", "acosh", "atanh")
def _composite(op: Instruction, x: Tensor) -> Tensor:
    result: Tensor = getattr(functions, op.proto.opcode)(x)
    return result


@rule("compare")
def _compare(op: Instruction, x: Tensor, y: Tensor) -> Tensor:
    is_total = "TOTAL" in f"{op.proto.comparison_type}{op.proto.comparison_order}".upper()
    if is_total and x.dtype.kind == "f":
        x, y = _in_total_order(x), _in_total_order(y)
    return b.compare(x, y, op.proto.comparison_direction)


def _in_total_order(x: Tensor) -> Tensor:
    """Integers that order as -NaN < -inf < -0 < 0 < inf < NaN."""
    bits = b.bitcast(x, I64) if x.dtype == F64 else b.bitcast(x.astype(F32), I32)
    return b.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


@rule("select", linear=True)
def _select(_: Instruction, mask: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.where(mask, x, y)


@rule("clamp")
def _clamp(_: Instruction, low: Tensor, x: Tensor, high: Tensor) -> Tensor:
    return b.clip(x, low, high)


@rule("convert")
def _convert(op: Instruction, x: Tensor) -> Tensor:
    if op.proto.shape.element_type == BFLOAT16:
        return functions.round_to_bfloat16(x)
    return x.astype(op.dtype)


@rule("reduce-precision")
def _reduce_precision(op: Instruction, x: Tensor) -> Tensor:
    if (op.proto.exponent_bits, op.proto.mantissa_bits) == (5, 10):
        return x.astype(np.float16).astype(x.dtype)
    if op.proto.exponent_bits < np.finfo(x.dtype).nexp:
        raise op.unsupported(" of the exponent")
    return functions.round_mantissa(x.astype(F32), op.proto.mantissa_bits).astype(x.dtype)


@rule("bitcast-convert")
def _bitcast(op: Instruction, x: Tensor) -> Tensor:
    changes_size = x.shape != op.shape and not op.translator.is_mapped
    if changes_size:
        raise op.unsupported(" between sizes")
    # bfloat16 is held as fp32, so such an operand shows as wider than the result.
    if op.proto.shape.element_type == BFLOAT16 or x.dtype.itemsize > op.dtype.itemsize:
        raise op.unsupported(" on bfloat16")
    if x.dtype.kind in "iu" and op.dtype.kind in "iu":
        return x.astype(op.dtype)
    if x.dtype.itemsize < 4:
        raise op.unsupported(" on 16-bit floats")
    return b.bitcast(x, op.dtype)


@rule("is-finite")
def _is_finite(_: Instruction, x: Tensor) -> Tensor:
    return b.isfinite(x)


@rule("round-nearest-afz")
def _round_away(_: Instruction, x: Tensor) -> Tensor:
    whole = b.floor(abs(x))
    return b.sign(x) * b.where(abs(x) - whole >= 0.5, whole + 1, whole)


@rule("popcnt")
def _count_bits(op: Instruction, x: Tensor) -> Tensor:
    if x.dtype.itemsize == 8:
        return (_count_bits(op, x.astype(U32)) + _count_bits(op, (x >> 32).astype(U32))).astype(
            x.dtype
        )
    bits = x.astype(f"u{x.dtype.itemsize}").astype(U32)
    for width, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F)):
        bits = (bits & mask) + ((bits >> width) & mask)
    return ((bits * 0x01010101) >> 24).astype(x.dtype)


@rule("rng")
def _random(op: Instruction, first: Tensor, second: Tensor) -> Tensor:
    """The operands are the mean and the deviation, or the bounds."""
    noise = op.translator.noise
    if reason := noise.reason_to_refuse(op.label, op.translator.is_nested):
        raise UnsupportedError(reason)
    values = (None if x.array is None else x.array.item() for x in (first, second))
    distribution = normal if op.proto.distribution == _RNG_NORMAL else uniform
    return noise.add(op.layer, op.shape, op.dtype, distribution(*values))
