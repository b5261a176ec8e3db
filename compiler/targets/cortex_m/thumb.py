"""Scalar code, with the DSP extension's paired multiply-accumulates."""

from rowcast.dialects.read import Value
from rowcast.passes.hardware.isa import Dot
from rowcast.targets.firmware.rounding import RoundingByAddition
from rowcast.targets.native.lowering.instructions import PortableInstructions


class ThumbInstructions(PortableInstructions):
    def dot(self, elements: Dot, total: Value, left: Value, right: Value) -> Value:
        """Extend the even bytes and the odd ones to pairs of 16 bits, and multiply those."""
        i32 = self.cursor.types.i32
        total, *words = (self.vectors.extract(self.cursor, x, 0) for x in (total, left, right))
        extensions = [f"arm.{'u' if name[0] == 'u' else 's'}xtb16" for name in elements.split(".")]
        for parts in (words, [self.intrinsic("fshr", i32, word, word, 8) for word in words]):
            pairs = map(self.intrinsic, extensions, (i32, i32), parts)
            total = self.intrinsic("arm.smlad", i32, *pairs, total)
        return self.vectors.broadcast(self.cursor, total)

    def _truncate(self, value: Value, unsigned: bool) -> Value:
        """Arm's conversions saturate, and give 0 for NaN."""
        return self.intrinsic(
            f"fpto{'u' if unsigned else 's'}i.sat", self.vectors.type("i32"), value
        )


class ThumbWithoutRounding(RoundingByAddition, ThumbInstructions):
    """For the FPU of the Cortex-M4."""
