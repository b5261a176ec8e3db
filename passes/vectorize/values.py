"""Computes the nodes of a kernel's body for one vector of a block."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from rowcast.dialects.read import Value
from rowcast.passes.vectorize.region import Place, Region
from rowcast.passes.vectorize.unit import Unit


@dataclass(frozen=True)
class Values:
    unit: Unit

    def places(self, block: Place, loops: Sequence[int], rest: Place) -> list[Place]:
        """The vectors of a block along some loops, the last fastest; others are as in `rest`."""
        ranges = []
        for loop in loops:
            start, count = block.starts[loop], block.counts[loop]
            width = self.unit.nest.mapped.lanes[loop]
            ranges.append([(start + at, min(width, count - at)) for at in range(0, count, width)])
        places = []
        for choice in product(*ranges):
            places.append(rest)
            for loop, (start, count) in zip(loops, choice, strict=True):
                places[-1] = places[-1].along(loop, start, count)
        return places

    def of(self, region: Region, root: int, place: Place, known: Mapping[int, Value]) -> Value:
        """The node at a position of the body, given the values of some others."""
        nest, values = self.unit.nest, dict(known)
        for at in nest.needed_by(root, frozenset(known)):
            if at not in values and nest.body[at].op != "constant":
                key = at, self._identify(at, place), place.counts
                make = partial(self._compute, at, place, values)
                values[at] = region.obtain(key, nest.varies[at], make)
        return self._value(region, root, values)

    def _value(self, region: Region, at: int, values: Mapping[int, Value]) -> Value:
        if at in values:
            return values[at]
        return self.unit.arithmetic(region).constant(self.unit.nest.body[at].value)

    def _compute(self, at: int, place: Place, values: Mapping[int, Value], region: Region) -> Value:
        body, arithmetic = self.unit.nest.body, self.unit.arithmetic(region)
        node = body[at]
        if node.op == "read":
            value = self.unit.load(region, node.operand, place)
            return arithmetic.to_mask(value) if node.dtype.kind == "b" else value
        args = [self._value(region, arg, values) for arg in node.args]
        if node.op == "lookup":
            return self.unit.lookup(region, node, args[0])
        types = [body[arg].dtype for arg in node.args]
        return arithmetic.apply(node, types, args, last=at == len(body) - 1)

    def store_result(self, region: Region, place: Place, known: Mapping[int, Value]) -> None:
        nest = self.unit.nest
        value = self.of(region, len(nest.body) - 1, place, known)
        if nest.output.dtype.kind == "b":
            value = self.unit.arithmetic(region).from_mask(value)
        self.unit.store(region, value, place)

    def _identify(self, at: int, place: Place) -> object:
        """What tells a node's value at one place from its value at another."""
        nest = self.unit.nest
        node, loops = nest.body[at], sorted(nest.varies[at])
        if node.op == "read" and not nest.operands[node.operand].lookup:
            return sum(nest.bytes_along(node.operand, loop, place.starts[loop]) for loop in loops)
        return tuple(place.starts[loop] for loop in loops)
