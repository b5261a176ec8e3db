"""Translates XLA's HLO into the `dsp` dialect. It reads protobuf messages, and no more."""

from rowcast.frontends.tensorflow.hlo import (
    checks,
    complex_numbers,
    control,
    elementwise,
    indexing,
    missing,
    movement,
    products,
    reductions,
    replacements,
)
from rowcast.frontends.tensorflow.hlo.translator import Translator

__all__ = [
    "Translator",
    "checks",
    "complex_numbers",
    "control",
    "elementwise",
    "indexing",
    "missing",
    "movement",
    "products",
    "reductions",
    "replacements",
]
