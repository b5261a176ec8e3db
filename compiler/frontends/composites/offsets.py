"""Proves that two run-time integers are a constant apart, as the ends of `x[i : i + 4]` are."""

from typing import NamedTuple

from rowcast.dialects import read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Value


class Offset(NamedTuple):
    base: tuple[Value, int] | None
    """A run-time value and a position in it, or None for a constant."""
    constant: int


def constant_difference(end: Tensor, start: Tensor, position: int = 0) -> int | None:
    """`end - start` at one position of two vectors or scalars, if that is a constant."""
    if end.dtype.kind != "i" or start.dtype.kind != "i" or not (end.size and start.size):
        return None
    last, first = offset_of(end, position), offset_of(start, position)
    if last is None or first is None or last.base != first.base:
        return None
    return last.constant - first.constant


def offset_of(vector: Tensor, position: int) -> Offset | None:
    if vector.array is not None:
        return Offset(None, int(vector.array.flat[position]))
    return None if vector.value is None else _followed(vector.value, position)


def _followed(value: Value, position: int) -> Offset:
    offset = 0
    while (constant := read.constant_of(value)) is None:
        if (step := _step_back(value, position)) is None:
            return Offset((value, position), offset)
        value, position, added = step
        offset += added
    return Offset(None, offset + int(constant.flat[position]))


def _step_back(value: Value, position: int) -> tuple[Value, int, int] | None:
    """The element that this one comes from, and what is added to it."""
    if op := read.producer(value, "dsp.reshape", "dsp.broadcast_in_dim"):
        size = Tensor.of(op.operands[0]).size
        is_plain = size in (1, Tensor.of(value).size)
        return (op.operands[0], position % size, 0) if is_plain else None
    if (op := read.producer(value, "dsp.concatenate")) and Tensor.of(value).ndim == 1:
        for part in op.operands:
            if position < (size := Tensor.of(part).size):
                return part, position, 0
            position -= size
    if op := read.producer(value, "dsp.add", "dsp.subtract"):
        first, second = op.operands
        if op.name == "dsp.add" and read.constant_of(first) is not None:
            first, second = second, first
        if (term := read.constant_of(second)) is not None:
            return first, position, int(term.flat[position]) * (1 if op.name == "dsp.add" else -1)
    return None
