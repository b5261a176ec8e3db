"""How an operand's elements lie, relative to the lanes that want them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import gcd, prod

from rowcast.intrinsics.machine import Machine
from rowcast.passes.kernels.check import check_lanes
from rowcast.passes.kernels.packing import Packing
from rowcast.passes.plan.nest import Mapping, Nest
from rowcast.support.integers import ceil_div


class AccessKind(Enum):
    BROADCAST = auto()
    """One element, or one pair of neighbours, for all lanes: a `vloadr`."""
    CONTIGUOUS = auto()
    """In lane order already: a `vload`."""
    PACKED = auto()
    """A constant, which the compiler puts in lane order."""
    PERMUTED = auto()
    """Anything else: load the windows of memory that hold the elements, and permute."""


@dataclass(frozen=True)
class AccessPattern:
    kind: AccessKind
    steps: tuple[int, ...]
    """For each loop, the elements from one vector to the next."""
    windows: int = 1
    slack: int = 0
    """By how many elements the lanes may shift and still lie in the same windows."""
    converts: int = 0
    """The instructions that widen a window, or narrow it."""
    unaligned: bool = False
    permutes: int = 1
    """The instructions that put one vector together from its windows."""

    def distinct(self, loops: Collection[int], block: Sequence[float]) -> float:
        """How many different vectors a block reads. Loops with equal steps overlap."""
        if self.kind is AccessKind.PACKED:
            return prod(block[loop] for loop in loops)
        spans: dict[int, float] = {}
        for loop in loops:
            key = self.steps[loop] or -loop - 1
            spans[key] = spans.get(key, 1) + block[loop] - 1
        return prod(spans.values())

    def sharing(self, loops: Collection[int], block: Sequence[float]) -> float:
        """How many vectors of a block come out of the same windows."""
        count, slack = 1.0, float(self.slack)
        for step, size in sorted((abs(self.steps[loop]), block[loop]) for loop in loops):
            if step:
                fitting = min(size, slack // step + 1)
                count, slack = count * fitting, slack - (fitting - 1) * step
        return count


def access_pattern_of(
    nest: Nest, operand: int, mapping: Mapping, machine: Machine, packable: bool
) -> AccessPattern:
    access = nest.operands[operand]
    if mapping.fold_along and operand not in nest.term_operands:
        # A block need not be whole vectors after folding, so nothing there can be packed.
        mapping, packable = mapping.after_folding(nest.parallel), False
    steps = tuple(
        stride * width for stride, width in zip(access.strides, mapping.lanes, strict=True)
    )
    in_lanes = mapping.lane_strides
    if not any(access.strides[loop] for loop in nest.reduced_loops):
        in_lanes = {loop: unit for loop, unit in in_lanes.items() if loop < nest.parallel}
    size = access.dtype.itemsize
    is_words = mapping.word > 1 and operand in nest.term_operands
    is_raw = is_words or nest.move_width > 1
    converts = 0 if is_raw else int(size < 4) + int(access.dtype.kind == "b")
    moves = any(access.strides[loop] for loop in in_lanes)
    if is_words and not moves and (access.packed or packable):
        return AccessPattern(AccessKind.BROADCAST, steps)
    if access.packed or (packable and moves):
        return AccessPattern(AccessKind.PACKED, steps, converts=converts, unaligned=converts > 0)
    if not moves and size > 1 and not is_words and operand < len(nest.operands) - 1:
        return AccessPattern(AccessKind.BROADCAST, steps, converts=converts)

    moves_by = (
        step * size
        for step, extent, width in zip(steps, nest.extents, mapping.lanes, strict=True)
        if extent > width
    )
    alignment = gcd(access.alignment, *moves_by)
    unaligned = alignment < machine.vector_bytes
    if is_raw:
        rows = (
            mapping.spread
            if is_words
            else [(at, mapping.lanes[at], in_lanes[at], 1) for at in in_lanes]
        )
        axes = [(access.strides[loop] * step, count, unit) for loop, count, unit, step in rows]
        if all(stride == unit for stride, _, unit in axes):
            return AccessPattern(AccessKind.CONTIGUOUS, steps, unaligned=unaligned)
        # The last word of a short loop is not filled.
        counts = [min(count, nest.extents[loop]) for loop, count, _, _ in rows]
        spread = sorted((abs(axis[0]), count) for axis, count in zip(axes, counts, strict=True))
        windows, slack = _windows(spread, machine.vector_bytes // size)
        return AccessPattern(AccessKind.PERMUTED, steps, windows, slack, 0, unaligned, windows)
    fastest, *others = [loop for loop in reversed(in_lanes) if access.strides[loop]] or [0]
    paired = (
        moves and access.strides[fastest] == in_lanes[fastest] == 1 and mapping.lanes[fastest] == 2
    )
    if paired and not others and size == 4 and alignment >= 8 and len(in_lanes) > 1:
        return AccessPattern(AccessKind.BROADCAST, steps)
    if all(access.strides[loop] == unit for loop, unit in in_lanes.items()):
        return AccessPattern(AccessKind.CONTIGUOUS, steps, converts=converts, unaligned=unaligned)
    spread = sorted((abs(access.strides[loop]), mapping.lanes[loop]) for loop in in_lanes)
    windows, slack = _windows(spread, machine.lanes)
    return AccessPattern(
        AccessKind.PERMUTED, steps, windows, slack, converts, unaligned, max(1, windows - 1)
    )


def _windows(spread: list[tuple[int, int]], lanes: int) -> tuple[int, int]:
    """The fewest windows that cover these (stride, count) axes, and the room left in them."""
    choices = []
    for near in range(len(spread) + 1):
        span = 1 + sum(stride * (count - 1) for stride, count in spread[:near])
        windows = covering = ceil_div(span, lanes)
        for stride, count in spread[near:]:
            windows *= count if stride else 1
        choices.append((windows, span - covering * lanes))
    windows, excess = min(choices)
    return windows, -excess


def packing_of(machine: Machine, nest: Nest, operand: int) -> Packing | None:
    """How `pack-weights` stores a constant, unless one element serves all the lanes."""
    check_lanes(nest, machine.lanes)
    mapping = nest.mapped
    pattern = access_pattern_of(nest, operand, mapping, machine, packable=True)
    if pattern.kind is AccessKind.PACKED or (nest.word > 1 and operand in nest.term_operands):
        return Packing.for_lanes(nest, operand, range(len(nest.extents)), machine.lanes)
    return None
