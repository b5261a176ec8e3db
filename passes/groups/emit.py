"""Writes the steps of a group, tile by tile."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod

from rowcast.dialects.types import DType
from rowcast.passes.groups.group import Group, loops_by_stride, nest_of
from rowcast.passes.groups.rolling import rolled
from rowcast.passes.groups.schedule import Box, Cut, SlideError, Tile, tiles_of
from rowcast.passes.plan.body import Node
from rowcast.passes.plan.nest import Access, Nest, row_major
from rowcast.passes.plan.steps import Buffer, Call, Role, Space, Step, View
from rowcast.support.integers import ceil_div

# This bounds the time that writing the copies of halos takes.
_MOST_SLIDES = 1 << 16


@dataclass(frozen=True)
class Streams:
    """The outer buffers whose tiles take turns in two windows, while the DMA fills or empties the
    other. So transfers overlap with kernels also across the trips of a loop."""

    inputs: frozenset[Buffer] = frozenset()
    has_output: bool = False


def window_sizes(tiles: Sequence[Tile], buffers: Collection[Buffer]) -> dict[Buffer, int]:
    return {each: max(len(tile.windows.get(each, ())) for tile in tiles) for each in buffers}


def with_halos(tiles: Sequence[Tile], buffers: Collection[Buffer]) -> set[Buffer]:
    """Those of which one tile needs what another has computed."""
    return {
        buffer
        for buffer in buffers
        for before, after in pairwise(
            tile.windows[buffer] for tile in tiles if buffer in tile.windows
        )
        if after.start < before.stop
    }


def emitted(group: Group, cut: Cut, streams: Streams, space: Space | None) -> list[Step]:
    """The windows get this `space`. The new kernels have no mappings yet."""
    emitter = _Emitter(group, list(tiles_of(group, cut)), streams, space)
    stretches = list(emitter.stretches())
    periods = (2, 4) if streams.inputs or streams.has_output else (1, 2, 4)
    for count in reversed(cut.counts(nest_of(group.root).extents)):
        parts = (stretches[at : at + count] for at in range(0, len(stretches), count))
        stretches = [rolled(part, periods, emitter.local) for part in parts]
        periods = (1, 2, 4)
    return [*emitter.loads(0), *stretches[0], *emitter.stores(len(emitter.tiles) - 1)]


class _Emitter:
    def __init__(
        self, group: Group, tiles: list[Tile], streams: Streams, space: Space | None
    ) -> None:
        self.group, self.tiles, self.streams, self.space = group, tiles, streams, space
        self.sizes = window_sizes(tiles, group.inner | streams.inputs)
        self.slides = 0
        self.local: set[Buffer] = set()
        """The windows that hold nothing from one tile to the next."""
        self.lasting = {each: self._window(each) for each in with_halos(tiles, group.inner)}
        self.result = group.root.views[-1].buffer
        output, count = (
            nest_of(group.root).output,
            prod(tiles[0].boxes[-1].extents[: nest_of(group.root).parallel]),
        )
        self.sizes[self.result] = count * output.dtype.itemsize
        streamed = [each for each in group.outer_inputs if each in streams.inputs]
        self.turns = {
            each: (self._window(each), self._window(each))
            for each in [*streamed, *[self.result] * streams.has_output]
        }

    def _window(self, buffer: Buffer) -> Buffer:
        count = ceil_div(self.sizes[buffer], buffer.dtype.itemsize)
        return Buffer(Role.TEMPORARY, buffer.dtype, count, space=self.space)

    def stretches(self) -> Iterator[list[Step]]:
        held: dict[Buffer, range] = {}
        for number, tile in enumerate(self.tiles):
            steps = [*self.stores(number - 1), *self.loads(number + 1)]
            places = {each: pair[number % 2] for each, pair in self.turns.items()}
            for buffer in (each for each in tile.windows if each in self.group.inner):
                places[buffer] = self.lasting.get(buffer) or self._window(buffer)
                if buffer not in self.lasting:
                    self.local.add(places[buffer])
                elif buffer in held:
                    steps += self._slid(places[buffer], held[buffer], tile.windows[buffer].start)
                held[buffer] = tile.windows[buffer]
            yield [*steps, *(self._call(box, tile, places) for box in tile.boxes)]

    def _call(self, box: Box, tile: Tile, places: dict[Buffer, Buffer]) -> Call:
        nest, views = replace(nest_of(box.call), extents=box.extents), []
        for operand, view in enumerate(box.call.views):
            offset = box.offset(operand)
            if view.buffer not in places:
                views.append(replace(view, offset=offset))
            elif view.buffer is self.result:
                nest = nest.with_operand(operand, _compact(box))
                views.append(View(places[view.buffer]))
            else:
                views.append(View(places[view.buffer], offset - tile.windows[view.buffer].start))
        return Call(_without_idle_loops(nest), tuple(views), box.call.layer)

    def loads(self, number: int) -> list[Step]:
        windows = self.tiles[number].windows if number < len(self.tiles) else {}
        return [
            _copy(
                View(each, window.start),
                View(self.turns[each][number % 2]),
                len(window),
                self.group.calls[0].layer,
            )
            for each, window in windows.items()
            if each in self.streams.inputs
        ]

    def stores(self, number: int) -> list[Step]:
        if number < 0 or not self.streams.has_output:
            return []
        box = self.tiles[number].boxes[-1]
        nest = nest_of(box.call)
        loops = loops_by_stride(nest)
        operands = tuple(
            Access(each.dtype, tuple(each.strides[loop] for loop in loops))
            for each in (_compact(box), nest.output)
        )
        extents = tuple(box.extents[loop] for loop in loops)
        copy = Nest(extents, len(loops), operands, _reading(nest.output.dtype))
        target = replace(box.call.views[-1], offset=box.offset(-1))
        return [
            Call(
                _without_idle_loops(copy),
                (View(self.turns[self.result][number % 2]), target),
                box.call.layer,
            )
        ]

    def _slid(self, window: Buffer, held: range, start: int) -> list[Step]:
        """Move the halo to the front, in parts that do not overlap their new places."""
        shift, halo = start - held.start, held.stop - start
        starts = range(0, halo, shift) if shift else ()
        self.slides += len(starts)
        if self.slides > _MOST_SLIDES:
            raise SlideError
        return [
            _copy(
                View(window, at + shift),
                View(window, at),
                min(shift, halo - at),
                self.group.root.layer,
            )
            for at in starts
        ]


def _reading(dtype: DType) -> tuple[Node, ...]:
    return (Node("read", (), dtype, 0),)


def _copy(source: View, target: View, size: int, layer: str) -> Call:
    dtype = source.buffer.dtype
    operands = (Access(dtype, (1,)),) * 2
    return Call(
        Nest((size // dtype.itemsize,), 1, operands, _reading(dtype)), (source, target), layer
    )


def _compact(box: Box) -> Access:
    """The box's results with no gaps, in the order in which they lie in their buffer."""
    nest = nest_of(box.call)
    loops = loops_by_stride(nest)
    strides = dict(zip(loops, row_major([box.extents[loop] for loop in loops]), strict=True))
    return Access(
        nest.output.dtype, tuple(strides.get(loop, 0) for loop in range(len(nest.extents)))
    )


def _without_idle_loops(nest: Nest) -> Nest:
    kept = [loop for loop, count in enumerate(nest.extents) if count > 1 or loop >= nest.parallel]
    idle = len(nest.extents) - len(kept)
    return replace(nest.reordered(kept), parallel=nest.parallel - idle, mapping=None)
