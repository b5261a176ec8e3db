"""Vector loads and stores for any pattern of lanes.

The machine has no strided load. A pattern that is neither one element nor a contiguous run is put
together from *windows*, which are plain loads, by permutes whose indices stand in a table.
Narrow elements are widened to lanes first, unless they are only moved, or make up a `dot`'s words.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from rowcast.dialects.read import Value
from rowcast.dialects.types import F32, Array
from rowcast.intrinsics.machine import Machine
from rowcast.passes.hardware.isa import Dot
from rowcast.passes.plan.body import Node
from rowcast.passes.plan.nest import Nest
from rowcast.passes.vectorize.arithmetic import Arithmetic
from rowcast.passes.vectorize.region import Place, Pointer, Region
from rowcast.passes.vectorize.unit import Total, VectorUnit
from rowcast.targets.dsp.lowering.instructions import (
    DOTS,
    DspInstructions,
    intrinsic,
    isa_of,
    narrow_suffix,
)

_ANYWHERE: frozenset[int] = frozenset()
_BYTE_INDICES = 256


@dataclass(frozen=True)
class _Window:
    """A vector's worth of elements of an operand, from `start` elements past a pointer."""

    operand: int
    pointer: Pointer
    start: int


@dataclass(frozen=True)
class _Pattern:
    """The lanes that are in use, and how many elements each lies from lane 0's."""

    lanes: Array
    offsets: Array

    @cached_property
    def distinct(self) -> list[int]:
        return sorted(set(self.offsets.tolist()))

    @cached_property
    def is_contiguous(self) -> bool:
        return bool((self.offsets == self.lanes).all())

    @cached_property
    def alternates(self) -> bool:
        return bool((self.offsets == self.lanes % 2).all())


def _cover(wanted: list[int], known: list[int], width: int) -> list[int]:
    """Where windows start that hold all the sorted offsets, known ones where they serve."""
    starts: list[int] = []
    for offset in wanted:
        if not starts or offset >= starts[-1] + width:
            starts.append(max((at for at in known if 0 <= offset - at < width), default=offset))
    return starts


