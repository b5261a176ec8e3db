"""The vector unit of a real processor."""

from dataclasses import replace
from math import prod

import numpy as np

from rowcast.dialects.cursor import Cursor
from rowcast.dialects.read import Value
from rowcast.dialects.types import I32, Array, DType
from rowcast.passes.hardware.isa import Dot
from rowcast.passes.plan.body import Node
from rowcast.passes.plan.nest import Access, Nest
from rowcast.passes.plan.steps import Call, View, constant_buffer
from rowcast.passes.vectorize.arithmetic import Arithmetic
from rowcast.passes.vectorize.region import Place, Region
from rowcast.passes.vectorize.unit import Total, VectorUnit
from rowcast.support.integers import power_of_two_from
from rowcast.targets.cpu.lowering.core import Core
from rowcast.targets.cpu.lowering.instructions import PortableInstructions
from rowcast.targets.cpu.lowering.pieces import Piece, loaded_pieces, spread_of, stored_pieces
from rowcast.targets.cpu.lowering.vectors import UNUSED, Vectors


def width_of(nest: Nest) -> int:
    """A kernel's vectors are as long as its lanes need. LLVM fits them to the registers."""
    return power_of_two_from(prod(nest.mapped.widths))


class HostUnit(VectorUnit):
    """Masks and permutes are constants of the code, so there is no table."""

    def __init__(self, nest: Nest, core: Core, vectors: Vectors) -> None:
        super().__init__(nest, core.isa, vectors.lanes)
        self.core, self.vectors = core, vectors

    def arithmetic(self, region: Region) -> Arithmetic[Value]:
        return Arithmetic(PortableInstructions(self.vectors, region.cursor))

    def dot(
        self, region: Region, elements: Dot, total: Total, words: list[Value], place: Place
    ) -> Total:
        return (PortableInstructions(self.vectors, region.cursor).dot(elements, *total, *words),)

    def after_folding(self) -> "HostUnit":
        mapping = self.nest.mapped.after_folding(self.nest.parallel)
        return HostUnit(replace(self.nest, mapping=mapping), self.core, self.vectors)

    def permute(self, region: Region, sources: list[Value], indices: Array) -> Value:
        return self.vectors.shuffle(region.cursor, sources, indices.tolist())

    def mask(self, region: Region, active: Array) -> Value:
        return self.vectors.flags(active.tolist())

    def zeroed(self, region: Region, value: Value, kept: Array) -> Value:
        flags = np.repeat(-kept.astype(np.int8), 4 * self.lanes // len(kept)).view(np.int32)
        mask = self.vectors.integers(flags.tolist())
        return self.arithmetic(region).combine("and", I32, value, mask)

    def lookup(self, region: Region, node: Node, index: Value) -> Value:
        """`with_tables` has made the table an operand."""
        cursor, vectors = region.cursor, self.vectors
        table = region.pointers[tables_of(self.nest).index(node.table.tobytes())].value
        wrapped = self.arithmetic(region).combine(
            "and", I32, index, vectors.splat(len(node.table) - 1)
        )
        indices, value = vectors.view(cursor, wrapped, "i32"), vectors.splat(0)
        for lane in range(self.lanes):
            offset = cursor.scaled(vectors.extract(cursor, indices, lane), 4)
            value = vectors.insert(cursor, cursor.load(cursor.moved(table, offset)), value, lane)
        return vectors.view(cursor, value, "f32")

    def load(self, region: Region, operand: int, place: Place) -> Value:
        access, cursor = self.nest.operands[operand], region.cursor
        word = self.nest.mapped.word if operand in self.nest.term_operands else 1
        pointer, offset = self.locate(region, operand, place)
        if word > 1 and access.packed == word:
            address = cursor.moved(pointer.value, offset)
            return self.vectors.broadcast(cursor, cursor.load(address, cursor.types.named("f32")))
        vectors = self.vectors.resized(self.lanes * word)
        spread = spread_of(self.nest.mapped, access.strides, place.counts, word > 1)
        if access.packed:
            spread = tuple((lane, lane) for lane in range(vectors.lanes))
        value = None
        for piece in loaded_pieces(spread, vectors.lanes):
            address = cursor.moved(pointer.value, offset + piece.start * access.dtype.itemsize)
            loaded = self._read(cursor, address, piece, access.dtype)
            value = _merge(vectors, cursor, value, loaded, piece)
        if word > 1:
            return cursor.value("vector.bitcast", [value], self.vectors.type("f32"))
        return PortableInstructions(vectors, cursor).widened(value, access.dtype)

    def store(self, region: Region, value: Value, place: Place) -> None:
        access, cursor = self.nest.output, region.cursor
        pointer, offset = self.locate(region, len(self.nest.operands) - 1, place)
        value = PortableInstructions(self.vectors, cursor).narrowed(value, access.dtype)
        size = access.dtype.itemsize
        spread = spread_of(self.nest.mapped, access.strides, place.counts)
        for piece in stored_pieces(spread, self.vectors.lanes):
            address = cursor.moved(pointer.value, offset + piece.start * size)
            if self._is_predicated(piece):
                mask = self.vectors.flags((self.lane < piece.count).tolist())
                alignment = {"alignment": cursor.parsed(f"{size} : i32")}
                cursor.op("llvm.intr.masked.store", [value, address, mask], (), alignment)
            else:
                run = self.vectors.shuffle(cursor, [value], [lane for lane, _ in piece.lanes])
                cursor.op("llvm.store", [run, address], (), {"alignment": size})

    def _is_predicated(self, piece: Piece) -> bool:
        """On SVE a mask is cheaper than a shorter vector. Elsewhere a masked store is slow."""
        return (
            bool(self.core.vscale)
            and self.nest.word == 1
            and piece.in_order
            and 1 < piece.count < self.vectors.lanes
        )

    def _read(self, cursor: Cursor, address: Value, piece: Piece, dtype: DType) -> Value:
        """One element, or a vector that begins with the piece."""
        size, vectors = dtype.itemsize, self.vectors
        element = f"{'f' if size == 4 or dtype.kind == 'f' else 'i'}{8 * size}"
        if piece.count == 1:
            return cursor.value("llvm.load", [address], cursor.types.named(element))
        is_predicated = self._is_predicated(piece)
        width = vectors.lanes if is_predicated else power_of_two_from(piece.count)
        if width == piece.count or (size < 4 and not is_predicated):
            kind = vectors.type(element, piece.count)
            return cursor.value("llvm.load", [address], kind, alignment=size)
        mask = vectors.flags([lane < piece.count for lane in range(width)])
        alignment = cursor.parsed(f"{size} : i32")
        kind = vectors.type(element, width)
        return cursor.value("llvm.intr.masked.load", [address, mask], kind, alignment=alignment)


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
