"""Products of bytes on HVX: `vrmpy` with a word in a scalar register is the row-broadcast.

That instruction takes its vector as unsigned. Signed bytes are moved up by 128 for it, and a
second accumulator, which all the results of a row share, sums what that has added.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from rowcast.dialects.read import Value
from rowcast.dialects.types import I32
from rowcast.passes.hardware.isa import Dot
from rowcast.passes.vectorize.accumulators import Accumulators
from rowcast.passes.vectorize.region import Place, Region
from rowcast.passes.vectorize.unit import Total
from rowcast.targets.hexagon.hvx import HvxUnit
from rowcast.targets.native.lowering.instructions import TOP_BITS
from rowcast.targets.native.lowering.kernels import InOrder

_OF_TWO_VECTORS = {Dot.I8_I8: "vrmpybv", Dot.U8_I8: "vrmpybusv", Dot.U8_U8: "vrmpyubv"}
# What the block leaves of the 32 registers, for values that a loop does not change.
_SPARE_REGISTERS = 8


@dataclass(frozen=True)
class _ByteSums(Accumulators):
    unit: HvxUnit

    def filled(self, region: Region, total: Total) -> Total:
        return total + (self.unit.vectors.splat(0),) * (2 - len(total))

    def _advance(
        self, region: Region, total: Total, inputs: Sequence[Value], place: Place
    ) -> Total:
        unit, elements, hvx = self.unit, self.reduction.elements, self.unit.instructions(region).hvx
        assert elements
        sums, excess = self.filled(region, total)
        side = next((at for at in (0, 1) if inputs[at] in unit.scalars), None)
        if side is None:
            return hvx(f"{_OF_TWO_VECTORS[elements]}.acc", sums, *inputs), excess
        is_signed = [name == "int8" for name in elements.split(".")]
        name = "vrmpybus.acc" if is_signed[side] else "vrmpyub.acc"
        word, vector = unit.scalars[inputs[side]], inputs[1 - side]
        if not is_signed[1 - side]:
            return hvx(name, sums, vector, word), excess
        tops, nest = unit.vectors.splat(TOP_BITS), unit.nest
        row = sorted({*nest.varies[self.reduction.inputs[side]], *nest.reduced_loops})
        key = "excess", *(place.starts[loop] for loop in row)
        unsigned = unit.arithmetic(region).combine("xor", I32, vector, tops)
        return hvx(name, sums, unsigned, word), region.recall(
            key, lambda: hvx(name, excess, tops, word)
        )

    def _sum(self, region: Region, totals: Sequence[Total]) -> Value:
        ((sums, excess),) = totals
        return self.unit.arithmetic(region).combine("subtract", I32, sums, excess)


class HvxGenerator(InOrder):
    def __init__(self, unit: HvxUnit) -> None:
        super().__init__(unit, _SPARE_REGISTERS)
        if self.accumulators and self.accumulators.reduction.elements:
            self.accumulators = _ByteSums(unit, self.accumulators.reduction)

    def _stored_order(self, loops: Sequence[int]) -> Sequence[int]:
        return sorted(loops)

    def _block(self, region: Region, block: Place, totals: list[Total]) -> list[Total]:
        super()._block(region, block, totals)
        assert isinstance(self.epilogue.unit, HvxUnit)
        self.epilogue.unit.flush(region)
        return []
