"""`expand-math` for a processor, which divides and takes square roots by itself."""

from typing import TypeVar

from mlir import ir

from rowcast.dialects.types import DType
from rowcast.passes.manager import Pass
from rowcast.passes.math import expand_math
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.arithmetic import Arithmetic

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
    expand_math(module, native={f"dsp.{name}" for name in _NATIVE})


EXPAND_HOST_MATH = Pass(
    "expand-math", "Rewrite exp, tanh and the like as primitive ops.", expand_host_math
)
