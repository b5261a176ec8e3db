"""`expand-math` for a processor, which divides and takes square roots by itself."""

from typing import TypeVar

from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.dialects.types import DType
from rowcast.passes.cleanup import cse, dce
from rowcast.passes.manager import Pass
from rowcast.passes.math.expand import ON_FLOATS, expand
from rowcast.passes.settings import Settings
from rowcast.passes.vector.arithmetic import Arithmetic

T = TypeVar("T")

_NATIVE = ("divide", "sqrt", "rsqrt")


class HostArithmetic(Arithmetic[T]):
    """The DSP's rules, and three instructions that it lacks.

    An expansion counts on its `fma` rounding once. A sum of products does not, so only that may
    fall back to two instructions.
    """

    def combine(self, op: str, dtype: DType, *args: T) -> T:
        if dtype.kind == "f" and op in (*_NATIVE, "fma"):
            return self.issue(f"{op}.40", *args)
        return super().combine(op, dtype, *args)


def expand_host_math(module: ir.Module, _settings: Settings) -> None:
    for op in [op for op in read.walk(module) if op.name in ON_FLOATS]:
        if op.name.removeprefix("dsp.") in _NATIVE and read.dtype_of(op.result).kind == "f":
            continue
        with b.before(op):
            result = expand(op.name, *map(b.Tensor.of, op.operands))
            op.result.replace_all_uses_with(b.value_of(result))
        op.erase()
    cse(module)
    dce(module)


EXPAND_HOST_MATH = Pass(
    "expand-math", "Rewrite exp, tanh and the like as primitive ops.", expand_host_math
)
