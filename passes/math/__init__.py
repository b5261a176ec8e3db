"""`expand-math`: the elementwise ops that the machine lacks, as sequences of those that it has."""

from rowcast.passes.math.expand import EXPAND_MATH, expand_math

__all__ = ["EXPAND_MATH", "expand_math"]
