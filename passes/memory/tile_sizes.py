"""Chooses the tile of a nest whose operands lie in DRAM, and the order of the tile loops."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from math import cbrt, prod

from rowcast.passes.memory.footprint import footprint
from rowcast.passes.plan.nest import Nest
from rowcast.passes.settings import Settings
from rowcast.support.integers import ceil_div, round_up

# The most tiles that stand one after another with no loop around them.
_IN_A_ROW, _IN_A_ROW_IF_DMA_BOUND = 32, 96
_BEAM = 3
# What a tile costs beyond its kernel: the call and its transfers, and the code that they take.
_TILE_CYCLES = 70
# Staging buffers displace resident weights, which costs their DMA time where that is the bound.
_DISPLACEMENT, _DISPLACEMENT_IF_DMA_BOUND = 0.1, 2.5
# The share of a constant's first transfer that an earlier kernel fails to hide.
_EXPOSED_CONSTANT = 0.3


@dataclass(frozen=True)
class Tiling:
    extents: tuple[int, ...]
    order: tuple[int, ...]
    """The loops that are cut into several tiles, outermost first. Reduced loops come last."""
    nbytes: int
    cycles: float
    in_a_row: int


@dataclass(frozen=True)
class Staging:
    """The operands that pass through SRAM, and those of them that are constants."""

    operands: tuple[int, ...]
    constants: tuple[int, ...]


def depth_of(nest: Nest, operand: int, order: Sequence[int]) -> int:
    """Inside how many tile loops an operand must be transferred."""
    strides = nest.operands[operand].strides
    return max((depth for depth, loop in enumerate(order, start=1) if strides[loop]), default=0)


def choose_tiling(
    nest: Nest, staging: Staging, budget: int, settings: Settings, fill_lanes: bool = True
) -> Tiling | None:
    """A beam search from the whole nest to ever smaller tiles. None if not even the least fits.

    Without `fill_lanes`, a tile may be shorter than one vector.
    """
    search = _Search(nest, staging, settings)
    sizes = [tile_sizes(nest, loop) for loop in range(len(nest.extents))]
    if not fill_lanes:
        sizes = [whole + _parts_of_a_vector(nest, loop) for loop, whole in enumerate(sizes)]
    beam = [search.estimate(nest.extents)]
    best, stale = None, 0

    def promise(tiling: Tiling) -> float:
        return tiling.cycles * cbrt(max(1.0, tiling.nbytes / budget))

    while beam and stale < 2:
        fitting = min((each for each in beam if each.nbytes <= budget), key=promise, default=None)
        if fitting and (best is None or fitting.cycles < best.cycles):
            best, stale = fitting, 0
        elif best:
            stale += 1
        smaller = {
            extents: None
            for tiling in beam
            for extents in _smaller(tiling.extents, sizes, 1 + (tiling.nbytes > 3 * budget))
        }
        beam = sorted(map(search.estimate, smaller), key=promise)[:_BEAM]
    return best


def tile_sizes(nest: Nest, loop: int) -> list[int]:
    """Tile extents from the largest down: whole blocks while possible, and then whole vectors."""
    extent, width = nest.extents[loop], nest.mapped.lanes[loop]
    block = width * nest.mapped.block[loop]
    sizes, pieces = {extent}, 2
    while ceil_div(extent, pieces) > width // 2 and pieces <= 2 * extent:
        share = ceil_div(extent, pieces)
        sizes.add(min(extent, round_up(share, block if 2 * share > block else width)))
        pieces += max(1, pieces // (2 if pieces & (pieces - 1) == 0 else 3))
    return sorted(sizes, reverse=True)


def _parts_of_a_vector(nest: Nest, loop: int) -> list[int]:
    """A packed constant can be cut only between its vectors."""
    if any(access.packed and access.strides[loop] for access in nest.operands):
        return []
    width = min(nest.extents[loop], nest.mapped.lanes[loop])
    return [width >> halvings for halvings in range(1, width.bit_length())]


def _smaller(
    extents: tuple[int, ...], sizes: list[list[int]], leap: int
) -> Iterator[tuple[int, ...]]:
    for loop, extent in enumerate(extents):
        below = [size for size in sizes[loop] if size < extent][:leap]
        if below:
            yield (*extents[:loop], below[-1], *extents[loop + 1 :])


class _Search:
    def __init__(self, nest: Nest, staging: Staging, settings: Settings) -> None:
        self.nest, self.staging, self.memory = nest, staging, settings.hardware.memory
        self.overlaps = settings.opt_level == 2
        self.model = settings.hardware.cost_model(nest)
        weights = (footprint(nest, at, nest.extents, self.memory) for at in staging.constants)
        streaming = sum(each.cycles(self.memory) for each in weights)
        is_dma_bound = streaming > self.model.cycles(nest.mapped)
        self.displacement = _DISPLACEMENT_IF_DMA_BOUND if is_dma_bound else _DISPLACEMENT

    def estimate(self, extents: tuple[int, ...]) -> Tiling:
        nest, memory = self.nest, self.memory
        counts = list(map(ceil_div, nest.extents, extents))
        shares = [whole / part for whole, part in zip(nest.extents, extents, strict=True)]
        parallel = [loop for loop in nest.parallel_loops if counts[loop] > 1]
        reduced = [loop for loop in nest.reduced_loops if counts[loop] > 1]
        prints = {at: footprint(nest, at, extents, memory) for at in self.staging.operands}

        def traffic(order: Sequence[int]) -> float:
            total = 0.0
            for at, each in prints.items():
                walked = nest.operands[at].strides
                outside = order[: depth_of(nest, at, order)]
                times = prod(shares[loop] if walked[loop] else counts[loop] for loop in outside)
                total += each.cycles(memory) * times
            return total

        orders = permutations(parallel) if len(parallel) <= 3 else [tuple(parallel)]
        order = min(((*outer, *reduced) for outer in orders), key=traffic)
        dma = traffic(order)

        results = prod(extents[: nest.parallel])
        kernel = self.model.cycles(nest.mapped, extents)
        nbytes = memory.alignment + 4 * results if reduced else 0
        for at, each in prints.items():
            copies = 2 if self.overlaps and depth_of(nest, at, order) else 1
            nbytes += copies * (round_up(each.nbytes, memory.alignment) + memory.alignment)
        compute = kernel * prod(shares) + _TILE_CYCLES * prod(counts)
        if not self.overlaps:
            cycles = compute + dma + memory.engine.latency * len(prints) * prod(counts)
            return Tiling(extents, order, nbytes, cycles, _IN_A_ROW)

        exposed = sum(
            each.cycles(memory) * (_EXPOSED_CONSTANT if at in self.staging.constants else 1)
            for at, each in prints.items()
        )
        # Nothing overlaps across the trips of a tile loop that stays rolled.
        in_a_row = _IN_A_ROW_IF_DMA_BOUND if dma > compute / 2 else _IN_A_ROW
        exposed *= max(1.0, prod(counts) / in_a_row)
        # With two buffers, a tile's transfer is queued only when the tile before last is done.
        ping_pong = (dma + compute + memory.engine.latency * prod(counts)) / 2
        cycles = max(compute + exposed, dma + kernel, ping_pong) + _TILE_CYCLES * prod(counts) / 2
        # Computing is not free behind the DMA: a tile may become resident, or be fetched early.
        cycles += compute / 2
        cycles += nbytes / memory.engine.bytes_per_cycle * self.displacement
        return Tiling(extents, order, nbytes, cycles, in_a_row)
