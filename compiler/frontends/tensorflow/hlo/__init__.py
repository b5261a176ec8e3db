"""Translates XLA's HLO into the `dsp` dialect. It reads protobuf messages, and no more."""

from rowcast.frontends.tensorflow.hlo import (
    complex_numbers,
    control,
    elementwise,
    indexing,
    movement,
    products,
    reductions,
)
from rowcast.frontends.tensorflow.hlo.translator import RULES, Translator

__all__ = [
    "RULES",
    "Translator",
    "complex_numbers",
    "control",
    "elementwise",
    "indexing",
    "movement",
    "products",
    "reductions",
]
