"""Shortens chains of transposes, reshapes and broadcasts."""

import math
from typing import NamedTuple

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.read import Op, Value
from rowcast.dialects.types import Shape
from rowcast.passes.graph.match import (
    REARRANGEMENTS,
    inverse,
    reshape_groups,
    unbroadcast,
    varying_axes,
)
from rowcast.passes.rewrite import Replacement, pattern

_LONGEST_CHAIN = 8


class Factor(NamedTuple):
    """One loop over a dense source: so many elements, so far apart."""

    extent: int
    stride: int


def _by_axis(factors: list[Factor], shape: Shape) -> list[list[Factor]] | None:
    """Deal a loop nest out to the axes of a shape, if their boundaries allow it."""
    pending, axes = factors[::-1], []
    for extent in shape:
        axes.append(list[Factor]())
        while extent > 1:
            factor = pending.pop()
            taken = min(extent, factor.extent)
            if extent % taken or factor.extent % taken:
                return None
            rest = factor.extent // taken
            if rest > 1:
                pending.append(Factor(rest, factor.stride))
            axes[-1].append(Factor(taken, factor.stride * rest))
            extent //= taken
    return axes


def _merged(factors: list[Factor]) -> list[Factor]:
    merged: list[Factor] = []
    for factor in factors:
        if merged and merged[-1].stride == factor.extent * factor.stride:
            factor = Factor(merged.pop().extent * factor.extent, factor.stride)
        merged.append(factor)
    return merged


def _loop_nest(chain: list[Op]) -> list[Factor] | None:
    """The order in which a chain's result visits its source."""
    size = read.type_of(chain[0].result).size
    factors = [Factor(size, 1)]
    for op in chain:
        if op.name == "dsp.transpose":
            axes = _by_axis(factors, read.shape_of(op.operands[0]))
            if axes is None:
                return None
            order = read.attribute(op, "permutation")
            factors = _merged([factor for axis in order for factor in axes[axis]])
    return factors


def _permutation(factors: list[Factor], source: Shape, result: Shape) -> list[int] | None:
    """A transpose of the source that visits it in this order, with the result's shape if it can."""
    by_stride = {math.prod(source[i + 1 :]): i for i, extent in enumerate(source) if extent > 1}
    order = []
    for factor in factors:
        stride, run = factor.stride, []
        while stride < factor.stride * factor.extent and stride in by_stride:
            run.append(by_stride[stride])
            stride *= source[run[-1]]
        if stride != factor.stride * factor.extent:
            return None
        order += run[::-1]
    units = [axis for axis, extent in enumerate(source) if extent == 1]
    if len(source) == len(result) and [source[i] for i in order] == [n for n in result if n != 1]:
        return [(units if extent == 1 else order).pop(0) for extent in result]
    return units + order


def _steps(factors: list[Factor], source: Shape, result: Shape) -> tuple[Shape, Shape]:
    """The shape to reshape to, and the transpose to follow it, that leave least to do."""
    if len(factors) <= 1:
        return result, tuple(range(len(result)))
    if (permutation := _permutation(factors, source, result)) is not None:
        return source, tuple(permutation)
    axes = _by_axis(factors, result)
    if axes is not None and all(len(axis) <= 1 for axis in axes):
        factors = [axis[0] if axis else Factor(1, math.prod(source)) for axis in axes]
    order = sorted(range(len(factors)), key=lambda axis: -factors[axis].stride)
    return tuple(factors[axis].extent for axis in order), inverse(order)


@pattern(*REARRANGEMENTS)
def shorten_chain(op: Op) -> Replacement | None:
    """Most chains of transposes and reshapes are at most a reshape, a transpose and a reshape."""
    chain = [op]
    while len(chain) < _LONGEST_CHAIN and (
        earlier := read.producer(chain[0].operands[0], *REARRANGEMENTS)
    ):
        chain.insert(0, earlier)
    result = read.shape_of(op.result)
    for start in range(len(chain)):
        factors = _loop_nest(chain[start:])
        if factors is None:
            continue
        source = Tensor.of(chain[start].operands[0])
        shape, permutation = _steps(factors, source.shape, result)
        transposed = tuple(shape[axis] for axis in permutation)
        moves = permutation != tuple(sorted(permutation))
        needed = sum([shape != source.shape, moves, transposed != result])
        if needed < len(chain) - start:
            return source.reshape(shape).transpose(permutation).reshape(result)
    return None


