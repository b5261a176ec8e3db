"""How one operand's tile lies in the workspace, and the transfer that takes it there or back."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from rowcast.intrinsics.machine import Machine
from rowcast.support.integers import ceil_div, round_up
from rowcast.targets.dsp.library.call import RoutineLoop

MOST_REPEATS = 2
TRANSFER_WORDS = 1 + 3 * MOST_REPEATS


class Repeat(NamedTuple):
    """The rows or the planes of a transfer, with the step in bytes on each of its sides."""

    times: int = 1
    first_step: int = 0
    second_step: int = 0


def transfer_words(run_bytes: int, repeats: Sequence[Repeat]) -> list[int]:
    """The operands of `dma.3d` that follow its addresses."""
    rows, planes = [*repeats, Repeat(), Repeat()][:MOST_REPEATS]
    return [run_bytes, *rows, *planes]


@dataclass
class _Dimension:
    home: int
    """Its step in bytes, where the operand lives. The first dimension counts bytes."""
    staged: int
    unit: int
    loops: dict[int, int]
    """How many of its steps each of these loops takes at a time."""

    def count(self, extents: Sequence[int]) -> int:
        return self.unit + sum((extents[at] - 1) * steps for at, steps in self.loops.items())


@dataclass(frozen=True)
class Staging:
    dimensions: list[_Dimension]
    nbytes: int
    strides: dict[int, int]
    """In the workspace, for each loop that walks the tile."""

    def transfer(self, extents: Sequence[int]) -> list[int]:
        """Its steps are in the workspace first, and then at home."""
        run, *outer = self.dimensions
        repeats = [Repeat(each.count(extents), each.staged, each.home) for each in outer]
        return transfer_words(run.count(extents), repeats)

    def cycles(self, extents: Sequence[int], machine: Machine) -> int:
        run, *outer = (dimension.count(extents) for dimension in self.dimensions)
        return ceil_div(run, machine.dma.bytes_per_cycle) * prod(outer)


def stage(
    loops: Sequence[RoutineLoop], operand: int, size: int, *, gap: int | None, alignment: int = 1
) -> Staging | None:
    """Pack a tile. Windows that overlap share their bytes, and so need no rule of their own.

    An input's run takes in gaps of up to `gap` bytes; an output has None, and takes in nothing.
    """
    extents = [loop.extent for loop in loops]
    walking = [at for at, loop in enumerate(loops) if loop.extent > 1 and loop.strides[operand]]
    dimensions, strides = [_Dimension(1, 1, size, {})], {}
    for at in sorted(walking, key=lambda at: loops[at].strides[operand]):
        last = dimensions[-1]
        steps, uneven = divmod(loops[at].strides[operand], last.home)
        count = last.count(extents)
        slack = (gap or 0) if len(dimensions) == 1 else 0
        if uneven or steps > count + slack or (gap is None and steps != count):
            staged = round_up(count * last.staged, alignment)
            last, steps = _Dimension(loops[at].strides[operand], staged, 1, {}), 1
            dimensions.append(last)
        last.loops[at] = steps
        strides[at] = steps * last.staged
    if len(dimensions) - 1 > MOST_REPEATS:
        return None
    return Staging(dimensions, dimensions[-1].count(extents) * dimensions[-1].staged, strides)
