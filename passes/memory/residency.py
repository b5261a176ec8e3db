"""Chooses the tiles of constants that stay in SRAM, when not all of them can.

The tiles that are left must be spread evenly over the computing, or the DMA would idle beside
some kernels and hold up others.
"""

from dataclasses import dataclass, replace

import numpy as np

from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.memory.arena import Timeline
from rowcast.passes.memory.footprint import dma_cycles
from rowcast.passes.plan.steps import (
    Buffer,
    Space,
    Transfer,
    View,
    constant_buffer,
)
from rowcast.support.integers import round_up

# Up to this many vectors, a constant costs more to queue than to keep.
_SMALL_VECTORS = 16
_BISECTIONS = 20


@dataclass(eq=False)
class Candidate:
    """One tile of a constant, and all the transfers that load it."""

    loads: list[Transfer]
    repeats: int
    needed_at: int
    """The estimated cycles of computing before its first use."""
    nbytes: int


def candidates_of(
    loads: dict[Transfer, int], timeline: Timeline, memory: MemoryModel
) -> list[Candidate]:
    """The loads that fill a whole staging buffer from a constant, grouped by what they bring.

    `loads` holds the estimated cycles of computing before each is needed.
    """
    fillers: dict[Buffer, list[Transfer]] = {}
    for load in loads:
        fillers.setdefault(load.target.buffer, []).append(load)
    found: dict[object, Candidate] = {}
    for buffer, (load, *others) in fillers.items():
        if others or not load.run or load.target.terms or not load.source.is_constant:
            continue
        size = round_up(buffer.nbytes, memory.alignment)
        key = load.source, load.target.offset, load.run, load.strides, buffer.count
        candidate = found.setdefault(key, Candidate([], 0, loads[load], size))
        candidate.loads.append(load)
        candidate.repeats += timeline.repeats[load]
    return list(found.values())


def choose_resident(candidates: list[Candidate], room: int, memory: MemoryModel) -> list[Candidate]:
    if sum(each.nbytes for each in candidates) <= room:
        return candidates
    small = _SMALL_VECTORS * memory.alignment
    largest = max(each.nbytes for each in candidates)
    # Keep back one more staging buffer, so that the DMA can run on while resident tiles are used.
    room -= largest if largest <= room // 8 else 0

    chosen, rest = [], []
    for each in sorted(
        candidates, key=lambda each: (each.nbytes > small, -each.repeats, each.nbytes)
    ):
        if (each.nbytes <= small or each.repeats > 1) and each.nbytes <= room:
            chosen.append(each)
            room -= each.nbytes
        else:
            rest.append(each)
    rest.sort(key=lambda each: each.needed_at)

    late = _spread(rest, room, 2 * largest, memory)
    room -= sum(each.nbytes for each in late)
    for each in rest:
        if each in late:
            chosen.append(each)
        elif each.nbytes <= room:
            chosen.append(each)
            room -= each.nbytes
    return chosen


def _spread(
    candidates: list[Candidate], room: int, ahead: int, memory: MemoryModel
) -> set[Candidate]:
    """The tiles that are too late for the slowest DMA whose late tiles still fit in `room`."""
    slow, fast = 0.0, float(memory.alignment)
    found: list[Candidate] = []
    for _ in range(_BISECTIONS):
        pace = (slow + fast) / 2
        late = _too_late(candidates, pace, ahead, memory)
        if sum(each.nbytes for each in late) <= room:
            found, fast = late, pace
        else:
            slow = pace
    return set(found)


def _too_late(
    candidates: list[Candidate], pace: float, ahead: int, memory: MemoryModel
) -> list[Candidate]:
    """The tiles that a DMA of `pace` times the true speed could not bring in time."""
    late, credit, now = [], 0.0, 0
    for each in candidates:
        credit = min(credit + pace * (each.needed_at - now), ahead / memory.engine.bytes_per_cycle)
        now, cost = each.needed_at, dma_cycles(each.loads[0].run, each.loads[0].strides, memory)
        if cost <= credit:
            credit -= cost
        else:
            late.append(each)
    return late


def loaded_constant(load: Transfer) -> Buffer:
    """What a load leaves in its staging buffer, as a constant."""
    source, staged = load.source.buffer, load.target.buffer
    assert source.data is not None
    data = np.zeros(staged.count, staged.dtype)
    shape = [*(each.count for each in load.strides), load.run]

    def run_through(array: np.ndarray, view: View, steps: list[int]) -> np.ndarray:
        return np.ndarray(shape, np.uint8, array, view.offset, [*steps, 1])

    written = run_through(data, load.target, [each.target for each in load.strides])
    written[...] = run_through(source.data, load.source, [each.source for each in load.strides])
    return replace(constant_buffer(data), space=Space.SRAM)
