"""The registers in which one vector of results is accumulated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects.read import Value
from rowcast.passes.kernels.nest import identity
from rowcast.passes.vector.reduction import Reduction
from rowcast.passes.vector.region import Place, Region
from rowcast.passes.vector.units import Unit, intrinsic
from rowcast.passes.vector.vector_unit import VectorUnit
from rowcast.passes.vector.walks import lane_strides
from rowcast.passes.vector.words import HALF, PAIRED

Total = tuple[Value, ...]
"""One register, or a pair of them; none before the first step."""


@dataclass(frozen=True)
class Accumulators:
    unit: Unit
    reduction: Reduction

    @property
    def folds(self) -> bool:
        """Whether terms lie side by side in the lanes, and must be combined in the end."""
        nest = self.unit.nest
        return any(nest.mapped.lanes[loop] > 1 for loop in nest.reduced_loops)

    def filled(self, region: Region, total: Total) -> Total:
        """The total, with the identity in each register that it lacks."""
        return total + (self._identity(region),) * (self.reduction.registers - len(total))

    def step(self, region: Region, total: Total, inputs: Sequence[Value], place: Place) -> Total:
        """Take in one term, or one product of two factors."""
        counts = self._term_counts(place)
        if counts == self._term_counts(self._first_place()):
            return self._advance(region, total, inputs)
        assert isinstance(self.unit, VectorUnit)
        total = self.filled(region, total)
        live = self.unit.mask(region, self.unit.active(counts))
        advanced = zip(self._advance(region, total, inputs), total, strict=True)
        return tuple(self.unit.issue(region, "vsel", live, new, old) for new, old in advanced)

    def finish(self, region: Region, totals: Sequence[Total]) -> Value:
        """Combine the partial totals of one result, and then its lanes."""
        values = [value for total in totals for value in total]
        if self.reduction.elements == HALF:
            values = [half for value in values for half in self._halves(region, value)]
        while len(values) > 1:
            values = [*values[2:], self._combine(region, *values[:2])]
        return self._fold(region, values[0]) if self.folds else values[0]

    def _advance(self, region: Region, total: Total, inputs: Sequence[Value]) -> Total:
        arithmetic, reduction = self.unit.arithmetic(region), self.reduction
        if reduction.elements:
            total = self.filled(region, total)
            if reduction.elements != PAIRED:
                return (arithmetic.dot_add(reduction.elements, total[0], *inputs),)
            pair = intrinsic(region.cursor, self.unit.machine, "vfmacw.20", *total, *inputs)
            return tuple(pair.results)
        if len(inputs) == 1:
            return (self._combine(region, total[0], inputs[0]) if total else inputs[0],)
        if not total:
            return (arithmetic.combine("multiply", reduction.dtype, *inputs),)
        return (arithmetic.multiply_add(reduction.dtype, total[0], *inputs),)

    def _fold(self, region: Region, value: Value) -> Value:
        unit, nest = self.unit, self.unit.nest
        assert isinstance(unit, VectorUnit)
        in_lanes = lane_strides(nest.mapped)
        at_once = min(in_lanes) >= nest.parallel and self.reduction.across_lanes
        live = unit.active(self._term_counts(self._first_place()))
        read = np.ones_like(live) if at_once else unit.active(nest.mapped.lanes)
        if (read & ~live).any():
            value = unit.issue(
                region, "vsel", unit.mask(region, live), value, self._identity(region)
            )
        if at_once:
            return unit.issue(region, at_once, value)
        for loop in nest.reduced_loops:
            for bit in range(nest.mapped.lanes[loop].bit_length() - 1):
                partners = (unit.lane + (in_lanes[loop] << bit)) % unit.machine.lanes
                value = self._combine(region, value, unit.permute(region, [value], partners))
        return value

    def _halves(self, region: Region, value: Value) -> list[Value]:
        """The low and the high fp16 of each lane, as fp32."""
        unit = self.unit
        assert isinstance(unit, VectorUnit)
        halves = []
        for half in (0, 1):
            indices = np.resize(2 * unit.lane + half, 2 * unit.machine.lanes).astype(np.uint16)
            gathered = unit.issue(region, "vperm.16", value, unit.constant(region, indices))
            halves.append(unit.issue(region, "vwiden.20", gathered))
        return halves

    def _first_place(self) -> Place:
        nest = self.unit.nest
        counts = tuple(map(min, nest.extents, nest.mapped.lanes))
        return Place((0,) * len(counts), counts)

    def _term_counts(self, place: Place) -> tuple[int, ...]:
        """The lanes that hold a term at a place, whether or not its result is kept."""
        nest = self.unit.nest
        return nest.mapped.lanes[: nest.parallel] + place.counts[nest.parallel :]

    def _identity(self, region: Region) -> Value:
        start = identity(self.reduction.kind, self.reduction.dtype)
        return self.unit.arithmetic(region).constant(start.value)

    def _combine(self, region: Region, left: Value, right: Value) -> Value:
        return self.unit.arithmetic(region).combine(
            self.reduction.kind, self.reduction.dtype, left, right
        )
