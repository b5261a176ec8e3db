"""`choose-lanes` for a processor: which loops fill a vector, and the register block."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import combinations, permutations
from math import prod

from mlir import ir

from rowcast.passes.kernels.nest import Mapping, Nest
from rowcast.passes.kernels.packing import packable
from rowcast.passes.kernels.plan import Call
from rowcast.passes.kernels.plan_ir import editing
from rowcast.passes.settings import Settings
from rowcast.passes.vectorize.packed_dot import in_words
from rowcast.passes.vectorize.reduction import reduction_of
from rowcast.support.integers import ceil_div, power_of_two_from
from rowcast.targets.cpu.lowering.core import (
    MULTIPLIERS,
    MULTIPLY_LATENCY,
    NEON_LANES,
    Core,
)
from rowcast.targets.cpu.lowering.cost import LaneCosts

_LANE_CHOICES_TRIED = 4
# How many steps of an accumulation, over all its results, one trip may hold.
_LONGEST_TRIP = 72
# An elementwise kernel takes several registers at once, so that their chains of ops overlap.
_INTERLEAVED, _INTERLEAVED_IF_LONG, _LONG_BODY = 4, 2, 60
_MOST_INTERLEAVED_LANES = 64


def choose_lanes(core: Core, module: ir.Module, settings: Settings) -> None:
    with editing(module) as plan:
        for run, nest in plan.nests():
            reduction = reduction_of(nest)
            # Adding the products of pairs takes shuffles, which are slow on SVE.
            pairs = settings.opt_level > 0 and not core.vscale
            in_bytes = pairs and reduction and reduction.dtype.kind == "i"
            worded = in_words(nest, run.views, sum_in_fp16=False) if in_bytes else nest
            run.kernel = mapped(worded, run, core, settings.opt_level)


def mapped(nest: Nest, run: Call, core: Core, opt_level: int = 2) -> Nest:
    """-O0 is scalar, and -O1 has lanes but no register block."""
    bare = replace(nest, mapping=None)
    return replace(nest, mapping=_best(bare, packable(nest, run), core, opt_level))


@lru_cache(maxsize=1024)
def _best(nest: Nest, constants: tuple[bool, ...], core: Core, opt_level: int) -> Mapping:
    if opt_level == 0:
        return _laid(nest, {})
    widths = (core.lanes, NEON_LANES) if core.vscale else (core.lanes,)
    costs = {
        lanes: LaneCosts(nest, core, lanes, constants)
        for width in widths
        for lanes in _lane_choices(nest, width)
    }
    if opt_level == 1 or nest.accumulation is None:
        best = min(costs, key=lambda lanes: costs[lanes].cycles(lanes.block))
        return best if opt_level == 1 else _interleaved(nest, best, core)

    def first_guess(lanes: Mapping) -> float:
        return min(map(costs[lanes].cycles, _blocks(nest, costs[lanes].vectors, (2, 3, 8))))

    reduction = reduction_of(nest)
    # Only the factors of a product are shared among results. Otherwise a block just hides latency.
    is_product = reduction is not None and len(reduction.inputs) == 2
    most = core.registers if is_product else MULTIPLIERS * MULTIPLY_LATENCY + 2
    sizes = tuple(range(2, most - 1))
    choices = (
        (costs[lanes].cycles(block), lanes, block)
        for lanes in sorted(costs, key=first_guess)[:_LANE_CHOICES_TRIED]
        for block in _blocks(nest, costs[lanes].vectors, sizes, most)
    )
    _, lanes, block = min(choices, key=lambda choice: choice[0])
    return replace(lanes, block=block)


def _laid(nest: Nest, slowest_first: dict[int, int]) -> Mapping:
    return Mapping.of_lanes(len(nest.extents), slowest_first)


def _lane_choices(nest: Nest, most: int) -> Iterator[Mapping]:
    """One parallel loop, two if the first is short, or one reduced loop."""
    yield _laid(nest, {})
    parallel = [loop for loop in reversed(nest.lane_loops) if loop < nest.parallel]
    for loop in parallel:
        yield _laid(nest, {loop: min(nest.extents[loop], most)})
    for fast, slow in permutations(parallel, 2):
        width = nest.extents[fast]
        if 2 * width <= most and any(abs(each.strides[fast]) == 1 for each in nest.operands):
            yield _laid(nest, {slow: min(nest.extents[slow], most // width), fast: width})

    for loop in nest.lane_loops[len(parallel) :]:
        lanes = _laid(nest, {loop: min(power_of_two_from(nest.extents[loop]), most)})
        yield lanes
        if parallel and not nest.rereads_terms:
            yield replace(lanes, fold_along=(parallel[0],))


def _blocks(
    nest: Nest, vectors: list[int], sizes: tuple[int, ...], most: int = 16
) -> Iterator[tuple[int, ...]]:
    """Blocks along at most two parallel loops, which divide them about evenly."""
    even = {
        loop: sorted({ceil_div(vectors[loop], ceil_div(vectors[loop], size)) for size in sizes})
        for loop in nest.parallel_loops
        if vectors[loop] > 1
    }
    choices: list[dict[int, int]] = [{}]
    choices += [{loop: size} for loop in reversed(even) for size in even[loop]]
    choices += [
        {first: rows, second: columns}
        for first, second in combinations(reversed(even), 2)
        for rows in even[first]
        for columns in even[second]
        if rows * columns < most
    ]
    for choice in choices:
        unrolling = _unrolling(vectors[nest.parallel :], prod(choice.values()))
        yield (*(choice.get(loop, 1) for loop in nest.parallel_loops), *unrolling)


def _unrolling(steps: list[int], results: int) -> list[int]:
    """Short reduced loops are unrolled whole. A long one gives each multiplier enough to do."""
    unrolled, room = [1] * len(steps), max(_LONGEST_TRIP // results, 1)
    for loop in reversed(range(len(steps))):
        if steps[loop] > min(room, 9):
            if prod(unrolled) == 1:
                wanted = ceil_div(2 * MULTIPLIERS * MULTIPLY_LATENCY, results)
                unrolled[loop] = min(steps[loop], power_of_two_from(wanted))
            break
        unrolled[loop], room = steps[loop], room // steps[loop]
    return unrolled


def _interleaved(nest: Nest, mapping: Mapping, core: Core) -> Mapping:
    """Widen the slowest loop in the lanes, if every operand then lies in one piece."""
    if len(mapping.lane_order) != 1:
        return mapping
    (loop,) = mapping.lane_order
    if any(access.strides[loop] not in (0, 1) for access in nest.operands):
        return mapping
    times = _INTERLEAVED_IF_LONG if len(nest.body) > _LONG_BODY else _INTERLEAVED
    width = max(core.lanes, min(times * core.lanes, _MOST_INTERLEAVED_LANES))
    while width > max(core.lanes, nest.extents[loop]):
        width //= 2
    return _laid(nest, {loop: min(nest.extents[loop], width)})
