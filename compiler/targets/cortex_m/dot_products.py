"""Products of bytes on Helium, with the summed axis in the lanes.

`vmlava` adds sixteen products to a scalar register, which is three times what a row-broadcast
does. The sums of neighbouring results are then moved into the lanes of one vector.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from rowcast.dialects.read import Value
from rowcast.passes.hardware.isa import Dot
from rowcast.passes.vectorize.accumulators import Accumulators, is_padded
from rowcast.passes.vectorize.region import Place, Region
from rowcast.passes.vectorize.unit import Total
from rowcast.support.integers import ceil_div
from rowcast.targets.cortex_m.helium import LANES, HeliumUnit
from rowcast.targets.native.lowering.instructions import TOP_BITS
from rowcast.targets.native.lowering.kernels import InOrder

# A sum must lie in an even register, and the loop's counter has the last of those.
_MOST_SUMS = 6


def group_size(results: int) -> int:
    """How many of a block's sums are made together."""
    return ceil_div(results, ceil_div(results, _MOST_SUMS))


@dataclass(frozen=True)
class _ScalarSums(Accumulators):
    unit: HeliumUnit

    @property
    def bias(self) -> None:
        return None

    def filled(self, region: Region, total: Total) -> Total:
        return total or (region.cursor.integer(0),)

    def step(self, region: Region, total: Total, inputs: Sequence[Value], place: Place) -> Total:
        unit, elements, (left, right) = self.unit, self.reduction.elements, inputs
        kept, _ = unit.word_elements(self._term_counts(place))
        if not kept.all() and not any(is_padded(unit.nest, at) for at in self.reduction.inputs):
            right = unit.zeroed(region, right, kept)
        instructions, cursor, i32 = (
            unit.instructions(region),
            region.cursor,
            region.cursor.types.i32,
        )

        def dot(start: Value | int, *words: Value) -> Value:
            factors = (instructions.regrouped(word, "i8") for word in words)
            is_unsigned = int(elements is Dot.U8_U8)
            return instructions.intrinsic(
                "arm.mve.vmldava", i32, is_unsigned, 0, 0, start, *factors
            )

        (start,) = self.filled(region, total)
        if elements is Dot.U8_I8:
            # Flipping the top bits moves the left bytes by 128, and that share is taken off.
            tops = unit.vectors.splat(TOP_BITS)
            start = cursor.value("arith.subi", [start, dot(0, tops, right)], i32)
            left = cursor.value("arith.xori", [left, tops], tops.type)
        return (dot(start, left, right),)

    def finish(
        self, region: Region, totals: dict[Place, list[Total]], place: Place
    ) -> dict[int, Value]:
        assert self.unit.nest.accumulation is not None
        return {self.unit.nest.accumulation: totals[_corner(place)][0][0]}


def _corner(place: Place) -> Place:
    return Place(place.starts, ())


class DotProductGenerator(InOrder):
    unit: HeliumUnit

    def __init__(self, unit: HeliumUnit, spare_registers: int) -> None:
        super().__init__(unit, spare_registers)
        assert self.accumulators
        self.accumulators = _ScalarSums(unit, self.accumulators.reduction)

    def _reduce(
        self, region: Region, block: Place, results: list[Place]
    ) -> dict[Place, list[Total]]:
        """For each vector of the epilogue, its sums."""
        vectors, size = self.unit.vectors, group_size(len(results))
        filled: dict[Place, Value] = {}
        for start in range(0, len(results), size):
            sums = super()._reduce(region, block, results[start : start + size])
            for place, ((total,),) in sums.items():
                lane = 0
                for loop in self.mapping.fold_along:
                    lane = (place.starts[loop] - block.starts[loop]) % self.mapping.terms(
                        self.nest.parallel
                    )
                    place = place.along(loop, place.starts[loop] - lane, LANES)
                unused = region.cursor.value("llvm.mlir.undef", (), vectors.type("i32"))
                vector = filled.get(_corner(place), unused)
                filled[_corner(place)] = vectors.insert(region.cursor, total, vector, lane)
        return {place: [(vector,)] for place, vector in filled.items()}