class DspVectorUnit(VectorUnit):
    def __init__(self, nest: Nest, machine: Machine, table: Value) -> None:
        """`table` will point to `self.constants`, the index vectors and masks of the kernel."""
        super().__init__(nest, isa_of(machine), machine.lanes * nest.move_width)
        self.machine = machine
        self.constants: dict[bytes, int] = {}
        self._table = table
        self._pattern = cache(self._find_pattern)

    def issue(self, region: Region, name: str, *operands: "Value | int") -> Value:
        def make() -> Value:
            return intrinsic(region.cursor, self.machine, name, *operands).result

        return region.recall((name, operands), make) if isinstance(operands[0], int) else make()

    def arithmetic(self, region: Region) -> Arithmetic[Value]:
        return Arithmetic(DspInstructions(partial(self.issue, region)))

    def dot(
        self, region: Region, elements: Dot, total: Total, words: list[Value], place: Place
    ) -> Total:
        left, right = words
        if elements is Dot.F16_NARROW:
            left = self.zeroed(region, left, self.active(place.counts))
        op = intrinsic(region.cursor, self.machine, DOTS[elements], *total, left, right)
        return tuple(op.results)

    def summands(self, region: Region, elements: Dot, total: Value) -> list[Value]:
        """A sum in fp16 has two halves in each lane."""
        if elements is not Dot.F16_NARROW:
            return [total]
        halves = []
        for half in (0, 1):
            indices = np.resize(2 * self.lane + half, 2 * self.lanes).astype(np.uint16)
            gathered = self.issue(region, "vperm.16", total, self.constant(region, indices))
            halves.append(self.issue(region, "vwiden.20", gathered))
        return halves

    def lookup(self, region: Region, node: Node, index: Value) -> Value:
        """A permute reads two vectors of the table, and each higher bit chooses between halves."""
        entries = np.resize(node.table, max(len(node.table), 2 * self.lanes))
        values = [
            self.issue(region, "vperm2.32", *(self.constant(region, half) for half in pair), index)
            for pair in entries.reshape(-1, 2, self.lanes)
        ]
        bit = 2 * self.lanes
        while len(values) > 1:
            chosen = self.issue(region, "vand", index, self.issue(region, "vsplat.32", bit))
            is_set = self.arithmetic(region).to_mask(chosen)
            pairs = zip(values[::2], values[1::2], strict=True)
            values, bit = [self.issue(region, "vsel", is_set, hi, lo) for lo, hi in pairs], 2 * bit
        return values[0]

    def after_folding(self) -> "DspVectorUnit":
        nest = replace(self.nest, mapping=self.nest.mapped.after_folding(self.nest.parallel))
        unit = DspVectorUnit(nest, self.machine, self._table)
        unit.constants = self.constants
        return unit

    def permute(self, region: Region, sources: list[Value], indices: Array) -> Value:
        name = "vperm.32" if len(sources) == 1 else "vperm2.32"
        return self.issue(region, name, *sources, self.constant(region, indices.astype(np.int32)))

    def mask(self, region: Region, active: Array, element_bytes: int = 4) -> Value:
        count = int(active.sum())
        if active[:count].all():
            return self.issue(region, "mfirst", count * element_bytes)
        flags = np.zeros(self.machine.vector_bytes, np.uint8)
        flags[: active.size * element_bytes] = np.repeat(active, element_bytes)

        def make(where: Region) -> Value:
            return self.issue(where, "vtomask", self.constant(where, flags))

        return region.obtain(("mask", flags.tobytes()), _ANYWHERE, make)

    def zeroed(self, region: Region, value: Value, kept: Array) -> Value:
        if kept.all():
            return value
        mask = self.mask(region, kept, self.machine.vector_bytes // len(kept))
        return self.issue(region, "vsel", mask, value, self.issue(region, "vsplat.32", 0))

    def load(self, region: Region, operand: int, place: Place) -> Value:
        access = self.nest.operands[operand]
        size = access.dtype.itemsize
        pointer, offset = self.locate(region, operand, place)
        pattern, is_raw = self._pattern(operand, place.counts), self._is_raw(operand)
        if is_raw and access.packed == self.nest.word:
            return self.issue(region, "vloadr.32", region.cursor.moved(pointer.value, offset))
        is_shared = len(pattern.distinct) == 1 and (not is_raw or self.nest.move_width > 1)
        if is_shared and size > 1 and not access.packed:
            address = region.cursor.moved(pointer.value, offset)
            return self._widen(region, operand, self.issue(region, f"vloadr.{8 * size}", address))
        first = offset // size
        if access.packed or pattern.is_contiguous:
            return self._window(region, _Window(operand, pointer, first))

        if size == 4 and pattern.alternates and pointer.is_aligned(offset, 8):
            return self.issue(region, "vloadr.64", region.cursor.moved(pointer.value, offset))

        known = [
            key.start
            for key in region.remembered()
            if isinstance(key, _Window) and (key.operand, key.pointer) == (operand, pointer)
        ]
        wanted = [first + distance for distance in pattern.distinct]
        width = self.machine.vector_bytes // size if is_raw else self.lanes
        starts = min(_cover(wanted, known, width), _cover(wanted, [], width), key=len)
        if is_raw:
            return self._gather(region, _Window(operand, pointer, first), starts, pattern)
        windows = [self._window(region, _Window(operand, pointer, start)) for start in starts]
        return self._assemble(region, windows, [start - first for start in starts], pattern)

    def _is_raw(self, operand: int) -> bool:
        """Whether its narrow elements stay side by side in the register."""
        nest = self.nest
        return nest.move_width > 1 or (nest.mapped.word > 1 and operand in nest.term_operands)

    def _gather(self, region: Region, at: _Window, starts: list[int], pattern: _Pattern) -> Value:
        """Narrow elements, from windows that are first merged into one where they do not collide.

        A later window is loaded from further back, until its elements fall on free places.
        """
        size = self.nest.operands[at.operand].dtype.itemsize
        width, offsets = self.machine.vector_bytes // size, pattern.offsets + at.start
        source = np.searchsorted(starts, offsets, side="right") - 1
        indices, taken = np.zeros(width, int), np.zeros(width, bool)
        merged = self._window(region, replace(at, start=starts[0]))
        for number, start in enumerate(starts):
            lanes, within = pattern.lanes[source == number], offsets[source == number] - start
            shifts = np.arange(width - within.max())
            free = shifts[~taken[within + shifts[:, None]].any(1)]
            shift = int(free[0]) if len(free) else 0
            window = self._window(region, replace(at, start=start - shift))
            places = within + shift
            if not len(free):
                moves, places = np.zeros(width, int), np.flatnonzero(~taken)[: len(lanes)]
                moves[places] = within
                window = self._shuffled(region, window, moves, size)
            if number:
                merged = self.issue(region, "vsel", self.mask(region, taken, size), merged, window)
            indices[lanes], taken[places] = places, True
        return self._shuffled(region, merged, indices, size)

    def _shuffled(self, region: Region, value: Value, indices: Array, size: int) -> Value:
        if (indices == np.arange(len(indices))).all():
            return value
        if size == 1 and len(indices) > _BYTE_INDICES:
            return self._shuffled_by_halves(region, value, indices)
        table = self.constant(region, indices.astype(f"u{size}"))
        return self.issue(region, f"vperm.{8 * size}", value, table)

    def _shuffled_by_halves(self, region: Region, value: Value, indices: Array) -> Value:
        """A byte cannot index a vector of 4096 bits, so each half is brought to the front."""
        swap = np.roll(np.arange(self.machine.lanes, dtype=np.int32), self.machine.lanes // 2)
        swapped = self.issue(region, "vperm.32", value, self.constant(region, swap))
        table = self.constant(region, indices.astype(np.uint8))
        low, high = (self.issue(region, "vperm.8", each, table) for each in (value, swapped))
        return self.issue(region, "vsel", self.mask(region, indices < _BYTE_INDICES, 1), low, high)

    def store(self, region: Region, value: Value, place: Place) -> None:
        operand = len(self.nest.operands) - 1
        size = self.nest.output.dtype.itemsize
        pointer, offset = self.locate(region, operand, place)
        pattern = self._pattern(operand, place.counts)
        is_raw = self._is_raw(operand)
        if is_raw and not self.nest.is_copy:
            word = np.full(self.nest.move_width, self.nest.body[0].value).view(np.int32)
            value = self.issue(region, "vsplat.32", int(word[0]))
        for start in _cover(pattern.distinct, [], self.lanes):
            inside = (pattern.offsets >= start) & (pattern.offsets < start + self.lanes)
            indices, written = self.lane.copy(), np.zeros(self.lanes, bool)
            indices[pattern.offsets[inside] - start] = pattern.lanes[inside]
            written[pattern.offsets[inside] - start] = True
            window = value
            if self.nest.body[-1].op != "constant":
                window = self._shuffled(region, value, indices, size if is_raw else 4)
            if self.is_checked:
                window = self.issue(region, "vnarrow.20.o", self.zeroed(region, window, written))
            elif size < 4 and not is_raw:
                window = self.issue(
                    region, f"vnarrow.{narrow_suffix(self.nest.output.dtype)}", window
                )
            masks = (
                []
                if (size == 4 or is_raw) and written.all()
                else [self.mask(region, written, size)]
            )
            at = offset + start * size
            name = f"vstore{self._unaligned(pointer, at)}{'m' * len(masks)}.32"
            address = region.cursor.moved(pointer.value, at)
            intrinsic(region.cursor, self.machine, name, window, address, *masks)

    def _find_pattern(self, operand: int, counts: tuple[int, ...]) -> _Pattern:
        strides = self.nest.operands[operand].strides
        if self.nest.mapped.word > 1 and operand in self.nest.term_operands:
            active, iterations = self.word_elements(counts)
            return _Pattern(np.flatnonzero(active), iterations[active] @ strides)
        lanes = np.flatnonzero(self.active(counts))
        offsets = np.zeros_like(lanes)
        for loop, coordinate in self.coordinates.items():
            offsets += strides[loop] * coordinate[lanes]
        return _Pattern(lanes, offsets)

    def _assemble(
        self, region: Region, windows: list[Value], starts: list[int], pattern: _Pattern
    ) -> Value:
        """Permute the first two windows together, and then merge in one more at a time."""
        width = self.lanes
        source = np.searchsorted(starts, pattern.offsets, side="right") - 1
        within = pattern.offsets - np.array(starts)[source]
        indices = np.zeros(width, int)
        indices[pattern.lanes] = np.where(source < 2, within + width * source, 0)
        result = self.permute(region, windows[:2], indices)
        for number, window in enumerate(windows[2:], start=2):
            indices = self.lane.copy()
            indices[pattern.lanes[source == number]] = width + within[source == number]
            result = self.permute(region, [result, window], indices)
        return result

    def _window(self, region: Region, window: _Window) -> Value:
        def make() -> Value:
            offset = window.start * self.nest.operands[window.operand].dtype.itemsize
            address = region.cursor.moved(window.pointer.value, offset)
            loaded = self.issue(
                region, f"vload{self._unaligned(window.pointer, offset)}.32", address
            )
            return self._widen(region, window.operand, loaded)

        return region.recall(window, make)

    def _widen(self, region: Region, operand: int, loaded: Value) -> Value:
        dtype = self.nest.operands[operand].dtype
        if dtype.itemsize == 4 or self._is_raw(operand):
            return loaded
        if Node("read", (), F32, operand) in self.nest.body:
            return self.issue(region, "vcvt.40.s8", loaded)
        return self.issue(region, f"vwiden.{narrow_suffix(dtype)}", loaded)

    def constant(self, region: Region, content: Array) -> Value:
        number = self.constants.setdefault(content.tobytes(), len(self.constants))

        def make(where: Region) -> Value:
            address = where.cursor.moved(self._table, number * self.machine.vector_bytes)
            return self.issue(where, "vload.32", address)

        return region.obtain(("table", number), _ANYWHERE, make)

    def _unaligned(self, pointer: Pointer, offset: int) -> str:
        return "" if pointer.is_aligned(offset, self.machine.vector_bytes) else "u"
