"""Finds a nest's mapping: which loops fill the lanes, and the register block."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from rowcast.passes.hardware.cost import CostModel
from rowcast.passes.plan.nest import Mapping, Nest
from rowcast.support.integers import ceil_div

# These bound the time of the search. Raising them found nothing better for the benchmarks.
_MOST_LANE_LOOPS = 3
_LANE_CHOICES_TRIED = 12
_BLOCK_SIZES = (1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20)
# In each round, the largest side that a block may have.
_BLOCK_LIMITS, _SMALL_STEPS = (4, 20), (2, 3, 4, 20)
# Steps of a reduction in one trip, which bounds the size of the code.
_MOST_UNROLLED = 64
_UNROLLINGS = (2, 4, 8, 16)


def scalar_mapping(nest: Nest) -> Mapping:
    return _laid(nest, [])


def plain_mapping(model: CostModel) -> Mapping:
    """For -O1, as in the paper: a row of results in the lanes, and no blocking."""
    nest = model.nest
    rows = [loop for loop in nest.lane_loops if loop < nest.parallel][-1:]
    choices = [_laid(nest, [(loop, min(nest.extents[loop], model.widths[0]))]) for loop in rows]
    return min([*filter(model.can_build, choices), scalar_mapping(nest)], key=model.cycles)


def lane_mappings(model: CostModel) -> list[Mapping]:
    """The ways to fill the lanes that are worth a look, each with no register block yet."""
    if required := model.required_lanes():
        return [
            *_foldings(model.nest, Mapping.of_lanes(model.nest, required)),
            scalar_mapping(model.nest),
        ]
    choices = [
        folding
        for width in model.widths
        for lanes in _lane_choices(model, [], width)
        for folding in _foldings(model.nest, _laid(model.nest, lanes))
    ]
    return list(filter(model.can_build, dict.fromkeys(choices)))


def best_mapping(model: CostModel) -> Mapping:
    bounds = {mapping: model.bound(mapping) for mapping in lane_mappings(model)}
    # Of the orders in which the same loops can share the lanes, only the best is tried.
    ranked: dict[tuple[object, ...], Mapping] = {}
    for mapping in sorted(bounds, key=bounds.__getitem__):
        ranked.setdefault((mapping.lanes, mapping.fold_along), mapping)
    best = scalar_mapping(model.nest)
    least = model.cost(best)
    for rank, mapping in enumerate(ranked.values()):
        if bounds[mapping] * 1.005 > least:
            break
        # A bound flatters the mappings that permute, so many of those can outrank a plain row.
        if rank >= _LANE_CHOICES_TRIED and len(mapping.lane_order) > 1:
            continue
        cost, blocked = best_block(model, mapping)
        if cost < least:
            least, best = cost, blocked
    return best


def best_block(model: CostModel, mapping: Mapping) -> tuple[float, Mapping]:
    """The best register block and unrolling on a mapping's lanes, and its cost."""
    sized = (_size_block(model, unrolled) for unrolled in _unrollings(model.nest, mapping))
    return min(sized, key=lambda found: found[0])


def _laid(nest: Nest, fastest_first: Sequence[tuple[int, int]]) -> Mapping:
    return Mapping.of_lanes(nest, dict(reversed(fastest_first)))


def _foldings(nest: Nest, mapping: Mapping) -> list[Mapping]:
    """With terms in the lanes, accumulators fold alone, or together with their next in memory."""
    if mapping.terms(nest.parallel) == 1 or nest.rereads_terms:
        return [mapping]
    unfinished = [loop for loop in nest.parallel_loops if nest.extents[loop] > mapping.lanes[loop]]
    return [mapping, *(replace(mapping, fold_along=(loop,)) for loop in unfinished[-1:])]


