"""Between an operand's flat strides and its axes, as a memref and an indexing map show them."""

from dataclasses import dataclass

from rowcast.dialects.indexing import IndexingMap, Layout, Term
from rowcast.passes.plan.nest import Nest
from rowcast.support.integers import ceil_div


@dataclass
class _Axis:
    stride: int
    size: int | None
    terms: list[Term]


def axes_of(nest: Nest, operand: int) -> tuple[Layout, IndexingMap]:
    """Loops whose walks overlap, as a window's and its position's do, share an axis."""
    access = nest.operands[operand]
    mapping = nest.mapping if access.packed else None
    axes: list[_Axis] = []
    moving = [loop for loop, stride in enumerate(access.strides) if stride]
    for loop in sorted(moving, key=lambda loop: (abs(access.strides[loop]), -loop)):
        stride, width = access.strides[loop], mapping.lanes[loop] if mapping else 1
        factor, rest = divmod(stride, axes[-1].stride) if axes else (0, 0)
        if rest or not 0 < factor < (axes[-1].size or 0):
            axes.append(_Axis(stride, 1, []))
            factor = 1
        axis, count = axes[-1], ceil_div(nest.extents[loop], width)
        axis.size = (axis.size or 0) + (count - 1) * factor
        axis.terms.append(Term(loop, factor, "floordiv" if width > 1 else "", width))
    if access.lookup:
        axes.append(_Axis(access.lookup.stride, None, [Term(None)]))
    if mapping and (lanes := _lane_terms(nest, operand)):
        axes.insert(0, _Axis(1, 1 + sum(t.factor * (t.divisor - 1) for t in lanes), lanes))
    axes = sorted(axes, key=lambda axis: abs(axis.stride))[::-1]
    sizes, strides = tuple(axis.size for axis in axes), tuple(axis.stride for axis in axes)
    return Layout(access.dtype, sizes, strides), tuple(tuple(axis.terms) for axis in axes)


def _lane_terms(nest: Nest, operand: int) -> list[Term]:
    """Where an iteration lies within one vector of a packed operand."""
    mapping = nest.mapped
    units = mapping.lane_strides
    if mapping.word > 1 and operand in nest.term_operands:
        is_one_word = nest.operands[operand].packed == mapping.word
        units = {loop: unit for loop, _, unit, _ in mapping.spread[-1 if is_one_word else 0 :]}
    elif mapping.word > 1:
        units = {loop: unit for loop, unit in units.items() if loop < nest.parallel}
    return [Term(loop, unit, "mod", mapping.lanes[loop]) for loop, unit in units.items()]


def strides_of(layout: Layout, indexing: IndexingMap, loops: int) -> dict[int | None, int]:
    """By loop, and under None for a run-time index. The lanes of a packed operand do not count."""
    strides: dict[int | None, int] = dict.fromkeys(range(loops), 0)
    for terms, stride in zip(indexing, layout.strides, strict=True):
        for term in terms:
            if term.part != "mod":
                strides[term.loop] = strides.get(term.loop, 0) + term.factor * stride
    return strides
