"""Cuts a call into tiles for stream.s, and writes that routine's parameters."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import inf, prod
from typing import NamedTuple

from rowcast.intrinsics.machine import Machine
from rowcast.support.integers import ceil_div, round_up
from rowcast.targets.dsp.library.call import (
    OPERANDS,
    OUT,
    Code,
    LoopRole,
    RoutineCall,
    RoutineLoop,
    Tile,
)
from rowcast.targets.dsp.library.staging import TRANSFER_WORDS, Staging, stage

_MOST_LEVELS = 6
_START_CYCLES, _TILE_CYCLES = 50, 65
_HEADER_WORDS, _LEVEL_WORDS = 2, 20
_KIND_WORDS = 1 + len(OPERANDS) * TRANSFER_WORDS


class Bound(NamedTuple):
    """A call that is ready to be made."""

    code: Code
    workspace: int | None
    """The bytes that it needs, or None if it is not streamed."""


class _Place(NamedTuple):
    """One kind of tile along one loop."""

    extent: int
    is_first: bool
    is_last: bool


@lru_cache(maxsize=4096)
def bind(
    call: RoutineCall,
    in_dram: frozenset[int],
    room: int,
    machine: Machine,
    is_aligned: bool = False,
    *,
    at_once: bool = False,
) -> Bound | None:
    """The fastest way found to make a call with `room` bytes of workspace, if there is one.

    With `at_once` it is the first way found, to learn only that there is one.
    """
    if not in_dram and (code := call.routine.encode(Tile(call.loops, machine, is_aligned))):
        return Bound(code, None)
    tilings = _explored(call, in_dram, room, machine)
    for tiling in tilings if at_once else sorted(tilings, key=lambda each: each.cycles):
        if code := tiling.encode():
            return Bound(code, tiling.workspace)
    return None


def _explored(
    call: RoutineCall, in_dram: frozenset[int], room: int, machine: Machine
) -> Iterator["_Tiling"]:
    """The whole call as one tile, and the tiles met while the smallest is doubled greedily."""

    def tilings(sizes: Sequence[int]) -> Iterator[_Tiling]:
        cut = [at for at, loop in enumerate(call.loops) if sizes[at] < loop.extent]
        deep = [at for at in cut if call.loops[at].kind is LoopRole.DEPTH]
        wide = [at for at in cut if at not in deep]
        for order in dict.fromkeys([(*wide, *deep), (*reversed(wide), *deep)]):
            tiling = _Tiling(call, in_dram, machine, tuple(sizes), order)
            if tiling.cycles < inf and tiling.workspace <= room:
                yield tiling

    sizes = [_evened(loop, loop.granule or loop.extent) for loop in call.loops]
    yield from tilings([loop.extent for loop in call.loops])
    yield from tilings(sizes)
    while True:
        larger = [
            tiling
            for at, loop in enumerate(call.loops)
            if sizes[at] < loop.extent
            for tiling in tilings([*sizes[:at], _evened(loop, 2 * sizes[at]), *sizes[at + 1 :]])
        ]
        if not larger:
            return
        yield from larger
        sizes = list(min(larger, key=lambda each: each.cycles).sizes)


def _evened(loop: RoutineLoop, size: int) -> int:
    """The least size that needs no more tiles than this one."""
    share = ceil_div(loop.extent, ceil_div(loop.extent, size))
    return min(round_up(share, loop.granule or 1), loop.extent)


@dataclass(frozen=True)
class _Tiling:
    call: RoutineCall
    in_dram: frozenset[int]
    machine: Machine
    sizes: tuple[int, ...]
    order: tuple[int, ...]
    """The loops that are cut, from the outermost."""

    def count(self, at: int) -> int:
        return ceil_div(self.call.loops[at].extent, self.sizes[at])

    @cached_property
    def stagings(self) -> dict[int, Staging]:
        """It lacks any operand whose tile no transfer can describe."""
        loops = [
            loop._replace(extent=size)
            for loop, size in zip(self.call.loops, self.sizes, strict=True)
        ]
        found = {}
        for operand in sorted(self.in_dram):
            is_aligned = operand == self.call.routine.aligned_operand
            staging = stage(
                loops,
                operand,
                self.call.sizes[operand],
                gap=None if operand == OUT else self.machine.dma.bytes_per_cycle - 4,
                alignment=self.machine.vector_bytes if is_aligned else 1,
            )
            if staging:
                found[operand] = staging
        return found

    def moving_levels(self, operand: int) -> int:
        """How many of the levels, from the outermost, change an operand's tile when they step."""
        walks = [bool(self.call.loops[at].strides[operand]) for at in self.order]
        return max((level + 1 for level, does in enumerate(walks) if does), default=0)

    @cached_property
    def slots(self) -> dict[int, range]:
        """The offsets of each operand's one or two slots, with a spare vector around each."""
        vector = start = self.machine.vector_bytes
        found = {}
        for operand, staging in self.stagings.items():
            size = round_up(staging.nbytes, vector) + vector
            count = 2 if self.moving_levels(operand) else 1
            found[operand] = range(start, start + count * size, size)
            start = found[operand].stop
        return found

    @property
    def workspace(self) -> int:
        return max((slots.stop for slots in self.slots.values()), default=0)

    def code(self, extents: Sequence[int], first: bool = True, last: bool = True) -> Code | None:
        def strides(at: int, loop: RoutineLoop) -> tuple[int, ...]:
            return tuple(
                self.stagings[operand].strides.get(at, home) if operand in self.stagings else home
                for operand, home in enumerate(loop.strides)
            )

        loops = tuple(
            loop._replace(extent=extents[at], strides=strides(at, loop))
            for at, loop in enumerate(self.call.loops)
        )
        return self.call.routine.encode(Tile(loops, self.machine, is_first=first, is_last=last))

    @cached_property
    def cycles(self) -> float:
        depths = sum(self.call.loops[at].kind is LoopRole.DEPTH for at in self.order)
        if len(self.stagings) < len(self.in_dram) or len(self.order) > _MOST_LEVELS or depths > 1:
            return inf
        code = self.code(self.sizes)
        if code is None:
            return inf
        tiles = prod(map(self.count, self.order))
        fullness = prod(self.call.loops[at].extent / self.sizes[at] for at in self.order) / tiles
        computing = code.cycles * (0.1 + 0.9 * fullness) + _TILE_CYCLES
        exposed, moving = 0, 0.0
        for operand, staging in self.stagings.items():
            once = staging.cycles(self.sizes, self.machine)
            times = prod(map(self.count, self.order[: self.moving_levels(operand)]))
            exposed, moving = exposed + once, moving + once * fullness * (times - 1)
        latency = self.machine.dma.latency
        exposed += latency * (bool(self.in_dram - {OUT}) + (OUT in self.in_dram))
        # With two slots, a tile's transfer cannot be queued before the one two back is computed.
        paced = (moving + (tiles - 1) * (computing + latency)) / 2 if moving else 0
        return _START_CYCLES + exposed + computing + max((tiles - 1) * computing, moving, paced)

    def places(self, at: int) -> list[_Place]:
        """The kinds of tile along a loop: the first, those between, and the last."""
        loop, size, count = self.call.loops[at], self.sizes[at], self.count(at)
        is_deep = loop.kind is LoopRole.DEPTH
        first = _Place(size, True, not is_deep)
        between = _Place(size, not is_deep, not is_deep)
        last = _Place(loop.extent - (count - 1) * size, not is_deep, True)
        return [first, between if count > 2 else first, last]

    def encode(self) -> Code | None:
        distinct = [list(dict.fromkeys(self.places(at))) for at in self.order]
        first_kind = _HEADER_WORDS + _LEVEL_WORDS * (1 + len(self.order))
        cores_start = first_kind + _KIND_WORDS * prod(map(len, distinct))
        kinds: list[int] = []
        cores: list[int] = []
        parts: frozenset[str] = frozenset()
        for places in itertools.product(*distinct):
            extents = list(self.sizes)
            for at, place in zip(self.order, places, strict=True):
                extents[at] = place.extent
            first = all(place.is_first for place in places)
            last = all(place.is_last for place in places)
            if (code := self.code(extents, first, last)) is None:
                return None
            kinds.append(4 * (cores_start + len(cores)))
            cores += code.words
            parts |= code.parts
            for operand in OPERANDS:
                staging = self.stagings.get(operand)
                kinds += staging.transfer(extents) if staging else [0] * TRANSFER_WORDS
        assert code is not None, "there is at least one kind"

        starts = [self.slots[operand][0] if operand in self.slots else 0 for operand in OPERANDS]
        words = [4 * (first_kind - _LEVEL_WORDS), 4 * first_kind, *[0] * 8, *starts, *[0] * 8]
        for level in range(len(self.order)):
            words += self._level(level, distinct)
        return Code(code.symbol + ".streamed", words + kinds + cores, self.cycles, parts)

    def _level(self, level: int, distinct: list[list[_Place]]) -> list[int]:
        at = self.order[level]
        step = 4 * _KIND_WORDS * prod(map(len, distinct[level + 1 :]))
        _, between, last = (step * distinct[level].index(place) for place in self.places(at))
        flips, homes, slots = [], [], []
        for operand in OPERANDS:
            own, *inner = (
                self.call.loops[each].strides[operand] * self.sizes[each]
                for each in self.order[level:]
            )
            counts = (self.count(each) - 1 for each in self.order[level + 1 :])
            delta = own - sum(stride * count for stride, count in zip(inner, counts, strict=True))
            pair = self.slots.get(operand)
            flips.append(pair[0] ^ pair[1] if pair and level < self.moving_levels(operand) else 0)
            homes.append(delta)
            slots.append(0 if pair else delta)
        return [self.count(at), between, last - between, -last, 0, 0, 0, 0, *flips, *homes, *slots]
