"""The ways to cut a group, and the memory that each takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import prod

from rowcast.passes.groups.emit import window_sizes, with_halos
from rowcast.passes.groups.group import Group, loops_by_stride, nest_of
from rowcast.passes.groups.schedule import Cut, SlideError, Tile, tiles_of
from rowcast.passes.memory.tile_sizes import tile_sizes
from rowcast.passes.plan.steps import buffers_of

# The first tile also fills the halos, and the next two stand for all the rest. Where a halo
# lies across two loops, a whole run of the inner one must be seen.
_TILES_SAMPLED = 3
# This bounds the time that writing the tiles takes.
_MOST_TILES = 4096


@dataclass(frozen=True)
class Sample:
    """The first tiles of a cut."""

    cut: Cut
    count: int
    tiles: list[Tile]
    nbytes: int
    """What the inner windows take together."""

    def halos(self, group: Group) -> list[int]:
        """The bytes that each inner window keeps from the first tile to the second."""
        first, second = (tile.windows for tile in self.tiles[:2])
        shared = (
            first[each].stop - second[each].start
            for each in group.inner & first.keys() & second.keys()
        )
        return [size for size in shared if size > 0]


def samples_of(group: Group) -> Iterator[Sample]:
    """From the largest tiles down. The root walks its largest inner operand in order."""
    root, nest = group.root, nest_of(group.root)
    inner = [at for at, view in enumerate(root.views) if view.buffer in group.inner]
    loops = loops_by_stride(nest, max(inner, key=lambda at: root.views[at].buffer.nbytes))
    for depth, loop in enumerate(loops):
        for size in tile_sizes(nest, loop)[1:]:
            cut = Cut(tuple(loops[: depth + 1]), size)
            if (count := prod(cut.counts(nest.extents))) > _MOST_TILES:
                return
            try:
                found = tiles_of(group, cut)
                tiles = list(islice(found, _TILES_SAMPLED))
                if depth and with_halos(tiles, group.inner):
                    tiles += islice(found, cut.counts(nest.extents)[-1])
            except SlideError:
                return
            yield Sample(cut, count, tiles, _inner_bytes(group, tiles))


def _inner_bytes(group: Group, tiles: list[Tile]) -> int:
    """Windows with no halo share their memory, where their lives do not meet."""
    sizes, lasting = window_sizes(tiles, group.inner), with_halos(tiles, group.inner)
    live = [0] * len(group.calls)
    touched = [buffers_of([call]) for call in group.calls]
    for buffer in group.inner - lasting:
        uses = [at for at, buffers in enumerate(touched) if buffer in buffers]
        for at in range(uses[0], uses[-1] + 1):
            live[at] += sizes[buffer]
    return max(live) + sum(sizes[buffer] for buffer in lasting)
