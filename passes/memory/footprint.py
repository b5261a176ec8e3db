"""The part of a buffer that a tile touches, as a transfer and as a compact copy in SRAM."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.plan.nest import Access, Nest
from rowcast.passes.plan.steps import For, Scalar, Step, Stride, Transfer, View
from rowcast.support.integers import ceil_div, round_up

# A transfer has a contiguous run and this many strided dimensions around it.
_STRIDED_DIMENSIONS = 2
_MOST_UNROLLED_TRANSFERS = 8


@dataclass(frozen=True)
class Footprint:
    """All in bytes, but the strides of `access`. A stride's `target` is its step in SRAM."""

    run: int
    strides: tuple[Stride, ...]
    access: Access
    """How the tile's kernel walks the copy."""
    origin: int
    """From the lowest byte touched to the tile's first element, in the buffer."""
    staged_origin: int
    nbytes: int

    def cycles(self, memory: MemoryModel) -> int:
        return dma_cycles(self.run, self.strides, memory)

    def load(self, staged: View, first: View, layer: str) -> list[Step]:
        return transfers(staged, first.moved(-self.origin), self.run, self.strides, layer)

    def store(self, staged: View, first: View, layer: str) -> list[Step]:
        outward = [Stride(each.count, each.source, each.target) for each in self.strides]
        return transfers(first.moved(-self.origin), staged, self.run, outward, layer)


def dma_cycles(run: int, strides: Sequence[Stride], memory: MemoryModel) -> int:
    return ceil_div(run, memory.engine.bytes_per_cycle) * prod(each.count for each in strides)


def footprint(nest: Nest, operand: int, extents: Sequence[int], memory: MemoryModel) -> Footprint:
    """Loops that overlap or abut in memory share a dimension, so a window's halo is copied once."""
    access = nest.operands[operand]
    size, vector = access.dtype.itemsize, memory.alignment // access.dtype.itemsize
    counts = list(map(ceil_div, extents, nest.mapped.lanes)) if access.packed else extents
    # Reading across a gap is faster than starting another run, if the gap is short.
    gap = 0 if operand == len(nest.operands) - 1 else memory.engine.bytes_per_cycle // size

    units, spans = [1], [access.packed or 1]
    dimension = {}
    moving = [loop for loop, stride in enumerate(access.strides) if stride and counts[loop] > 1]
    for loop in sorted(moving, key=lambda loop: abs(access.strides[loop])):
        stride = abs(access.strides[loop])
        if stride % units[-1] or stride // units[-1] > spans[-1] + gap * (len(units) == 1):
            units.append(stride)
            spans.append(1)
        spans[-1] += (counts[loop] - 1) * (stride // units[-1])
        dimension[loop] = len(units) - 1

    pitches = [1, round_up(spans[0], vector) if spans[0] >= 4 * vector else spans[0]]
    for span in spans[1:]:
        pitches.append(pitches[-1] * span)
    strides = tuple(
        stride // units[dimension[loop]] * pitches[dimension[loop]] if loop in dimension else 0
        for loop, stride in enumerate(access.strides)
    )

    def backward(steps: Sequence[int]) -> int:
        return sum(-steps[loop] * (counts[loop] - 1) for loop in moving if steps[loop] < 0) * size

    outer = tuple(
        Stride(spans[at], pitches[at] * size, units[at] * size) for at in range(1, len(spans))
    )
    staged = replace(access, strides=strides)
    origins = backward(access.strides), backward(strides)
    return Footprint(spans[0] * size, outer, staged, *origins, pitches[-1] * size)


def transfers(
    target: View, source: View, run: int, strides: Sequence[Stride], layer: str
) -> list[Step]:
    """A copy of any rank. The dimensions that the engine lacks become several transfers."""
    if len(strides) <= _STRIDED_DIMENSIONS:
        return [Transfer(target, source, run, tuple(strides), layer)]
    rest = list(strides)
    outer = rest.pop(min(range(len(rest)), key=lambda at: rest[at].count))
    if outer.count > _MOST_UNROLLED_TRANSFERS or len(rest) > _STRIDED_DIMENSIONS:
        counter = Scalar(outer.count)
        ends = target.stepped(counter, outer.target), source.stepped(counter, outer.source)
        return [For(counter, transfers(*ends, run, rest, layer), layer)]
    return [
        Transfer(
            target.moved(at * outer.target),
            source.moved(at * outer.source),
            run,
            tuple(rest),
            layer,
        )
        for at in range(outer.count)
    ]


def as_transfers(
    nest: Nest, views: Sequence[View], layer: str, memory: MemoryModel
) -> list[Step] | None:
    """A copy whose runs are long enough for the DMA to do alone."""
    source, target = nest.operands[0], nest.output
    if not nest.is_copy or len(views) != 2 or source.packed or target.lookup:
        return None
    run = size = target.dtype.itemsize
    strides = [
        Stride(count, to * size, start * size)
        for count, to, start in zip(nest.extents, target.strides, source.strides, strict=True)
        if count > 1
    ][::-1]
    while strides and strides[0].target == strides[0].source == run:
        run *= strides.pop(0).count
    if strides and run < memory.engine.bytes_per_cycle // 2:
        return None
    return transfers(views[1], views[0], run, strides, layer)
