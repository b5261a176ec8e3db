"""Products and lookups whose weights stay narrow, for the front ends and the `precision` pass."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rowcast.dialects import build as b
from rowcast.dialects.build import Tensor
from rowcast.dialects.types import F32, I8, I32, U8, Array, ElementType

# With fewer weights to a scale, the scales would take as much room as float weights.
_SHORTEST_BLOCK = 4
_NIBBLES = 8


@dataclass(frozen=True)
class NarrowWeights:
    """`codes * scales + offsets`. The last two broadcast to the codes, which are int8."""

    codes: Array
    scales: Array
    offsets: Array

    @staticmethod
    def of(codes: Array, scales: Array, zeros: Array | int = 0) -> "NarrowWeights":
        """From `(codes - zeros) * scales`. The zeros are taken out if that needs no more bits."""
        scales, zeros = (np.array(each, F32, ndmin=codes.ndim) for each in (scales, zeros))
        centred = codes - zeros
        middle = (int(codes.max(initial=0)) + int(codes.min(initial=0)) + 1) // 2
        around_middle = (codes.astype(np.int16) - middle).astype(I8)
        element = ElementType.I4 if ElementType.I4.holds(around_middle) else ElementType.I8
        lowest, highest = element.limits
        if (np.clip(np.rint(centred), lowest, highest) == centred).all():
            return NarrowWeights(centred.astype(I8), scales, np.zeros([1] * codes.ndim, F32))
        return NarrowWeights(around_middle, scales, (middle - zeros) * scales)

    def rearranged(self, move: Callable[[Array], Array]) -> "NarrowWeights":
        """With its axes in another order."""
        return NarrowWeights(move(self.codes), move(self.scales), move(self.offsets))

    def as_floats(self) -> Tensor:
        return b.constant(self.codes * self.scales + self.offsets)

    def block_along(self, axis: int) -> int:
        """The length of the runs of weights along an axis that share their scale and offset."""
        starts = [0]
        for term in (self.scales, self.offsets):
            rows = np.moveaxis(term, axis, 0).reshape(term.shape[axis], -1)
            starts += (np.flatnonzero((rows[1:] != rows[:-1]).any(1)) + 1).tolist()
        return int(np.gcd.reduce(starts)) or self.codes.shape[axis]


def matmul(x: Tensor, weights: NarrowWeights) -> Tensor:
    """Of fp32 rows with a matrix [K, N]."""
    (depth, columns), block = weights.codes.shape, weights.block_along(0)
    scales, offsets = weights.scales[::block], weights.offsets[::block]
    if offsets.any() and min(depth, _SHORTEST_BLOCK) <= block:
        # The offsets' share is summed apart, and there one infinity would cancel another.
        b.check((abs(x) != np.inf).all(), "an infinity meets weights that have a zero point")
    if block == depth:
        total: Tensor = b.matmul(x, weights.codes, F32) * scales[0]
        return total + x.sum(-1, keepdims=True) * offsets[0, :] if offsets.any() else total
    if block < _SHORTEST_BLOCK:
        if scales.shape[1] > 1 or offsets.any():
            return x @ weights.as_floats()
        return b.matmul(x * weights.scales[:, 0], weights.codes, F32)
    spare = -depth % block
    codes = np.pad(weights.codes, [(0, spare), (0, 0)]).reshape(-1, block, columns)
    rows = b.pad(x.reshape(-1, depth), [0, 0], [0, spare]).reshape(-1, len(codes), block)
    partial = b.dot_general(rows, codes, ([2], [1]), ([1], [0]), F32)
    total = (partial * scales[:, None]).sum(0)
    if offsets.any():
        total += rows.sum(-1) @ np.broadcast_to(offsets, (len(codes), columns))
    return total.reshape(*x.shape[:-1], columns)


def convolution(convolve: Callable[[Tensor], Tensor], filters: NarrowWeights) -> Tensor:
    """`convolve` takes the filters, whose last axis is that of the results."""
    if filters.offsets.any() or filters.scales.size > filters.scales.shape[-1]:
        return convolve(filters.as_floats())
    return convolve(b.constant(filters.codes)) * filters.scales.reshape(-1)


def rows_of(table: NarrowWeights, take: Callable[[Tensor], Tensor]) -> Tensor:
    """Rows of a matrix, which `take` picks along the first axis of any tensor."""
    (count, width), block = table.codes.shape, table.block_along(1)
    block = int(np.gcd(block, width))
    if ElementType.I4.holds(table.codes) and width % _NIBBLES == 0:
        words = take(b.constant(ElementType.I4.pack(np.ascontiguousarray(table.codes)).view(I32)))
        codes = (words[..., None] << np.arange(28, -1, -4, dtype=I32)) >> 28
        places = words.shape[:-1]
    else:
        codes = take(b.constant(table.codes))
        places = codes.shape[:-1]

    def of_blocks(term: Array) -> Tensor:
        kept = term[:, ::block]
        return (take(b.constant(kept)) if len(kept) == count else b.constant(kept[0]))[..., None]

    rows = codes.reshape(*places, width // block, block).astype(F32) * of_blocks(table.scales)
    rows = rows + of_blocks(table.offsets) if table.offsets.any() else rows
    return rows.reshape(*places, width)


def in_two_bytes(x: Tensor) -> tuple[Tensor, Tensor]:
    """16-bit values as `256 * high + low`. Two products of bytes are as fast as one of these, and
    neither needs wider weights or overflows."""
    wide = x.astype(I32)
    return (wide >> 8).astype(I8), b.clip(wide & 255, 0, 255).astype(U8)
