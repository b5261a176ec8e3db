"""Which operations of a vector unit compute each primitive `dsp` op.

The rules are written against `Instructions`, so that every code generator, and a cost model that
only counts, runs the same ones.
"""

from collections.abc import Sequence
from typing import Generic, TypeVar

import numpy as np

from rowcast.dialects.types import BOOL, F32, I32, U32, DType
from rowcast.passes.hardware.isa import Instructions, Operation
from rowcast.passes.plan.body import Node, lane_type

T = TypeVar("T")

_SIGN, _ALL = -(2**31), -1

_ON_MASKS = {
    **dict.fromkeys(("and", "minimum", "multiply"), Operation.AND),
    **dict.fromkeys(("or", "maximum", "add"), Operation.OR),
    "xor": Operation.XOR,
    "not": Operation.NOT,
}
_KEEP_THEIR_RANGE = {"maximum", "minimum", "select", "and", "or", "xor", "floor", "ceil"}


def signless(dtype: DType) -> DType:
    """The lane type for an operation to which the sign of an integer does not matter."""
    return F32 if dtype.kind == "f" else I32


class Arithmetic(Generic[T]):
    def __init__(self, instructions: Instructions[T]) -> None:
        self.issue, self.splat = instructions.apply, instructions.splat
        self._uniform_mask = instructions.uniform_mask

    def constant(self, value: np.generic) -> T:
        if value.dtype.kind == "b":
            return self._uniform_mask(bool(value))
        return self.splat(int(value.astype(lane_type(value.dtype)).view(I32)))

    def select(self, mask: T, chosen: T, other: T) -> T:
        return self.issue(Operation.SELECT, I32, mask, chosen, other)

    def to_mask(self, lanes: T) -> T:
        return self.issue(Operation.NE, I32, lanes, self.splat(0))

    def from_mask(self, mask: T, dtype: DType = I32) -> T:
        return self.select(mask, self.constant(dtype.type(1)), self.splat(0))

    def apply(self, node: Node, types: Sequence[DType], args: Sequence[T], last: bool = False) -> T:
        """Compute a node. `last` says that a store comes next, which rounds and saturates."""
        if node.op == "compare":
            return self._compare(str(node.detail), types[0], *args)
        if node.op == "saturate":
            return args[0] if last else self._clamped(args[0], node.dtype)
        if node.op in ("convert", "narrow"):
            return self._convert(args[0], types[0], node.dtype, last)
        if node.dtype.kind == "b":
            return self._on_masks(node.op, args)
        if node.op == "select":
            return self.select(*args)
        result = self.combine(node.op, node.dtype, *args)
        if node.op in _KEEP_THEIR_RANGE or (last and node.dtype.kind == "f"):
            return result
        return self._wrap(result, node.dtype)

    def multiply_add(self, dtype: DType, total: T, left: T, right: T) -> T:
        """A step of a sum of products. Unlike `fma`, it may round twice."""
        if dtype.kind == "f":
            return self.issue(Operation.MULTIPLY_ADD, F32, total, left, right)
        product = self.issue(Operation.MULTIPLY, I32, left, right)
        return self.issue(Operation.ADD, I32, total, product)

    def combine(self, op: str, dtype: DType, *args: T) -> T:
        """An arithmetic op on whole lanes, whatever the width of `dtype`."""
        issue, is_float = self.issue, dtype.kind == "f"
        match op:
            case "add" | "subtract" | "multiply" | "multiply_high":
                return issue(Operation[op.upper()], signless(dtype), *args)
            case "fma" | "fms" if is_float:
                return issue(Operation[op.upper()], F32, args[2], args[0], args[1])
            case "fma":
                return self.multiply_add(dtype, args[2], args[0], args[1])
            case "maximum" | "minimum":
                return issue(Operation[op.upper()], lane_type(dtype), *args)
            case "negate" if is_float:
                return issue(Operation.XOR, I32, args[0], self.splat(_SIGN))
            case "negate":
                return issue(Operation.SUBTRACT, I32, self.splat(0), args[0])
            case "abs" if is_float:
                return issue(Operation.AND, I32, args[0], self.splat(~_SIGN))
            case "abs" if dtype.kind == "i":
                return issue(Operation.MAXIMUM, I32, args[0], self.combine("negate", dtype, *args))
            case "abs" | "bitcast_convert":
                return args[0]
            case "and" | "or" | "xor" | "shift_left" | "shift_right_short" | "multiply_upper":
                return issue(Operation[op.upper()], I32, *args)
            case "not":
                return issue(Operation.XOR, I32, args[0], self.splat(_ALL))
            case "shift_right_logical":
                value = self._read_as("u", args[0], dtype)
                return issue(Operation.SHIFT_RIGHT, U32, value, args[1])
            case "shift_right_arithmetic":
                value = self._read_as("i", args[0], dtype)
                return issue(Operation.SHIFT_RIGHT, I32, value, args[1])
        return issue(Operation[op.upper()], F32, *args) if is_float else args[0]

    def _on_masks(self, op: str, args: Sequence[T]) -> T:
        if op != "select":
            return self.issue(_ON_MASKS[op], BOOL, *args)
        choice, chosen, other = args
        differ = self.issue(Operation.XOR, BOOL, chosen, other)
        flipped = self.issue(Operation.AND, BOOL, choice, differ)
        return self.issue(Operation.XOR, BOOL, other, flipped)

    def _compare(self, direction: str, dtype: DType, left: T, right: T) -> T:
        if dtype.kind == "b":
            left, right = self.from_mask(left), self.from_mask(right)
        if direction in ("GT", "GE"):
            direction, left, right = "L" + direction[1], right, left
        lane = lane_type(dtype) if direction[0] == "L" else signless(dtype)
        return self.issue(Operation[direction], lane, left, right)

    def _convert(self, value: T, source: DType, target: DType, last: bool) -> T:
        if source == target:
            return value
        if source.kind == "b":
            return self.from_mask(value, target)
        if target.kind == "b":
            return self._compare("NE", source, value, self.splat(0))
        if target.kind == "f":
            if source.kind != "f":
                value = self.issue(Operation.TO_FLOAT, lane_type(source), value)
            return value if last else self._wrap(value, target)
        if source.kind != "f":
            return value if np.can_cast(source, target) else self._wrap(value, target)
        value = self.issue(Operation.TO_INTEGER, lane_type(target), value)
        return value if last or target.itemsize == 4 else self._clamped(value, target)

    def _clamped(self, value: T, dtype: DType) -> T:
        limits = np.iinfo(dtype)
        value = self.issue(Operation.MAXIMUM, I32, value, self.splat(limits.min))
        return self.issue(Operation.MINIMUM, I32, value, self.splat(limits.max))

    def _read_as(self, kind: str, value: T, dtype: DType) -> T:
        """The same bits, extended as those of a signed or an unsigned integer."""
        other = np.dtype(f"{kind}{dtype.itemsize}")
        return value if other == dtype else self._wrap(value, other)

    def _wrap(self, value: T, dtype: DType) -> T:
        """Bring a lane back into the values of a narrow type."""
        if dtype.itemsize == 4:
            return value
        if dtype.kind == "f":
            return self.issue(Operation.ROUND_TO_HALF, F32, value)
        if dtype.kind == "u":
            return self.issue(Operation.AND, I32, value, self.splat(np.iinfo(dtype).max))
        spare = self.splat(32 - 8 * dtype.itemsize)
        raised = self.issue(Operation.SHIFT_LEFT, I32, value, spare)
        return self.issue(Operation.SHIFT_RIGHT, I32, raised, spare)
