"""The instructions that sum four products of bytes in each lane, where a processor has them."""

from functools import cache

from rowcast.dialects.read import Value
from rowcast.passes.hardware.isa import Dot
from rowcast.targets.native.lowering.instructions import PortableInstructions
from rowcast.targets.native.processor import Processor

_NEON_LANES = 4


class Vnni(PortableInstructions):
    def dot(self, elements: Dot, total: Value, left: Value, right: Value) -> Value:
        if self.vectors.lanes < 4 or elements is Dot.U8_U8:
            return super().dot(elements, total, left, right)
        name = f"x86.avx512.vpdpbusd.{32 * self.vectors.lanes}"
        return self.byte_dot(name, total, left, right, flips_left=elements is Dot.I8_I8)


class Sdot(PortableInstructions):
    def dot(self, elements: Dot, total: Value, left: Value, right: Value) -> Value:
        if self.vectors.lanes not in (2, _NEON_LANES):
            return super().dot(elements, total, left, right)
        name = "aarch64.neon.udot" if elements is Dot.U8_U8 else "aarch64.neon.sdot"
        return self.byte_dot(name, total, left, right, flips_left=elements is Dot.U8_I8)


@cache
def instructions_for(processor: Processor) -> type[PortableInstructions]:
    if processor.architecture == "aarch64" and processor.having(["dotprod"]):
        return Sdot
    if processor.architecture == "x86_64":
        found = processor.having(["avx512f", "avx512vl", "avx512vnni", "avxvnni"])
        if found == ["avxvnni"] or {"avx512vl", "avx512vnni"} <= set(found):
            return Vnni
    return PortableInstructions
