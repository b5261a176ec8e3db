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
from rowcast.frontends.tensorflow.hlo.translator import Translator

__all__ = [
    "Translator",
    "complex_numbers",
    "control",
    "elementwise",
    "indexing",
    "movement",
    "products",
    "reductions",
]
