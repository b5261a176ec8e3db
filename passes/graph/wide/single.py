"""What float64 computes in fp32: products, sums and elementary functions, and exact ops on those.

Only precision is given up. A value beyond the range of fp32 is scaled where the function allows
it, and otherwise stops the program.
"""

import math

import numpy as np
from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.attributes import compact
from rowcast.dialects.build import Tensor, where
from rowcast.dialects.dsp import OPS, Group
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import F32, F64, I32, is_lossless
from rowcast.passes.graph.algebra import needless_conversion
from rowcast.passes.graph.match import PRODUCTS, operands_of
from rowcast.passes.graph.narrow_ports import narrow_inputs, narrow_results
from rowcast.passes.graph.wide import softfloat
from rowcast.passes.math.floats import LOG2_E, high_and_low
from rowcast.passes.rewrite import pattern, rewrite_and_clean

_MOVES = [name for name, op in OPS.items() if op.group in (Group.MOVEMENT, Group.INDEXING)]
_COMBINING = ("dsp.reduce", "dsp.reduce_window", "dsp.scatter")
_EXACT = "negate abs sign maximum minimum compare select floor ceil round_nearest_even remainder"
_LARGEST_EXPONENT = 800.0
"""e to this power is beyond float64, and its inverse rounds to 0."""
_EXPM1_IS_EXP = 80.0


def _known_single(value: Value) -> bool:
    """Whether fp32 holds a float64 value exactly, as far as its producer shows."""
    if (array := read.constant_of(value)) is not None:
        with np.errstate(over="ignore"):
            return np.array_equal(compact(array), compact(array).astype(F32), equal_nan=True)
    conversion = read.producer(value, "dsp.convert")
    return conversion is not None and is_lossless(read.dtype_of(conversion.operands[0]), F32)


def _doubles_of(op: Op) -> list[Value]:
    return [operand for operand in op.operands if read.dtype_of(operand) == F64]


def _rounds(op: Op) -> bool:
    """Whether an op that combines elements can give a number that is not one of them."""
    given = read.parameters(op) if op.name in _COMBINING else {}
    return given.get("kind", given.get("combine")) in ("add", "multiply")


def _in_fp32(op: Op) -> tuple[Tensor, list[Tensor]]:
    """The op's result from rounded operands, and those operands."""
    operands = [x.astype(F32) if x.dtype == F64 else x for x in operands_of(op)]
    parameters = read.parameters(op) | ({"dtype": F32} if op.name in PRODUCTS else {})
    return b.emit(op.name, *operands, **parameters), operands


def _require(op: Op, fits: Tensor) -> None:
    reason = "a float64 value is beyond the range of fp32, in which this operator is computed"
    b.check(fits, f"layer {read.layer_of(op)!r}: {reason}")


def _require_operands(op: Op, keeps_small: bool = False) -> None:
    for x in (Tensor.of(value) for value in _doubles_of(op) if not _known_single(value)):
        fits = b.isfinite(x.astype(F32)) | ~b.isfinite(x)
        _require(op, fits & ((x.astype(F32) != 0) | (x == 0)) if keeps_small else fits)


@pattern(*_MOVES, *_COMBINING, *(f"dsp.{name}" for name in _EXACT.split()))
def exact_on_singles(op: Op) -> Tensor | None:
    """f(widen(a), widen(b)) = widen(f(a, b)), where f never rounds."""
    doubles = _doubles_of(op)
    if not doubles or _rounds(op) or not all(map(_known_single, doubles)):
        return None
    if read.constant_of(op.result) is not None:
        return None
    return _in_fp32(op)[0].astype(read.dtype_of(op.result))


@pattern(*PRODUCTS, "dsp.reduce", "dsp.reduce_window")
def product_or_sum(op: Op) -> Tensor | None:
    if not _doubles_of(op) or not (op.name in PRODUCTS or _rounds(op)):
        return None
    _require_operands(op)
    result, operands = _in_fp32(op)
    has_no_overflow = b.isfinite(result).all()
    for x in operands:
        has_no_overflow |= ~b.isfinite(x).all()
    _require(op, has_no_overflow)
    return result.astype(F64)


