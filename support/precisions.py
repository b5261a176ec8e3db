"""The table of precisions. `passes/precision/choose.py` has the rewrite that goes with each."""

from enum import StrEnum

MIN_SNR = 10.0
"""In dB. With less, a third of an output's amplitude is error."""


class Precision(StrEnum):
    """How the operands of a product are stored, and how far a result may then be from fp32's."""

    # The tolerances are a few times the largest errors on the models of docs/results.md.
    FP32 = "fp32", 32, 32, False, 1e-3
    FP16 = "fp16", 16, 16, False, 2e-2
    INT16 = "int16", 16, 8, True, 5e-2
    INT8 = "int8", 8, 8, True, 1e-1
    W8 = "w8", 32, 8, False, 5e-2
    W4 = "w4", 32, 4, False, 3e-1

    activation_bits: int
    weight_bits: int
    needs_calibration: bool
    tolerance: float

    def __new__(cls, name: str, *figures: int | float) -> "Precision":
        member = str.__new__(cls, name)
        member._value_ = name
        fields = ("activation_bits", "weight_bits", "needs_calibration", "tolerance")
        vars(member).update(zip(fields, figures, strict=True))
        return member

    @property
    def relative_time(self) -> float:
        """Of a product, against fp32. A multiplier's rate follows its wider operand."""
        return max(self.activation_bits, self.weight_bits) / 32
