"""Cuts, splits and reorders the parallel loops of a nest that has its mapping."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from rowcast.passes.plan.nest import Mapping, Nest
from rowcast.passes.plan.steps import Call
from rowcast.support.integers import ceil_div

T = TypeVar("T")


def nest_of(call: Call) -> Nest:
    assert isinstance(call.kernel, Nest)
    return call.kernel


def block_size(nest: Nest, loop: int) -> int:
    """The iterations of one trip."""
    return nest.mapped.lanes[loop] * nest.mapped.block[loop]


def trips(nest: Nest, loop: int) -> int:
    return ceil_div(nest.extents[loop], block_size(nest, loop))


def shortened(nest: Nest, loop: int, count: int) -> Nest:
    return replace(nest, extents=_spliced(nest.extents, loop, count))


def cut(call: Call, loop: int, start: int, count: int) -> Call:
    """The call that does `count` iterations of a loop, from `start`."""
    nest = nest_of(call)
    views = (view.moved(nest.bytes_along(at, loop, start)) for at, view in enumerate(call.views))
    return Call(shortened(nest, loop, count), tuple(views), call.layer)


def split(call: Call, loop: int, size: int) -> tuple[Call, Call | None]:
    """A call in which the loop has become two, the inner of `size`; and one for what is left."""
    nest = nest_of(call)
    mapping = nest.mapped
    count, rest = divmod(nest.extents[loop], size)
    operands = tuple(
        replace(
            each,
            strides=_spliced(each.strides, loop, each.strides[loop] * size, each.strides[loop]),
        )
        for each in nest.operands
    )
    renumbered = Mapping(
        _spliced(mapping.lanes, loop, 1, mapping.lanes[loop]),
        tuple(each + (each >= loop) for each in mapping.lane_order),
        _spliced(mapping.block, loop, 1, mapping.block[loop]),
        tuple(each + (each >= loop) for each in mapping.fold_along),
        mapping.word,
    )
    extents = _spliced(nest.extents, loop, count, size)
    whole = Nest(extents, nest.parallel + 1, operands, nest.body, renumbered)
    return replace(call, kernel=whole), cut(call, loop, count * size, rest) if rest else None


def moved(call: Call, loop: int, position: int) -> Call:
    """The call with one loop at another depth."""
    nest = nest_of(call)
    mapping = nest.mapped
    order = [each for each in range(len(nest.extents)) if each != loop]
    order.insert(position, loop)

    def ordered(values: Sequence[int]) -> tuple[int, ...]:
        return tuple(values[each] for each in order)

    renumbered = Mapping(
        ordered(mapping.lanes),
        tuple(map(order.index, mapping.lane_order)),
        ordered(mapping.block),
        tuple(map(order.index, mapping.fold_along)),
        mapping.word,
    )
    operands = tuple(replace(each, strides=ordered(each.strides)) for each in nest.operands)
    kernel = Nest(ordered(nest.extents), nest.parallel, operands, nest.body, renumbered)
    return replace(call, kernel=kernel)


def _spliced(values: Sequence[T], at: int, *new: T) -> tuple[T, ...]:
    return (*values[:at], *new, *values[at + 1 :])