@pattern("dsp.tanh", "dsp.logistic", "dsp.erf", "dsp.reciprocal_estimate", "dsp.rsqrt_estimate")
def saturating_function(op: Op) -> Tensor | None:
    return _in_fp32(op)[0].astype(F64) if _doubles_of(op) else None


@pattern("dsp.log_plus_one", "dsp.atan2", "dsp.power")
def checked_function(op: Op) -> Tensor | None:
    if not _doubles_of(op):
        return None
    _require_operands(op, keeps_small=op.name != "dsp.log_plus_one")
    result, operands = _in_fp32(op)
    if op.name == "dsp.power":
        base, exponent = operands
        is_ordinary = b.isfinite(base) & b.isfinite(exponent) & (base != 0)
        _require(op, ~is_ordinary | (abs(result) != math.inf))
    return result.astype(F64)


@pattern("dsp.sine", "dsp.cosine")
def periodic_function(op: Op) -> Tensor | None:
    """The angle is reduced first, since rounding a large one would lose its place in the turn."""
    if not _doubles_of(op):
        return None
    (angle,) = operands_of(op)
    if not _known_single(op.operands[0]):
        angle = b.remainder(angle, math.tau)
    return b.emit(op.name, angle.astype(F32)).astype(F64)


@pattern("dsp.exponential", "dsp.exponential_minus_one")
def exponential(op: Op) -> Tensor | None:
    """e^x = 2^k · e^(x - k · ln 2)."""
    if not _doubles_of(op):
        return None
    x = b.clip(operands_of(op)[0].astype(F32), -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    scale, (high, low) = b.rint(x * LOG2_E), high_and_low(math.log(2))
    reduced = b.fma(scale, -low, b.fma(scale, -high, x))
    if op.name == "dsp.exponential":
        return softfloat.widen(b.exp(reduced), scale.astype(I32))
    is_large = x > _EXPM1_IS_EXP
    mantissa = where(is_large, b.exp(reduced), b.expm1(x))
    return softfloat.widen(mantissa, where(is_large, scale.astype(I32), 0))


@pattern("dsp.log", "dsp.sqrt", "dsp.rsqrt")
def logarithm_or_root(op: Op) -> Tensor | None:
    """With x = m · 4^k: log x = log m + k · log 4, and sqrt x = 2^k · sqrt m."""
    if not _doubles_of(op):
        return None
    if _known_single(op.operands[0]):
        return _in_fp32(op)[0].astype(F64)
    (x,) = operands_of(op)
    half = (softfloat.normalised(softfloat.unpack(x), 63).exponent + 63) >> 1
    half = where(b.isfinite(x) & (abs(half) > 32), half, 0)
    result = b.emit(op.name, softfloat.narrow(x, -2 * half))
    if op.name == "dsp.log":
        return b.fma(half.astype(F32), math.log(4), result).astype(F64)
    return softfloat.widen(result, half if op.name == "dsp.sqrt" else -half)


def _is_only_rounded(value: Value) -> bool:
    """Whether all that reads a value, perhaps after moving it, rounds it to fp32."""
    pending, seen = read.users(value), set()
    while pending:
        op = pending.pop()
        if op.name in _MOVES and op.name != "dsp.scatter":
            pending += [] if op in seen else read.users(op.result)
            seen.add(op)
        elif op.name not in PRODUCTS and not (
            op.name == "dsp.convert" and read.dtype_of(op.result) == F32
        ):
            return False
    return True


_PATTERNS = (
    needless_conversion,
    exact_on_singles,
    product_or_sum,
    saturating_function,
    checked_function,
    periodic_function,
    exponential,
    logarithm_or_root,
)


def round_to_fp32(module: ir.Module) -> None:
    narrow_inputs(module, lambda value: read.dtype_of(value) == F64 and _is_only_rounded(value))
    rewrite_and_clean(module, _PATTERNS)
    narrow_results(module, lambda value: read.dtype_of(value) == F64 and _known_single(value))
    rewrite_and_clean(module, [needless_conversion])
