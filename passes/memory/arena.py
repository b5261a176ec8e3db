"""Lifetimes of buffers, and addresses that keep those apart which live at the same time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rowcast.passes.hardware.memory import MemoryModel
from rowcast.passes.plan.steps import (
    Buffer,
    For,
    If,
    Plan,
    Role,
    Space,
    Step,
    blocks_of,
    views_of,
)
from rowcast.passes.settings import Settings
from rowcast.support.errors import LimitError
from rowcast.support.integers import round_up


class TileOverflow(LimitError):
    """The tiles of a layer do not fit in the SRAM that is left."""


# The back end's spills fit in this many vectors, in all the benchmarks.
_STACK_VECTORS = 24
# How often a loop with no fixed count is taken to run.
_ASSUMED_TRIPS = 8

_Span = tuple[int, int]
"""A buffer's first address, and the one after its last."""


def occupied_bytes(buffer: Buffer, memory: MemoryModel) -> int:
    """A vector load may start at any element, and must not reach into what a transfer writes."""
    is_guarded = memory.loads_overrun and buffer.role is not Role.CONSTANT
    reach = memory.alignment - buffer.dtype.itemsize if is_guarded else 0
    return round_up(buffer.nbytes + reach, memory.alignment)


def shared_sram(plan: Plan, settings: Settings) -> int:
    """The SRAM that is left for the arena beside the stack and the resident buffers."""
    memory = settings.hardware.memory
    stack = settings.stack_bytes
    if stack is None:
        stack = min(_STACK_VECTORS * memory.alignment, memory.sram_bytes // 8)
    resident = sum(
        occupied_bytes(buffer, memory)
        for buffer in plan.buffers()
        if buffer.space is Space.SRAM and not buffer.in_arena
    )
    # One vector parts the last constant from the arena.
    free = memory.sram_bytes - round_up(stack, memory.alignment) - memory.alignment - resident
    return free - free % memory.alignment


@dataclass
class Life:
    """The first and the last moment at which a buffer holds something."""

    first: int
    last: int

    @property
    def moments(self) -> range:
        return range(self.first, self.last + 1)


class Timeline:
    """Numbers the steps in the order of the text.

    A buffer that is used both inside a loop and outside it lives through the whole loop.
    """

    def __init__(self, plan: Plan) -> None:
        self.steps: list[Step] = []
        self.moment: dict[Step, int] = {}
        self.repeats: dict[Step, int] = {}
        """About how often each step runs."""
        self.lives: dict[Buffer, Life] = {}
        self._nested: list[tuple[Life, set[Buffer]]] = []
        self._visit(plan.steps, 1)
        for span, buffers in self._nested:
            for life in map(self.lives.__getitem__, buffers):
                if life.first < span.first or life.last > span.last:
                    life.first, life.last = min(life.first, span.first), max(life.last, span.last)

    def _visit(self, steps: Sequence[Step], repeats: int) -> set[Buffer]:
        used = set()
        for step in steps:
            now = self.moment[step] = len(self.steps)
            self.steps.append(step)
            self.repeats[step] = repeats
            for view in views_of(step):
                self.lives.setdefault(view.buffer, Life(now, now)).last = now
                used.add(view.buffer)
            if blocks := blocks_of(step):
                pairs = zip(blocks, _trips(step), strict=True)
                inside = {each for block, n in pairs for each in self._visit(block, repeats * n)}
                self._nested.append((Life(now, len(self.steps) - 1), inside))
                used |= inside
        return used


def _trips(step: Step) -> tuple[int, ...]:
    if isinstance(step, For):
        return (step.counter.trips,)
    return step.calls if isinstance(step, If) else (_ASSUMED_TRIPS,) * 2


class Arena:
    """Which addresses are taken at each moment.

    The moments are the leaves of a segment tree. A buffer is noted in the few nodes that together
    cover its life, so that many long lives take little memory.
    """

    def __init__(self, timeline: Timeline, memory: MemoryModel, space: Space) -> None:
        self.lives, self.memory, self.space = timeline.lives, memory, space
        self._moments = len(timeline.steps)
        self._covering: list[dict[Buffer, _Span]] = [{} for _ in range(2 * self._moments)]
        self._born: list[dict[Buffer, _Span]] = [{} for _ in timeline.steps]
        for buffer in self.lives:
            if buffer.space is space and buffer.address is not None:
                self.put(buffer, buffer.address)

    def size_of(self, buffer: Buffer) -> int:
        return occupied_bytes(buffer, self.memory)

    def put(self, buffer: Buffer, address: int) -> None:
        buffer.space, buffer.address = self.space, address
        span = address, address + self.size_of(buffer)
        for node in self._nodes_of(self.lives[buffer]):
            node[buffer] = span

    def remove(self, buffer: Buffer) -> None:
        buffer.address = None
        for node in self._nodes_of(self.lives[buffer]):
            node.pop(buffer, None)

    def gaps(self, moments: Sequence[int], limit: int, but: Buffer | None = None) -> list[range]:
        """The addresses below `limit` that are free over a run of moments, but for one buffer."""
        nodes = [*self._nodes_at(moments[0]), *(self._born[moment] for moment in moments[1:])]
        spans = {span for node in nodes for buffer, span in node.items() if buffer is not but}
        gaps, start = [], 0
        for low, high in [*sorted(spans), (limit, limit)]:
            if min(low, limit) > start:
                gaps.append(range(start, min(low, limit)))
            start = max(start, high)
        return gaps

    def place(self, buffer: Buffer, limit: int) -> bool:
        """Give a buffer the lowest address that is free for its life, if there is one."""
        return self.extend(buffer, self.lives[buffer], limit)

    def extend(self, buffer: Buffer, life: Life, limit: int, may_move: bool = True) -> bool:
        """Let a buffer have a longer life, if there is room."""
        size, address = self.size_of(buffer), buffer.address
        gaps = [gap for gap in self.gaps(life.moments, limit, buffer) if len(gap) >= size]
        if address is None or not any(gap.start <= address <= gap.stop - size for gap in gaps):
            if not gaps or not may_move:
                return False
            address = gaps[0].start
        self.remove(buffer)
        self.lives[buffer] = life
        self.put(buffer, address)
        return True

    def is_free(self, buffer: Buffer, life: Life, limit: int) -> bool:
        """Whether no other buffer has a placed one's addresses during some moments."""
        address, size = buffer.address or 0, self.size_of(buffer)
        gaps = self.gaps(life.moments, limit, buffer)
        return any(gap.start <= address <= gap.stop - size for gap in gaps)

    def top(self, moment: int) -> int:
        return _highest(self._nodes_at(moment))

    @property
    def high_water(self) -> int:
        return _highest(self._born)

    def _nodes_of(self, life: Life) -> Iterator[dict[Buffer, _Span]]:
        yield self._born[life.first]
        start, stop = self._moments + life.first, self._moments + life.last + 1
        while start < stop:
            if start % 2:
                yield self._covering[start]
            if stop % 2:
                yield self._covering[stop - 1]
            start, stop = (start + 1) // 2, stop // 2

    def _nodes_at(self, moment: int) -> list[dict[Buffer, _Span]]:
        """From the moment's leaf up to the root."""
        leaf = self._moments + moment
        return [self._covering[leaf >> level] for level in range(leaf.bit_length())]


def _highest(nodes: list[dict[Buffer, _Span]]) -> int:
    return max((high for node in nodes for _, high in node.values()), default=0)