def _broadcast(source: Value, places: dict[int, int], shape: Shape) -> Tensor:
    """Broadcast with the source's longer axes at `places`, and its unit axes anywhere else."""
    spare = [axis for axis in range(len(shape)) if axis not in places.values()]
    rank = len(read.shape_of(source))
    dimensions = [places[axis] if axis in places else spare.pop(0) for axis in range(rank)]
    return build.broadcast_in_dim(source, shape, dimensions)


@pattern("dsp.broadcast_in_dim")
def broadcast_of_view(op: Op) -> Replacement | None:
    """A broadcast absorbs a broadcast, a transpose, or a reshape of unit axes before it."""
    x, shape = Tensor.of(op.operands[0]), read.shape_of(op.result)
    dimensions = read.attribute(op, "dimensions")
    if x.size == math.prod(shape):
        return x.transpose(inverse(dimensions)).reshape(shape)
    inner = read.producer(op.operands[0], "dsp.broadcast_in_dim", *REARRANGEMENTS)
    if inner is None:
        return None
    source = inner.operands[0]
    if inner.name == "dsp.reshape":
        groups = reshape_groups(read.shape_of(source), x.shape)
        if len(read.shape_of(source)) > len(shape) or any(len(a + b) > 2 for a, b in groups):
            return None
        return _broadcast(source, {old[0]: dimensions[new[0]] for old, new in groups}, shape)
    is_transpose = inner.name == "dsp.transpose"
    axes = read.attribute(inner, "permutation" if is_transpose else "dimensions")
    places = [dimensions[axis] for axis in (inverse(axes) if is_transpose else axes)]
    return build.broadcast_in_dim(source, shape, places)


@pattern("dsp.transpose")
def transpose_of_broadcast(op: Op) -> Replacement | None:
    """transpose(broadcast(x)) = broadcast(x), onto the moved axes."""
    inner = read.producer(op.operands[0], "dsp.broadcast_in_dim")
    if inner is None:
        return None
    moved_to = inverse(read.attribute(op, "permutation"))
    dimensions = [moved_to[axis] for axis in read.attribute(inner, "dimensions")]
    return build.broadcast_in_dim(inner.operands[0], read.shape_of(op.result), dimensions)


def stored_after_reshape(value: Value, shape: Shape) -> Shape | None:
    """The part of `shape` that a reshaped broadcast varies in, if it is still a broadcast."""
    varying, stored = varying_axes(value), [1] * len(shape)
    for old, new in reshape_groups(read.shape_of(value), shape):
        if len({axis in varying for axis in old}) > 1:
            return None
        for axis in new if old[0] in varying else ():
            stored[axis] = shape[axis]
    return tuple(stored)


@pattern("dsp.reshape")
def reshape_of_broadcast(op: Op) -> Replacement | None:
    """reshape(broadcast(x)) = broadcast(reshape(x)), unless a repeated axis joins another."""
    source, shape = op.operands[0], read.shape_of(op.result)
    if read.producer(source, "dsp.broadcast_in_dim") is None:
        return None
    stored = stored_after_reshape(source, shape)
    return None if stored is None else reshape_spread(source, stored, shape)


def reshape_spread(value: Value, stored: Shape, shape: Shape) -> Tensor:
    return build.broadcast_to(unbroadcast(value).reshape(stored), shape)


@pattern("dsp.reverse")
def reverse_twice(op: Op) -> Replacement | None:
    """reverse(reverse(x, a), b) = reverse(x, a xor b)."""
    inner = read.producer(op.operands[0], "dsp.reverse")
    if inner is None:
        return None
    axes = set(read.attribute(op, "dimensions")) ^ set(read.attribute(inner, "dimensions"))
    return build.flip(inner.operands[0], sorted(axes))


PATTERNS = (
    transpose_of_broadcast,
    reshape_of_broadcast,
    shorten_chain,
    broadcast_of_view,
    reverse_twice,
)
