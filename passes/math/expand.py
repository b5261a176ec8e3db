"""The pass itself. Narrow types are widened to 32 bits, computed there, and narrowed again."""

from collections.abc import Callable, Container

from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.types import F32, I32, U32
from rowcast.passes.cleanup import cse, dce
from rowcast.passes.manager import Pass
from rowcast.passes.math import division, exponentials, integers, logarithms, trigonometry

Expansion = Callable[..., b.Tensor]

ON_FLOATS: dict[str, Expansion] = {
    "dsp.divide": division.divide,
    "dsp.remainder": division.remainder,
    "dsp.sqrt": division.sqrt,
    "dsp.rsqrt": division.rsqrt,
    "dsp.sign": division.sign,
    "dsp.exponential": exponentials.exponential,
    "dsp.exponential_minus_one": exponentials.exponential_minus_one,
    "dsp.logistic": exponentials.logistic,
    "dsp.tanh": exponentials.tanh,
    "dsp.erf": exponentials.erf,
    "dsp.log": logarithms.log,
    "dsp.log_plus_one": logarithms.log_plus_one,
    "dsp.power": logarithms.power,
    "dsp.sine": trigonometry.sine,
    "dsp.cosine": trigonometry.cosine,
    "dsp.atan2": trigonometry.atan2,
}
ON_INTEGERS: dict[str, Expansion] = {
    "dsp.divide": integers.divide,
    "dsp.remainder": integers.remainder,
    "dsp.power": integers.power,
    "dsp.sign": integers.sign,
}
_LANE_TYPES = {"f": F32, "i": I32, "u": U32}


def _expand(name: str, *operands: b.Tensor) -> b.Tensor:
    """The op called `name`, built from primitives."""
    dtype = operands[0].dtype
    expansion = (ON_FLOATS if dtype.kind == "f" else ON_INTEGERS)[name]
    return expansion(*(x.astype(_LANE_TYPES[dtype.kind]) for x in operands)).astype(dtype)


def expand_math(module: ir.Module, native: Container[str] = ()) -> None:
    """`native` names the ops that the target has for floats, which stay as they are."""
    found = [
        op
        for op in read.walk(module)
        if op.name in ON_FLOATS and not (op.name in native and read.dtype_of(op.result).kind == "f")
    ]
    for op in found:
        with b.before(op):
            result = _expand(op.name, *map(b.Tensor.of, op.operands))
            op.result.replace_all_uses_with(b.value_of(result))
        op.erase()
    if found:
        # Constants repeat, and the sine and cosine of one angle share their reduction.
        cse(module)
        dce(module)


EXPAND_MATH = Pass(
    "expand-math",
    "Rewrite divide, exp, tanh and the like as primitive ops.",
    lambda module, settings: expand_math(module, settings.hardware.isa.native_functions),
)
