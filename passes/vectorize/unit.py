"""What the code generator asks of a target: arithmetic, and moves between memory and lanes."""

from abc import ABC, abstractmethod

import numpy as np

from rowcast.dialects.read import Value
from rowcast.dialects.types import Array, DType
from rowcast.passes.hardware.isa import Dot, VectorISA
from rowcast.passes.plan.body import Node
from rowcast.passes.plan.nest import Nest
from rowcast.passes.vectorize.arithmetic import Arithmetic
from rowcast.passes.vectorize.region import Place, Pointer, Region

Total = tuple[Value, ...]
"""An accumulator: one register, or a pair of them; none before the first step."""


class Unit(ABC):
    """Writes the code of one nest. By itself it is scalar, and `VectorUnit` adds lanes."""

    def __init__(self, nest: Nest, isa: VectorISA) -> None:
        self.nest, self.isa = nest, isa

    @abstractmethod
    def arithmetic(self, region: Region) -> Arithmetic[Value]: ...

    @abstractmethod
    def load(self, region: Region, operand: int, place: Place) -> Value: ...

    @abstractmethod
    def store(self, region: Region, value: Value, place: Place) -> None: ...

    @abstractmethod
    def lookup(self, region: Region, node: Node, index: Value) -> Value: ...

    @property
    def is_checked(self) -> bool:
        """Whether the stores round to fp16, and must report an overflow."""
        return self.nest.body[-1].op == "narrow"

    def carried(self, region: Region, value: Value, dtype: DType) -> Value:
        """The first value of a total, in the type that its steps will give."""
        return value

    def after_folding(self) -> "Unit":
        """The unit for the epilogue, whose lanes differ if accumulators are folded together."""
        return self

    def locate(self, region: Region, operand: int, place: Place) -> tuple[Pointer, int]:
        """The pointer, and the offset in bytes from it, of an operand's element in lane 0."""
        access, pointer = self.nest.operands[operand], region.pointers[operand]
        offset = sum(
            self.nest.bytes_along(operand, loop, start)
            for loop, start in enumerate(place.starts)
            if start
        )
        if access.lookup is None:
            return pointer, offset
        cursor = region.cursor
        indices, at = self.locate(region, access.lookup.operand, place)
        step = access.lookup.stride * access.dtype.itemsize

        def row() -> Value:
            index = cursor.load(cursor.moved(indices.value, at))
            return cursor.moved(pointer.value, cursor.scaled(index, step))

        return pointer.stepped(region.recall(("row", operand, at), row), step), offset


class VectorUnit(Unit):
    def __init__(self, nest: Nest, isa: VectorISA, lanes: int) -> None:
        super().__init__(nest, isa)
        self.lanes, self.lane = lanes, np.arange(lanes)
        widths = nest.mapped.widths
        self._used = self.lane < np.prod(widths, dtype=int)
        self.coordinates = {
            loop: self.lane // unit % widths[loop]
            for loop, unit in nest.mapped.lane_strides.items()
        }
        """For each loop in the lanes, the iteration that each lane holds."""

    @abstractmethod
    def permute(self, region: Region, sources: list[Value], indices: Array) -> Value:
        """Pick lanes from one vector, or from two that lie end to end."""

    @abstractmethod
    def mask(self, region: Region, active: Array) -> Value: ...

    @abstractmethod
    def dot(
        self, region: Region, elements: Dot, total: Total, words: list[Value], place: Place
    ) -> Total:
        """Add the products of the narrow elements in two vectors of words."""

    @abstractmethod
    def zeroed(self, region: Region, value: Value, kept: Array) -> Value:
        """Clear parts of a vector. `kept` has a flag for each lane, or for each narrow element."""

    def summands(self, region: Region, elements: Dot, total: Value) -> list[Value]:
        """Vectors of whole lanes, whose sum is what `dot` has left in one register."""
        return [total]

    def active(self, counts: tuple[int, ...]) -> Array:
        """Which lanes hold an iteration."""
        active: Array = self._used
        widths = self.nest.mapped.in_lanes(counts)
        for loop, coordinate in self.coordinates.items():
            active = active & (coordinate < widths[loop])
        return active

    def word_elements(self, counts: tuple[int, ...]) -> tuple[Array, Array]:
        """Which narrow elements of a `dot`'s factor hold an iteration; and which, by loop."""
        mapping = self.nest.mapped
        element = np.arange(self.lanes * mapping.word)
        iterations = np.zeros((len(element), len(counts)), int)
        for loop, count, unit, step in mapping.spread:
            iterations[:, loop] += element // unit % count * step
        return (iterations < counts).all(1) & self._used.repeat(mapping.word), iterations