def _lane_choices(
    model: CostModel, chosen: list[tuple[int, int]], spare: int
) -> Iterator[list[tuple[int, int]]]:
    """Ways to share out the lanes, as (loop, width) from the fastest outward."""
    nest = model.nest
    yield chosen
    if spare < 2 or len(chosen) == _MOST_LANE_LOOPS:
        return
    free = [loop for loop in nest.lane_loops if loop not in dict(chosen)]
    # Only a loop that comes next in the memory of some run-time operand can be cheap to load.
    nearest = {
        min(walked, key=lambda loop: abs(access.strides[loop]))
        for access, packable in zip(nest.operands, model.packable, strict=True)
        if not packable and (walked := [loop for loop in free if access.strides[loop]])
    }
    extents = scalar_mapping(nest).in_lanes(nest.extents)
    for loop in sorted(nearest):
        last = len(free) == 1 or len(chosen) == _MOST_LANE_LOOPS - 1
        for width in _widths(extents[loop], spare, loop >= nest.parallel, last):
            yield from _lane_choices(model, [*chosen, (loop, width)], spare // width)


def _widths(extent: int, spare: int, reduced: bool, last: bool) -> list[int]:
    """Lanes are folded by halves, so a reduced loop takes a power of two."""
    powers = [1 << bits for bits in range(1, spare.bit_length()) if 1 << (bits - 1) < extent]
    if reduced:
        return powers[-1:] if last else powers
    widest = {min(extent, spare), ceil_div(extent, ceil_div(extent, spare))}
    narrower = set() if last else {width for width in powers if width < extent}
    return sorted(width for width in widest | narrower if width > 1)


def _unrollings(nest: Nest, mapping: Mapping) -> list[Mapping]:
    """The mapping with its reduced loops rolled, unrolled in part, and unrolled whole."""
    vectors = {
        loop: ceil_div(nest.extents[loop], mapping.lanes[loop]) for loop in nest.reduced_loops
    }
    choices: list[dict[int, int]] = [{}, vectors]
    choices += [{loop: count} for loop, count in vectors.items()]
    if vectors:
        *_, inner = vectors
        choices += [{inner: size} for size in _UNROLLINGS if size < vectors[inner]]
    blocks = {
        tuple(choice.get(loop, 1) for loop in range(len(nest.extents))): None
        for choice in choices
        if prod(choice.values()) <= _MOST_UNROLLED
    }
    return [replace(mapping, block=block) for block in blocks]


def _size_block(model: CostModel, mapping: Mapping) -> tuple[float, Mapping]:
    """Size the block one parallel loop at a time. Starting small leaves spare for the others."""
    nest = model.nest
    sizes = {}
    for loop in nest.parallel_loops:
        vectors = ceil_div(nest.extents[loop], mapping.lanes[loop])
        if vectors > 1 and nest.output.lookup is None:
            balanced = {ceil_div(vectors, ceil_div(vectors, size)) for size in _BLOCK_SIZES}
            sizes[loop] = sorted(balanced)
    inner_first = dict(reversed(sizes.items()))
    searches = [_grow_block(model, mapping, inner_first, _BLOCK_LIMITS)]
    if model.has_few_registers:
        searches.append(_grow_block(model, mapping, inner_first, _SMALL_STEPS))
        for loop in list(inner_first)[1:]:
            searches.append(_grow_block(model, mapping, {loop: []} | inner_first, _BLOCK_LIMITS))
    return min(searches, key=lambda found: found[0])


def _grow_block(
    model: CostModel, mapping: Mapping, sizes: dict[int, list[int]], limits: Sequence[int]
) -> tuple[float, Mapping]:
    least = model.cost(mapping)
    tried = {mapping.block}
    for largest in limits:
        for loop, choices in sizes.items():
            for size in choices:
                block = (*mapping.block[:loop], size, *mapping.block[loop + 1 :])
                if size > largest or block in tried:
                    continue
                tried.add(block)
                candidate = Mapping(
                    mapping.lanes, mapping.lane_order, block, mapping.fold_along, mapping.word
                )
                cost = model.cost(candidate)
                if cost < least:
                    least, mapping = cost, candidate
                elif cost == float("inf"):
                    break
    return least, mapping
