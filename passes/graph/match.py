"""Questions that several graph passes ask about values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.attributes import compact
from rowcast.dialects.build import Operand, Tensor
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import Array, Shape

PRODUCTS = ("dsp.dot_general", "dsp.convolution")
REARRANGEMENTS = ("dsp.transpose", "dsp.reshape")
_LONGEST_WAY_OUT = 16


def operands_of(op: Op) -> list[Tensor]:
    return [Tensor.of(operand) for operand in op.operands]


def splat_of(value: Value) -> float | None:
    """The number that fills a constant."""
    return Tensor.of(value).splat


def sole_producer(value: Value, *names: str) -> Op | None:
    """The op that makes a value, if it is among `names` and the value has no other use."""
    op = read.producer(value, *names)
    return op if op is not None and read.has_one_use(value) else None


def is_only_returned(value: Value) -> bool:
    """Whether a value does nothing but become an output or a part of one, which takes a copy."""
    for _ in range(_LONGEST_WAY_OUT):
        if not read.has_one_use(value):
            return False
        (user,) = read.users(value)
        if user.name not in ("dsp.concatenate", *REARRANGEMENTS):
            return bool(user.name == "func.return")
        value = user.result
    return False


@dataclass(frozen=True)
class Mixed:
    """The operands of a commutative op, of which one is a constant."""

    variable: Value
    constant: Tensor
    array: Array
    """The constant's value, with one element along each axis that only repeats."""


def split_constant(op: Op | None) -> Mixed | None:
    if op is None:
        return None
    first, second = op.operands
    for variable, other in ((first, second), (second, first)):
        constant = Tensor.of(other)
        if constant.array is not None:
            return Mixed(variable, constant, compact(constant.array))
    return None


def joins_without_growing(first: Array, second: Array) -> bool:
    """Whether two constants, combined, store no more than the larger of them."""
    return bool(np.broadcast(first, second).size <= max(first.size, second.size))


def rebuilt(op: Op, *operands: Operand, **changes: object) -> Tensor:
    """The same op on other operands, with some parameters changed."""
    return build.emit(op.name, *operands, **(read.parameters(op) | changes))


def varying_axes(value: Value) -> Shape:
    """The axes along which a value's elements may differ."""
    shape = read.shape_of(value)
    array = read.constant_of(value)
    if array is not None:
        shape = compact(array).shape
    elif broadcast := read.producer(value, "dsp.broadcast_in_dim"):
        source = read.shape_of(broadcast.operands[0])
        placed = dict(zip(read.attribute(broadcast, "dimensions"), source, strict=True))
        shape = tuple(placed.get(axis, 1) for axis in range(len(shape)))
    return tuple(axis for axis, extent in enumerate(shape) if extent > 1)


def is_spread(value: Value) -> bool:
    """Whether a value is a constant or a broadcast, which takes any layout at no cost."""
    return read.producer(value, "dsp.constant", "dsp.broadcast_in_dim") is not None


def unbroadcast(value: Value) -> Tensor:
    """A value at its own rank, with one element along each axis that only repeats."""
    tensor = Tensor.of(value)
    if tensor.array is not None:
        return build.constant(compact(tensor.array))
    broadcast = read.producer(value, "dsp.broadcast_in_dim")
    if broadcast is None:
        return tensor
    varying = varying_axes(value)
    shape = [extent if axis in varying else 1 for axis, extent in enumerate(tensor.shape)]
    order = inverse(read.attribute(broadcast, "dimensions"))
    return build.transpose(broadcast.operands[0], order).reshape(shape)


def inverse(permutation: Sequence[int]) -> Shape:
    """The order that sorts distinct axes: of a permutation, the one that undoes it."""
    return tuple(np.argsort(permutation).tolist())


def reshape_groups(old: Shape, new: Shape) -> list[tuple[Shape, Shape]]:
    """The smallest runs of old and new axes that hold the same elements. Unit axes are left out."""
    sources = [axis for axis, extent in enumerate(old) if extent != 1]
    targets = [axis for axis, extent in enumerate(new) if extent != 1]
    groups = []
    while sources:
        left, right = [sources.pop(0)], [targets.pop(0)]
        while excess := math.prod(old[i] for i in left) - math.prod(new[i] for i in right):
            if excess > 0:
                right.append(targets.pop(0))
            else:
                left.append(sources.pop(0))
        groups.append((tuple(left), tuple(right)))
    return groups
