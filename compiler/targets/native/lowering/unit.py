"""The vector unit of a real processor."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import gcd

import numpy as np

from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value
from rowcast.dialects.types import I32, Array, DType
from rowcast.passes.hardware.isa import Dot, VectorISA
from rowcast.passes.plan.body import Node
from rowcast.passes.plan.nest import Access, Nest
from rowcast.passes.plan.steps import Call, View, constant_buffer
from rowcast.passes.vectorize.arithmetic import Arithmetic
from rowcast.passes.vectorize.region import Place, Pointer, Region
from rowcast.passes.vectorize.unit import Total, VectorUnit
from rowcast.support.integers import power_of_two_from
from rowcast.targets.native.lowering.instructions import PortableInstructions, element_name
from rowcast.targets.native.lowering.pieces import (
    Piece,
    Spread,
    loaded_pieces,
    spread_of,
    stored_pieces,
)
from rowcast.targets.native.lowering.vectors import UNUSED, Vectors


@dataclass(frozen=True)
class Context:
    """What a unit needs beside its nest."""

    isa: VectorISA
    vectors: Vectors
    instructions: type[PortableInstructions]
    with_margin: frozenset[int] = frozenset()
    """The operands whose loads may reach one vector past their last element."""
    followers: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    """The operands that keep pace with another: that one, and the bytes that they lie past it."""


class NativeUnit(VectorUnit):
    """Masks and permutes are constants of the code, so there is no table."""

    def __init__(self, nest: Nest, context: Context) -> None:
        super().__init__(nest, context.isa, context.vectors.lanes)
        self.context, self.vectors = context, context.vectors

    def instructions(self, region: Region) -> PortableInstructions:
        return self.context.instructions(self.vectors, region.cursor)

    def arithmetic(self, region: Region) -> Arithmetic[Value]:
        return Arithmetic(self.instructions(region))

    def carried(self, region: Region, value: Value, dtype: DType) -> Value:
        return self.instructions(region).typed(value, dtype)

    def dot(
        self, region: Region, elements: Dot, total: Total, words: list[Value], place: Place
    ) -> Total:
        return (self.instructions(region).dot(elements, *total, *words),)

    def after_folding(self) -> "NativeUnit":
        mapping = self.nest.mapped.after_folding(self.nest.parallel)
        return type(self)(replace(self.nest, mapping=mapping), self.context)

    def locate(self, region: Region, operand: int, place: Place) -> tuple[Pointer, int]:
        leader, distance = self.context.followers.get(operand, (operand, 0))
        pointer, offset = super().locate(region, leader, place)
        return pointer, offset + distance

    def permute(self, region: Region, sources: list[Value], indices: Array) -> Value:
        dtype = self.nest.body[self.nest.accumulation or 0].dtype
        alike = [self.carried(region, source, dtype) for source in sources]
        return self.vectors.shuffle(region.cursor, alike, indices.tolist())

    def mask(self, region: Region, active: Array) -> Value:
        return self.vectors.flags(active.tolist())

    def zeroed(self, region: Region, value: Value, kept: Array) -> Value:
        flags = np.repeat(-kept.astype(np.int8), 4 * self.lanes // len(kept)).view(np.int32)
        mask = self.vectors.integers(flags.tolist())
        return self.arithmetic(region).combine("and", I32, value, mask)

    def lookup(self, region: Region, node: Node, index: Value) -> Value:
        """`with_tables` has made the table an operand."""
        table = region.pointers[tables_of(self.nest).index(node.table.tobytes())].value
        last = self.vectors.splat(len(node.table) - 1)
        return self.look_up(region, table, self.arithmetic(region).combine("and", I32, index, last))

    def look_up(self, region: Region, table: Value, indices: Value) -> Value:
        cursor, vectors, value = region.cursor, self.vectors, self.vectors.splat(0)
        for lane in range(self.lanes):
            offset = cursor.scaled(vectors.extract(cursor, indices, lane), 4)
            value = vectors.insert(cursor, cursor.load(cursor.moved(table, offset)), value, lane)
        return value

    def spread(self, operand: int, place: Place) -> Spread:
        """Where the elements of one vector lie."""
        access, word = self.nest.operands[operand], self.word_of(operand)
        if access.packed:
            return tuple((lane, lane) for lane in range(self.lanes * word))
        return spread_of(self.nest.mapped, access.strides, place.counts, word > 1)

    def word_of(self, operand: int) -> int:
        """How many of an operand's elements share a lane."""
        return self.nest.mapped.word if operand in self.nest.term_operands else 1

    def load(self, region: Region, operand: int, place: Place) -> Value:
        access, cursor, word = self.nest.operands[operand], region.cursor, self.word_of(operand)
        pointer, offset = self.locate(region, operand, place)
        if word > 1 and access.packed == word:
            return self.vectors.broadcast(cursor, cursor.load(cursor.moved(pointer.value, offset)))
        vectors, value = self.vectors.resized(self.lanes * word), None
        for piece in loaded_pieces(self.spread(operand, place), vectors.lanes):
            start = offset + piece.start * access.dtype.itemsize
            loaded = self._read(cursor, operand, pointer, start, piece)
            value = _merge(vectors, cursor, value, loaded, piece)
        instructions = self.instructions(region)
        if word > 1:
            return instructions.regrouped(value, "i32")
        return value if self.moves_bits else instructions.widened(value, access.dtype)

    @property
    def moves_bits(self) -> bool:
        """Whether narrow elements go from the load to the store as they are."""
        return self.nest.is_copy and self.nest.move_width > 1

    @property
    def saturates(self) -> bool:
        """Whether the last node has left it to the store to clamp."""
        last = self.nest.body[-1]
        from_float = last.op == "convert" and self.nest.body[last.args[0]].dtype.kind == "f"
        return last.op == "saturate" or (
            from_float and last.dtype.kind in "iu" and last.dtype.itemsize < 4
        )

    def store(self, region: Region, value: Value, place: Place) -> None:
        access, cursor, instructions = self.nest.output, region.cursor, self.instructions(region)
        pointer, offset = self.locate(region, len(self.nest.operands) - 1, place)
        if self.saturates:
            value = instructions.saturated(value, access.dtype)
        if not self.moves_bits:
            value = instructions.narrowed(value, access.dtype)
        spread = spread_of(self.nest.mapped, access.strides, place.counts)
        for piece in stored_pieces(spread, self.lanes):
            start = offset + piece.start * access.dtype.itemsize
            address, alignment = (
                cursor.moved(pointer.value, start),
                _alignment(pointer, start, access),
            )
            if self.is_predicated(piece, self.lanes):
                mask = self.vectors.flags((self.lane < piece.count).tolist())
                attributes = {"alignment": cursor.parsed(f"{alignment} : i32")}
                cursor.op("llvm.intr.masked.store", [value, address, mask], (), attributes)
            else:
                run = self.vectors.shuffle(cursor, [value], [lane for lane, _ in piece.lanes])
                cursor.op("llvm.store", [run, address], (), {"alignment": alignment})

    def is_predicated(self, piece: Piece, lanes: int) -> bool:
        """Whether a part of a vector moves under a mask, which on most processors is slow."""
        return False

    def _read(
        self, cursor: Cursor, operand: int, pointer: Pointer, offset: int, piece: Piece
    ) -> Value:
        """One element, or a vector that begins with the piece."""
        access, vectors = self.nest.operands[operand], self.vectors
        element, address = element_name(access.dtype), cursor.moved(pointer.value, offset)
        if piece.count == 1:
            return cursor.value("llvm.load", [address], cursor.types.named(element))
        lanes, alignment = self.lanes * self.word_of(operand), _alignment(pointer, offset, access)
        is_predicated = self.is_predicated(piece, lanes)
        has_margin = operand in self.context.with_margin
        width = lanes if is_predicated or has_margin else power_of_two_from(piece.count)
        if width == piece.count or has_margin or (access.dtype.itemsize < 4 and not is_predicated):
            kind = vectors.type(element, width if has_margin else piece.count)
            return cursor.value("llvm.load", [address], kind, alignment=alignment)
        mask = vectors.flags([lane < piece.count for lane in range(width)])
        attribute, kind = cursor.parsed(f"{alignment} : i32"), vectors.type(element, width)
        return cursor.value("llvm.intr.masked.load", [address, mask], kind, alignment=attribute)


