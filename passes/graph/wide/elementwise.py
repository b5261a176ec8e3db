"""Rewrites 64-bit elementwise ops as the few integer ops that `words.py` computes."""

from collections.abc import Callable
from functools import partial

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.build import Tensor, where
from rowcast.dialects.read import Op
from rowcast.dialects.types import F32, F64, I64, U64, DType
from rowcast.passes.graph.match import operands_of
from rowcast.passes.graph.wide import softfloat
from rowcast.passes.math import integers
from rowcast.passes.rewrite import pattern

_ON_FLOATS: dict[str, Callable[..., Tensor]] = {
    "dsp.add": softfloat.add,
    "dsp.subtract": lambda x, y: softfloat.add(x, softfloat.negate(y)),
    "dsp.multiply": softfloat.multiply,
    "dsp.fma": lambda x, y, z: x * y + z,
    "dsp.divide": softfloat.divide,
    "dsp.remainder": softfloat.remainder,
    "dsp.negate": softfloat.negate,
    "dsp.abs": softfloat.absolute,
    "dsp.sign": softfloat.sign,
    "dsp.compare": softfloat.compare,
    "dsp.maximum": partial(softfloat.extreme, direction="GT"),
    "dsp.minimum": partial(softfloat.extreme, direction="LT"),
    "dsp.floor": partial(softfloat.to_whole, mode="floor"),
    "dsp.ceil": partial(softfloat.to_whole, mode="ceil"),
    "dsp.round_nearest_even": partial(softfloat.to_whole, mode="round_nearest_even"),
}
_ON_INTEGERS: dict[str, Callable[..., Tensor]] = {
    "dsp.fma": lambda x, y, z: x * y + z,
    "dsp.divide": integers.divide,
    "dsp.remainder": integers.remainder,
    "dsp.power": integers.power,
    "dsp.sign": integers.sign,
    "dsp.negate": lambda x: 0 - x,
    "dsp.abs": lambda x: where(x < 0, -x, x),
    "dsp.maximum": lambda x, y: where(x > y, x, y),
    "dsp.minimum": lambda x, y: where(x < y, x, y),
}
_BY_TYPE = {F64: _ON_FLOATS, I64: _ON_INTEGERS, U64: _ON_INTEGERS}


@pattern(*(_ON_FLOATS | _ON_INTEGERS))
def arithmetic(op: Op) -> Tensor | None:
    expansion = _BY_TYPE.get(read.dtype_of(op.operands[0]), {}).get(op.name)
    return None if expansion is None else expansion(*operands_of(op), **read.parameters(op))


@pattern("dsp.convert")
def conversion(op: Op) -> Tensor | None:
    (x,), dtype = operands_of(op), read.dtype_of(op.result)
    if x.dtype == dtype:
        return x
    if x.dtype == F64:
        return _from_double(x, dtype)
    if dtype == F64:
        return softfloat.widen(x.astype(F32)) if x.dtype.kind == "f" else softfloat.from_integer(x)
    return None


def _from_double(x: Tensor, dtype: DType) -> Tensor:
    if dtype.kind == "f":
        return softfloat.narrow(x).astype(dtype)
    return x != 0 if dtype.kind == "b" else softfloat.to_integer(x, dtype)


@pattern("dsp.iota")
def float_iota(op: Op) -> Tensor | None:
    if read.dtype_of(op.result) != F64:
        return None
    return b.iota(read.shape_of(op.result), read.attribute(op, "dimension")).astype(F64)


PATTERNS = (arithmetic, conversion, float_iota)
