"""One row of floats times weights of four bits, as three products of bytes.

Making a float of each weight takes two instructions, which only many rows repay. A `dot` takes four
weights a lane as they are. So the row is scaled to integers of 24 bits, and multiplied a byte at a
time. That rounds each element to 2⁻²³ of the largest in its block.
"""

from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np

from rowcast.dialects import build, read
from rowcast.dialects.build import Tensor
from rowcast.dialects.dsp.products import free_axes
from rowcast.dialects.read import Op
from rowcast.dialects.types import F32, I8, I32, Array, ElementType
from rowcast.passes.graph.match import sole_producer
from rowcast.passes.hardware.isa import Dot
from rowcast.passes.settings import Settings
from rowcast.support.integers import ceil_div

_SHIFTS, _BIASES = np.array([0, 8, 16], I32), np.array([128, 128, 0], I32)
_LARGEST = np.float32(1 << 22)
_NIBBLES = 8
# These were tuned on products of 256 by 128 up to 576 by 49,152, on dsp2048.
_FEWEST_VECTORS, _SHORTEST_BLOCK = 512, 16
# The sums of a piece stay in this share of the SRAM.
_SUMS_SHARE, _MOST_PIECES = 3 / 8, 256
# A piece has all the blocks if it can then be so many vectors wide, and else so many blocks.
_NARROWEST, _FEWEST_BLOCKS = 8, 8
# With longer blocks, a sum of bytes times 16 times a weight could overflow.
_LONGEST_BLOCK = 1 << 16


def in_byte_planes(op: Op, settings: Settings) -> Tensor | None:
    """`op` is a product, or the sum over the blocks of one whose blocks each have a scale."""
    isa, memory = settings.hardware.isa, settings.hardware.memory
    if memory.is_flat or Dot.I8_I8 not in isa.dots or (found := _product_of(op)) is None:
        return None
    product, scales = found
    if (codes := _codes_of(product)) is None or (scales is None and len(codes) > 1):
        return None
    blocks, depth, columns = codes.shape
    if depth % _NIBBLES or not _SHORTEST_BLOCK <= depth <= _LONGEST_BLOCK:
        return None
    vectors = int(memory.sram_bytes * _SUMS_SHARE) // (len(_SHIFTS) * F32.itemsize * isa.lanes)
    widest = vectors // (blocks if vectors >= blocks * _NARROWEST else min(blocks, _FEWEST_BLOCKS))
    if codes.size < _FEWEST_VECTORS * isa.lanes or columns < isa.lanes or not widest:
        return None
    bands = _pieces(columns, widest, isa.lanes)
    runs = _pieces(blocks, vectors // ceil_div(bands[0].stop, isa.lanes), 1)
    if len(bands) * len(runs) > _MOST_PIECES:
        return None
    planes, worths = _planes_of(_row_of(product).reshape(blocks, depth))

    def piece(run: slice, band: slice) -> Tensor:
        sums = build.dot_general(planes[run], codes[run, :, band], ([2], [1]), ([0], [0]), I32)
        totals = (sums.astype(F32) * worths[run][:, :, None]).sum(1)
        return (totals if scales is None else totals * scales[run, band]).sum(0)

    parts = [reduce(add, (piece(run, band) for run in runs)) for band in bands]
    return build.concatenate(parts).reshape(read.shape_of(op.result))


def _product_of(op: Op) -> tuple[Op, Array | None] | None:
    """With its scales as [blocks, columns]."""
    if op.name == "dsp.dot_general":
        return op, None
    scaled = sole_producer(op.operands[0], "dsp.multiply")
    if scaled is None or read.parameters(op) != {"kind": "add", "dimensions": (0,)}:
        return None
    product = sole_producer(scaled.operands[0], "dsp.dot_general")
    scales = read.constant_of(scaled.operands[1])
    if product is None or scales is None or not read.attribute(product, "lhs_batching"):
        return None
    return product, scales.reshape(len(scales), -1) if scales.size else None


def _codes_of(product: Op) -> Array | None:
    """As [blocks, depth, columns], if they fit in four bits and meet one row of fp32."""
    row, codes = read.type_of(product.operands[0]), read.constant_of(product.operands[1])
    if codes is None or (row.dtype, codes.dtype, read.dtype_of(product.result)) != (F32, I8, F32):
        return None
    batch, summed = (read.attribute(product, f"rhs_{key}") for key in ("batching", "contracting"))
    free = free_axes(codes.ndim, batch, summed)
    if len(batch) > 1 or len(summed) != 1 or len(free) != 1 or not codes.size:
        return None
    ordered = codes.transpose(*batch, *summed, *free)
    is_one_row = row.size * ordered.shape[-1] == codes.size
    is_narrow = is_one_row and ElementType.I4.holds(codes)
    return ordered.reshape(-1, *ordered.shape[-2:]) if is_narrow else None


def _row_of(product: Op) -> Tensor:
    (summed,) = read.attribute(product, "lhs_contracting")
    return build.moveaxis(Tensor.of(product.operands[0]), summed, -1)


def _planes_of(blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Signed bytes [blocks, 3, depth], and what one of each is worth, as [blocks, 3]."""
    largest = abs(blocks).max(-1, keepdims=True)
    step = build.maximum(largest * (1 / _LARGEST), np.finfo(F32).tiny)
    biased = build.rint(blocks * (1 / step)).astype(I32) + (_BIASES << _SHIFTS).sum(dtype=I32)
    planes = (biased[:, None, :] >> _SHIFTS[:, None]) - _BIASES[:, None]
    return planes.astype(I8), step * np.exp2(_SHIFTS).astype(F32)


def _pieces(extent: int, most: int, unit: int) -> list[slice]:
    """The fewest of one size, but for the last, each of at most so many whole units."""
    units = ceil_div(extent, unit)
    size = ceil_div(units, ceil_div(units, most)) * unit
    return [slice(*ends) for ends in pairwise([*range(0, extent, size), extent])]
