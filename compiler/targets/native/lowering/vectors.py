"""Builds ops of MLIR's `vector` and `arith` dialects on vectors of one length."""

from collections.abc import Sequence

import numpy as np
from mlir import ir

from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value

UNUSED = -1
"""In a shuffle, a lane whose value does not matter."""


class Vectors:
    """Constants are built once, at the top of the function."""

    def __init__(self, entry: Cursor, lanes: int) -> None:
        self.entry, self.lanes = entry, lanes
        self._constants: dict[tuple[str, tuple[int, ...]], Value] = {}
        self._origins: dict[Value, Value] = {}

    def type(self, element: str, count: int | None = None) -> ir.Type:
        return self.entry.types.named(f"vector<{count or self.lanes}x{element}>")

    def splat(self, bits: int, element: str = "i32") -> Value:
        return self._constant(element, (bits,), self.lanes)

    def float(self, number: float) -> Value:
        return self.view(self.entry, self.splat(int(np.float32(number).view(np.int32))), "f32")

    def integers(self, numbers: Sequence[int]) -> Value:
        return self._constant("i32", tuple(numbers), len(numbers))

    def constant_of(self, value: Value) -> tuple[int, ...] | None:
        """The bits of a constant's lanes, or of just one if they are all alike."""
        origin = self._origins.get(value, value)
        return next((bits for (_, bits), each in self._constants.items() if each == origin), None)

    def resized(self, lanes: int) -> "Vectors":
        return self if lanes == self.lanes else Vectors(self.entry, lanes)

    def extract(self, cursor: Cursor, vector: Value, lane: int) -> Value:
        return cursor.value(
            "vector.extract", [vector], vector.type.element_type, static_position=[lane]
        )

    def flags(self, active: Sequence[int]) -> Value:
        return self._constant("i1", tuple(active), len(active))

    def view(self, cursor: Cursor, value: Value, element: str) -> Value:
        """The same bits as another type. A cast and its reverse cancel."""
        kind = self.type(element)
        if value.type == kind:
            return value
        if value in self._origins and self._origins[value].type == kind:
            return self._origins[value]
        cast = cursor.value("arith.bitcast", [value], kind)
        self._origins[cast] = value
        return cast

    def cast(self, cursor: Cursor, op: str, value: Value, element: str) -> Value:
        return cursor.value(f"arith.{op}", [value], self.type(element))

    def shuffle(self, cursor: Cursor, sources: Sequence[Value], indices: Sequence[int]) -> Value:
        """Pick lanes from one vector, or from two of one type."""
        kind = sources[0].type
        if kind.shape[0] == len(indices) and all(
            index in (lane, UNUSED) for lane, index in enumerate(indices)
        ):
            return sources[0]
        result = self.type(str(kind.element_type), len(indices))
        return cursor.value("vector.shuffle", [sources[0], sources[-1]], result, mask=list(indices))

    def broadcast(self, cursor: Cursor, scalar: Value) -> Value:
        return cursor.value("vector.broadcast", [scalar], self.type(str(scalar.type)))

    def insert(self, cursor: Cursor, scalar: Value, vector: Value, lane: int) -> Value:
        return cursor.value("vector.insert", [scalar, vector], vector.type, static_position=[lane])

    def _constant(self, element: str, values: tuple[int, ...], count: int) -> Value:
        key = element, values
        if key not in self._constants:
            kind = self.type(element, count)
            integer = self.entry.types.named(element)
            lanes = [ir.IntegerAttr.get(integer, value) for value in values]
            dense = ir.DenseElementsAttr.get(lanes, type=kind, context=kind.context)
            self._constants[key] = self.entry.value("arith.constant", (), kind, value=dense)
        return self._constants[key]
