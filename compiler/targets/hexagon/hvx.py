"""HVX, in whole registers of 32 integer lanes. LLVM is given no vector of any other size."""

from math import gcd

import numpy as np

from rowcast.dialects.read import Value
from rowcast.dialects.types import I32, Array, DType
from rowcast.passes.plan.nest import Nest
from rowcast.passes.vectorize.arithmetic import Arithmetic
from rowcast.passes.vectorize.region import Place, Pointer, Region
from rowcast.targets.hexagon.routing import VECTOR_BYTES, Moves, moves_into_lanes, passes_for
from rowcast.targets.native.lowering.instructions import PortableInstructions
from rowcast.targets.native.lowering.pieces import Spread, spread_of
from rowcast.targets.native.lowering.unit import Context, NativeUnit

_ACROSS = {"add": "arith.addi", "minsi": "arith.minsi", "maxsi": "arith.maxsi"}


class HvxInstructions(PortableInstructions):
    def hvx(self, name: str, *operands: Value | int) -> Value:
        return self.intrinsic(f"hexagon.V6.{name}.128B", self.vectors.type("i32"), *operands)

    def _multiply_high(self, left: Value, right: Value) -> Value:
        return self.hvx("vmpyowh.rnd.sacc", self.hvx("vmpyewuh", left, right), left, right)

    def _across_lanes(self, kind: str, value: Value) -> Value:
        distance = VECTOR_BYTES
        while (distance := distance // 2) >= 4:
            value = self._same(_ACROSS[kind], value, self.hvx("vror", value, distance))
        return value

    def routed(self, value: Value, moves: Moves) -> Value:
        result = value
        for number, each in enumerate(passes_for(moves)):
            moved = self.hvx(each.network, value, self.constant(each.controls))
            if number:
                differing = self._same("arith.xori", result, moved)
                wanted = self._same("arith.andi", differing, self.constant(each.served))
                moved = self._same("arith.xori", result, wanted)
            result = moved
        return result

    def constant(self, content: bytes | bytearray) -> Value:
        return self.vectors.integers(np.frombuffer(content, I32).tolist())

    def packed(self, values: list[Value], dtype: DType, saturates: bool) -> Value:
        """The lanes of up to four vectors, as narrow elements that follow each other."""
        last = "u" * (dtype.kind == "u")
        steps = {4: [], 2: [(f"w{last}h", "eh")], 1: [("wh", "eh"), (f"h{last}b", "eb")]}
        for saturating, plain in steps[dtype.itemsize]:
            name = f"vpack{saturating}.sat" if saturates else f"vpack{plain}"
            pairs = (values[at : at + 2] for at in range(0, len(values), 2))
            values = [self.hvx(name, pair[-1], pair[0]) for pair in pairs]
        (whole,) = values
        return whole


class _ShortProducts(Arithmetic[Value]):
    """A product of whole words takes three instructions, and one with 16 bits takes one."""

    def __init__(self, instructions: HvxInstructions, short: set[Value]) -> None:
        super().__init__(instructions)
        self._hvx, self._short = instructions.hvx, short

    def multiply_add(self, dtype: DType, total: Value, left: Value, right: Value) -> Value:
        for wide, short in ((left, right), (right, left)):
            if short in self._short:
                return self._hvx("vmpyiewh.acc", total, wide, short)
        return super().multiply_add(dtype, total, left, right)

    def combine(self, op: str, dtype: DType, *args: Value) -> Value:
        if op == "multiply" and self._short.intersection(args):
            return self.multiply_add(dtype, self.splat(0), *args)
        return super().combine(op, dtype, *args)


def is_uniform(spread: Spread, word: int) -> bool:
    """Whether every lane holds the same element, or the same word of neighbours."""
    return all(offset == lane % word for offset, lane in spread)


def window_bytes(spread: Spread, dtype: DType) -> int:
    return (spread[-1][0] - spread[0][0] + 1) * dtype.itemsize


class HvxUnit(NativeUnit):
    def __init__(self, nest: Nest, context: Context) -> None:
        super().__init__(nest, context)
        self.scalars: dict[Value, Value] = {}
        """For a vector with one word in all its lanes, that word."""
        self._short: set[Value] = set()
        self._waiting: list[tuple[Value, int, int]] = []
        """Results that follow each other in memory, with their offsets and bytes."""

    def instructions(self, region: Region) -> HvxInstructions:
        return HvxInstructions(self.vectors, region.cursor)

    def arithmetic(self, region: Region) -> Arithmetic[Value]:
        return _ShortProducts(self.instructions(region), self._short)

    def permute(self, region: Region, sources: list[Value], indices: Array) -> Value:
        spread = tuple(sorted((index, lane) for lane, index in enumerate(indices.tolist())))
        (source,) = sources
        return self.instructions(region).routed(source, moves_into_lanes(spread, 4, 4))

    def load(self, region: Region, operand: int, place: Place) -> Value:
        access, word = self.nest.operands[operand], self.word_of(operand)
        pointer, offset = self.locate(region, operand, place)
        spread = self.spread(operand, place)
        if access.packed == word:
            spread = spread[:word]
        if is_uniform(spread, word):
            value = self._splat(region, pointer, offset, access.dtype, spread[-1][0] + 1, word)
        else:
            start = offset + spread[0][0] * access.dtype.itemsize
            size = window_bytes(spread, access.dtype)
            window = self._window(region, pointer, start, size, operand in self.context.with_margin)
            value = self._in_lanes(
                region, window, spread, access.dtype, word > 1 or self.moves_bits
            )
        if np.can_cast(access.dtype, np.int16) and word == 1:
            self._short.add(value)
        return value

    def _splat(
        self, region: Region, pointer: Pointer, offset: int, dtype: DType, count: int, word: int
    ) -> Value:
        cursor, size = region.cursor, count * dtype.itemsize
        alignment = min(4, max(gcd(pointer.alignment, offset), dtype.itemsize))
        address, kind = cursor.moved(pointer.value, offset), cursor.types.named(f"i{8 * size}")
        scalar = cursor.value("llvm.load", [address], kind, alignment=alignment)
        if size < 4:
            is_signed = dtype.kind == "i" and word == 1 and not self.moves_bits
            scalar = cursor.value(
                f"arith.ext{'s' if is_signed else 'u'}i", [scalar], cursor.types.i32
            )
        if self.moves_bits:
            scalar = cursor.scaled(scalar, _repeating(dtype))
        vector = self.vectors.broadcast(cursor, scalar)
        self.scalars[vector] = scalar
        return vector

    def _window(
        self, region: Region, pointer: Pointer, offset: int, size: int, has_margin: bool
    ) -> Value:
        """A vector that begins with so many bytes. With no margin, only their lines are read."""
        cursor, kind = region.cursor, self.vectors.type("i32")
        address = cursor.moved(pointer.value, offset)
        if pointer.is_aligned(offset, VECTOR_BYTES):
            return cursor.value("llvm.load", [address], kind, alignment=VECTOR_BYTES)
        if has_margin or size == VECTOR_BYTES:
            return cursor.value("llvm.load", [address], kind, alignment=1)
        instructions, lines = self.instructions(region), []
        for end in (cursor.moved(address, size - 1), address):
            start = [_bits(region, end), cursor.integer(-VECTOR_BYTES)]
            line = cursor.value(
                "llvm.inttoptr", [cursor.value("arith.andi", start, cursor.types.i32)], end.type
            )
            lines.append(cursor.value("llvm.load", [line], kind, alignment=VECTOR_BYTES))
        return instructions.hvx("valignb", *lines, _bits(region, address))

    def _in_lanes(
        self, region: Region, window: Value, spread: Spread, dtype: DType, stays_narrow: bool
    ) -> Value:
        """A narrow element goes to the top of its lane, and is extended by a shift."""
        size, instructions = dtype.itemsize, self.instructions(region)
        spare = 0 if stays_narrow else 4 - size
        value = instructions.routed(window, moves_into_lanes(spread, size, size + spare))
        return (
            instructions.hvx("vasrw" if dtype.kind == "i" else "vlsrw", value, 8 * spare)
            if spare
            else value
        )

    def store(self, region: Region, value: Value, place: Place) -> None:
        """Narrow results wait for their neighbours, with which they may fill a register."""
        access = self.nest.output
        _, offset = self.locate(region, len(self.nest.operands) - 1, place)
        size = (
            len(spread_of(self.nest.mapped, access.strides, place.counts)) * access.dtype.itemsize
        )
        if self._waiting:
            _, start, last = self._waiting[-1]
            if last != self.lanes * access.dtype.itemsize or offset != start + last:
                self.flush(region)
        self._waiting.append((value, offset, size))
        if len(self._waiting) * access.dtype.itemsize == 4 or self.nest.move_width > 1:
            self.flush(region)

    def flush(self, region: Region) -> None:
        if not self._waiting:
            return
        values, (offset, *_), sizes = zip(*self._waiting, strict=True)
        self._waiting, dtype, instructions = [], self.nest.output.dtype, self.instructions(region)
        if self.nest.move_width == 1:
            vector = instructions.packed(list(values), dtype, self.saturates)
        elif self.nest.is_copy:
            (vector,) = values
        else:
            pattern = np.full(self.nest.move_width, self.nest.body[0].value).view(I32)
            vector = self.vectors.splat(pattern.item())
        self._write(region, vector, region.pointers[-1], offset, sum(sizes))

    def _write(
        self, region: Region, vector: Value, pointer: Pointer, offset: int, size: int
    ) -> None:
        """A part of a vector is rotated to its place in a line, and stored under a mask."""
        cursor, instructions = region.cursor, self.instructions(region)
        address, alignment = cursor.moved(pointer.value, offset), gcd(pointer.alignment, offset)
        if size == VECTOR_BYTES:
            cursor.op("llvm.store", [vector, address], (), {"alignment": alignment})
            return
        wanted = instructions.constant((b"\xff" * size).ljust(VECTOR_BYTES, b"\0"))
        none = self.vectors.splat(0)
        bits = _bits(region, address)
        vector = instructions.hvx("vlalignb", vector, vector, bits)
        parts = [(address, (wanted, none)), (cursor.moved(address, size - 1), (none, wanted))]
        for line, halves in parts[: 1 if size <= alignment else 2]:
            moved, kind = (
                instructions.hvx("vlalignb", *halves, bits),
                self.vectors.type("i1", VECTOR_BYTES),
            )
            mask = instructions.intrinsic("hexagon.V6.vandvrt.128B", kind, moved, -1)
            instructions.intrinsic("hexagon.V6.vS32b.qpred.ai.128B", None, mask, line, vector)


def _bits(region: Region, address: Value) -> Value:
    return region.cursor.value("llvm.ptrtoint", [address], region.cursor.types.i32)


def _repeating(dtype: DType) -> int:
    """The factor that fills a word with copies of a narrow element."""
    return sum(1 << bit for bit in range(0, 32, 8 * dtype.itemsize))
