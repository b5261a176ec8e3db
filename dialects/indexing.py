"""Indexing maps and strided memrefs, as plain Python values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mlir import ir

from rowcast.dialects.types import DType, ElementType, ShapeError

_DYNAMIC = ir.ShapedType.get_dynamic_size()


class Term(NamedTuple):
    """`factor` times a loop's index, or times its quotient or remainder by `divisor`."""

    loop: int | None
    """None stands for the map's symbol, which is a run-time index."""
    factor: int = 1
    part: Literal["", "floordiv", "mod"] = ""
    divisor: int = 1

    def largest(self, extents: Sequence[int]) -> int:
        """Of the index's part, before the factor. A run-time index counts as 0."""
        last = 0 if self.loop is None else extents[self.loop] - 1
        return min(last, self.divisor - 1) if self.part == "mod" else last // self.divisor

    def __str__(self) -> str:
        index = "s0" if self.loop is None else f"d{self.loop}"
        divided = f"({index} {self.part} {self.divisor})" if self.part else index
        return f"{divided} * {self.factor}"


IndexingMap = tuple[tuple[Term, ...], ...]
"""For each axis of an operand, the terms whose sum is its index."""


def map_text(indexing: IndexingMap, loops: int) -> str:
    symbols = "[s0]" if any(term.loop is None for axis in indexing for term in axis) else ""
    results = (" + ".join(map(str, axis)) or "0" for axis in indexing)
    indices = ", ".join(f"d{loop}" for loop in range(loops))
    return f"affine_map<({indices}){symbols} -> ({', '.join(results)})>"


def read_map(attribute: ir.Attribute, loops: int) -> IndexingMap:
    affine = ir.AffineMapAttr(attribute).value
    if affine.n_dims != loops or affine.n_symbols > 1:
        raise ShapeError(f"{affine} needs an index for each of {loops} loops, and at most a symbol")
    return tuple(tuple(_terms(result, 1)) for result in affine.results)


def _terms(expression: ir.AffineExpr, factor: int) -> list[Term]:
    if isinstance(expression, ir.AffineDimExpr):
        return [Term(expression.position, factor)]
    if isinstance(expression, ir.AffineSymbolExpr):
        return [Term(None, factor)]
    if isinstance(expression, ir.AffineAddExpr):
        return _terms(expression.lhs, factor) + _terms(expression.rhs, factor)
    if isinstance(expression, ir.AffineConstantExpr):
        if expression.value == 0:
            return []
    elif isinstance(expression.rhs, ir.AffineConstantExpr):
        left, number = expression.lhs, expression.rhs.value
        if isinstance(expression, ir.AffineMulExpr):
            return _terms(left, factor * number)
        if isinstance(left, ir.AffineDimExpr) and number > 0:
            if isinstance(expression, ir.AffineFloorDivExpr):
                return [Term(left.position, factor, "floordiv", number)]
            if isinstance(expression, ir.AffineModExpr):
                return [Term(left.position, factor, "mod", number)]
    raise ShapeError(f"an indexing map cannot hold {expression}; give an offset to the view")


@dataclass(frozen=True)
class Layout:
    """A memref. Strides count elements, and None is the size of an axis of a run-time index."""

    dtype: DType
    sizes: tuple[int | None, ...]
    strides: tuple[int, ...]

    @staticmethod
    def of(kind: ir.Type) -> "Layout":
        if not isinstance(kind, ir.MemRefType):
            raise ShapeError(f"{kind} is not a memref")
        strides = kind.get_strides_and_offset()[0]
        if _DYNAMIC in strides:
            raise ShapeError(f"the strides of {kind} must be static")
        sizes = tuple(None if size == _DYNAMIC else size for size in kind.shape)
        return Layout(ElementType.parse(str(kind.element_type)).dtype, sizes, tuple(strides))

    def byte_span(self) -> range:
        """From the first element, with every run-time index at 0."""
        if 0 in self.sizes:
            return range(0)
        axes = zip(self.sizes, self.strides, strict=True)
        moves = [((size or 1) - 1) * stride * self.dtype.itemsize for size, stride in axes]
        low, high = sum(min(move, 0) for move in moves), sum(max(move, 0) for move in moves)
        return range(low, high + self.dtype.itemsize)

    def __str__(self) -> str:
        shape = "".join(f"{'?' if size is None else size}x" for size in self.sizes)
        dense, is_dense = 1, True
        for size, stride in zip(self.sizes[::-1], self.strides[::-1], strict=True):
            is_dense, dense = is_dense and stride == dense, dense * (size or 0)
        layout = "" if is_dense else f", strided<{list(self.strides)}>"
        return f"memref<{shape}{ElementType.of(self.dtype)}{layout}>"
