"""The registers in which one vector of results is accumulated."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from rowcast.dialects.read import Value
from rowcast.dialects.types import Array
from rowcast.passes.plan.body import identity
from rowcast.passes.plan.nest import Mapping, Nest
from rowcast.passes.vectorize.arithmetic import signless
from rowcast.passes.vectorize.reduction import Reduction
from rowcast.passes.vectorize.region import Place, Region
from rowcast.passes.vectorize.unit import Total, Unit, VectorUnit


@dataclass(frozen=True)
class Accumulators:
    unit: Unit
    reduction: Reduction

    @property
    def folds(self) -> bool:
        """Whether terms lie side by side in the lanes, and must be combined in the end."""
        nest = self.unit.nest
        return nest.mapped.terms(nest.parallel) > 1

    @property
    def bias(self) -> int | None:
        """The node from which the accumulators start, if any."""
        return None if self.folds else self.reduction.bias

    def filled(self, region: Region, total: Total) -> Total:
        """The total, with the identity in each register that it lacks."""
        total += (self._identity(region),) * (self.reduction.registers - len(total))
        return tuple(self.unit.carried(region, value, self.reduction.dtype) for value in total)

    def step(self, region: Region, total: Total, inputs: Sequence[Value], place: Place) -> Total:
        """Take in one term, or one product of two factors."""
        counts = self._term_counts(place)
        if self.reduction.elements:
            return self._advance(region, total, self._whole(region, inputs, counts), place)
        if counts == self._term_counts(self._first_place()):
            return self._advance(region, total, inputs, place)
        total = self.filled(region, total)
        live = self._vectors.mask(region, self._vectors.active(counts))
        advanced = zip(self._advance(region, total, inputs, place), total, strict=True)
        return tuple(self.unit.arithmetic(region).select(live, new, old) for new, old in advanced)

    def finish(
        self, region: Region, totals: dict[Place, list[Total]], place: Place
    ) -> dict[int, Value]:
        """The node that the accumulation gives, and its value at a place of the epilogue."""
        nest = self.unit.nest
        node = nest.accumulation if self.bias is None else self.reduction.biased
        assert node is not None
        if not self.folds:
            return {node: self._sum(region, totals[place])}
        if not nest.mapped.fold_along:
            return {node: self._fold(region, self._sum(region, totals[place]))}
        (loop,) = nest.mapped.fold_along
        width, first, count = nest.mapped.lanes[loop], place.starts[loop], place.counts[loop]
        members = [
            place.along(loop, first + at, min(width, count - at)) for at in range(0, count, width)
        ]
        return {
            node: self._fold_together(region, [self._sum(region, totals[at]) for at in members])
        }

    def _whole(
        self, region: Region, words: Sequence[Value], counts: tuple[int, ...]
    ) -> Sequence[Value]:
        """The factors of a `dot`, with zeros where the terms end. A packed constant has them."""
        nest, unit = self.unit.nest, self._vectors
        if counts == nest.mapped.lanes:
            return words
        padded = [is_padded(nest, node) for node in self.reduction.inputs]
        if self.reduction.dtype.kind != "f":
            padded = [any(padded), True]
        kept, _ = unit.word_elements(counts)
        return [
            word if is_done else unit.zeroed(region, word, kept)
            for word, is_done in zip(words, padded, strict=True)
        ]

    def _sum(self, region: Region, totals: Sequence[Total]) -> Value:
        """Combine the partial totals of one accumulator."""
        values = [value for total in totals for value in total]
        if elements := self.reduction.elements:
            unit = self._vectors
            values = [part for value in values for part in unit.summands(region, elements, value)]
        while len(values) > 1:
            values = [*values[2:], self._combine(region, *values[:2])]
        return values[0]

    def _advance(
        self, region: Region, total: Total, inputs: Sequence[Value], place: Place
    ) -> Total:
        arithmetic, reduction = self.unit.arithmetic(region), self.reduction
        if reduction.elements:
            total = self.filled(region, total)
            return self._vectors.dot(region, reduction.elements, total, list(inputs), place)
        if len(inputs) == 1:
            return (self._combine(region, total[0], inputs[0]) if total else inputs[0],)
        if not total:
            return (arithmetic.combine("multiply", reduction.dtype, *inputs),)
        return (arithmetic.multiply_add(reduction.dtype, total[0], *inputs),)

    def _fold(self, region: Region, value: Value) -> Value:
        """Combine the terms of one vector. Each result stays in the lane of its first term."""
        unit, nest = self._vectors, self.unit.nest
        in_lanes = nest.mapped.lane_strides
        if min(in_lanes) >= nest.parallel and (at_once := self.reduction.across_lanes):
            value = self._cleared(region, value, unit.lane >= 0)
            return unit.arithmetic(region).issue(at_once, signless(self.reduction.dtype), value)
        value = self._cleared(region, value, unit.active(nest.mapped.lanes))
        for loop in nest.reduced_loops:
            for bit in range(nest.mapped.widths[loop].bit_length() - 1):
                partners = (unit.lane + (in_lanes[loop] << bit)) % unit.lanes
                value = self._combine(region, value, unit.permute(region, [value], partners))
        return value

    def _fold_together(self, region: Region, values: list[Value]) -> Value:
        """Halve the terms of two vectors into one, and so on, until results fill the lanes."""
        unit, nest, width = self._vectors, self.unit.nest, self._vectors.lanes
        mapping = nest.mapped
        values = [self._cleared(region, value, unit.active(mapping.lanes)) for value in values]
        # One row for each result, which holds the lanes of its terms.
        terms: Array = _lane_numbers(mapping).reshape(prod(mapping.lanes[: nest.parallel]), -1)
        (loop,) = mapping.fold_along
        shape = [*mapping.lanes[:loop], terms.shape[1], *mapping.lanes[loop : nest.parallel]]
        final = np.moveaxis(
            _lane_numbers(mapping.after_folding(nest.parallel)).reshape(shape), loop, 0
        )
        while terms.shape[1] > 1:
            halves = np.split(np.concatenate([terms, terms + width]), 2, axis=1)
            terms = np.arange(halves[0].size).reshape(len(halves[0]), -1)
            targets = terms if terms.shape[1] > 1 else final
            indices = np.zeros((2, width), int)
            indices[:, targets.ravel()] = np.reshape(halves, (2, -1))
            pairs = [(values[at : at + 2] * 2)[:2] for at in range(0, len(values), 2)]
            values = [
                self._combine(region, *(unit.permute(region, pair, each) for each in indices))
                for pair in pairs
            ]
        return values[0]

    def _cleared(self, region: Region, value: Value, read: Array) -> Value:
        """The value, with the identity in those of the `read` lanes that never held a term."""
        lanes = self.unit.nest.mapped.lanes
        live = self._vectors.active(
            lanes if self.reduction.elements else self._term_counts(self._first_place())
        )
        if not (read & ~live).any():
            return value
        mask = self._vectors.mask(region, live)
        return self.unit.arithmetic(region).select(mask, value, self._identity(region))

    @property
    def _vectors(self) -> VectorUnit:
        assert isinstance(self.unit, VectorUnit), "scalar code has no lanes to fold"
        return self.unit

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


def is_padded(nest: Nest, factor: int) -> bool:
    """Whether a factor is a constant that was packed with zeros after its last term."""
    node = nest.body[factor]
    return (
        node.op == "read"
        and nest.operands[node.operand].packed > 0
        and nest.varies[factor].issuperset(nest.reduced_loops)
    )


def _lane_numbers(mapping: Mapping) -> Array:
    """The lane of each iteration of a vector, with an axis for each loop."""
    units = mapping.lane_strides
    grids = np.indices(mapping.widths)
    return sum((grids[loop] * unit for loop, unit in units.items()), np.zeros(mapping.widths, int))