def _alignment(pointer: Pointer, offset: int, access: Access) -> int:
    return max(gcd(pointer.alignment, offset), access.dtype.itemsize)


def _merge(
    vectors: Vectors, cursor: Cursor, earlier: Value | None, read: Value, piece: Piece
) -> Value:
    """Move what was read into its lanes, and keep the other lanes of `earlier`."""
    positions, lanes = dict(piece.lanes), range(vectors.lanes)
    if piece.count > 1:
        placed = vectors.shuffle(cursor, [read], [positions.get(at, UNUSED) for at in lanes])
    elif earlier is not None and len(positions) == 1:
        return vectors.insert(cursor, read, earlier, *positions)
    else:
        placed = vectors.broadcast(cursor, read)
    if earlier is None:
        return placed
    blend = [at + vectors.lanes * (at in positions) for at in lanes]
    return vectors.shuffle(cursor, [earlier, placed], blend)


def tables_of(nest: Nest) -> list[bytes]:
    return list(dict.fromkeys(node.table.tobytes() for node in nest.body if node.op == "lookup"))


def with_tables(call: Call, nest: Nest) -> Nest:
    """Make the tables of a nest's lookups its first operands, and give the call their views."""
    tables = [View(constant_buffer(np.frombuffer(table, I32))) for table in tables_of(nest)]
    call.views = (*tables, *call.views)
    return nest.after_operands([Access(I32, (0,) * len(nest.extents))] * len(tables))
