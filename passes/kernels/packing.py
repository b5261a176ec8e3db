"""Stores constants in the order in which a kernel reads them. Each target picks that order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from math import prod

import numpy as np

from rowcast.dialects.types import Array
from rowcast.passes.kernels.plan_ir import plan_pass
from rowcast.passes.manager import Pass
from rowcast.passes.plan.nest import Access, Mapping, Nest, row_major
from rowcast.passes.plan.steps import Call, Plan, View, constant_buffer
from rowcast.support.integers import ceil_div


@dataclass(frozen=True)
class Packing:
    """Vectors of `width` elements, filled as a `Mapping` with these lanes fills them."""

    order: tuple[int, ...]
    """All the loops, from the slowest to the fastest, as they step from vector to vector."""
    lanes: tuple[int, ...]
    lane_order: tuple[int, ...] = ()
    width: int = 1
    word: int = 1

    @staticmethod
    def for_lanes(nest: Nest, operand: int, order: Sequence[int], lanes: int) -> "Packing":
        """For vectors of so many lanes. Of a factor that all lanes share, one word is stored."""
        mapping = nest.mapped
        if operand not in nest.term_operands:
            return Packing(tuple(order), mapping.widths, mapping.lane_order, lanes)
        if any(nest.operands[operand].strides[loop] for loop in mapping.lane_order):
            return Packing(
                tuple(order), mapping.lanes, mapping.lane_order, lanes * nest.word, nest.word
            )
        return Packing(tuple(order), Mapping.of_lanes(nest, {}).lanes, (), nest.word, nest.word)


def packable(nest: Nest, call: Call) -> tuple[bool, ...]:
    """A constant that is walked with overlap, as an image is, would grow if it were packed."""

    def fits(operand: int, access: Access, view: View) -> bool:
        visits = prod(nest.extents[loop] for loop in nest.walks(operand))
        visits *= prod(counter.trips for counter, _ in view.terms)
        return visits * access.dtype.itemsize <= view.buffer.nbytes

    return tuple(
        view.counts_through_constant
        and not (access.lookup or access.packed or nest.move_width > 1)
        and fits(operand, access, view)
        for operand, (access, view) in enumerate(zip(nest.operands, call.views, strict=True))
    )


def packing_pass(summary: str, packing_of: Callable[[Nest, int], Packing | None]) -> Pass:
    """`pack-weights`, which asks how to pack each operand that may be."""
    return plan_pass("pack-weights", summary, lambda plan, _: _pack_constants(plan, packing_of))


def _pack_constants(plan: Plan, packing_of: Callable[[Nest, int], Packing | None]) -> None:
    """Kernels that read a constant alike share the result."""
    pack = cache(_packed)
    for call, nest in plan.nests():
        views, operands = list(call.views), list(nest.operands)
        for at, is_packable in enumerate(packable(nest, call)):
            if is_packable and (packing := packing_of(nest, at)):
                walked = zip(nest.extents, operands[at].strides, strict=True)
                extents = tuple(extent if stride else 1 for extent, stride in walked)
                views[at], operands[at] = pack(views[at], operands[at], extents, packing)
        call.kernel, call.views = replace(nest, operands=tuple(operands)), tuple(views)


def _packed(
    view: View, access: Access, extents: tuple[int, ...], packing: Packing
) -> tuple[View, Access]:
    """A view that moves with the counters of loops has each of its places packed in turn."""
    counters, moves = [each for each, _ in view.terms], [move for _, move in view.terms]
    trips = [counter.trips for counter in counters]
    places = (View(view.buffer, view.offset + int(np.dot(at, moves))) for at in np.ndindex(*trips))
    parts = [
        _in_vectors(place.elements(access.dtype, extents, access.strides), access, packing)
        for place in places
    ]
    terms = tuple(zip(counters, row_major(trips, parts[0].nbytes), strict=True))
    packed = View(constant_buffer(np.concatenate(parts)), 0, terms)
    counts = [ceil_div(extents[loop], packing.lanes[loop]) for loop in packing.order]
    steps = dict(zip(packing.order, row_major(counts, packing.width), strict=True))
    strides = tuple(steps[loop] if old else 0 for loop, old in enumerate(access.strides))
    return packed, replace(access, strides=strides, packed=packing.width)


def _in_vectors(elements: Array, access: Access, packing: Packing) -> Array:
    """One row for each vector. A loop that the constant does not walk repeats it in the lanes."""
    loops = range(elements.ndim)
    widths = [packing.lanes[loop] if access.strides[loop] else 1 for loop in loops]
    padded = np.pad(elements, [(0, -elements.shape[loop] % widths[loop]) for loop in loops])
    # Axis 2 * loop counts a loop's vectors, and the next its lanes.
    halves = [(padded.shape[loop] // widths[loop], widths[loop]) for loop in loops]
    split = padded.reshape([size for half in halves for size in half])
    # The last loop's iterations are split once more, into its lanes and the parts of a word.
    *others, last = split.shape
    split = split.reshape(*others, ceil_div(last, packing.word), min(last, packing.word))
    inner = [*(loop for loop in loops if loop not in packing.lane_order), *packing.lane_order]
    axes = [*(2 * loop for loop in packing.order), *(2 * loop + 1 for loop in inner), -1]
    vectors = split.transpose(axes)
    lanes = [*packing.lanes[:-1], packing.lanes[-1] // packing.word]
    shape = [*vectors.shape[: elements.ndim], *(lanes[loop] for loop in inner), packing.word]
    rows = np.broadcast_to(vectors, shape).reshape(-1, prod(packing.lanes))
    return np.pad(rows, [(0, 0), (0, packing.width - rows.shape[1])])
