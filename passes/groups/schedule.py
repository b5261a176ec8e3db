"""What each call of a group computes for each tile of the root, and the bytes that it touches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod

from rowcast.passes.groups.group import Group, loops_by_stride, nest_of
from rowcast.passes.plan.steps import Buffer, Call
from rowcast.support.integers import ceil_div

# A window starts at a whole word, as a product may read its bytes a word at a time.
_WORD_BYTES = 4


class SlideError(Exception):
    """A window would have to slide back, or in too many small steps."""


@dataclass(frozen=True)
class Cut:
    """The root's tiles: one iteration of each loop but the last, and `size` of that."""

    loops: tuple[int, ...]
    size: int

    def counts(self, extents: Sequence[int]) -> list[int]:
        *outer, inner = (extents[loop] for loop in self.loops)
        return [*outer, ceil_div(inner, self.size)]


@dataclass(frozen=True)
class Box:
    """A part of a call."""

    call: Call
    starts: tuple[int, ...]
    extents: tuple[int, ...]

    def offset(self, operand: int) -> int:
        access = nest_of(self.call).operands[operand]
        moved = sum(
            start * stride for start, stride in zip(self.starts, access.strides, strict=True)
        )
        return self.call.views[operand].offset + moved * access.dtype.itemsize

    def span(self, operand: int) -> range:
        """From the first byte that it touches of an operand to the last."""
        access, start = nest_of(self.call).operands[operand], self.offset(operand)
        size = access.dtype.itemsize
        reach = [
            (count - 1) * step * size
            for count, step in zip(self.extents, access.strides, strict=True)
        ]
        if (
            access.lookup
            and (indices := self.call.views[access.lookup.operand].buffer.data) is not None
        ):
            reach.append(int(indices.max()) * access.lookup.stride * size)
        return range(
            start + sum(min(each, 0) for each in reach),
            start + sum(max(each, 0) for each in reach) + size,
        )


@dataclass
class Tile:
    boxes: list[Box] = field(default_factory=list)
    """In the order in which they run."""
    windows: dict[Buffer, range] = field(default_factory=dict)
    """The bytes of each buffer that they read; of an inner one, also those that they write."""


def tiles_of(group: Group, cut: Cut) -> Iterator[Tile]:
    extents = nest_of(group.root).extents
    writers = [_Writer(call) for call in reversed(group.calls[:-1])]
    earlier: dict[Buffer, range] = {}
    for numbers in product(*map(range, cut.counts(extents))):
        *outer, last = numbers
        start = last * cut.size
        count = min(cut.size, extents[cut.loops[-1]] - start)
        tile, wanted = Tile(), dict[Buffer, range]()
        _add(tile, wanted, [_box(group.root, cut.loops, [*outer, start], count)])
        for writer in writers:
            if writer.buffer in wanted:
                _add(tile, wanted, boxes := writer.advance(wanted[writer.buffer]))
                # An earlier writer, such as a fill, must not come to these bytes in a later tile.
                for box in boxes:
                    _widen(wanted, writer.buffer, box.span(-1))
        for buffer, window in wanted.items():
            window = range(window.start - window.start % _WORD_BYTES, window.stop)
            if buffer in group.inner:
                before = earlier.get(buffer, range(0))
                if window.start < before.start:
                    raise SlideError
                window = earlier[buffer] = range(window.start, max(window.stop, before.stop))
            tile.windows[buffer] = window
        yield tile


def _add(tile: Tile, wanted: dict[Buffer, range], boxes: list[Box]) -> None:
    tile.boxes[:0] = boxes
    for box in boxes:
        for operand, view in enumerate(box.call.views[:-1]):
            _widen(wanted, view.buffer, box.span(operand))


def _widen(windows: dict[Buffer, range], buffer: Buffer, span: range) -> None:
    known = windows.get(buffer, span)
    windows[buffer] = range(min(known.start, span.start), max(known.stop, span.stop))


def _box(call: Call, loops: Sequence[int], at: Sequence[int], count: int) -> Box:
    """One iteration of each of these loops but the last, and `count` of that."""
    extents = list(nest_of(call).extents)
    starts = [0] * len(extents)
    for loop, start in zip(loops, at, strict=True):
        starts[loop], extents[loop] = start, count if loop == loops[-1] else 1
    return Box(call, tuple(starts), tuple(extents))


class _Writer:
    """A call that runs a few rows at a time, in the order of their addresses.

    A row is one iteration of the outermost loops whose results fit in the first window.
    """

    def __init__(self, call: Call) -> None:
        self.call, self.nest, self.buffer = call, nest_of(call), call.views[-1].buffer
        self.loops: list[int] | None = None
        self.row_bytes = self.done = 0

    def advance(self, window: range) -> list[Box]:
        """The rows in a window that have not yet run."""
        if self.loops is None:
            self.loops = []
            for loop in loops_by_stride(self.nest):
                if self._row_bytes() <= len(window):
                    break
                self.loops.append(loop)
            self.row_bytes = self._row_bytes()
        first = max(self.done, self._rows_before(window.start - self.row_bytes + 1))
        self.done = max(first, self._rows_before(window.stop))
        return list(self._boxes([], first, self.done))

    def _row_bytes(self) -> int:
        loops = self.loops or []
        return len(_box(self.call, loops, [0] * len(loops), 1).span(-1))

    def _rows_within(self, depth: int) -> int:
        return prod(self.nest.extents[loop] for loop in (self.loops or [])[depth:])

    def _rows_before(self, address: int) -> int:
        """How many start below an address."""
        rest, count = address - 1 - self.call.views[-1].offset, 0
        if rest < 0:
            return 0
        for depth, loop in enumerate(self.loops or []):
            step = self.nest.output.strides[loop] * self.nest.output.dtype.itemsize
            whole = min(rest // step, self.nest.extents[loop] - 1)
            count, rest = count + whole * self._rows_within(depth + 1), rest - whole * step
        return count + 1

    def _boxes(self, outer: list[int], first: int, stop: int) -> Iterator[Box]:
        """Some rows within one iteration of the outer loops."""
        loops, depth = self.loops or [], len(outer)
        if depth == len(loops):
            yield from [_box(self.call, loops, outer, 1)] * (stop - first)
            return
        each = self._rows_within(depth + 1)
        while first < stop:
            at, within = divmod(first, each)
            if within or stop - first < each:
                end = min(stop, first - within + each)
                yield from self._boxes([*outer, at], within, end - at * each)
            else:
                end = stop - stop % each
                yield _box(self.call, loops[: depth + 1], [*outer, at], end // each - at)
            first = end
