"""One call of a routine, as a nest of loops over four strided operands: a, b, c and out.

That is all that tiling needs to know. A `Routine` turns a nest, or one tile of it, into the words
that its assembly reads.
"""

import itertools
import struct
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from math import inf, prod
from typing import NamedTuple

from rowcast.intrinsics.machine import Machine

A, B, C, OUT = OPERANDS = range(4)
Strides = tuple[int, ...]
STILL: Strides = (0, 0, 0, 0)

MOST_WALKS = 24
"""A routine has only so many loops. Further ones are unrolled into this many walks at most."""
_SLICE_CYCLES = 65


class LoopRole(Enum):
    LANE = auto()
    """Its iterations lie side by side in a vector."""
    PARALLEL = auto()
    DEPTH = auto()
    """Its iterations add up to one result."""


class RoutineLoop(NamedTuple):
    extent: int
    strides: Strides
    """In bytes, for each operand."""
    kind: LoopRole = LoopRole.PARALLEL
    granule: int = 1
    """Tiles are multiples of this. With 0 the loop is never cut."""

    def grouped(self, size: int, count: int) -> "RoutineLoop":
        """The loop over `count` groups of `size` iterations."""
        return RoutineLoop(count, scaled(self.strides, size))


ONCE = RoutineLoop(1, STILL)


class Tile(NamedTuple):
    """What a routine is asked to do in one go."""

    loops: tuple[RoutineLoop, ...]
    machine: Machine
    is_aligned: bool = False
    """Every operand starts at a vector boundary."""
    is_first: bool = True
    is_last: bool = True
    """Of the tiles whose sums make one result."""

    def of_kind(self, kind: LoopRole) -> list[RoutineLoop]:
        return [loop for loop in self.loops if loop.kind is kind]

    def simplified(self) -> tuple[RoutineLoop, list[RoutineLoop], list[RoutineLoop]]:
        """The loop in the lanes, the other parallel loops, and those of the depth."""
        joined = self._replace(loops=merged(self.loops))
        (lane,) = joined.of_kind(LoopRole.LANE)
        return lane, joined.of_kind(LoopRole.PARALLEL), joined.of_kind(LoopRole.DEPTH)


class Code(NamedTuple):
    symbol: str
    words: list[int]
    cycles: float
    """An estimate, which only chooses among tilings and routines."""
    parts: frozenset[str] = frozenset()
    """The optional pieces of the routine that these parameters use, so that they are linked."""


class Routine(ABC):
    """Subclasses are frozen dataclasses, so that equal calls are tiled once."""

    aligned_operand: int | None = None
    """An operand whose rows must start at vector boundaries."""

    @property
    def name(self) -> str:
        """What dumps call it until its form is chosen."""
        return str(getattr(self, "symbol", type(self).__name__.lower()))

    @abstractmethod
    def encode(self, tile: Tile) -> Code | None:
        """The parameters for a tile, or None if the routine cannot take it."""


@dataclass(frozen=True)
class RoutineCall:
    routine: Routine
    loops: tuple[RoutineLoop, ...]
    sizes: tuple[int, ...]
    """The bytes of each operand's element; 0 for one that is absent, or never copied to SRAM."""

    def cycles(self, machine: Machine) -> float:
        """The estimate with all operands in SRAM."""
        return _cycles(self.routine, self.loops, machine)


@lru_cache(maxsize=4096)
def _cycles(routine: Routine, loops: tuple[RoutineLoop, ...], machine: Machine) -> float:
    """A nest with more loops than the routine can take is run a slice at a time."""
    if code := routine.encode(Tile(loops, machine)):
        return code.cycles
    outer = next(
        (loop for loop in loops if loop.kind is LoopRole.PARALLEL and loop.extent > 1), None
    )
    if outer is None:
        return inf
    inner = tuple(loop._replace(extent=1) if loop is outer else loop for loop in loops)
    return outer.extent * (_SLICE_CYCLES + _cycles(routine, inner, machine))


@dataclass(frozen=True)
class Clamp:
    low: float = -inf
    high: float = inf

    def words(self) -> list[int]:
        return [float_word(self.low), float_word(self.high)]


UNCLAMPED = Clamp()


def float_word(value: float) -> int:
    return int(struct.unpack("<I", struct.pack("<f", value))[0])


def packed_words(content: bytes) -> list[int]:
    padded = content + bytes(-len(content) % 4)
    return list(struct.unpack(f"<{len(padded) // 4}I", padded))


def scaled(strides: Strides, factor: int) -> Strides:
    return tuple(stride * factor for stride in strides)


def added(*terms: Strides) -> Strides:
    return tuple(map(sum, zip(*terms, strict=True)))


def merged(loops: Iterable[RoutineLoop]) -> tuple[RoutineLoop, ...]:
    """Drop the loops that run once, but for the lanes, and join those that walk as one."""
    kept = [loop for loop in loops if loop.extent > 1 or loop.kind is LoopRole.LANE]
    for inner, outer in itertools.permutations(kept, 2):
        joins = inner.kind is outer.kind or (inner.kind, outer.kind) == (
            LoopRole.LANE,
            LoopRole.PARALLEL,
        )
        if joins and outer.strides == scaled(inner.strides, inner.extent):
            kept.remove(outer)
            kept[kept.index(inner)] = inner._replace(extent=inner.extent * outer.extent)
            return merged(kept)
    return tuple(kept)


def longest(
    loops: Iterable[RoutineLoop], count: int
) -> tuple[list[RoutineLoop], list[RoutineLoop]]:
    """The `count` loops that a routine runs itself, the longest first, and the rest."""
    ranked = sorted((loop for loop in loops if loop.extent > 1), key=lambda loop: -loop.extent)
    return [*ranked, *[ONCE] * count][:count], ranked[count:]


def trips(loops: Iterable[RoutineLoop]) -> int:
    return prod(loop.extent for loop in loops)


def points(loops: Sequence[RoutineLoop], start: Strides = STILL) -> Iterator[Strides]:
    """The offsets of the operands at each iteration, the last loop running fastest."""
    steps = ([scaled(loop.strides, at) for at in range(loop.extent)] for loop in loops)
    return (added(start, *offsets) for offsets in itertools.product(*steps))


def gains(loops: Sequence[RoutineLoop]) -> list[Strides]:
    """What pointers must gain at each step of the outer loops, given from the inside out.

    The innermost loop steps after each iteration, and the others only between iterations.
    """
    inner, *outer = loops
    found, passed = [], scaled(inner.strides, inner.extent)
    for loop in outer:
        found.append(added(loop.strides, scaled(passed, -1)))
        passed = added(passed, scaled(loop.strides, loop.extent - 1))
    return found


class Strip(NamedTuple):
    """The whole vectors of a loop in the lanes, or its ragged end."""

    width: int
    """In elements."""
    start: Strides
    loop: RoutineLoop


def strips(lane: RoutineLoop, lanes: int) -> list[Strip]:
    whole, rest = divmod(lane.extent, lanes)
    found = [Strip(lanes, STILL, lane.grouped(lanes, whole))] if whole else []
    return [*found, Strip(rest, scaled(lane.strides, whole * lanes), ONCE)] if rest else found


def chained(records: Sequence[list[int]], link: int) -> list[int]:
    """Records end to end, with word `link` of each giving the offset of the next."""
    for record in records[:-1]:
        record[link] = 4 * len(record)
    return [word for record in records for word in record]
