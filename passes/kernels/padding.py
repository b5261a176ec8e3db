"""Padding, as a larger buffer into whose middle the operand is computed."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from rowcast.passes.kernels.lazy_tensor import LazyTensor
from rowcast.passes.kernels.storage import Storage

# A kernel of its own for each edge pays only where it spares this many vectors a second write.
_VECTORS_WORTH_AN_EDGE = 16


@dataclass(frozen=True)
class Padding:
    """Amounts for each dimension; `low` and `high` may be negative, and then cut."""

    low: tuple[int, ...]
    high: tuple[int, ...]
    interior: tuple[int, ...]

    @staticmethod
    def around(low: Sequence[int], high: Sequence[int]) -> "Padding":
        return Padding(tuple(low), tuple(high), (0,) * len(low))

    @property
    def cuts(self) -> bool:
        return min(self.low + self.high, default=0) < 0

    @property
    def adds(self) -> bool:
        return max(self.low + self.high + self.interior, default=0) > 0


def pad(storage: Storage, operand: LazyTensor, filler: LazyTensor, padding: Padding) -> LazyTensor:
    """A view of `operand` padded with the scalar `filler`."""
    result = operand
    if padding.adds:
        result, middle = canvas(storage, operand, filler, padding)
        storage.write(operand, middle)
    for dim, (low, high) in enumerate(zip(padding.low, padding.high, strict=True)):
        start = max(0, -low)
        result = cut(storage, result, dim, start, result.shape[dim] - start + min(0, high))
    return result


def canvas(
    storage: Storage, operand: LazyTensor, filler: LazyTensor, padding: Padding
) -> tuple[LazyTensor, LazyTensor]:
    """A padded buffer with its padding written, and the part of it that is left for `operand`."""
    lows = [max(0, low) for low in padding.low]
    spans = [
        size + (size - 1) * gap for size, gap in zip(operand.shape, padding.interior, strict=True)
    ]
    shape = [
        low + span + max(0, high) for low, span, high in zip(lows, spans, padding.high, strict=True)
    ]
    order = operand.memory_order()
    whole = middle = storage.allocate(shape, operand.dtype, order)
    edges = []
    for dim in order:
        end = lows[dim] + spans[dim]
        for start, size in ((0, lows[dim]), (end, shape[dim] - end)):
            if size:
                edges.append(cut(storage, middle, dim, start, size))
        middle = cut(storage, middle, dim, lows[dim], operand.shape[dim], padding.interior[dim] + 1)
    vectors = prod(operand.shape) * operand.dtype.itemsize / storage.vector_bytes
    if any(padding.interior) or vectors < _VECTORS_WORTH_AN_EDGE * len(edges):
        edges = [whole]
    for edge in edges:
        storage.write(filler.broadcast(edge.shape, []), edge)
    return whole, middle


def cut(
    storage: Storage, tensor: LazyTensor, dim: int, start: int, size: int, step: int = 1
) -> LazyTensor:
    return storage.moved(tensor, lambda whole: whole.sliced(dim, start, size, step))
